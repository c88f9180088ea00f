"""Meters: each follows a match and fills some columns of its rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, cast

from attrs import Factory, define

from gamekit.base.arrays import Array, Scalar
from gamekit.base.schema import stored
from gamekit.measure.history import Histories
from gamekit.strategies import ADVERSARY, DEFENDER, Move, Profile, Role, Strategy

#: Metrics by name. In a batch of matches each has the batch's leading axes.
Row: TypeAlias = Mapping[str, Scalar]


class Meter:
    """One that remembers anything is `stored`, so that a saved match goes on measuring."""

    def update(self, weight: float) -> None:
        """Take in a round in which both sides have moved."""

    def afford(self, rounds: int) -> None:
        """Raise if this many rounds, of moves like the latest, would not fit in memory."""

    def read(self, outcome: Profile, exact: bool) -> Row:
        """Its columns, which may be rougher unless `exact`. Reading changes nothing."""
        return {}


def of_outcome(utility: Scalar, outcome: Profile) -> dict[str, Scalar]:
    """The columns that every row begins with."""
    row = {"utility": utility, "gap": outcome.gap}
    if outcome.gains is not None:
        row["adversary_gain"], row["defender_gain"] = outcome.gains
    if outcome.worst_case_loss is not None:
        row["worst_case_loss"] = outcome.worst_case_loss
    return row


@define(eq=False)
class Utility(Meter):
    """The utility of the round's moves, and the gap of the outcome."""

    histories: Histories
    utility: Callable[[Move, Move], float]

    def read(self, outcome: Profile, exact: bool) -> Row:
        attacks, defences = self.histories
        return of_outcome(self.utility(attacks.last, defences.last), outcome)


@define(eq=False)
class DefenderUtility(Meter):
    """The defender's own payoff in the round, for a general-sum game."""

    histories: Histories
    loss: Callable[[Role, Move, Move], float]

    def read(self, outcome: Profile, exact: bool) -> Row:
        attacks, defences = self.histories
        return {"defender_utility": 0 - self.loss(DEFENDER, defences.last, attacks.last)}


@define(eq=False)
class Metrics(Meter):
    """The game's own description of the outcome."""

    metrics: Callable[[Strategy, Strategy], Row]

    def read(self, outcome: Profile, exact: bool) -> Row:
        return self.metrics(outcome.adversary, outcome.defender)


@define(eq=False)
class WeightChange(Meter):
    """How far the defender's model moved in the round."""

    histories: Histories
    distance: Callable[[Move, Move], float]

    def read(self, outcome: Profile, exact: bool) -> Row:
        models = self.histories[DEFENDER]
        return {"weight_change": self.distance(models.last, models.previous)}


@stored("mismatch", "losses")
@define(eq=False)
class Mismatch(Meter):
    """How far each side's mean loss in play is from its loss under the average strategies.

    In a general-sum game two sides can miss each other for ever while their averages form an
    equilibrium. Such play has not converged, and this shows it.
    """

    histories: Histories
    loss: Callable[[Role, Strategy, Strategy], float]
    losses: list[Scalar] = Factory(lambda: [0.0, 0.0])  # Σₜ weight × loss

    def update(self, weight: float) -> None:
        for role in Role:
            own, other = self.histories[role], self.histories[role.other]
            self.losses[role] = self.losses[role] + weight * self.loss(role, own.last, other.last)

    def read(self, outcome: Profile, exact: bool) -> Row:
        attack, defence = (history.average() for history in self.histories)
        averaged = self.loss(ADVERSARY, attack, defence), self.loss(DEFENDER, defence, attack)
        total = self.histories[ADVERSARY].total
        return mismatch(self.losses, [total * loss for loss in averaged], total)


def mismatch(played: Sequence[Scalar], averaged: Sequence[Scalar], total: float) -> Row:
    """From each side's total loss in play, and what the average strategies would have lost."""
    first, second = cast(Array, played[0] - averaged[0]), cast(Array, played[1] - averaged[1])
    return {"payoff_mismatch": (abs(first) + abs(second)) / total}
