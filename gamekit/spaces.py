"""Strategy spaces: what a general learner needs to know about a side's moves."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from attrs import field, frozen

from gamekit.strategies import Move


class Space(ABC):
    """A side's moves as the points of a bounded convex set. A point is a flat float64 array."""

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
    def project(self, x: np.ndarray) -> np.ndarray:
        """The nearest point of the set."""

    @abstractmethod
    def lowest(self, slope: np.ndarray) -> np.ndarray:
        """A point of the set that minimises slope·x."""

    def length(self, slope: np.ndarray) -> float:
        """The size of a slope, as default steps measure it."""
        peak = np.abs(slope).max() or 1.0  # Its square could overflow or vanish.
        scaled = slope / peak
        return float(peak * math.sqrt(scaled @ scaled))

    def descend(self, x: np.ndarray, slope: np.ndarray, root: float, rounds: int) -> np.ndarray:
        """Where the default step down this slope leads from x.

        `root` is √V, the root of the summed squared lengths of the slopes of so many `rounds`.
        """
        if not (root and (diameter := self.diameter)):
            return self.project(x)
        stiffness = math.sqrt(2) * root / diameter + rounds * self.curvature
        return self.project(x - slope / stiffness)

    def point(self, move: Move) -> np.ndarray:
        """The coordinates of a move."""
        return np.asarray(move, dtype=float).ravel()

    def move(self, point: np.ndarray) -> Any:
        """The move at these coordinates, in a form that the game admits."""
        return point

    def slope(self, gradient: Any) -> np.ndarray:
        """The game's gradient, in coordinates."""
        return self.point(gradient)


@frozen
class Simplex(Space):
    """Probability vectors."""

    @property
    def diameter(self) -> float:
        return math.sqrt(2)

    def project(self, x: np.ndarray) -> np.ndarray:
        x = x - x.max()  # So that a distant x loses no digits of the answer.
        cuts = (np.sort(x)[::-1].cumsum() - 1) / np.arange(1, len(x) + 1)
        return np.maximum(x - cuts.max(), 0)

    def lowest(self, slope: np.ndarray) -> np.ndarray:
        return np.eye(1, len(slope), int(slope.argmin()))[0]

    def slope(self, gradient: Any) -> np.ndarray:
        # A constant added to every loss changes nothing, so it must not shorten the steps.
        return gradient - gradient.mean()


def _corner(values: Any) -> np.ndarray:
    return np.array(values, dtype=float, ndmin=1)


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

    def project(self, x: np.ndarray) -> np.ndarray:
        return x.clip(self.low, self.high)

    def lowest(self, slope: np.ndarray) -> np.ndarray:
        return np.where(slope > 0, self.low, self.high)
