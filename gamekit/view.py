"""What a player is shown."""

from __future__ import annotations

from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from attrs import define

from gamekit.abilities import Differentiable, Responsive, Rules
from gamekit.base.errors import Unsupported
from gamekit.strategies import Move, Role, Strategy

#: What a player or a dynamics remembers, which is its own to choose.
State: TypeAlias = dict[str, Any]

G = TypeVar("G", bound=Rules, covariant=True)


@define(eq=False)
class View(Generic[G]):
    """All that a player knows when it moves. G is the ability that it asks of the game."""

    game: G
    role: Role
    #: The other side's move, mean move or mixture, as the dynamics shows it.
    opponent: Strategy
    #: The player's own latest move.
    last: Move
    #: From 1. It is 0 in `Player.start`.
    round: int
    #: The player's own random numbers.
    rng: np.random.Generator
    #: The player's own memory for this match.
    state: State

    def loss(self, move: Move) -> float:
        """The player's loss if it played `move`. Both sides minimise."""
        return self.game.loss(self.role, move, self.opponent)

    def gradient(self: View[Differentiable], move: Move) -> Move:
        """The gradient of `loss` at `move`."""
        self._require("gradient")
        return self.game.gradient(self.role, move, self.opponent)

    def best_response(self: View[Responsive]) -> Move:
        """The move of least `loss`."""
        self._require("best_response")
        return self.game.best_response(self.role, self.opponent)

    def _require(self, method: str) -> None:
        if not hasattr(self.game, method):
            raise Unsupported(f"{type(self.game).__name__} has no `{method}`")
