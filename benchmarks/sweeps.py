"""Sweeps: two jobs against one, and the memory of 1,000 runs against that of 100."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Comparison


def command(*arguments: str) -> tuple[float, float]:
    """The seconds and peak megabytes of `gamekit compare`, start-up and report included."""
    gamekit = Path(sys.executable).with_name("gamekit")
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    with tempfile.TemporaryDirectory() as folder:
        line = [gamekit, "compare", *arguments, "--out", folder]
        start = time.perf_counter()
        _, status, usage = os.wait4(
            os.posix_spawn(gamekit, line, os.environ, file_actions=quiet), 0
        )
        seconds = time.perf_counter() - start
    if status:
        raise RuntimeError(f"gamekit compare {' '.join(arguments)} failed")
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def cases() -> Iterator[Comparison]:
    sweep = "dynamics", "--set", "seeds=40"
    one, two = (command(*sweep, "--jobs", jobs)[0] for jobs in "12")
    yield Comparison("A sweep of 160 runs, two jobs", "one job", two, one, target=1.7)

    # Each seed draws its own data, so memory would grow if any data or run were kept.
    short = "dynamics", "--set", "rounds=3", "--set", "data.rows=1000"
    few, many = (command(*short, "--set", f"seeds={seeds}")[1] for seeds in (25, 250))
    yield Comparison("Peak memory of 1,000 runs", "100 runs", many, few, target=0.9, unit="MB")
