"""Projected gradient attacks."""

from __future__ import annotations

from typing import Any

import torch
from attrs import field, frozen
from torch import Tensor

from gamekit import Adversary, View
from gamekit.validate import count, flag, positive, rule


@frozen
class PGD(Adversary):
    """Projected steepest ascent on each row's negative margin (Madry et al.).

    steps: ascent steps in each round.
    random_start: start uniformly in the ball, and not at δ = 0.
    step: the length of a step in the budget's norm. By default the game chooses.
    restarts: how many times to climb. Each row keeps its worst case.
    """

    steps: int = field(default=10, validator=rule(count))
    random_start: bool = field(default=True, validator=rule(flag))
    step: float | None = field(default=None, validator=rule(positive, optional=True))
    restarts: int = field(default=1, validator=rule(count))

    needs = ("ascent",)

    def move(self, view: View) -> Any:
        ascent = view.game.ascent(view.opponent)
        widest = float(ascent.budget.eps.max())
        step = self.step / widest if self.step and widest else ascent.default_step(self.steps)
        attack = ascent.empty()
        for rows in ascent.batches():
            best = self._climb(ascent, rows, attack[rows], step, view)
            for _ in range(1, self.restarts):
                other = self._climb(ascent, rows, torch.empty_like(best), step, view)
                higher = ascent.height(rows, other) > ascent.height(rows, best)
                best = torch.where(higher[:, None], other, best)
            attack[rows] = best
        return ascent.move(attack)

    def _climb(self, ascent: Any, rows: slice, v: Tensor, step: float, view: View) -> Tensor:
        """One climb, in units of the budget. `v` is room to work in."""
        norm = ascent.budget.norm
        v = ascent.confine(rows, norm.fill(v, view.rng) if self.random_start else v.zero_())
        for _ in range(self.steps):
            v = ascent.confine(rows, v.add_(norm.maximiser(ascent.gradient(rows, v)), alpha=step))
        return v
