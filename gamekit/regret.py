"""Regret in any convex game, from its gradients alone."""

from __future__ import annotations

from typing import Any

from attrs import Factory, define

from gamekit.ledger import Ledger
from gamekit.strategies import Profile, Role


@define(eq=False)
class RegretLedger(Ledger):
    """A convex loss lies above its tangent, so with slopes gₜ at the points xₜ played,

        regret ≤ Σₜ gₜ·xₜ - min over x of (Σₜ gₜ)·x

    with equality where the loss is linear in the player's own move. No move need be kept.
    """

    paid: list[float] = Factory(lambda: [0.0, 0.0])  # Σₜ gₜ·xₜ
    slopes: list[Any] = Factory(lambda: [0.0, 0.0])  # Σₜ gₜ

    def settle(self, weight: float) -> None:
        for role in Role:
            own, other = self.histories[role].last, self.histories[role.other].last
            space = self.game.space(role)
            slope = weight * space.slope(self.game.gradient(role, own, other))
            self.paid[role] += float(slope @ space.point(own))
            self.slopes[role] = self.slopes[role] + slope

    def measure(self, outcome: Profile) -> dict[str, float]:
        row = super().measure(outcome)
        for role, paid, slope in zip(Role, self.paid, self.slopes, strict=True):
            best = float(slope @ self.game.space(role).lowest(slope))
            row[f"{role}_regret"] = (paid - best) / self.histories[role].total
        return row
