"""Sweeps: stacks against single runs, two jobs against one, and the memory of many runs."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness import Comparison
from scenarios import Scenario

LEARNERS = ["Hedge", "OptimisticHedge", "RegretMatching", "RegretMatchingPlus"]
LEARNERS += ["OnlineGradientDescent", "OptimisticGradientDescent"]
#: With six learners, the most games for which a sweep is still played one run at a time.
SAMPLE = 16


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


def six_learners(games: int) -> float:
    """The seconds of self-play on random 3 × 3 games, for 1,000 rounds."""
    game = {"name": "random_zero_sum", "rows": 3, "columns": 3, "seed": "each"}
    scenario = Scenario(game=game, player=LEARNERS, dynamics="NoRegret", rounds=1000, seeds=games)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "learners.toml")).write_text(scenario.to_toml(), encoding="utf-8")
        return command(str(path))[0]


def cases() -> Iterator[Comparison]:
    two, sample, stacked = map(six_learners, (2, SAMPLE, 1000))
    alone = two + (1000 - 2) * (sample - two) / (SAMPLE - 2)
    note = f"the peer is scaled up from {SAMPLE} games"
    yield Comparison("Six learners on 1,000 games", "one run at a time", stacked, alone, note)

    sweep = "dynamics", "--set", "seeds=40"
    one, two = (command(*sweep, "--jobs", jobs)[0] for jobs in "12")
    yield Comparison("A sweep of 160 runs, two jobs", "one job", two, one)

    # Each seed draws its own data, so memory would grow if any data or run were kept.
    short = "dynamics", "--set", "rounds=3", "--set", "data.rows=1000"
    few, many = (command(*short, "--set", f"seeds={seeds}") for seeds in (25, 250))
    yield Comparison("1,000 runs", "10 × 100 runs", many[0], 10 * few[0])
    yield Comparison("Peak memory of 1,000 runs", "100 runs", many[1], few[1], unit="MB")
