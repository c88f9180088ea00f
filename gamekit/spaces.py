"""Strategy spaces: what a general learner needs to know about a side's moves."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np
from attrs import field, frozen
from numpy.typing import ArrayLike

from gamekit.base import arrays, validate
from gamekit.base.arrays import Array, Scalar
from gamekit.base.errors import Unsupported
from gamekit.base.schema import stored
from gamekit.strategies import Move

#: The `travel` of a network's weights. At twice this, optimistic and extragradient steps diverge.
WEIGHT_TRAVEL = 0.25


class Space(ABC):
    """A side's moves as the points of a closed convex set.

    A point is a flat float64 array. In a batch of matches, points and slopes are (..., d).
    """

    #: Whether the side's loss is convex in its own move, as bounds on regret assume.
    convex: bool = True
    #: The length of the first default step, if the set has no bounds.
    travel: float = 1.0

    @property
    @abstractmethod
    def diameter(self) -> float:
        """The greatest Euclidean distance between two points. It may be infinite."""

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
        distance = self.diameter / math.sqrt(2)
        rate = arrays.ratio(distance if distance < math.inf else self.travel, root)
        return self.project(x - slope * (rate / (1 + rate * rounds * self.curvature)))

    def projected_slope(self, x: Array, slope: Array) -> Array:
        """x - Π(x - slope), which is zero exactly where no move within the set goes downhill."""
        return x - self.project(x - slope)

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


def _vector(values: ArrayLike) -> np.ndarray:
    return np.array(values, dtype=float, ndmin=1)


@stored("box", "low", "high")
@frozen(eq=False)
class Box(Space):
    """The vectors between `low` and `high`, each of which has one entry per coordinate.

    An open side is -inf or inf.
    """

    low: np.ndarray = field(converter=_vector)
    high: np.ndarray = field(converter=_vector)

    def __attrs_post_init__(self) -> None:
        low, high = self.low, self.high
        if low.shape != high.shape or not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
            raise ValueError("a box needs corners of one shape, with low ≤ high")

    @property
    def diameter(self) -> float:
        return float(np.linalg.norm(self.high - self.low))

    def project(self, x: Array) -> Array:
        return x.clip(arrays.like(x, self.low), arrays.like(x, self.high))

    def projected_slope(self, x: Array, slope: Array) -> Array:
        # So that a distant x takes no digits from the slope.
        return slope.clip(x - arrays.like(x, self.high), x - arrays.like(x, self.low))

    def lowest(self, slope: Array) -> Array:
        if self.diameter == math.inf:
            raise Unsupported("a box with an open side has no lowest point")
        low, high = arrays.like(slope, self.low), arrays.like(slope, self.high)
        return arrays.namespace(slope).where(slope > 0, low, high)


@stored("ball", "radius", "centre")
@frozen(eq=False)
class Ball(Space):
    """The vectors within a Euclidean distance of `radius` from `centre`."""

    radius: float = field(default=1.0, validator=validate.rule(validate.positive))
    centre: np.ndarray = field(default=0.0, converter=_vector)

    def __attrs_post_init__(self) -> None:
        if not np.isfinite(self.centre).all():
            raise ValueError("the centre of a ball must be finite")

    @property
    def diameter(self) -> float:
        return 2.0 * self.radius

    def project(self, x: Array) -> Array:
        centre = arrays.like(x, self.centre)
        excess = arrays.nonnegative(arrays.length(x - centre) / self.radius - 1)
        return centre + (x - centre) / (1 + excess)

    def lowest(self, slope: Array) -> Array:
        direction = arrays.ratio(slope, arrays.length(slope))
        return arrays.like(slope, self.centre) - self.radius * direction
