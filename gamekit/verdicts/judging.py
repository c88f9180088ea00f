"""Gathers what the verdict of one match rests on."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Protocol, cast

import numpy as np

from gamekit.abilities import Rules
from gamekit.game import Game
from gamekit.strategies import ADVERSARY, Strategy
from gamekit.verdicts.motion import motions
from gamekit.verdicts.orbit import Orbit
from gamekit.verdicts.verdict import JUDGED, Assessment, Verdict, verdicts_of


class Assessing(Rules, Protocol):
    """A game that can also tell whether play has stopped at a stationary point."""

    def assessments(self, adversary: Strategy, defender: Strategy) -> list[Assessment]:
        """One for each run, of which a game that is no stack has one."""


def assess(game: Game, adversary: Strategy, defender: Strategy) -> Assessment:
    if game.offers(ADVERSARY, Assessing):
        return cast(Assessing, game).assessments(adversary, defender)[0]
    return Assessment(game.scale(adversary, defender), game.certifies(adversary, defender))


def verdict_of(
    assessment: Assessment,
    rows: Sequence[Mapping[str, float]],
    orbit: Orbit,
    averaged: bool,
    target: float | None,
) -> Verdict:
    """The last of the `rows` is that of the final round."""
    columns = {"utility": np.array([[rows[-1]["utility"]]])}
    for name in rows[-1].keys() & JUDGED:
        columns[name] = np.array([row.get(name, math.nan) for row in rows])[None]
    rounds, sides = orbit.samples(int(rows[-1]["round"]))
    moves = motions(rounds, [side.T[None] for side in sides])
    return verdicts_of(columns, [assessment], averaged, moves, target)[0]
