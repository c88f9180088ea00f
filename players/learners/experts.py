"""Learners for a finite list of actions.

n is the number of actions, and V the sum over rounds of the squared range of their losses.
"""

from __future__ import annotations

import math
from numbers import Real

import numpy as np
from attrs import Factory, define, field, frozen

from gamekit import schedules
from gamekit.abilities import Differentiable, Finite
from gamekit.base import arrays
from gamekit.base.arrays import Array, Scalar
from gamekit.base.schema import stored
from gamekit.base.validate import positive, rule
from gamekit.schedules import Schedule, number_as_float
from gamekit.spaces import Space
from gamekit.strategies import Role
from gamekit.view import View
from players.learners.learner import Learner, Stepper, Steps

#: Up to this, round ** power fits a float in the longest match.
MAX_POWER = 30
#: The replicator's default time step, over the game's scale. Orbits then take hundreds of rounds.
TIME_STEP = 0.05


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
        return softmin(rate * foreseen - state.log_prior)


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
        return ResponseState(_scale(view) if self.temperature is None else 1.0)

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
            return softmin(slope * (math.sqrt(state.count) / state.scale))
        return softmin(slope / schedules.size(self.temperature, state.count))


@stored("regret matching", "regrets", "count")
@define(eq=False)
class RegretState:
    regrets: Array
    count: int = 0  # of the rounds, where they are discounted


@frozen
class RegretMatching(Learner[RegretState]):
    """Plays each action in proportion to its positive regret (Hart and Mas-Colell).

    It has no step size. Its regret is at most √(nV).
    """

    needs = (Finite,)
    batched = True

    def init(self, point: Array, view: View[Differentiable]) -> RegretState:
        return RegretState(0 * point)

    def update(
        self, state: RegretState, point: Array, slope: Array, space: Space, rng: np.random.Generator
    ) -> Array:
        gains = self.accumulate(state, arrays.dot(point, slope) - slope)
        return arrays.ratio(gains, arrays.total(gains), otherwise=point)

    def accumulate(self, state: RegretState, latest: Array) -> Array:
        """Take in a round's regrets, and give the weights of the next move."""
        state.regrets = state.regrets + latest
        return arrays.nonnegative(state.regrets)


@frozen
class RegretMatchingPlus(RegretMatching):
    """RM+, which forgets negative regret (Tammelin).

    Under NoRegret(second="defender", recency=2) it is CFR+ on a matrix, with quadratic averaging.
    """

    batched = True

    def accumulate(self, state: RegretState, latest: Array) -> Array:
        state.regrets = arrays.nonnegative(state.regrets + latest)
        return state.regrets


@frozen
class PredictiveRegretMatchingPlus(RegretMatchingPlus):
    """RM+ that plays as if the latest regrets will come again (Farina, Kroer and Sandholm).

    Under NoRegret(second="defender", recency=2) it is PCFR+ on a matrix.
    """

    batched = True

    def accumulate(self, state: RegretState, latest: Array) -> Array:
        return arrays.nonnegative(super().accumulate(state, latest) + latest)


def _power(name: str, value: object) -> None:
    if not (isinstance(value, Real) and abs(float(value)) <= MAX_POWER):
        raise ValueError(f"{name} must be a number within ±{MAX_POWER}, not {value!r}")


@frozen
class DiscountedRegretMatching(RegretMatching):
    """Regret matching in which early rounds fade (Brown and Sandholm).

    Under NoRegret(second="defender", recency=2) it is DCFR on a matrix.

    alpha: after step t, positive regrets are multiplied by t ** alpha / (t ** alpha + 1).
    beta: the same for negative regrets.
    """

    alpha: float = field(default=1.5, converter=number_as_float, validator=rule(_power))
    beta: float = field(default=0.0, converter=number_as_float, validator=rule(_power))

    batched = True

    def accumulate(self, state: RegretState, latest: Array) -> Array:
        gains = super().accumulate(state, latest)
        state.count = t = state.count + 1
        state.regrets = gains / (1 + t**-self.alpha) + (state.regrets - gains) / (1 + t**-self.beta)
        return gains


@stored("replicator", "costs", "rate", "slope")
@define(eq=False)
class ReplicatorState:
    costs: Array  # minus the logarithms of the shares, up to a constant
    rate: Scalar
    slope: Array | None = None  # the one before


@frozen
class Replicator(Learner[ReplicatorState]):
    """Each action's share grows by how far its payoff exceeds the mean (Taylor and Jonker).

    It follows that differential equation by the two-step method of Adams and Bashforth, in the
    logarithms of the shares. Plain steps, which are Hedge's, would turn closed orbits into spirals.

    rate: the time that passes in a round. By default 0.05 over the game's scale.
    opening: the shares at time zero.
    """

    rate: float | None = field(
        default=None, converter=number_as_float, validator=rule(positive, optional=True)
    )

    needs = (Finite,)
    batched = True

    def init(self, point: Array, view: View[Differentiable]) -> ReplicatorState:
        rate = TIME_STEP / _scale(view) if self.rate is None else self.rate
        with np.errstate(divide="ignore"):
            return ReplicatorState(-arrays.namespace(point).log(point), rate)

    def update(
        self,
        state: ReplicatorState,
        point: Array,
        slope: Array,
        space: Space,
        rng: np.random.Generator,
    ) -> Array:
        midway = slope if state.slope is None else 1.5 * slope - 0.5 * state.slope
        state.costs, state.slope = state.costs + state.rate * midway, slope
        return softmin(state.costs)


def _scale(view: View) -> Scalar:
    scale = view.game.scale(*map(view.game.opening, Role))
    return scale + (scale == 0)


def _range(losses: Array) -> Scalar:
    return arrays.largest(losses) - arrays.smallest(losses)


def softmin(costs: Array) -> Array:
    """Probabilities in proportion to exp(-costs)."""
    weights = arrays.namespace(costs).exp(arrays.smallest(costs) - costs)
    return weights / arrays.total(weights)
