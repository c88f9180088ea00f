"""Learners for a finite list of actions.

n is the number of actions, and V the sum over rounds of the squared range of their losses.
"""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from attrs import field, frozen

from gamekit import Role, View
from gamekit.validate import positive, rule
from players.learner import Learner, Stepper, accumulate, root_of_squares

FINITE = ("actions", "gradient", "space")


@frozen
class Hedge(Stepper):
    """Multiplicative weights (Freund and Schapire). Its regret is O(√(V ln n)).

    rate: a fixed rate. By default 2√(ln n / V).
    opening: its first move, and its prior: an action that starts at zero stays there.
    """

    needs = FINITE

    def learn(self, state: dict, point: np.ndarray, slope: np.ndarray, view: View) -> np.ndarray:
        total = accumulate(state, "losses", slope)
        surprise = self.surprise(state, slope)
        root = root_of_squares(state, surprise.max() - surprise.min())
        rate = self.rate or 2 * math.sqrt(math.log(len(slope))) / (root or math.inf)
        return _logit(rate * (total + slope if self.optimistic else total), state["first"])


@frozen
class OptimisticHedge(Hedge):
    """Hedge that counts the latest losses twice (Syrgkanis et al.).

    V sums the changes in the losses, so the rate stops falling when play settles, and in zero-sum
    games the last moves converge.
    """

    optimistic = True


@frozen
class SmoothedBestResponse(Learner):
    """The logit response to what it is shown. Under FictitiousPlay this is smooth fictitious play.

    temperature: in units of payoff. Fixed, it leads to a logit equilibrium, which is not Nash. By
        default it is the game's scale over the square root of the rounds played.
    """

    temperature: float | None = field(default=None, validator=rule(positive, optional=True))

    needs = FINITE

    def start(self, view: View) -> Any:
        view.state["scale"] = view.game.scale(*map(view.game.opening, Role)) or 1.0
        return super().start(view)

    def learn(self, state: dict, point: np.ndarray, slope: np.ndarray, view: View) -> np.ndarray:
        return _logit(slope / (self.temperature or state["scale"] / math.sqrt(state["met"])))


@frozen
class RegretMatching(Learner):
    """Plays each action in proportion to its positive regret (Hart and Mas-Colell).

    It has no step size. Its regret is at most √(nV).
    """

    needs = FINITE
    #: Whether negative regret is forgotten.
    forgets: ClassVar[bool] = False

    def learn(self, state: dict, point: np.ndarray, slope: np.ndarray, view: View) -> np.ndarray:
        positive = np.maximum(accumulate(state, "regrets", point.dot(slope) - slope), 0)
        if self.forgets:
            state["regrets"] = positive
        total = positive.sum()
        return positive / total if total else point


@frozen
class RegretMatchingPlus(RegretMatching):
    """RM+, which forgets negative regret (Tammelin).

    Under NoRegret(second="defender", recency=2) it is CFR+ on a matrix, with quadratic averaging.
    """

    forgets = True


def _logit(costs: np.ndarray, prior: np.ndarray | None = None) -> np.ndarray:
    """Probabilities in proportion to prior × exp(-costs)."""
    if prior is not None:
        with np.errstate(divide="ignore"):
            costs = costs - np.log(prior)
    weights = np.exp(costs.min() - costs)
    return weights / weights.sum()
