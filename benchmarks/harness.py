"""Timing, and the record of one comparison."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from attrs import frozen

T = TypeVar("T")


@frozen
class Comparison:
    """One piece of work, done by gamekit and by a peer in the same run."""

    work: str
    peer: str
    ours: float  # seconds, or whatever `unit` says; less is better
    theirs: float
    target: float | None = None  # the ratio aimed for
    note: str = ""
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def timed(work: Callable[[], T], budget: float = 3.0) -> tuple[float, T]:
    """The median seconds of repeated calls, and the last call's result.

    The first call is a warm-up, unless it alone uses up the `budget` of seconds.
    """
    time.sleep(0.3)  # Another library's idle threads may still be spinning.
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) <= 15):
        seconds, result = _once(work)
        times.append(seconds)
    return statistics.median(times[1:] or times), result


def in_turns(works: Sequence[Callable[[], object]], turns: int) -> list[float]:
    """The median seconds of each, after a warm-up. Taking turns spreads any drift over them all."""
    rounds = [[_once(work)[0] for work in works] for _ in range(1 + turns)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def _once(work: Callable[[], T]) -> tuple[float, T]:
    _synchronise()
    start = time.perf_counter()
    result = work()
    _synchronise()
    return time.perf_counter() - start, result


def _synchronise() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
