"""Peak memory above the caller's data, each case in a fresh process. Linux only."""

from __future__ import annotations

import multiprocessing
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import data, scaling
from benchmarks.harness import Measurement, amount
from gamekit import AlternatingBestResponse, FictitiousPlay, NoRegret, play
from games import LinearGame
from players import SGD, ExactSVM, MeanShift, WorstCase


def cases() -> Iterator[Measurement]:
    matches = [
        (WorstCase(), ExactSVM(), AlternatingBestResponse(), 20),
        (WorstCase(), ExactSVM(), AlternatingBestResponse(), 500),
        (MeanShift(), ExactSVM(), AlternatingBestResponse(), 5),
        (WorstCase(), ExactSVM(), FictitiousPlay(), 10),
        (WorstCase(), SGD(), NoRegret(), 20),
    ]
    for *who, rounds in matches:
        work = "{} v {}, {}, ".format(*(type(part).__name__ for part in who)) + f"{rounds} rounds"
        yield Measurement(work, _apart(_match, who, rounds), unit="copies")
    peak, seconds = _apart(_sparse)
    work, note = "Sparse 100,000 × 1,000,000, whole process", f"solved in {seconds:.0f} s"
    yield Measurement(work, peak / 1e9, note, "GB")
    for name in scaling.JOBS:
        larger = [(axis, scaling.LARGER[axis]) for axis in ("rows", "features")]
        note = "; ".join(
            f"{amount(_apart(_scaled, name, {axis: size}), 'MB')} with {size:,} {axis}"
            for axis, size in larger
        )
        yield Measurement(f"{name}, the usual job", _apart(_scaled, name, {}), note, "MB")


def _apart(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _peak(work: Callable[[], object]) -> int:
    """The most bytes that the work adds to the process."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _resident("VmRSS")
    work()
    return _resident("VmHWM") - before


def _match(who: list[Any], rounds: int) -> float:
    X, y = data.paper()
    game = partial(LinearGame, eps=0.02, intercept=False, device="cpu")
    # A small match first, so that the libraries' own code and buffers are not counted.
    play(game(X[:600, :600], y[:600]), *who, rounds=2)
    return _peak(lambda: play(game(X, y), *who, rounds=rounds, progress=False)) / X.nbytes


def _scaled(name: str, size: dict[str, int]) -> float:
    scaling.sized(name, rows=600, rounds=2)()
    return _peak(scaling.sized(name, **size)) / 1e6


def _sparse() -> tuple[int, float]:
    X, y = data.words(100_000, 1_000_000)
    start = time.perf_counter()
    found = LinearGame(X, y, 0.001, 1e-4, device="cpu").solve()
    assert found.converged
    return _resident("VmHWM"), time.perf_counter() - start
