"""Learners that see only the payoff of the action that they played.

n is the number of actions, T the number of rounds, and R the range of the payoffs.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from numbers import Real

import numpy as np
from attrs import Factory, define, field, frozen

from gamekit.abilities import Differentiable
from gamekit.base import arrays
from gamekit.base.arrays import Array, Scalar
from gamekit.base.schema import stored
from gamekit.base.validate import non_negative, rule
from gamekit.dynamics.feedback import drawn
from gamekit.schedules import number_as_float
from gamekit.spaces import Space
from gamekit.view import View
from players.learners.experts import softmin
from players.learners.learner import Stepper, Steps

#: Newton's method takes Tsallis-INF's probabilities to rounding within this many steps,
NEWTON_STEPS = 30
#: and stops once they sum to one this closely.
NEWTON_TOLERANCE = 1e-14


def _finite(name: str, value: object) -> None:
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise ValueError(f"{name} must be a finite number, not {value!r}")


@stored("bandit", "prior", "losses", "largest", "steps")
@define(eq=False)
class BanditState:
    prior: Array
    losses: Array  # the sum of their estimates
    largest: Scalar = 0.0  # of the losses met, which stands for R
    steps: Steps = Factory(Steps)


@frozen
class BanditLearner(Stepper[BanditState]):
    """Charges the action played with its loss over its probability, which is right on average.

    A loss is how far the payoff fell short of the best so far, so no range need be known. Where the
    dynamics draws no action, it draws its own and looks at that action's payoff alone.
    """

    best_payoff: float | None = field(
        default=None,
        converter=number_as_float,
        validator=rule(_finite, optional=True),
        kw_only=True,
    )

    needs = ("actions", "space")

    def slope(self, view: View[Differentiable], space: Space) -> Array:
        point, action, payoff = space.point(view.played), view.action, view.payoff
        if action is None:
            action = drawn(point, view.rng.random((*point.shape[:-1], 1)))
        played = arrays.like(point, arrays.positions(point) == action)
        if payoff is None:
            payoff = -arrays.dot(played, view.gradient(view.played))
        best = view.state.get("best", payoff if self.best_payoff is None else self.best_payoff)
        view.state["best"] = best = _larger(best, payoff)
        return played * ((best - payoff) / arrays.dot(played, point))

    def init(self, point: Array, view: View[Differentiable]) -> BanditState:
        return BanditState(point, 0 * point)

    def update(
        self, state: BanditState, point: Array, slope: Array, space: Space, rng: np.random.Generator
    ) -> Array:
        state.losses = state.losses + slope
        state.largest = _larger(state.largest, arrays.dot(point, slope))
        if self.rate is not None:
            rate = state.steps.scheduled(self.rate)
        else:
            state.steps.count += 1
            unit = self.unit_rate(slope.shape[-1]) / math.sqrt(state.steps.count)
            rate = arrays.ratio(unit, state.largest)
        with np.errstate(divide="ignore"):  # An action that starts at zero has an infinite cost.
            return self.policy(rate * state.losses, state.prior)

    @abstractmethod
    def unit_rate(self, actions: int) -> float:
        """The first step's rate for losses in [0, 1]. Step t takes 1 / √t of it."""

    @abstractmethod
    def policy(self, costs: Array, prior: Array) -> Array:
        """The probabilities, given the rate times the summed estimates."""


@frozen
class Exp3(BanditLearner):
    """Hedge on estimated losses (Auer et al.). Its expected regret is O(R√(nT ln n)).

    rate: a number, or a schedule. By default √(ln n / nt) / R, with R as seen so far.
    exploration: the share of its probability that it spreads evenly over the actions.
    best_payoff: the highest payoff, if that is known.
    opening: its first move, and its prior.
    """

    exploration: float = field(default=0.0, converter=number_as_float, validator=rule(non_negative))

    batched = True

    def __attrs_post_init__(self) -> None:
        if self.exploration > 1:
            raise ValueError(f"exploration is a share from 0 to 1, not {self.exploration}")

    def unit_rate(self, actions: int) -> float:
        return math.sqrt(math.log(actions) / actions)

    def policy(self, costs: Array, prior: Array) -> Array:
        weights = softmin(costs - arrays.namespace(prior).log(prior))
        return (1 - self.exploration) * weights + self.exploration / prior.shape[-1]


@frozen
class TsallisINF(BanditLearner):
    """Follows the leader under the Tsallis entropy of order 1/2 (Zimmert and Seldin).

    Its expected regret is O(R√(nT)), and O(ln T) against a fixed opponent with one best answer.

    rate: a number, or a schedule. By default 2 / (R√t), with R as seen so far.
    best_payoff: the highest payoff, if that is known.
    opening: its first move, and its prior.
    """

    batched = True

    def unit_rate(self, actions: int) -> float:
        return 2.0

    def policy(self, costs: Array, prior: Array) -> Array:
        """pᵢ = 1 / rootᵢ², where the roots are the halved costs plus one number for them all."""
        roots = costs / 2 + prior**-0.5
        roots = roots - arrays.smallest(roots) + 1
        for _ in range(NEWTON_STEPS):
            weights = roots**-2
            total = arrays.total(weights)
            excess = total**0.5 - 1
            if not arrays.on_host(excess).max() > NEWTON_TOLERANCE:
                break
            # The step for 1 / √total = 1, which is almost linear in that number.
            roots = roots + excess * total / arrays.total(weights / roots)
        return weights / total


def _larger(old: Scalar, new: Scalar) -> Scalar:
    if isinstance(new, float):
        return max(old, new)
    return arrays.namespace(new).where(new > old, new, old)
