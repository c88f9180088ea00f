"""What the online learners share. Points and slopes are (..., d): see `gamekit.base.arrays`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import ClassVar, Generic, TypeVar

import numpy as np
from attrs import define, field, frozen

from gamekit import schedules
from gamekit.abilities import Ability, Differentiable
from gamekit.base import arrays
from gamekit.base.arrays import Array, Scalar
from gamekit.base.schema import stored
from gamekit.base.validate import rule
from gamekit.player import Player
from gamekit.schedules import Schedule, number_as_float
from gamekit.spaces import Space
from gamekit.strategies import Move
from gamekit.view import View

#: What a rule remembers.
S = TypeVar("S")


def plain(move: Move) -> Move:
    """A move as an option that can be compared and saved: numbers become a tuple of floats."""
    if isinstance(move, Integral):
        return int(move)
    unlabelled = hasattr(move, "iloc") and list(move.index) == list(range(len(move)))
    if hasattr(move, "items") and not unlabelled:
        return {str(name): float(value) for name, value in move.items()}
    numbers = move.tolist() if hasattr(move, "tolist") else move
    if isinstance(numbers, Real | list | tuple):
        return tuple(np.array(numbers, dtype=float).ravel().tolist())
    return move


def opening_move(opening: Move, view: View) -> Move:
    """The inverse of `plain`. A whole number is an action's, where the game has actions."""
    number = isinstance(opening, int) and not view.game.offers(view.role, "actions")
    return np.array(opening, float, ndmin=1) if number or type(opening) is tuple else opening


@frozen(kw_only=True)
class Learner(Player, Generic[S]):
    """An online learner. It plays its opening, then learns from the slope of each loss it meets.

    opening: its first move, in any form that the game admits. By default the game's.
    """

    opening: Move = field(default=None, converter=plain)

    needs: ClassVar[tuple[Ability, ...]] = (Differentiable,)
    reacts = False

    def start(self, view: View[Differentiable]) -> Move:
        return opening_move(self.opening, view)

    def move(self, view: View[Differentiable]) -> Move:
        if view.round == 1:
            return view.last
        space = view.game.space(view.role)
        point, slope = space.point(view.played), self.slope(view, space)
        if "learner" not in view.state:
            view.state["learner"] = self.init(space.point(view.last), view)
        return space.move(self.update(view.state["learner"], point, slope, space, view.rng))

    def slope(self, view: View[Differentiable], space: Space) -> Array:
        """The slope of the latest loss, as far as this learner knows it."""
        return space.slope(view.gradient(view.played))

    @abstractmethod
    def init(self, point: Array, view: View[Differentiable]) -> S:
        """The state before any loss is met, given the opening."""

    @abstractmethod
    def update(
        self, state: S, point: Array, slope: Array, space: Space, rng: np.random.Generator
    ) -> Array:
        """The next point, given the one that met the latest loss, and the slope there."""


@stored("steps", "count", "root", "expected")
@define(eq=False)
class Steps:
    """What default step sizes are set from."""

    count: int = 0
    root: Scalar = 0.0  # √V. V itself could overflow or vanish.
    expected: Scalar = 0.0  # the slope that an optimistic learner foresaw

    def add(self, slope: Array, size: Callable[[Array], Scalar], optimistic: bool = False) -> None:
        """Count the size of a slope or, for an optimist, of its change."""
        self.count += 1
        self.root = arrays.hypot(self.root, size(slope - self.expected if optimistic else slope))
        self.expected = slope if optimistic else 0.0

    def scheduled(self, schedule: Schedule) -> Scalar:
        """Count a step, and give the size that the user chose for it."""
        self.count += 1
        return schedules.size(schedule, self.count)


@frozen
class Stepper(Learner[S]):
    """A learner with a step size."""

    rate: Schedule | None = field(
        default=None, converter=number_as_float, validator=rule(schedules.check, optional=True)
    )

    #: Whether it expects the latest slope to come again, and sizes its steps by the surprise.
    optimistic: ClassVar[bool] = False

    def descent(self, steps: Steps, slope: Array, space: Space) -> Callable[[Array, Array], Array]:
        """This round's projected step, from where it starts and the slope that it goes down."""
        if self.rate is not None:
            rate = steps.scheduled(self.rate)
            return lambda x, down: space.project(x - rate * down)
        steps.add(slope, space.length, self.optimistic)
        return partial(space.descend, root=steps.root, rounds=steps.count)
