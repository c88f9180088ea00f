"""Strategy spaces: what a general learner needs to know about a side's moves."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np
from attrs import field, frozen
from numpy.typing import ArrayLike

from gamekit.base import arrays
from gamekit.base.arrays import Array, Scalar
from gamekit.base.schema import stored
from gamekit.strategies import Move


class Space(ABC):
    """A side's moves as the points of a bounded convex set.

    A point is a flat float64 array. In a batch of matches, points and slopes are (..., d).
    """

    #: Whether the side's loss is convex in its own move, as bounds on regret assume.
    convex: bool = True

    @property
    @abstractmethod
    def diameter(self) -> float:
        """The greatest Euclidean distance between two points."""

    @property
    def curvature(self) -> float | np.ndarray:
        """The strong convexity of every loss: one number, or one per coordinate."""
        return 0.0

    @abstractmethod
    def project(self, x: Array) -> Array:
        """The nearest point of the set."""

    @abstractmethod
    def lowest(self, slope: Array) -> Array:
        """A point of the set that minimises slope·x."""

    def length(self, slope: Array) -> Scalar:
        """The size of a slope, as default steps measure it."""
        return arrays.length(slope)

    def descend(self, x: Array, slope: Array, root: Scalar, rounds: int) -> Array:
        """Where the default step down this slope leads from x.

        `root` is √V, the root of the summed squared lengths of the slopes of so many `rounds`.
        """
        rate = arrays.ratio(self.diameter / math.sqrt(2), root)
        return self.project(x - slope * (rate / (1 + rate * rounds * self.curvature)))

    def point(self, move: Move) -> Array:
        """The coordinates of a move."""
        return np.asarray(move, dtype=float).ravel()

    def move(self, point: Array) -> Move:
        """The move at these coordinates, in a form that the game admits."""
        return point

    def slope(self, gradient: Move) -> Array:
        """The game's gradient, in coordinates."""
        return self.point(gradient)


@stored("simplex")
@frozen
class Simplex(Space):
    """Probability vectors."""

    @property
    def diameter(self) -> float:
        return math.sqrt(2)

    def project(self, x: Array) -> Array:
        x = x - arrays.largest(x)  # So that a distant x loses no digits of the answer.
        cuts = (arrays.descending(x).cumsum(-1) - 1) / (arrays.positions(x) + 1)
        return (x - arrays.largest(cuts)).clip(min=0)

    def lowest(self, slope: Array) -> Array:
        return arrays.one_hot_min(slope)

    def point(self, move: Move) -> Array:
        return move if hasattr(move, "ndim") else super().point(move)

    def slope(self, gradient: Move) -> Array:
        # A constant added to every loss changes nothing, so it must not shorten the steps.
        return gradient - arrays.total(gradient) / gradient.shape[-1]


def _corner(values: ArrayLike) -> np.ndarray:
    return np.array(values, dtype=float, ndmin=1)


@stored("box", "low", "high")
@frozen(eq=False)
class Box(Space):
    """The vectors between `low` and `high`, each of which has one entry per coordinate."""

    low: np.ndarray = field(converter=_corner)
    high: np.ndarray = field(converter=_corner)

    def __attrs_post_init__(self) -> None:
        alike = self.low.shape == self.high.shape
        if not (alike and (self.low <= self.high).all() and math.isfinite(self.diameter)):
            raise ValueError("a box needs finite corners of one shape, with low ≤ high")

    @property
    def diameter(self) -> float:
        return float(np.linalg.norm(self.high - self.low))

    def project(self, x: Array) -> Array:
        return x.clip(arrays.like(x, self.low), arrays.like(x, self.high))

    def lowest(self, slope: Array) -> Array:
        low, high = arrays.like(slope, self.low), arrays.like(slope, self.high)
        return arrays.namespace(slope).where(slope > 0, low, high)
