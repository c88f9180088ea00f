"""What a player is shown."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, NoReturn, Self, TypeAlias, TypeVar

import numpy as np
from attrs import define

from gamekit.abilities import Differentiable, Responsive, Rules
from gamekit.base import arrays
from gamekit.base.arrays import Array, Scalar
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
    #: Under sampled or bandit feedback, the number of the action that was drawn from the player's
    #: latest move, and what it earned. Otherwise, and in round one, they are None.
    action: int | Array | None = None
    payoff: Scalar | None = None
    #: Under `Extragradient`, the player's look-ahead, where its gradient is taken. Otherwise None.
    ahead: Move = None

    @property
    def played(self) -> Move:
        """The move that met the latest loss: the look-ahead if there is one, and else `last`."""
        return self.last if self.ahead is None else self.ahead

    def loss(self, move: Move) -> float:
        """The player's loss if it played `move`. Both sides minimise."""
        return self.game.loss(self.role, move, self.opponent)

    def gradient(self: View[Differentiable], move: Move) -> Move:
        """The gradient of `loss` at `move`, or at the look-ahead if there is one."""
        self._require("gradient")
        at = move if self.ahead is None else self.ahead
        return self.game.gradient(self.role, at, self.opponent)

    def best_response(self: View[Responsive]) -> Move:
        """The move of least `loss`."""
        self._require("best_response")
        return self.game.best_response(self.role, self.opponent)

    def _require(self, method: str) -> None:
        if not hasattr(self.game, method):
            raise Unsupported(f"{type(self.game).__name__} has no `{method}`")


class Unseen(Unsupported, AttributeError):
    """A player has reached for something that its feedback hides."""


class PayoffView(View):
    """A view without the opponent, and so without the losses of moves that were not played."""

    def __init__(self, full: View, setting: str) -> None:
        self.game, self.role, self.last, self.round = full.game, full.role, full.last, full.round
        self.rng, self.state, self.ahead = full.rng, full.state, full.ahead
        self.action, self.payoff, self._setting = full.action, full.payoff, setting

    @property
    def opponent(self) -> Strategy:
        self._refuse("opponent")

    def loss(self, move: Move) -> float:
        self._refuse("loss")

    def gradient(self, move: Move) -> Move:
        self._refuse("gradient")

    def best_response(self) -> Move:
        self._refuse("best_response")

    def _refuse(self, name: str) -> NoReturn:
        raise Unseen(f"the {self.role} uses view.{name}, which a player lacks {self._setting}")

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        PayoffView.__init__(twin, self, self._setting)
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        return f"View(the {self.role} in round {self.round}, {self._setting})"


class GradientView(PayoffView):
    """A view with a given gradient. Where actions are finite, that gives each move's loss."""

    def __init__(self, full: View, gradient: Callable[[Move], Move], setting: str) -> None:
        super().__init__(full, setting)
        self._gradient = gradient

    def gradient(self, move: Move) -> Move:
        return self._gradient(move)

    def loss(self, move: Move) -> float:
        return arrays.dot(self.game.admit(self.role, move), self._losses("loss"))  # type: ignore[return-value]

    def best_response(self) -> Move:
        return arrays.one_hot_min(self._losses("best_response"))

    def _losses(self, use: str) -> Array:
        if not self.game.offers(self.role, "actions"):
            self._refuse(use)
        return self.gradient(self.last)
