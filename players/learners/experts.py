"""Learners for a finite list of actions.

n is the number of actions, and V the sum over rounds of the squared range of their losses.
"""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np
from attrs import Factory, define, field, frozen

from gamekit import schedules
from gamekit.abilities import Differentiable, Finite
from gamekit.base import arrays
from gamekit.base.arrays import Array, Scalar
from gamekit.base.schema import stored
from gamekit.base.validate import rule
from gamekit.schedules import Schedule, number_as_float
from gamekit.spaces import Space
from gamekit.strategies import Role
from gamekit.view import View
from players.learners.learner import Learner, Stepper, Steps


@stored("hedge", "log_prior", "losses", "steps")
@define(eq=False)
class HedgeState:
    log_prior: Array
    losses: Array  # their sum
    steps: Steps = Factory(Steps)


@frozen
class Hedge(Stepper[HedgeState]):
    """Multiplicative weights (Freund and Schapire). Its regret is O(√(V ln n)).

    rate: a number, or a schedule such as Decay(0.5). By default 2√(ln n / V).
    opening: its first move, and its prior: an action that starts at zero stays there.
    """

    needs = (Finite,)
    batched = True

    def init(self, point: Array, view: View[Differentiable]) -> HedgeState:
        with np.errstate(divide="ignore"):
            return HedgeState(arrays.namespace(point).log(point), 0 * point)

    def update(
        self, state: HedgeState, point: Array, slope: Array, space: Space, rng: np.random.Generator
    ) -> Array:
        state.losses = state.losses + slope
        if self.rate is not None:
            rate = state.steps.scheduled(self.rate)
        else:
            state.steps.add(slope, _range, self.optimistic)
            rate = arrays.ratio(2 * math.sqrt(math.log(slope.shape[-1])), state.steps.root)
        foreseen = state.losses + slope if self.optimistic else state.losses
        return _softmin(rate * foreseen - state.log_prior)


@frozen
class OptimisticHedge(Hedge):
    """Hedge that counts the latest losses twice (Syrgkanis et al.).

    V sums the changes in the losses, so the rate stops falling when play settles, and in zero-sum
    games the last moves converge.
    """

    optimistic = batched = True


@stored("smoothed response", "scale", "count")
@define(eq=False)
class ResponseState:
    scale: Scalar
    count: int = 0


@frozen
class SmoothedBestResponse(Learner[ResponseState]):
    """The logit response to what it is shown. Under FictitiousPlay this is smooth fictitious play.

    temperature: in units of payoff. Fixed, it leads to a logit equilibrium, which is not Nash. By
        default it is the game's scale over the square root of the rounds played.
    """

    temperature: Schedule | None = field(
        default=None, converter=number_as_float, validator=rule(schedules.check, optional=True)
    )

    needs = (Finite,)
    batched = True

    def init(self, point: Array, view: View[Differentiable]) -> ResponseState:
        scale = view.game.scale(*map(view.game.opening, Role)) if self.temperature is None else 0.0
        return ResponseState(scale + (scale == 0))

    def update(
        self,
        state: ResponseState,
        point: Array,
        slope: Array,
        space: Space,
        rng: np.random.Generator,
    ) -> Array:
        state.count += 1
        if self.temperature is None:
            return _softmin(slope * (math.sqrt(state.count) / state.scale))
        return _softmin(slope / schedules.size(self.temperature, state.count))


@stored("regret matching", "regrets")
@define(eq=False)
class RegretState:
    regrets: Array


@frozen
class RegretMatching(Learner[RegretState]):
    """Plays each action in proportion to its positive regret (Hart and Mas-Colell).

    It has no step size. Its regret is at most √(nV).
    """

    needs = (Finite,)
    batched = True
    #: Whether negative regret is forgotten.
    forgets: ClassVar[bool] = False

    def init(self, point: Array, view: View[Differentiable]) -> RegretState:
        return RegretState(0 * point)

    def update(
        self, state: RegretState, point: Array, slope: Array, space: Space, rng: np.random.Generator
    ) -> Array:
        regrets = state.regrets + (arrays.dot(point, slope) - slope)
        gains = arrays.nonnegative(regrets)
        state.regrets = gains if self.forgets else regrets
        return arrays.ratio(gains, arrays.total(gains), otherwise=point)


@frozen
class RegretMatchingPlus(RegretMatching):
    """RM+, which forgets negative regret (Tammelin).

    Under NoRegret(second="defender", recency=2) it is CFR+ on a matrix, with quadratic averaging.
    """

    forgets = batched = True


def _range(losses: Array) -> Scalar:
    return arrays.largest(losses) - arrays.smallest(losses)


def _softmin(costs: Array) -> Array:
    """Probabilities in proportion to exp(-costs)."""
    weights = arrays.namespace(costs).exp(arrays.smallest(costs) - costs)
    return weights / arrays.total(weights)
