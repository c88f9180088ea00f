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
    #: Of a shift: (d,), or (K, K, d) with many classes, whose set is a ball for each pair.
    shape: tuple[int, ...]

    # U is convex in u, and the adversary maximises it.
    convex = False

    @property
    def diameter(self) -> float:
        return 2 * math.sqrt(math.prod(self.shape[: None if self.budget.norm.separable else -1]))

    def project(self, x: np.ndarray) -> np.ndarray:
        return self.budget.norm.project(torch.from_numpy(x).view(self.shape)).numpy().ravel()

    def lowest(self, slope: np.ndarray) -> np.ndarray:
        return self.budget.norm.maximiser(torch.from_numpy(-slope).view(self.shape)).numpy().ravel()

    def point(self, move: Shift) -> np.ndarray:
        u = move.u if move.u.shape == self.shape else move.vector.expand(self.shape)
        return self.budget.units(u).numpy(force=True).ravel()

    def move(self, point: np.ndarray) -> Shift:
        return Shift(torch.tensor(point).view(self.shape).to(self.budget.eps) * self.budget.eps)

    def slope(self, gradient: Tensor) -> np.ndarray:
        return (gradient * self.budget.eps).numpy(force=True).ravel()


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
        return cls(
            radius, rows.lam, _intercept_limit(rows, rows.by_class, eps, radius), mean, variance
        )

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


@frozen(eq=False)
class ClassModels(Space):
    """One of `Models` for each of `count` classes, end to end."""

    each: Models
    count: int

    @classmethod
    def of(cls, rows: LinearLoss, by_class: Tensor, eps: Tensor) -> ClassModels:
        """`rows` are unsigned, and `by_class`, (K, n), has the row weights of each class."""
        # No best response does worse than θ = 0, whose loss is 1 or log K. The radius that this
        # gives also bounds the difference of two classes' weights.
        loss = math.log(len(by_class))
        radius = math.sqrt(2 * loss / rows.lam)
        mean, variance = (moment.numpy(force=True) for moment in _moments(rows, eps))
        limit = _intercept_limit(rows, by_class, eps, radius, loss)
        return cls(Models(radius, 2 * rows.lam, limit, mean, variance), len(by_class))

    @property
    def diameter(self) -> float:
        return math.sqrt(self.count) * self.each.diameter

    @property
    def curvature(self) -> np.ndarray:
        return np.tile(self.each.curvature, self.count)

    def project(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([*map(self.each.project, np.split(x, self.count))])

    def lowest(self, slope: np.ndarray) -> np.ndarray:
        return np.concatenate([*map(self.each.lowest, np.split(slope, self.count))])

    def point(self, move: LinearModel) -> np.ndarray:
        return self.each.point(move)

    def slope(self, gradient: Tensor) -> np.ndarray:
        return self.each.slope(gradient)

    def length(self, slope: np.ndarray) -> float:
        return math.hypot(*map(self.each.length, np.split(slope, self.count)))

    def descend(self, x: np.ndarray, slope: np.ndarray, root: Scalar, rounds: int) -> np.ndarray:
        pairs = zip(np.split(x, self.count), np.split(slope, self.count), strict=True)
        return np.concatenate([self.each.descend(*pair, root, rounds) for pair in pairs])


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


def _intercept_limit(
    rows: LinearLoss, by_class: Tensor, eps: Tensor, radius: float, loss: float = 1
) -> float:
    """A bound on |b| in any best response.

    Both losses are at least -m, and the mean loss is at most `loss`. So in the class that b counts
    against, |b| ≤ loss / (its mass) + the mean of |w·x| over its attacked rows.
    """
    if not rows.intercept:
        return 0.0
    masses = by_class.sum(1)
    centres = rows.z.rmatvec(by_class / masses[:, None]).norm(dim=1)
    return float((loss / masses + radius * (centres + eps.norm())).max())
