"""Learners for any convex set of moves.

D is the set's diameter, and V the sum of the squared lengths of the slopes met so far. Steps of
about D / √V need no tuning, and do not depend on the scale of the payoffs. A set whose coordinates
have units of their own, as a linear model's weights do, measures these steps in its own way.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen

from gamekit import Unsupported, View
from players.learner import Learner, Stepper, accumulate, root_of_squares


@frozen
class OnlineGradientDescent(Stepper):
    """Projected steps down the latest loss (Zinkevich). Its regret is at most D√(2V).

    rate: a fixed step. By default D / √(2V), shortened where the losses are strongly convex.
    """

    def learn(self, state: dict, point: np.ndarray, slope: np.ndarray, view: View) -> np.ndarray:
        descend = _descent(self, state, slope)
        state["base"] = base = descend(state.get("base", point), slope)
        return descend(base, slope) if self.optimistic else base


@frozen
class OptimisticGradientDescent(OnlineGradientDescent):
    """Takes each step twice, the second in advance (Rakhlin and Sridharan).

    V sums the changes in the slope, so steps stop shrinking when play settles, and in zero-sum
    matrix games the last moves converge.
    """

    optimistic = True


@frozen
class FollowRegularisedLeader(Stepper):
    """The best move against all past slopes, held near the opening by a quadratic penalty.

    This is Nesterov's dual averaging. Its regret is O(D√V). Hedge is the entropic form.

    rate: a fixed weight of the slopes against the penalty. By default D / √(2V).
    """

    def learn(self, state: dict, point: np.ndarray, slope: np.ndarray, view: View) -> np.ndarray:
        space, first = state["space"], state["first"]
        # A strongly convex loss is bounded by a parabola about the point where it was met.
        curvature = 0.0 if self.rate else space.curvature
        pull = accumulate(state, "pull", curvature * (point - first) - slope)
        return _descent(self, state, slope)(first, -pull)


@frozen
class FollowPerturbedLeader(Learner):
    """The best move against all past slopes plus fresh Gaussian noise (Hannan; Kalai and Vempala).

    It plays extreme points, such as pure actions. The noise grows with the slopes that it has met.
    """

    def start(self, view: View) -> Any:
        opening = super().start(view)
        if np.any(view.state["space"].curvature):
            raise Unsupported(
                f"FollowPerturbedLeader plays only extreme points, and the {view.role}'s loss in "
                f"this {type(view.game).__name__} is curved: use FollowRegularisedLeader"
            )
        return opening

    def learn(self, state: dict, point: np.ndarray, slope: np.ndarray, view: View) -> np.ndarray:
        sigma = root_of_squares(state, np.abs(slope).max())
        noise = view.rng.standard_normal(len(point))
        leader = accumulate(state, "slopes", slope) + sigma * noise
        return state["space"].lowest(leader if sigma else noise)


def _descent(
    learner: Stepper, state: dict, slope: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """This round's step, as a function of where it starts and of the slope that it goes down."""
    space, rate = state["space"], learner.rate
    if rate:
        return lambda x, down: space.project(x - rate * down)
    root = root_of_squares(state, space.length(learner.surprise(state, slope)))
    return partial(space.descend, root=root, rounds=state["met"])
