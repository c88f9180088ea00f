"""Whole commands, from the start of the process to its end."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from sklearn.datasets import dump_svmlight_file

from benchmarks import data
from benchmarks.harness import Measurement

RUNS = 3


def cases() -> Iterator[Measurement]:
    for line in "--help", "list", "compare dynamics", "run paper-synthetic":
        yield Measurement(f"`gamekit {line}`", seconds(*line.split()))
    cold = seconds("run", "paper-synthetic", cold=True)
    yield Measurement("`gamekit run paper-synthetic`, first time", cold, "compiling included")
    X, y = data.gaussian(200_000, 50)
    with tempfile.TemporaryDirectory() as folder:
        files = {"CSV": f"{folder}/rows.csv", "LIBSVM": f"{folder}/rows.libsvm"}
        pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(files["CSV"], index=False)
        dump_svmlight_file(X, y, files["LIBSVM"])
        for kind, file in files.items():
            work = f"`gamekit solve`, {len(X):,} × {X.shape[1]} as {kind}"
            yield Measurement(work, seconds("solve", file, "--eps", "0.1"))


def seconds(*arguments: str, cold: bool = False) -> float:
    """The median of a few runs, each in a new folder so that it has nothing to resume.

    A `cold` run has no compiled code. Among the others at most the first compiles any.
    """
    line, times = [Path(sys.executable).with_name("gamekit"), *arguments], []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            env = os.environ | ({"NUMBA_CACHE_DIR": folder} if cold else {})
            start = time.perf_counter()
            subprocess.run(line, cwd=folder, env=env, capture_output=True, check=True)
            times.append(time.perf_counter() - start)
    return statistics.median(times)
