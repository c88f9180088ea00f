"""The linear game's moves as convex sets, for the general learners."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from gamekit import ADVERSARY, Role, Space
from games.linear.budget import Budget
from games.linear.moves import Shift

if TYPE_CHECKING:
    from games.linear.game import LinearGame


def space(game: LinearGame, role: Role) -> Space:
    """The shifts that all rows share, or a set of models that holds every best response."""
    if role is ADVERSARY:
        return Shifts(game.budget)
    rows = game.clean
    # No best response does worse than θ = 0, whose loss is ℓ(0) under every attack.
    radius = math.sqrt(2 * float(rows.loss.value(rows.p.new_zeros(()))) / rows.lam)
    return Models(game.shape[1], radius, rows.lam, _intercept_limit(game, radius))


@frozen(eq=False)
class Shifts(Space):
    """Shared shifts in units of the budget, v = u / ε, which makes the set a unit ball."""

    budget: Budget

    # U is convex in u, and the adversary maximises it.
    convex = False

    @property
    def diameter(self) -> float:
        return 2 * math.sqrt(len(self.budget.eps)) if self.budget.norm.separable else 2.0

    def project(self, x: np.ndarray) -> np.ndarray:
        return self.budget.norm.project(torch.from_numpy(x)).numpy()

    def lowest(self, slope: np.ndarray) -> np.ndarray:
        return self.budget.norm.maximiser(torch.from_numpy(-slope)).numpy()

    def point(self, move: Shift) -> np.ndarray:
        return self.budget.units(move.vector).numpy(force=True)

    def move(self, point: np.ndarray) -> Shift:
        return Shift(torch.tensor(point).to(self.budget.eps) * self.budget.eps)

    def slope(self, gradient: Tensor) -> np.ndarray:
        return (gradient * self.budget.eps).numpy(force=True)


@frozen
class Models(Space):
    """θ = (w, b) with ‖w‖ ≤ radius and |b| ≤ limit."""

    width: int
    radius: float
    lam: float
    limit: float

    @property
    def diameter(self) -> float:
        return 2 * math.hypot(self.radius, self.limit)

    @property
    def curvature(self) -> np.ndarray:
        return np.append(np.full(self.width, self.lam), 0)

    def project(self, x: np.ndarray) -> np.ndarray:
        w = x[:-1] * (self.radius / max(float(np.linalg.norm(x[:-1])), self.radius))
        return np.append(w, x[-1].clip(-self.limit, self.limit))

    def lowest(self, slope: np.ndarray) -> np.ndarray:
        w = slope[:-1] * (self.radius / (np.linalg.norm(slope[:-1]) or 1))
        return -np.append(w, self.limit * np.sign(slope[-1]))

    def point(self, move: Any) -> np.ndarray:
        return move.vector.numpy(force=True)

    def slope(self, gradient: Tensor) -> np.ndarray:
        return gradient.double().numpy(force=True)


def _intercept_limit(game: LinearGame, radius: float) -> float:
    """A bound on |b| in any best response.

    Both losses are at least -m, and the mean loss is at most 1. So in the class that b counts
    against, |b| ≤ 1 / (its mass) + the mean of |w·x| over its attacked rows.
    """
    rows = game.clean
    if not rows.intercept:
        return 0.0
    reach, limits = float(game.budget.eps.norm()), []
    for members in rows.y > 0, rows.y < 0:
        p = rows.p * members
        centre = float(rows.z.rmatvec(p / p.sum()).norm())
        limits.append(1 / float(p.sum()) + radius * (centre + reach))
    return max(limits)
