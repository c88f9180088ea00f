"""Whether a match converged, cycled or did neither."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from attrs import frozen

#: A gap this small, relative to `Game.scale`, counts as converged.
TOLERANCE = 1e-4
#: Moves repeat if they come back within this share of the largest step between rounds.
REPEAT = 1e-4
#: A side that moves by this share of its size stands still, up to rounding.
STILL = 1e-9
#: A cycle must hold for two periods, and for this many rounds or half the match.
EVIDENCE = 24
#: An average's gap has levelled off if it stays above this share of its peak.
LEVEL = 0.75


@frozen
class Verdict:
    """The judgement of a match. Only a certified gap within `threshold` makes it "converged"."""

    kind: Literal["converged", "cycle", "undecided"]
    period: int | None
    gap: float
    threshold: float
    certified: bool

    def __str__(self) -> str:
        kind = f"cycle of period {self.period}" if self.kind == "cycle" else self.kind
        if math.isnan(self.gap):
            return f"{kind} (this game has no gap)"
        return f"{kind} ({'certified' if self.certified else 'estimated'} gap {self.gap:.3g})"


def residual(row: Mapping[str, float]) -> float:
    """How far a measured round is from converged play: its gap, or its `payoff_mismatch`."""
    mismatch = row.get("payoff_mismatch", 0.0)
    return mismatch if mismatch > row["gap"] else row["gap"]


def decide(
    rows: Sequence[Mapping[str, float]],
    threshold: float,
    certified: bool,
    averaged: bool,
    signatures: Sequence[tuple[np.ndarray, np.ndarray]],
) -> Verdict:
    """Judge a match by its measured rounds and the signatures of its latest moves."""
    gap = rows[-1]["gap"]
    certified = certified and not math.isnan(gap)
    if certified and residual(rows[-1]) <= threshold:
        return Verdict("converged", None, gap, threshold, certified)
    # Moves can go round while their average converges. So an average is in a cycle only once its
    # gap is seen to have levelled off, which takes three measurements after the first quarter.
    later = [residual(row) for row in rows[len(rows) // 4 :]] if averaged else []
    unsettled = averaged and (len(later) < 3 or min(later) < LEVEL * max(later))
    period = None if unsettled else find_period(signatures)
    return Verdict("cycle" if period else "undecided", period, gap, threshold, certified)


def find_period(signatures: Sequence[tuple[np.ndarray, np.ndarray]]) -> int | None:
    """The shortest period, of two or more, with which both sides' latest moves repeat."""
    played = len(signatures)
    sides = [np.stack(side).reshape(played, -1) for side in zip(*signatures, strict=True)]
    steps = [np.linalg.norm(np.diff(side, axis=0), axis=1) for side in sides]
    returns = [np.linalg.norm(side - side[-1], axis=1) for side in sides]
    for period in range(2, played // 2 + 1):
        span = max(2 * period, min(played // 2, EVIDENCE))
        strides = [step[1 - period :].max() for step in steps]
        slack = [
            REPEAT * stride + STILL * np.abs(side[-1]).max()
            for stride, side in zip(strides, sides, strict=True)
        ]
        if any(stride > allowed for stride, allowed in zip(strides, slack, strict=True)) and all(
            back[-1 - period] <= allowed
            and np.linalg.norm(side[period - span :] - side[-span:-period], axis=1).max() <= allowed
            for side, back, allowed in zip(sides, returns, slack, strict=True)
        ):
            return period
    return None
