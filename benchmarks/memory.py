"""Peak memory above the caller's data, each case in a fresh process. Linux only."""

from __future__ import annotations

import multiprocessing
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks import data
from benchmarks.harness import Comparison
from gamekit import AlternatingBestResponse, FictitiousPlay, NoRegret, play
from games import LinearGame
from players import SGD, ExactSVM, MeanShift, WorstCase


def cases() -> Iterator[Comparison]:
    matches = [
        (WorstCase(), ExactSVM(), AlternatingBestResponse(), 20),
        (WorstCase(), ExactSVM(), AlternatingBestResponse(), 500),
        (MeanShift(), ExactSVM(), AlternatingBestResponse(), 5),
        (WorstCase(), ExactSVM(), FictitiousPlay(), 10),
        (WorstCase(), SGD(), NoRegret(), 20),
    ]
    for *who, rounds in matches:
        work = "{} v {}, {}, ".format(*(type(part).__name__ for part in who)) + f"{rounds} rounds"
        yield Comparison(work, "limit", _apart(_match, who, rounds), 1.5, 1, unit="copies")
    peak, seconds = _apart(_sparse)
    work, note = "Sparse 100,000 × 1,000,000, whole process", f"solved in {seconds:.0f} s"
    yield Comparison(work, "limit", peak / 1e9, 2, 1, note, "GB")


def _apart(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _match(who: list[Any], rounds: int) -> float:
    X, y = data.paper()
    # A small match first, so that the libraries' own code and buffers are not counted.
    play(LinearGame(X[:600, :600], y[:600], 0.02, intercept=False, device="cpu"), *who, rounds=2)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _resident("VmRSS")
    play(LinearGame(X, y, 0.02, intercept=False, device="cpu"), *who, rounds=rounds, progress=False)
    return (_resident("VmHWM") - before) / X.nbytes


def _sparse() -> tuple[int, float]:
    X, y = data.words(100_000, 1_000_000)
    start = time.perf_counter()
    found = LinearGame(X, y, 0.001, 1e-4, device="cpu").solve()
    assert found.converged
    return _resident("VmHWM"), time.perf_counter() - start
