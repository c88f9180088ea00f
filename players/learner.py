"""What the general learners share."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from attrs import converters, field, frozen

from gamekit import Player, View
from gamekit.validate import positive, rule


def floats(values: Any) -> tuple[float, ...]:
    return tuple(np.asarray(values, dtype=float).ravel().tolist())


@frozen(kw_only=True)
class Learner(Player):
    """An online learner. It plays its opening, then learns from the slope of each loss it meets.

    opening: its first move. By default the game's.
    """

    opening: tuple[float, ...] | None = field(default=None, converter=converters.optional(floats))

    needs: ClassVar[tuple[str, ...]] = ("gradient", "space")

    def start(self, view: View) -> Any:
        # The set is kept because a game may need a pass over its data to describe it.
        view.state["space"] = view.game.space(view.role)
        return None if self.opening is None else np.array(self.opening)

    def move(self, view: View) -> Any:
        state, space = view.state, view.state["space"]
        point = space.point(view.last)
        if "first" not in state:
            state.update(first=point, met=0)
            return view.last
        state["met"] += 1
        return space.move(self.learn(state, point, space.slope(view.gradient(view.last)), view))

    @abstractmethod
    def learn(self, state: dict, point: np.ndarray, slope: np.ndarray, view: View) -> np.ndarray:
        """The next point, given the last one and the slope of the loss there.

        `state` holds the `space`, the `first` point, and how many losses have been `met`.
        """


@frozen
class Stepper(Learner):
    """A learner with a step size."""

    rate: float | None = field(default=None, validator=rule(positive, optional=True))

    #: Whether it expects the latest slope to come again, and sizes its steps by the surprise.
    optimistic: ClassVar[bool] = False

    def surprise(self, state: dict, slope: np.ndarray) -> np.ndarray:
        """How far the slope is from what was expected."""
        if not self.optimistic:
            return slope
        expected, state["expected"] = state.get("expected", 0.0), slope
        return slope - expected


def accumulate(state: dict, name: str, value: Any) -> Any:
    """Add to a running sum in the state, and return the sum."""
    state[name] = total = state.get(name, 0.0) + value
    return total


def root_of_squares(state: dict, size: float) -> float:
    """√V, with one more round's size counted. Squares themselves would overflow or vanish."""
    state["root"] = root = math.hypot(state.get("root", 0.0), size)
    return root
