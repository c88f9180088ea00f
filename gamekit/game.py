"""The rules of a two-player game, as the scheduler and the players see them."""

from __future__ import annotations

import copy
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property, partial
from typing import Self, cast

import numpy as np

from gamekit.abilities import Ability, Differentiable, Responsive, Solvable, members, overrides
from gamekit.base.errors import ConvergenceWarning, Unsupported
from gamekit.base.sides import UNNAMED, SideNames
from gamekit.measure import gap, trace
from gamekit.measure.certificate import Certificate
from gamekit.measure.history import Histories, History
from gamekit.measure.ledger import Ledger
from gamekit.measure.meters import DefenderUtility, Meter, Metrics, Mismatch, Row, Utility
from gamekit.measure.regret import Regret
from gamekit.strategies import ADVERSARY, DEFENDER, Mixture, Move, Profile, Role, Strategy


class Game(ABC):
    """A game between an adversary, who maximises the utility, and a defender.

    A new game defines `opening`, `admit` and `utility`. The methods in `gamekit.abilities` let
    more players in, and `best_response` also gives it a gap. A game never changes during play.
    """

    #: True vouches that `best_response` is exact, and False makes the gap an estimate. Left unset,
    #: the gap is certified only where gradients on convex spaces prove it.
    certified: bool | None = None

    @property
    def zero_sum(self) -> bool:
        """Whether the defender's loss is the utility, up to a constant."""
        return True

    @abstractmethod
    def opening(self, role: Role) -> Move:
        """The move that stands before round one, unless the player brings its own."""

    @abstractmethod
    def admit(self, role: Role, move: Move) -> Move:
        """The move in the game's own form. Raises ValueError, with the cause, if it is illegal."""

    @abstractmethod
    def utility(self, adversary: Move, defender: Move) -> float:
        """The adversary's payoff, and in a zero-sum game the defender's loss."""

    def loss(self, role: Role, move: Strategy, opponent: Strategy) -> float:
        """What `role` minimises. A general-sum game overrides this and `zero_sum`."""
        if isinstance(opponent, Mixture):
            return sum(share * self.loss(role, move, other) for other, share in opponent)
        if isinstance(move, Mixture):
            return sum(share * self.loss(role, own, opponent) for own, share in move)
        return -self.utility(move, opponent) if role == ADVERSARY else self.utility(opponent, move)

    def definition(self) -> dict[str, object]:
        """The inputs that make it this game and no other, by which a saved run knows it.

        They are added to the attributes of a plug-in's own, so most games need not write this.
        """
        return {}

    def batch_key(self) -> Hashable:
        """Equal for games that `play_many` can play at once, by `Stackable` or `Sharing`."""
        return None

    @cached_property
    def side_names(self) -> SideNames:
        """What tables and figures call the sides. They are no part of the game's `definition`."""
        return UNNAMED

    def named(self, adversary: str, defender: str) -> Self:
        """The same game, with these names for its sides, such as "firm 1" and "firm 2"."""
        game = copy.copy(self)
        vars(game).update(vars(self), side_names=SideNames.of([adversary, defender]))
        return game

    # Abilities

    def offers(self, role: Role, ability: Ability) -> bool:
        """Whether `role` can use this ability, which players list in `needs`."""
        return all(self._offers(role, name) for name in members(ability))

    def _offers(self, role: Role, name: str) -> bool:
        return hasattr(self, name)

    def require(self, role: Role, user: str, *abilities: Ability) -> None:
        """Refuse `user` unless `role` is offered all these abilities."""
        for name in (name for ability in abilities for name in members(ability)):
            if not self.offers(role, name):
                raise Unsupported(
                    f"{user} needs `{name}`, which this {type(self).__name__} "
                    f"does not offer the {role}"
                )

    # Measuring

    @property
    def has_gap(self) -> bool:
        return overrides(self, Game, "gap", "gains") or self._responsive

    def gains(self, adversary: Strategy, defender: Strategy) -> tuple[float, float]:
        """What each side would gain by deviating alone. NaN in a game without best responses."""
        if not self._responsive:
            return math.nan, math.nan
        game, least = cast(gap.Convex, self), gap.proven_loss if self._provable else gap.least_loss
        # An inexact answer on one side must not cancel what the other side gains.
        first, second = (
            max(self.loss(role, own, other) - least(game, role, other), 0.0)
            for role, own, other in zip(
                Role, (adversary, defender), (defender, adversary), strict=True
            )
        )
        return first, second

    def gap(self, adversary: Strategy, defender: Strategy) -> float:
        """The sum of both `gains`: zero exactly at a Nash equilibrium."""
        return sum(self.gains(adversary, defender))

    def profile(self, adversary: Strategy, defender: Strategy) -> Profile:
        """Two strategies with their gap, split by side where the game can tell the parts."""
        gains = self.gains(adversary, defender)
        total = self.gap(adversary, defender) if overrides(self, Game, "gap") else sum(gains)
        if math.isnan(first := min(gains[ADVERSARY], total)):
            return Profile(adversary, defender, total)
        worst = self.loss(DEFENDER, defender, adversary) + first if self.zero_sum else None
        return Profile(
            adversary, defender, total, gains=(first, total - first), worst_case_loss=worst
        )

    @cached_property
    def minimax_value(self) -> float:
        """The value of a zero-sum game that can be solved. NaN for any other."""
        if not (self.zero_sum and self.offers(DEFENDER, Solvable)):
            return math.nan
        quietly = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
        with quietly, suppress(Unsupported):
            if (found := cast(Solvable, self).solve()).converged:
                return found.value
        return math.nan

    def certifies(self, adversary: Strategy, defender: Strategy) -> bool:
        """Whether the gap of these strategies is a proven upper bound, and not an estimate."""
        if not self._provable or overrides(self, Game, "gap", "gains"):
            return bool(self.certified)
        game = cast(gap.Convex, self)
        return not any(map(partial(gap.refuted, game), Role, (defender, adversary)))

    def scale(self, adversary: Strategy, defender: Strategy) -> float:
        """The size of payoff against which the gap of these strategies is judged small."""
        if not self._responsive:
            return gap.FLOOR
        return gap.scale(cast(Responsive, self), (adversary, defender))

    def metrics(self, adversary: Strategy, defender: Strategy) -> Row:
        """Further columns that describe a pair of strategies."""
        return {}

    def blend(self, role: Role, mean: Move, move: Move, share: float) -> Move:
        """The average of `mean` and `move` that gives `move` this share."""
        return mean + share * (move - mean)

    def simplify(self, role: Role, mixture: Mixture) -> Strategy:
        """The mean of a mixture where that is never the worse strategy, else the mixture."""
        if not (self.offers(role, "space") and cast(Differentiable, self).space(role).convex):
            return mixture
        history = History(partial(self.blend, role))
        for move, share in mixture:
            history.record(move, share)
        return history.mean

    def signature(self, role: Role, move: Move) -> np.ndarray:
        """A short vector, close for two moves only if they are close. It reveals cycles."""
        return np.asarray(move, dtype=float).ravel()

    def vector(self, move: Move) -> np.ndarray:
        """A move as the numbers that `record=True` keeps. Empty if it has none, or too many."""
        return trace.vector(move, float)

    def ledger(self, keeps_moves: bool, averaged: bool) -> Ledger:
        """The record of a new match, which is judged by its averages if it is `averaged`.

        A game overrides this to measure more, or faster.
        """
        histories = self._histories(keeps_moves)
        meters: list[Meter] = [Utility(histories, self.utility), Metrics(self.metrics)]
        if self._convex:
            game = cast(Differentiable, self)
            spaces = game.space(ADVERSARY), game.space(DEFENDER)
            meters.append(Regret(histories, spaces, game.gradient))
        if not self.zero_sum:
            meters.append(DefenderUtility(histories, self.loss))
            meters += [Mismatch(histories, self.loss)] * averaged
        return Ledger(self, histories, Certificate(histories, self.profile), meters)

    def _histories(self, keeps_moves: bool) -> Histories:
        attacks, defences = (History(partial(self.blend, role), keeps_moves) for role in Role)
        return attacks, defences

    @property
    def _responsive(self) -> bool:
        return all(self.offers(role, "best_response") for role in Role)

    @property
    def _convex(self) -> bool:
        game = cast(Differentiable, self)
        spaces = (game.space(role) if self.offers(role, Differentiable) else None for role in Role)
        return all(space and space.convex and space.diameter < math.inf for space in spaces)

    @property
    def _provable(self) -> bool:
        return self.certified is None and self._responsive and self._convex
