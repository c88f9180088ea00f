"""Regret in any convex game, from its gradients alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from attrs import Factory, define

from gamekit.base import arrays
from gamekit.base.arrays import Array, Scalar
from gamekit.base.schema import stored
from gamekit.measure.history import Histories
from gamekit.measure.meters import Meter, Row
from gamekit.spaces import Space
from gamekit.strategies import Move, Profile, Role


@stored("regret", "paid", "slopes")
@define(eq=False)
class Regret(Meter):
    """A convex loss lies above its tangent, so with slopes gₜ at the points xₜ played,

        regret ≤ Σₜ gₜ·xₜ - min over x of (Σₜ gₜ)·x

    with equality where the loss is linear in the player's own move. No move need be kept.
    """

    histories: Histories
    spaces: tuple[Space, Space]
    gradient: Callable[[Role, Move, Move], Move]
    paid: list[Scalar] = Factory(lambda: [0.0, 0.0])  # Σₜ gₜ·xₜ
    slopes: list[Scalar] = Factory(lambda: [0.0, 0.0])  # Σₜ gₜ

    def update(self, weight: float) -> None:
        for role, space in zip(Role, self.spaces, strict=True):
            own, other = self.histories[role].last, self.histories[role.other].last
            slope = weight * space.slope(self.gradient(role, own, other))
            self.paid[role] = self.paid[role] + arrays.dot(slope, space.point(own))
            self.slopes[role] = self.slopes[role] + slope

    def read(self, outcome: Profile, exact: bool) -> Row:
        row = {}
        for role, paid, slope in zip(Role, self.paid, cast(list[Array], self.slopes), strict=True):
            best = arrays.dot(slope, self.spaces[role].lowest(slope))
            row[f"{role}_regret"] = (paid - best) / self.histories[role].total
        return row
