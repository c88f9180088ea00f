"""Figures of a whole match that it need not have measured. Its seed lets it be played again."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

import numpy as np

from gamekit.abilities import Finite
from gamekit.base.errors import Unsupported
from gamekit.match import Match
from gamekit.measure.history import Histories
from gamekit.measure.joint import Earnings, JointPlay, MeanPayoffs
from gamekit.measure.meters import Meter
from gamekit.strategies import Role

M = TypeVar("M", bound=Meter)

#: How closely a replay's mean moves must repeat. A stack rounds otherwise than one match.
TOLERANCE = 1e-6


def joint_play(match: Match) -> np.ndarray:
    for role in Role:
        match.game.require(role, "joint play", Finite)
    kept = (m for m in match.ledger.meters if isinstance(m, JointPlay) and m.complete)
    meter = next(kept, None) or _replayed(match, JointPlay)
    return cast(np.ndarray, meter.counts) / meter.total


def mean_payoffs(match: Match) -> tuple[float, float]:
    kept = (meter for meter in match.ledger.meters if isinstance(meter, Earnings))
    meter = next(kept, None) or _replayed(match, partial(MeanPayoffs, loss=match.game.loss))
    first, second = meter.mean_payoffs()
    return float(first), float(second)


def _replayed(match: Match, make: Callable[[Histories], M]) -> M:
    """A new meter that has followed all the rounds."""
    again = match.unplayed()
    again.ledger.meters.append(meter := make(again.ledger.histories))
    deque(again.begin().rounds(match.played, match.played + 1), maxlen=0)
    for role in Role:
        was, now = (
            match.game.signature(role, m.ledger.histories[role].mean) for m in (match, again)
        )
        if np.linalg.norm(now - was) > TOLERANCE * np.linalg.norm(was):
            raise Unsupported(
                f"this figure needs the match played again, and the {role} did not repeat its "
                "moves. A player must draw from view.rng, and learn only in view.state. A chaotic "
                "run of play_many repeats only if it is played with play()"
            )
    return meter
