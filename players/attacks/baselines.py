"""Adversaries to compare real attacks with."""

from __future__ import annotations

from typing import cast

import torch
from attrs import field, frozen

from gamekit import Adversary, View
from gamekit.base.validate import flag, rule
from gamekit.strategies import Move
from games.abilities import Budgeted, Shiftable
from games.ascent import Attackable


@frozen
class NoAttack(Adversary):
    """Leaves the data as it is, which makes adversarial training plain training."""

    needs = (Budgeted,)

    def move(self, view: View[Budgeted]) -> Move:
        return view.last


@frozen
class RandomShift(Adversary):
    """A fresh shift each round, drawn uniformly from the budget's ball.

    per_row: draw one for each row, which is noise, and not one that all rows share.
    """

    per_row: bool = field(default=False, validator=rule(flag))

    def start(self, view: View[Budgeted]) -> None:
        view.game.require(view.role, repr(self), Attackable if self.per_row else Shiftable)

    def move(self, view: View[Budgeted]) -> Move:
        budget = view.game.budget
        if self.per_row:
            ascent = cast(Attackable, view.game).ascent(view.opponent)
            noise = budget.norm.fill(ascent.empty(), view.rng)
            for rows in ascent.batches():
                noise[rows] = ascent.only(rows).project(noise[rows])
            return ascent.move(noise)
        # With many classes, each pair of them has a shift of its own.
        shift = torch.empty_like(view.last.u)
        budget.norm.fill(shift.view(-1, len(budget.eps)), view.rng)
        return budget.eps * shift
