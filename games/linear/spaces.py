"""The linear game's moves as convex sets, for the general learners."""

from __future__ import annotations

import math

import numpy as np
import torch
from attrs import evolve, frozen
from torch import Tensor

from gamekit import Space
from gamekit.base.arrays import Scalar
from gamekit.kernel import LinearLoss
from gamekit.solver import Centred
from games.budget import Region
from games.linear.moves import LinearModel, Shift

#: The distance that default steps expect to travel, as a typical change in the rows' scores.
#: Margins of about 1 decide both losses, and any value from 1 to 4 does about as well.
TRAVEL = 2.0
#: A feature whose root mean square passes this is not of unit size. Standardised features, and
#: pixels between 0 and 1, stay well below it.
LARGE = 3.0
#: A spread is at least this many roundings of its mean. The intercept cancels mean·w, and what
#: rounding leaves of that is then a thousandth of a margin.
RESOLUTION = 1000


@frozen(eq=False)
class Shifts(Space):
    """Shared shifts in units of the budget, v = u / ε, which makes the set a unit ball."""

    budget: Region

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


@frozen(eq=False)
class Models(Space):
    """θ = (w, b) with ‖w‖ ≤ radius and |b| ≤ limit: a set that holds every best response.

    The squared length of a default step is (mean·w + b)² + Σⱼ varianceⱼ wⱼ², which makes the steps
    those of standardised features, whatever the features' units and offsets are.
    """

    radius: float
    lam: float
    limit: float
    mean: np.ndarray  # (d,)
    variance: np.ndarray  # (d,), positive

    @classmethod
    def of(cls, rows: LinearLoss, eps: Tensor) -> Models:
        # No best response does worse than θ = 0, whose loss is ℓ(0) under every attack.
        radius = math.sqrt(2 * float(rows.loss.value(rows.p.new_zeros(()))) / rows.lam)
        mean, variance = (moment.numpy(force=True) for moment in _moments(rows, eps))
        return cls(radius, rows.lam, _intercept_limit(rows, eps, radius), mean, variance)

    @property
    def diameter(self) -> float:
        return 2 * math.hypot(self.radius, self.limit)

    @property
    def curvature(self) -> np.ndarray:
        return np.append(np.full_like(self.mean, self.lam), 0)

    def project(self, x: np.ndarray) -> np.ndarray:
        w = x[:-1] * (self.radius / max(float(np.linalg.norm(x[:-1])), self.radius))
        return np.append(w, x[-1].clip(-self.limit, self.limit))

    def lowest(self, slope: np.ndarray) -> np.ndarray:
        w = slope[:-1] * (self.radius / (np.linalg.norm(slope[:-1]) or 1))
        return -np.append(w, self.limit * np.sign(slope[-1]))

    def point(self, move: LinearModel) -> np.ndarray:
        return move.vector.numpy(force=True)

    def slope(self, gradient: Tensor) -> np.ndarray:
        return gradient.double().numpy(force=True)

    def length(self, slope: np.ndarray) -> float:
        w, level = self._solve(slope, self.variance)
        return math.sqrt(level**2 + self.variance @ w**2)

    def descend(self, x: np.ndarray, slope: np.ndarray, root: Scalar, rounds: int) -> np.ndarray:
        if not root:
            return x
        # No projection: the penalty keeps the weights bounded, and to shorten w without moving b
        # would change every score by a share of the features' offsets.
        rate = TRAVEL / root
        w, level = self._solve(slope, self.variance + rate * rounds * self.lam)
        return x - rate * np.append(w, level - self.mean @ w if self.limit else 0)

    def _solve(self, slope: np.ndarray, diagonal: np.ndarray) -> tuple[np.ndarray, float]:
        """w and level = mean·w + b that minimise level² + Σⱼ diagonalⱼ wⱼ² - 2 slope·(w, b)."""
        g, scaled = slope[:-1], self.mean / diagonal
        if self.limit:
            return (g - slope[-1] * self.mean) / diagonal, slope[-1]
        # b is 0. This is Sherman and Morrison's formula, with its rounding along the mean undone.
        weight = 1 + scaled @ self.mean
        level = scaled @ g / weight
        w = (g - level * self.mean) / diagonal
        return w + scaled * ((level - self.mean @ w) / weight), level


def scaling(
    rows: LinearLoss, eps: Tensor, squares: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor] | None:
    """The centre and spread that standardise each feature whose mean square is large, if any is."""
    if not (large := squares > LARGE**2).any():
        return None
    mean, variance = _moments(rows, eps)
    if not rows.intercept:  # Nothing could make up for centring.
        mean, variance = 0 * mean, variance + mean.square()
    spread = variance.sqrt().maximum(RESOLUTION * torch.finfo(dtype).eps * mean.abs()).clamp(min=1)
    return (mean * large).to(dtype), torch.where(large, spread, 1).to(dtype)


def _moments(rows: LinearLoss, eps: Tensor) -> tuple[Tensor, Tensor]:
    """Each feature's mean, and its variance under attack. λ stands in for one that is tiny."""
    variance = Centred.of(evolve(rows, intercept=True)).problem.spreads() + eps.square() + rows.lam
    return rows.z.rmatvec(rows.p * rows.y), variance


def _intercept_limit(rows: LinearLoss, eps: Tensor, radius: float) -> float:
    """A bound on |b| in any best response.

    Both losses are at least -m, and the mean loss is at most 1. So in the class that b counts
    against, |b| ≤ 1 / (its mass) + the mean of |w·x| over its attacked rows.
    """
    if not rows.intercept:
        return 0.0
    masses = rows.by_class.sum(1)
    centres = rows.z.rmatvec(rows.by_class / masses[:, None]).norm(dim=1)
    return float((1 / masses + radius * (centres + eps.norm())).max())
