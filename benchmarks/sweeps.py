"""Sweeps: two jobs against one, and the memory of 1,000 runs against that of 100."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness import Comparison


def command(*arguments: str) -> tuple[float, float]:
    """The seconds and peak megabytes of `gamekit compare`, start-up and report included."""
    gamekit = Path(sys.executable).with_name("gamekit")
    with tempfile.TemporaryDirectory() as folder:
        line, start, peak = (
            [gamekit, "compare", *arguments, "--out", folder],
            time.perf_counter(),
            0,
        )
        process = psutil.Popen(line, stdout=subprocess.DEVNULL)
        # Sampled, because the peak that the system records starts from this process's own.
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        seconds = time.perf_counter() - start
    if process.returncode:
        raise RuntimeError(f"gamekit compare {' '.join(arguments)} failed")
    return seconds, peak / 2**20


def cases() -> Iterator[Comparison]:
    sweep = "dynamics", "--set", "seeds=40"
    one, two = (command(*sweep, "--jobs", jobs)[0] for jobs in "12")
    yield Comparison("A sweep of 160 runs, two jobs", "one job", two, one)

    # Each seed draws its own data, so memory would grow if any data or run were kept.
    short = "dynamics", "--set", "rounds=3", "--set", "data.rows=1000"
    few, many = (command(*short, "--set", f"seeds={seeds}") for seeds in (25, 250))
    yield Comparison("1,000 runs", "10 × 100 runs", many[0], 10 * few[0])
    yield Comparison("Peak memory of 1,000 runs", "100 runs", many[1], few[1], unit="MB")
