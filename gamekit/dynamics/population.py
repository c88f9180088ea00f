"""A symmetric game that is played within one population."""

from __future__ import annotations

from typing import cast

import numpy as np
from attrs import field, frozen

from gamekit.abilities import Finite
from gamekit.base import arrays
from gamekit.base.errors import Unsupported
from gamekit.dynamics.averaged import Learning, outcomes
from gamekit.dynamics.base import Scheduler
from gamekit.game import Game
from gamekit.strategies import ADVERSARY, Role

#: The sides' losses may differ by this share of their range, which allows for float32 payoffs, and
#: by the second share of their size, which allows for rounding.
ASYMMETRY, ROUNDING = 1e-5, 1e-13


@frozen(kw_only=True)
class OnePopulation(Learning):
    """Both sides are one population, which meets itself. Give both sides the same player.

    The population moves to the mean of the two players' moves, so the sides never drift apart.

    outcome: "last" or "average", the strategies that are measured and judged.
    recency, feedback, noise: as for `NoRegret`.
    """

    outcome: str = field(default="last", validator=outcomes)

    batched = True

    def check(self, game: Game) -> None:
        game.require(ADVERSARY, "OnePopulation", Finite)
        if not _symmetric(cast(Finite, game)):
            raise Unsupported(
                "OnePopulation needs a symmetric game, in which both sides have the same payoffs "
                "against a strategy: write MatrixGame(A, A.T)"
            )

    def play(self, match: Scheduler, round: int, weight: float) -> None:
        first, second = (match.move(match.view(role, round)) for role in Role)
        population = match.ledger.game.admit(ADVERSARY, (first + second) / 2)
        for role in Role:
            match.reveal(role, population, weight)
        match.enter((population, population), weight)


def _symmetric(game: Finite) -> bool:
    """Losses are linear in the opponent's move, so one move in general position decides."""
    m, n = (len(game.actions(role)) for role in Role)
    if m != n:
        return False
    move = game.admit(ADVERSARY, np.random.default_rng(0).dirichlet(np.ones(n)))
    first, second = (game.gradient(role, move, move) for role in Role)
    difference = first - second  # A constant in one side's payoffs changes no choice.
    spread = arrays.largest(difference) - arrays.smallest(difference)
    allowed = ASYMMETRY * (arrays.largest(first) - arrays.smallest(first))
    allowed += ROUNDING * arrays.largest(abs(first) + abs(second))
    return bool(np.all(arrays.on_host(spread <= allowed)))
