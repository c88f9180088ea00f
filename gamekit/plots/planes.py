"""The two planes on which strategies are drawn, and grids of openings on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from attrs import frozen
from matplotlib.axes import Axes

from gamekit.base import validate
from gamekit.base.sides import UNNAMED, SideNames
from gamekit.plots.style import text
from gamekit.strategies import Role

_TRIANGLE = np.array([[0, 0], [1, 0], [0.5, math.sqrt(3) / 2]])
_SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
#: Marks the outline, so that figures which share an Axes draw it once.
_OUTLINE = "outline"


@frozen
class Triangle:
    """The simplex of one side's three actions. A state is their probabilities."""

    names: Sequence[str]

    def points(self, states: np.ndarray) -> np.ndarray:
        """(..., 2): where states (..., 3) are drawn."""
        return states @ _TRIANGLE

    def outline(self, starts: np.ndarray) -> np.ndarray:
        """(corners, 2): the region that runs from these points stand for."""
        return _TRIANGLE

    def describe(self, state: np.ndarray) -> str:
        return _mixture(self.names, state)

    def draw(self, ax: Axes) -> None:
        if any(patch.get_gid() == _OUTLINE for patch in ax.patches):
            return
        ax.fill(*_TRIANGLE.T, facecolor="#f6f6f6", zorder=0, gid=_OUTLINE)
        ax.fill(*_TRIANGLE.T, fill=False, edgecolor="grey", linewidth=0.8, zorder=1.5)
        for name, corner, rise in zip(self.names, _TRIANGLE, (-6, -6, 6), strict=True):
            ax.annotate(
                text(name, 20),
                corner,
                (0, rise),
                textcoords="offset points",
                ha="center",
                va="bottom" if rise > 0 else "top",
            )
        ax.set(aspect="equal", xlim=(-0.12, 1.12), ylim=(-0.1, 0.97))
        ax.set_axis_off()


@frozen
class Square:
    """The adversary across and the defender up. A state is a number for each side.

    names: each side's two actions, and its number is the probability of the first. A side whose
        move is itself a number has none.
    """

    names: Sequence[Sequence[str]]
    side_names: SideNames = UNNAMED

    def points(self, states: np.ndarray) -> np.ndarray:
        return states

    def outline(self, starts: np.ndarray) -> np.ndarray:
        low, span = starts.min(0), np.ptp(starts, axis=0)
        finite = [bool(names) for names in self.names]
        return np.where(finite, _SQUARE, low + _SQUARE * np.where(span > 0, span, 1))

    def describe(self, state: np.ndarray) -> str:
        return " v ".join(
            _mixture(names, np.array([x, 1 - x])) if names else f"{x:.3g}"
            for names, x in zip(self.names, state, strict=True)
        )

    def draw(self, ax: Axes) -> None:
        for role, names, axis in zip(Role, self.names, (ax.xaxis, ax.yaxis), strict=True):
            side = self.side_names[role]
            title = f"P({side} plays {names[0]})" if names else f"{side}'s move"
            axis.set_label_text(text(title, 34))
            if names:
                axis.set_ticks([0, 0.25, 0.5, 0.75, 1], ["0", "", "0.5", "", "1"])
                ax.set(**{("xlim", "ylim")[role]: (-0.04, 1.04)})
        ax.set_box_aspect(1)


Plane: TypeAlias = Triangle | Square


def square_grid(n: int = 15) -> tuple[np.ndarray, np.ndarray]:
    """The adversary's and the defender's openings, each (n², 2), for a 2 × 2 game.

    None is on an edge, which a learner such as Hedge would never leave.
    """
    validate.count("n", n)
    x, y = (np.indices((n, n)).reshape(2, -1) + 0.5) / n
    return np.column_stack([x, 1 - x]), np.column_stack([y, 1 - y])


def simplex_grid(n: int = 15) -> np.ndarray:
    """(n(n + 1) / 2, 3): openings over three actions, with n along each edge and none on it."""
    validate.count("n", n)
    i, j = np.triu_indices(n)
    return (np.column_stack([i, j - i, n - 1 - j]) + 1 / 3) / n


def _mixture(names: Sequence[str], probabilities: np.ndarray) -> str:
    """Such as "rock", or "(25% rock, 75% paper)"."""
    parts = [(p, name) for p, name in zip(probabilities.round(2), names, strict=True) if p > 0]
    shares = ", ".join(f"{p:.0%} {name}" for p, name in parts)
    return parts[0][1] if len(parts) == 1 else f"({shares})"
