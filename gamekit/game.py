"""The rules of a two-player game, as the scheduler and the players see them."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gamekit.errors import Unsupported
from gamekit.ledger import Ledger
from gamekit.regret import RegretLedger
from gamekit.spaces import Space
from gamekit.strategies import ADVERSARY, DEFENDER, Mixture, Move, Role


class Game(ABC):
    """A game between an adversary, who maximises the utility, and a defender.

    A new game defines `opening`, `admit` and `utility`. With `best_response` it also has a gap,
    and so a verdict. A game never changes during play: what a match learns is in its `Ledger`.
    """

    #: Whether `gap` is a proven upper bound. If not, it is an estimate and nothing "converges".
    certified: bool = True

    @property
    def zero_sum(self) -> bool:
        """Whether the defender's loss is the utility, up to a constant."""
        return True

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
        """What `role` minimises. A general-sum game overrides this and `zero_sum`."""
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

    def space(self, role: Role) -> Space:
        """The moves of `role` as a convex set, in which general learners take their steps."""
        raise Unsupported(f"{type(self).__name__} has no strategy space")

    def actions(self, role: Role) -> tuple[str, ...]:
        """The names of the pure actions, in a game whose moves are probabilities over them."""
        raise Unsupported(f"{type(self).__name__} has no finite list of actions")

    def offers(self, role: Role, ability: str) -> bool:
        """Whether `role` can use the method of this name, which players list in `needs`."""
        method = getattr(type(self), ability, None)
        return method is not None and method is not getattr(Game, ability, None)

    def require(self, role: Role, user: str, *abilities: str) -> None:
        """Refuse `user` unless `role` is offered all these abilities."""
        for ability in abilities:
            if not self.offers(role, ability):
                raise Unsupported(
                    f"{user} needs `{ability}`, which this {type(self).__name__} "
                    f"does not offer the {role}"
                )

    def gap(self, adversary: Move | Mixture, defender: Move | Mixture) -> float:
        """The sum of what each side gains by deviating: zero exactly at a Nash equilibrium.

        NaN in a game without best responses.
        """
        if not all(self.offers(role, "best_response") for role in Role):
            return math.nan
        gap = 0.0
        for role, own, other in (ADVERSARY, adversary, defender), (DEFENDER, defender, adversary):
            best = self.loss(role, self.best_response(role, other), other)
            # An inexact answer on one side must not cancel what the other side gains.
            gap += max(self.loss(role, own, other) - best, 0.0)
        return gap

    def scale(self, adversary: Move | Mixture, defender: Move | Mixture) -> float:
        """The size of payoff against which the gap of these strategies is judged small.

        It is the range of the utility over them, the best responses to them and the openings.
        """
        sides = [adversary, self.opening(ADVERSARY)], [defender, self.opening(DEFENDER)]
        for role in Role:
            if self.certified and self.offers(role, "best_response"):
                sides[role].append(self.best_response(role, sides[role.other][0]))
        return float(np.ptp([self.loss(ADVERSARY, *pair) for pair in itertools.product(*sides)]))

    def metrics(self, adversary: Move | Mixture, defender: Move | Mixture) -> dict[str, float]:
        """Further columns that describe a pair of strategies."""
        return {}

    def blend(self, role: Role, mean: Move, move: Move, share: float) -> Move:
        """The average of `mean` and `move` that gives `move` this share."""
        return mean + share * (move - mean)

    def simplify(self, role: Role, mixture: Mixture) -> Move | Mixture:
        """The mean of a mixture where that is never the worse strategy, else the mixture."""
        if not self._convex(role):
            return mixture
        mean, total = None, 0.0
        for move, share in mixture:
            mean = self.blend(role, mean, move, share / (total + share)) if total else move
            total += share
        return mean

    def signature(self, role: Role, move: Move) -> np.ndarray:
        """A short vector, close for two moves only if they are close. It reveals cycles."""
        return np.asarray(move, dtype=float).ravel()

    def ledger(self, keep_moves: bool) -> Ledger:
        """The books for a new match. A game overrides this to measure more, or faster."""
        convex = all(self.offers(role, "gradient") and self._convex(role) for role in Role)
        return (RegretLedger if convex else Ledger)(self, keep_moves)

    def _convex(self, role: Role) -> bool:
        return self.offers(role, "space") and self.space(role).convex
