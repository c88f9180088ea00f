"""The rules of a two-player game, as the scheduler and the players see them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gamekit.errors import Unsupported
from gamekit.ledger import Ledger
from gamekit.strategies import ADVERSARY, DEFENDER, Mixture, Move, Role


class Game(ABC):
    """A game between an adversary, who maximises the utility, and a defender.

    A new game defines `opening`, `admit` and `utility`. With `best_response` it also has a gap,
    and so a verdict. A game never changes during play: what a match learns is in its `Ledger`.
    """

    #: Whether `gap` is a proven upper bound. If not, it is an estimate and nothing "converges".
    certified: bool = True

    @abstractmethod
    def opening(self, role: Role) -> Move:
        """The move that stands before round one, unless the player brings its own."""

    @abstractmethod
    def admit(self, role: Role, move: Any) -> Move:
        """The move in the game's own form. Raises ValueError, with the cause, if it is illegal."""

    @abstractmethod
    def utility(self, adversary: Move, defender: Move) -> float:
        """The adversary's payoff, and in a zero-sum game the defender's loss."""

    def loss(self, role: Role, move: Move, opponent: Move | Mixture) -> float:
        """What `role` minimises. A general-sum game overrides this."""
        if isinstance(opponent, Mixture):
            return sum(share * self.loss(role, move, other) for other, share in opponent)
        if isinstance(move, Mixture):
            return sum(share * self.loss(role, own, opponent) for own, share in move)
        return -self.utility(move, opponent) if role is ADVERSARY else self.utility(opponent, move)

    def gradient(self, role: Role, move: Move, opponent: Move | Mixture) -> Any:
        """The gradient of `loss` in `move`."""
        raise Unsupported(f"{type(self).__name__} has no gradient")

    def best_response(self, role: Role, opponent: Move | Mixture) -> Move:
        """The move of least `loss` against `opponent`."""
        raise Unsupported(f"{type(self).__name__} has no best response")

    def offers(self, role: Role, ability: str) -> bool:
        """Whether `role` can use the method of this name, which players list in `needs`."""
        method = getattr(type(self), ability, None)
        return method is not None and method is not getattr(Game, ability, None)

    def gap(self, adversary: Move | Mixture, defender: Move | Mixture) -> float:
        """The sum of what each side gains by deviating: zero exactly at a Nash equilibrium.

        NaN in a game without best responses.
        """
        if not all(self.offers(role, "best_response") for role in Role):
            return math.nan
        gain = sum(
            self.loss(role, own, other) - self.loss(role, self.best_response(role, other), other)
            for role, own, other in (
                (ADVERSARY, adversary, defender),
                (DEFENDER, defender, adversary),
            )
        )
        return max(gain, 0.0)

    def scale(self, adversary: Move | Mixture, defender: Move | Mixture) -> float:
        """The size of payoff against which the gap of these strategies is judged small."""
        return abs(self.loss(DEFENDER, defender, adversary)) or 1.0

    def metrics(self, adversary: Move | Mixture, defender: Move | Mixture) -> dict[str, float]:
        """Further columns that describe a pair of strategies."""
        return {}

    def blend(self, role: Role, mean: Move, move: Move, share: float) -> Move:
        """The average of `mean` and `move` that gives `move` this share."""
        return mean + share * (move - mean)

    def signature(self, role: Role, move: Move) -> np.ndarray:
        """A short vector, close for two moves only if they are close. It reveals cycles."""
        return np.asarray(move, dtype=float)

    def ledger(self, keep_moves: bool) -> Ledger:
        """The books for a new match. A game overrides this to measure more, or faster."""
        return Ledger(self, keep_moves)
