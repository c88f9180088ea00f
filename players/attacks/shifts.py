"""Adversaries that move all rows by one shift."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import torch
from attrs import converters, field, frozen

from gamekit import Adversary, Unsupported, View
from gamekit.base.validate import one_of, rule
from games import Shift
from games.abilities import Shiftable
from games.arguments import alignment, inputs


@frozen
class WorstCase(Adversary):
    """The exact best response: u = ε sign(w) under L∞ (Balcan et al., Lemma 1).

    Against a mixture of models the answer is approximate: the best of several candidates.

    tie: where any shift is as good as another, as on a zero weight, "zero" does not move the
        feature, like the paper, and "keep" repeats the last move.
    """

    tie: str = field(default="zero", validator=rule(one_of, "zero", "keep"))

    needs = (Shiftable,)

    def move(self, view: View[Shiftable]) -> Shift:
        shift = view.best_response()
        if self.tie == "zero":
            return shift
        # In a round ball features compete for the budget, so only w = 0 is a tie.
        tied = shift.u == 0 if view.game.budget.norm.separable else ~shift.u.any(-1, keepdim=True)
        return Shift(torch.where(tied, view.last.u, shift.u), shift.chances)


Means: TypeAlias = dict[str, float] | tuple[float, ...] | float


def _floats(means: Any) -> Means:
    data = inputs.numbers(alignment.unnamed(means), "means")
    inputs.require_finite(data, "means")
    if (names := alignment.names_of(means)) is not None:
        return dict(zip(names, data.flatten().tolist(), strict=True))
    return float(data) if data.ndim == 0 else tuple(np.ravel(data.numpy(force=True)).tolist())


@frozen
class MeanShift(Adversary):
    """Cancels as much of the class means as it can: u = clip(μ, ±ε) (Balcan et al., Theorem 4).

    With many classes, each row moves so towards the other class whose mean is nearest to it.

    means: μ, half the difference of the class means. By default it is estimated from the data.
        A Series or a dict is matched to the features by name.
    """

    means: Means | None = field(
        default=None, converter=converters.optional(_floats), repr=False, hash=False
    )

    needs = (Shiftable,)

    def start(self, view: View[Shiftable]) -> None:
        game, budget = view.game, view.game.budget
        if self.means is None:
            means = game.class_mean()
        elif game.class_mean().ndim > 1:
            raise Unsupported("MeanShift takes `means` for two classes only: leave them out")
        else:
            means = alignment.per_feature(self.means, game.feature_names, len(budget.eps), "means")
        view.state["shift"] = Shift(budget.project(means.to(budget.eps.device)))

    def move(self, view: View[Shiftable]) -> Shift:
        return view.state["shift"]
