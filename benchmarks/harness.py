"""Timing, and the two kinds of row that a suite yields."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

import torch
from attrs import frozen

T = TypeVar("T")


@frozen
class Measurement:
    """A figure of gamekit's that has no peer."""

    COLUMNS: ClassVar = "Work", "gamekit", "Note"

    work: str
    ours: float
    note: str = ""
    unit: str = "s"

    def cells(self) -> tuple[str, ...]:
        return self.work, amount(self.ours, self.unit), self.note


@frozen
class Comparison:
    """One piece of work, done by gamekit and by a peer in the same run."""

    COLUMNS: ClassVar = "Work", "Compared with", "gamekit", "Peer", "Ratio", "Note"

    work: str
    peer: str
    ours: float  # seconds, or whatever `unit` says; less is better
    theirs: float
    note: str = ""
    unit: str = "s"
    #: False if the peer was stopped or gave up, which makes its time a lower bound.
    finished: bool = True

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def cells(self) -> tuple[str, ...]:
        bound = "" if self.finished else "more than "
        ours, theirs = amount(self.ours, self.unit), bound + amount(self.theirs, self.unit)
        return self.work, self.peer, ours, theirs, f"{bound}{_rounded(self.ratio)}x", self.note


Case = Comparison | Measurement


def amount(value: float, unit: str = "s") -> str:
    if unit == "s" and value < 1:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    return f"{_rounded(value)} {unit}"


def _rounded(value: float) -> str:
    """Three significant digits, without the exponent that `.3g` gives from 1,000 up."""
    return f"{float(f'{value:.3g}'):g}"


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
