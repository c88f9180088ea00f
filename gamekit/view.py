"""What a player is shown."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import define

from gamekit.strategies import Mixture, Move, Role


@define(eq=False)
class View:
    """All that a player knows when it moves."""

    #: The rules. Typed loosely, because players call what they have listed in `needs`.
    game: Any
    role: Role
    #: The other side's move, mean move or mixture, as the dynamics shows it.
    opponent: Move | Mixture
    #: The player's own latest move.
    last: Move
    #: From 1. It is 0 in `Player.start`.
    round: int
    #: The player's own random numbers.
    rng: np.random.Generator
    #: The player's own memory for this match: numbers, arrays, tensors, moves, and lists of them.
    state: dict[str, Any]

    def loss(self, move: Move) -> float:
        """The player's loss if it played `move`. Both sides minimise."""
        return self.game.loss(self.role, move, self.opponent)

    def gradient(self, move: Move) -> Any:
        """The gradient of `loss` at `move`."""
        return self.game.gradient(self.role, move, self.opponent)

    def best_response(self) -> Move:
        """The move of least `loss`."""
        return self.game.best_response(self.role, self.opponent)
