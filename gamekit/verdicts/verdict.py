"""The judgement of a match, from its gaps and its moves."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from attrs import frozen

from gamekit.verdicts import trend
from gamekit.verdicts.motion import Motion

#: A gap this small, relative to `Game.scale`, counts as converged.
TOLERANCE = 1e-4
#: An average's gap has levelled off if it stays above this share of its peak.
LEVEL = 0.75

Kind = Literal["converged", "stationary", "cycle", "oscillating", "diverged", "undecided"]

_MOVES = {
    "still": "the moves stand still",
    "cycle": "the moves cycle with period {}",
    "oscillating": "the moves oscillate with a period of about {}",
    "damped": "the moves oscillate less and less, with a period of about {}",
    "diverging": "the moves grow",
}


@frozen
class Verdict:
    """What the outcome of a match did. Only a certified gap within `threshold` is "converged".

    Short of that, an outcome at which both sides' gradients vanish is "stationary".
    """

    kind: Kind
    #: Of a "cycle", or the latest of an "oscillating" match.
    period: int | None
    gap: float
    threshold: float
    certified: bool
    #: What the moves do, which can differ from what their averages do: "still", "cycle",
    #: "oscillating", "damped", "diverging" or "moving".
    moves: str = "moving"
    moves_period: int | None = None
    #: A falling gap goes as t ** rate or, if it falls geometrically, by this factor in each round.
    #: In a game without a gap, the two describe the gradient norm.
    rate: float | None = None
    factor: float | None = None
    gradient_norm: float | None = None
    #: Where the gradients vanish: whether no side was found to gain by a small step of its own.
    local_equilibrium: bool | None = None

    def __str__(self) -> str:
        kind = {
            "cycle": f"cycle of period {self.period}",
            "oscillating": f"oscillating with a period of about {self.period}",
        }.get(self.kind, self.kind)
        gap = f"{'certified' if self.certified else 'estimated'} gap {self.gap:.3g}"
        if math.isnan(self.gap):
            norm = self.gradient_norm
            gap = "this game has no gap" if norm is None else f"gradient norm {norm:.3g}"
        if self.kind == "undecided" and self.rate is not None:
            gap += f", falling as t^{self.rate:.2f}"
        if self.kind == "undecided" and self.factor is not None:
            gap += f", falling by {100 * (1 - self.factor):.2g}% a round"
        # Moves that spiral in, or that stand at an equilibrium, are no news.
        news = self.kind == "undecided" or (self.kind == "converged" and self.moves == "cycle")
        moves = _MOVES.get(self.moves, "").format(self.moves_period) if news else ""
        if self.kind == "stationary":
            moves = f"{'a' if self.local_equilibrium else 'not a'} local equilibrium"
        return f"{kind} ({gap}){'; ' if moves else ''}{moves}"


def residual(row: Mapping[str, float]) -> float:
    """How far a measured round is from converged play: its gap, or its `payoff_mismatch`."""
    mismatch = row.get("payoff_mismatch", 0.0)
    return mismatch if mismatch > row["gap"] else row["gap"]


class Assessment(NamedTuple):
    """What a game says of the strategies with which a run ended."""

    scale: float
    certified: bool
    #: None unless the gradients vanish there.
    local_equilibrium: bool | None = None


#: The metrics that `verdicts_of` reads, if a game measures them, besides the last `utility`.
JUDGED = "round", "gap", "payoff_mismatch", "gradient_norm"


def verdicts_of(
    columns: Mapping[str, np.ndarray],
    assessments: Sequence[Assessment],
    averaged: bool,
    motions: Sequence[Motion],
    target: float | None = None,
) -> list[Verdict]:
    """Judge each run by its (runs, measured rounds) metrics and by what its moves do.

    target: the gap that counts as converged, in place of a share of the game's scale.
    """
    rounds, gaps, norms = columns["round"][0], columns["gap"], columns.get("gradient_norm")
    mismatch, distances = columns.get("payoff_mismatch"), gaps
    if norms is not None and np.isnan(gaps).all():
        mismatch, distances = None, norms
    residuals, envelopes = distances, trend.envelopes(rounds, distances)
    of_residuals = envelopes
    if mismatch is not None:
        residuals = np.where(mismatch > gaps, mismatch, gaps)
        of_residuals = trend.envelopes(rounds, residuals)
    verdicts = []
    for run, ((scale, proven, local), moves) in enumerate(zip(assessments, motions, strict=True)):
        gap, falling = float(gaps[run, -1]), trend.falling(of_residuals[run])
        threshold = TOLERANCE * scale if target is None else target
        certified = proven and not math.isnan(gap)
        kind: Kind = "undecided"
        if certified and residuals[run, -1] <= threshold:
            kind = "converged"
        elif local is not None:
            kind = "stationary"
        elif moves.kind == "diverging":
            overflowed = not math.isfinite(columns["utility"][run, -1])
            # Moves also grow on their way to a distant equilibrium, but then come nearer to it.
            if overflowed or math.isnan(distances[run, -1]) or trend.rising(envelopes[run]):
                kind = "diverged"
        elif moves.kind == "cycle" or (moves.kind == "oscillating" and not falling):
            kind = moves.kind if not averaged or _levelled_off(residuals[run]) else kind
        period = moves.period if kind in ("cycle", "oscillating") else None
        fitted = trend.falling(envelopes[run]) if falling and mismatch is not None else falling
        norm = None if norms is None else float(norms[run, -1])
        details = *moves, *(fitted or trend.Trend()), norm, local
        verdicts.append(Verdict(kind, period, gap, threshold, certified, *details))
    return verdicts


def _levelled_off(gaps: np.ndarray) -> bool:
    """Moves can go round while their average converges, so an average must have stopped improving.

    To see that takes three measurements after the first quarter.
    """
    later = gaps[len(gaps) // 4 :]
    return len(later) >= 3 and not later.min() < LEVEL * later.max()
