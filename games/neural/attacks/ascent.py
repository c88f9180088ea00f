"""The problem of an attack in a neural game: a score for each row, and the row's legal moves."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Self

import numpy as np
import torch
from attrs import define, evolve, field
from torch import Tensor

from gamekit.kernel.matrices import allocate
from gamekit.kernel.norms import TINY
from games.ascent import DIAMETER
from games.budget import SLACK, Region
from games.neural.attacks.perturbation import Perturbation
from games.neural.attacks.scores import Networks, Score
from games.neural.network.rows import Rows, require_numbers
from games.neural.network.state import differentiable, seeded

#: Stands for infinity where a product with zero must be zero.
HUGE = 1e30
#: An L1 vertex is first sought among this many of the steepest entries, which saves a full sort.
STEEPEST = 64


@define(eq=False, slots=False)
class NeuralAscent:
    """An `Ascent` on a score of the rows. `eps` and `bounds` are the budget's, in their dtype."""

    score: Score
    rows: Rows
    budget: Region
    eps: Tensor
    bounds: tuple[Tensor, Tensor] | None
    batch_size: int
    #: Whether a step in a box follows only the gradient's signs. That is quickest, but it cannot
    #: weigh one network of a mixture against another.
    signs: bool = field(default=True, kw_only=True)
    #: The networks behind the score, for an attack that brings a loss of its own.
    networks: Networks = field(factory=list, kw_only=True)
    #: The budget, as a multiple of the game's.
    scale: float = field(default=1.0, kw_only=True)

    def __attrs_post_init__(self) -> None:
        self.linear, self.box = False, self.budget.norm.separable
        #: Whether the first step is known to land on the worst case.
        self.exact = False
        # The steepest L1 step moves one entry, and a bound would stop it with most of ε unspent.
        self.frank_wolfe = self.budget.norm.order == 1 and self.bounds is not None
        self.longest_step = DIAMETER if self.frank_wolfe else 2 * DIAMETER

    def empty(self) -> Tensor:
        return allocate(self.rows.x.shape, self.eps.dtype, self.eps.device)

    def batches(self) -> Iterator[slice]:
        return self.rows.batches(self.batch_size)

    @differentiable()
    def only(self, index: Tensor | slice) -> Self:
        return evolve(self, rows=self.rows[index])

    def scaled(self, factor: float) -> Self:
        """The same problem with `factor` times the budget."""
        budget = evolve(self.budget, eps=self.budget.eps * factor)
        eps = budget.eps_in(self.eps.dtype)
        return evolve(self, budget=budget, eps=eps, scale=self.scale * factor)

    @torch.no_grad()
    def objective(self, v: Tensor) -> Tensor:
        scores = [self.score(self.rows[b], self.point(v[b], b)) for b in self.batches()]
        return require_numbers(torch.cat(scores))

    @differentiable()
    def gradient(self, v: Tensor) -> tuple[Tensor, Tensor]:
        """A gradient that is missing or NaN is zero."""

        def at(x: Tensor) -> tuple[Tensor, Tensor]:
            values = self.score(self.rows, x.requires_grad_())
            if not values.requires_grad:
                return values, torch.zeros_like(x)
            (gradient,) = torch.autograd.grad(values.sum(), x, materialize_grads=True)
            return values.detach(), gradient

        # Rounding can take a point just past a bound. That matters only to a module that is NaN
        # there, so the CPU saves the clamp until it sees one. A card would have to be waited for.
        if not v.is_cuda:
            values, gradient = at(torch.addcmul(self.rows.x, v, self.eps))
            if math.isfinite(gradient.sum()):
                return values, gradient
        values, gradient = at(self.point(v))
        return values, gradient.nan_to_num(0, HUGE, -HUGE)

    def direction(self, v: Tensor) -> Tensor:
        return self.steepest(v, self.gradient(v)[1])

    def steepest(self, v: Tensor, gradient: Tensor) -> Tensor:
        """The step of unit length from v that this gradient calls for."""
        slope = gradient * self.eps
        if self.frank_wolfe:
            return (self.vertex(slope) - v) / DIAMETER
        if self.box and self.signs:
            return slope.sign_()
        if self.box or self.bounds is not None:
            # Features share the step's length: spend none of it pushing against a limit.
            slope.clamp_(*((limit - v).mul_(HUGE) for limit in self.limits))
        norm = self.budget.norm
        return (
            slope / norm.size(slope)[:, None].clamp(min=TINY) if self.box else norm.maximiser(slope)
        )

    def project(self, v: Tensor) -> Tensor:
        norm = self.budget.norm
        # Frank–Wolfe steps leave the L1 ball only by rounding, so scaling saves them a sort.
        if norm.order == 2 or (self.frank_wolfe and v.is_cpu and norm.size(v).max() <= 1 + SLACK):
            v = v.div_(norm.size(v).clamp_(min=1)[:, None])
        elif norm.order == 1:
            v = norm.project(v)
        return v.clamp_(*self.limits)

    def seeded(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        return seeded(rng.spawn(1)[0], self.eps.device)

    def move(self, v: Tensor) -> Perturbation:
        return Perturbation(v.mul_(self.eps), self.bounds)

    def point(self, v: Tensor, index: slice = slice(None)) -> Tensor:
        """Where v takes these rows. They stop at the bounds."""
        x = torch.addcmul(self.rows.x[index], v, self.eps)
        return x if self.bounds is None else x.clamp_(*self.bounds)

    @cached_property
    def limits(self) -> tuple[Tensor, Tensor] | tuple[float, float]:
        """The least and the greatest v that keep each feature within its bounds."""
        if self.bounds is None:
            return -1.0, 1.0
        units = self.budget.units(torch.ones_like(self.eps))
        # An open bound is made finite, since inf · 0 is NaN.
        low, high = (torch.sub(b.nan_to_num(), self.rows.x).mul_(units) for b in self.bounds)
        return low.clamp_(-1, 0), high.clamp_(0, 1)

    def vertex(self, slope: Tensor) -> Tensor:
        """Each row's v, within the ball and the bounds, that has the greatest v·slope."""
        norm, (low, high) = self.budget.norm, self.limits
        if not isinstance(low, Tensor) or not isinstance(high, Tensor):
            return norm.maximiser(slope)
        if norm.separable:
            return slope.sign().clamp_(low, high)
        slack = (high * slope.sign()).maximum(low * slope.sign())
        if norm.order == 1:
            return _l1_vertex(slope, slack)
        return _l2_vertex(norm.maximiser(slope).abs_(), slack) * slope.sign()


def _l1_vertex(slope: Tensor, slack: Tensor) -> Tensor:
    """Move each entry by all its slack, the steepest first, until the ball is used up."""
    count, width = STEEPEST, slope.shape[1]
    while True:
        gains, order = slope.abs().topk(min(count, width))
        most = slack.gather(1, order)
        if count >= width or ((most.sum(1) >= 1) | (gains[:, -1] == 0)).all():
            break
        count *= 4
    taken = (1 - most.cumsum(1) + most).relu_().minimum(most)
    return torch.zeros_like(slope).scatter_(1, order, taken.copysign_(slope.gather(1, order)))


def _l2_vertex(gain: Tensor, slack: Tensor) -> Tensor:
    """Lengthen the positive gain until the entries that still have slack use up the ball."""
    order = (slack / gain.clamp(min=TINY)).argsort(1)
    most, gains = slack.gather(1, order).square_(), gain.gather(1, order).square_()
    left, free = 1 - most.cumsum(1) + most, gains.flip(1).cumsum(1).flip(1)
    return slack.minimum((left / free.clamp(min=TINY)).amax(1, keepdim=True).sqrt() * gain)
