"""Timing, and the record of one comparison."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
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


def timed(work: Callable[[], T], budget: float = 3.0, most: int = 15) -> tuple[float, T]:
    """The median seconds of repeated calls, and the last call's result.

    The first call is a warm-up, unless it alone uses up the `budget` of seconds.
    """
    time.sleep(0.3)  # Another library's idle threads may still be spinning.
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) <= most):
        _synchronise()
        start = time.perf_counter()
        result = work()
        _synchronise()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times), result


def _synchronise() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
