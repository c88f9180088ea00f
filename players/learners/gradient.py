"""Learners for any convex set of moves.

D is the set's diameter, and V the sum of the squared lengths of the slopes met so far. Steps of
about D / √V need no tuning, and do not depend on the scale of the payoffs. A set whose coordinates
have units of their own, as a linear model's weights do, measures these steps in its own way.
In a set without bounds the first step has the length `Space.travel`.
"""

from __future__ import annotations

import numpy as np
from attrs import Factory, define, frozen

from gamekit.abilities import Differentiable
from gamekit.base import arrays
from gamekit.base.arrays import Array
from gamekit.base.errors import Unsupported
from gamekit.base.schema import stored
from gamekit.spaces import Space
from gamekit.strategies import Move
from gamekit.view import View
from players.learners.learner import Learner, Stepper, Steps


@stored("gradient descent", "base", "steps")
@define(eq=False)
class DescentState:
    base: Array  # the point before any optimistic step
    steps: Steps = Factory(Steps)


@frozen
class OnlineGradientDescent(Stepper[DescentState]):
    """Projected steps down the latest loss (Zinkevich). Its regret is at most D√(2V).

    rate: a step size, or a schedule. By default D / √(2V), and less for strongly convex losses.
    """

    batched = True

    def init(self, point: Array, view: View[Differentiable]) -> DescentState:
        return DescentState(point)

    def update(
        self,
        state: DescentState,
        point: Array,
        slope: Array,
        space: Space,
        rng: np.random.Generator,
    ) -> Array:
        descend = self.descent(state.steps, slope, space)
        state.base = descend(state.base, slope)
        return descend(state.base, slope) if self.optimistic else state.base


@frozen
class OptimisticGradientDescent(OnlineGradientDescent):
    """Takes each step twice, the second in advance (Rakhlin and Sridharan).

    V sums the changes in the slope, so steps stop shrinking when play settles, and in zero-sum
    matrix games the last moves converge.
    """

    optimistic = batched = True


@stored("dual averaging", "centre", "descent", "steps")
@define(eq=False)
class AveragingState:
    centre: Array  # of the penalty
    descent: Array  # minus the sum of the slopes, each carried back to the centre
    steps: Steps = Factory(Steps)


@frozen
class FollowRegularisedLeader(Stepper[AveragingState]):
    """The best move against all past slopes, held near the opening by a quadratic penalty.

    This is Nesterov's dual averaging. Its regret is O(D√V). Hedge is the entropic form.

    rate: the weight of the slopes against the penalty, or a schedule. By default D / √(2V).
    """

    batched = True

    def init(self, point: Array, view: View[Differentiable]) -> AveragingState:
        return AveragingState(point, 0 * point)

    def update(
        self,
        state: AveragingState,
        point: Array,
        slope: Array,
        space: Space,
        rng: np.random.Generator,
    ) -> Array:
        # A strongly convex loss is bounded by a parabola about the point where it was met.
        curvature = space.curvature if self.rate is None else 0.0
        state.descent = state.descent + (curvature * (point - state.centre) - slope)
        return self.descent(state.steps, slope, space)(state.centre, -state.descent)


@stored("perturbed leader", "slopes", "steps")
@define(eq=False)
class LeaderState:
    slopes: Array  # their sum
    steps: Steps = Factory(Steps)


@frozen
class FollowPerturbedLeader(Learner[LeaderState]):
    """The best move against all past slopes plus fresh Gaussian noise (Hannan; Kalai and Vempala).

    It plays extreme points, such as pure actions. The noise grows with the slopes that it has met.
    """

    batched = True

    def start(self, view: View[Differentiable]) -> Move:
        if np.any(view.game.space(view.role).curvature):
            raise Unsupported(
                f"FollowPerturbedLeader plays only extreme points, and the {view.role}'s loss in "
                f"this {type(view.game).__name__} is curved: use FollowRegularisedLeader"
            )
        if view.game.space(view.role).diameter == np.inf:
            raise Unsupported(
                f"FollowPerturbedLeader plays only extreme points, and the {view.role}'s moves in "
                f"this {type(view.game).__name__} have no bounds: use FollowRegularisedLeader"
            )
        return super().start(view)

    def init(self, point: Array, view: View[Differentiable]) -> LeaderState:
        return LeaderState(0 * point)

    def update(
        self, state: LeaderState, point: Array, slope: Array, space: Space, rng: np.random.Generator
    ) -> Array:
        state.steps.add(abs(slope), arrays.largest)
        state.slopes, sigma = state.slopes + slope, state.steps.root
        noise = arrays.like(point, rng.standard_normal(point.shape))
        # Until a slope has been met, noise of any size decides alone.
        return space.lowest(state.slopes + (sigma + (sigma == 0)) * noise)
