"""An adversary with which adversarial training converges."""

from __future__ import annotations

import torch
from attrs import field, frozen
from torch import Tensor

from gamekit import Adversary, Mixture, View
from gamekit.base.validate import flag, rule
from games.abilities import Dualisable

#: The least ᾱ. A model that clears every margin has none, and then any long step will do.
MIN_ALPHA_BAR = 1e-12


@frozen
class AdaptiveShift(Adversary):
    """Cancels the mean of the defender's support vectors: u ← Π(u + λw/ᾱ).

    Against an exact defender this is projected ascent on min over w of U(u, w), whose gradient is
    ᾱw, and it is at rest only at an equilibrium. ᾱ is the mean of the defender's dual variables.

    momentum: Nesterov's, restarted whenever it carries the shift downhill.
    """

    momentum: bool = field(default=True, validator=rule(flag))

    needs = (Dualisable,)

    def start(self, view: View[Dualisable]) -> None:
        view.state.update(anchor=view.last.u, run=0)

    def move(self, view: View[Dualisable]) -> Tensor:
        state, budget, u = view.state, view.game.budget, view.last.u
        anchor = budget.project(u + _step(view))
        drift = anchor - state["anchor"]
        downhill = budget.units(anchor - u) @ budget.units(drift) < 0
        run = state["run"] if self.momentum and not downhill else 0
        state.update(anchor=anchor, run=run + 1)
        return budget.project(anchor + run / (run + 3) * drift)


def _step(view: View[Dualisable]) -> Tensor:
    """λw/ᾱ, (d,)."""
    game, model = view.game, view.opponent
    if isinstance(model, Mixture):
        model = game.simplify(view.role.other, model)
    step = game.lam * model.weights / max(game.alpha_bar(view.last, model), MIN_ALPHA_BAR)
    eps = game.budget.eps
    if game.budget.norm.separable or not eps.any():
        return step
    # Π measures distance in units of each feature's ε, so the ascent has to as well.
    return step * torch.square(eps / eps.max())
