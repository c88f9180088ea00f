"""Projected gradient attacks."""

from __future__ import annotations

import math
from typing import cast

import numpy as np
import torch
from attrs import field, frozen
from torch import Tensor

from gamekit import Adversary, View
from gamekit.base.validate import count, flag, positive, rule
from gamekit.strategies import Move
from games.ascent import DIAMETER, Ascent, Attackable, Searchable

#: Armijo's condition: a step must gain this share of what the gradient predicts, or it halves.
SUFFICIENT_GAIN = 0.25
#: A row has converged once a step predicts less than this share, over steps², of its gain so far.
TOLERANCE = 0.1
#: What it costs to drop the converged rows from a batch, as a share of one step.
REGROUPING = 1 / 3


@frozen
class PGD(Adversary):
    """Projected steepest ascent on each row's negative margin (Madry et al.).

    steps: ascent steps in each round.
    random_start: start uniformly in the ball, and not at δ = 0.
    step: the length of a step in the budget's norm. By default it suits the game.
    restarts: how many times to start. Each row keeps its worst case.
    """

    steps: int = field(default=10, validator=rule(count))
    random_start: bool = field(default=True, validator=rule(flag))
    step: float | None = field(default=None, validator=rule(positive, optional=True))
    restarts: int = field(default=1, validator=rule(count))

    needs = (Attackable,)

    def move(self, view: View[Attackable]) -> Move:
        ascent = view.game.ascent(view.opponent)
        with ascent.seeded(view.rng):
            v = self.maximise(ascent, view.rng)
            if view.game.offers(view.role, Searchable):
                game = cast(Searchable[Ascent], view.game)
                v = game.search(ascent, v, view.rng, self.steps * self.restarts)
        return ascent.move(v)

    def maximise(self, ascent: Ascent, rng: np.random.Generator) -> Tensor:
        """(n, d): each row's v at the best end of its restarts."""
        attack = ascent.empty()
        for rows in ascent.batches():
            batch = ascent.only(rows)
            best = self._run(batch, attack[rows], rng)
            for _ in range(1, self.restarts):
                other = self._run(batch, torch.empty_like(best), rng)
                better = batch.objective(other) > batch.objective(best)
                best = torch.where(better[:, None], other, best)
            attack[rows] = best
        return attack

    def _run(self, batch: Ascent, v: Tensor, rng: np.random.Generator) -> Tensor:
        v = batch.project(batch.budget.norm.fill(v, rng) if self.random_start else v.zero_())
        if self.step is None and batch.box and not batch.linear:
            return _backtrack(batch, v, self.steps)
        for length in self._lengths(batch):
            v = batch.project(v.add_(batch.direction(v), alpha=length))
        return v

    def _lengths(self, batch: Ascent) -> list[float]:
        """Of each step, in units of the budget."""
        steps, longest = self.steps, batch.longest_step
        if self.step and (widest := float(batch.budget.eps.max())):
            lengths = [self.step / widest] * steps
        elif batch.linear:
            lengths = [longest] * steps  # There is nothing to overshoot.
        else:
            lengths = [longest / steps ** (k / max(steps - 1, 1)) for k in range(steps)]
        # Steps in one direction within a box end where a single long step does.
        return [sum(lengths)] if batch.linear and batch.box else lengths


def _backtrack(batch: Ascent, v: Tensor, steps: int) -> Tensor:
    """Sign steps within a box, with a length for each row. It may overwrite v.

    On the CPU, rows that have converged leave the batch. On a card that would wait for the card.
    """
    ends, spare, places = v, torch.empty_like(v), torch.arange(len(v), device=v.device)
    lengths = torch.full_like(v[:, 0], DIAMETER)
    required = initial = torch.full_like(lengths, -math.inf)
    for left in reversed(range(steps)):
        values, gradient = batch.gradient(v)
        lengths = torch.where(values < required, lengths * 0.5, lengths)
        torch.addcmul(v, torch.sign(gradient, out=spare), lengths[:, None], out=spare)
        v, spare = batch.project(spare), v
        if not left:
            break
        predicted = torch.sub(v, spare, out=spare).mul_(gradient).mv(batch.eps)
        required = values.add(predicted, alpha=SUFFICIENT_GAIN)
        initial = values if left == steps - 1 else initial
        converged = predicted <= (values - initial).relu_().mul_(TOLERANCE / steps**2)
        leaving = 0 if v.is_cuda else int(converged.sum())
        # A row is not left alone, since some modules squeeze or normalise over the batch.
        if left * leaving > REGROUPING * len(v) and leaving != len(v) - 1:
            gone, going = converged.nonzero()[:, 0], (~converged).nonzero()[:, 0]
            ends.index_copy_(0, places[gone], v.index_select(0, gone))
            if not len(going):
                return ends
            v, places, lengths, required, initial = (
                x.index_select(0, going) for x in (v, places, lengths, required, initial)
            )
            batch, spare = batch.only(going), torch.empty_like(v)
    return v if len(v) == len(ends) else ends.index_copy_(0, places, v)
