"""What a gradient attack climbs in a neural game."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from attrs import define, evolve, field
from torch import Tensor

from gamekit.kernel.matrices import allocate
from games.linear.budget import Budget
from games.neural.moves import Perturbation
from games.neural.network import differentiable
from games.neural.rows import Rows

Function = Callable[[Tensor], Tensor]

HUGE = 1e30
#: A row has arrived once a step promises less than this share, over steps², of its climb so far.
ARRIVED = 0.1


def bounds_in(budget: Budget, dtype: torch.dtype) -> tuple[Tensor, Tensor] | None:
    return budget.bounds and (budget.bounds[0].to(dtype), budget.bounds[1].to(dtype))


@define(eq=False)
class NeuralAscent:
    """Each row's negative margin, averaged over a mixture of networks, at x + ε ∘ v.

    The loss falls as the margin grows, so both have the same worst case. The margin is climbed
    because the loss is flat, or underflows, where a network is confident.
    """

    networks: list[tuple[Function, float]]
    data: Rows
    budget: Budget
    soft: bool
    batch_size: int
    eps: Tensor = field(init=False)
    _box: tuple[slice, Tensor, Tensor] | None = field(init=False, default=None)

    def __attrs_post_init__(self) -> None:
        self.eps = self.budget.eps_in(self.data.x.dtype)

    def default_step(self, steps: int) -> list[float]:
        """Long steps cross the ball from any start, and short ones settle on the summit."""
        return np.geomspace(4.0, 4.0 / steps, steps).tolist()

    @property
    def adaptive(self) -> bool:
        return self.budget.norm.separable

    def settle(self, rows: slice, v: Tensor, steps: int) -> Tensor:
        """Climb from corner to corner of the box, with shorter steps where the ground bends.

        A row's step halves whenever it gains under a quarter of what its gradient promised. On the
        CPU, rows that have arrived leave the batch. It may overwrite v.
        """
        ascent, ends, other = self, v, torch.empty_like(v)
        places, lengths = torch.arange(len(v), device=v.device), torch.full_like(v[:, 0], 2)
        expected = foot = torch.full_like(lengths, -math.inf)
        for left in reversed(range(steps)):
            height, slope = ascent.slope(ascent._height, rows, v)
            lengths = torch.where(height < expected, lengths / 2, lengths)
            torch.addcmul(v, torch.sign(slope, out=other), lengths[:, None], out=other)
            v, other = ascent.confine(rows, other), v
            if not left:
                break
            promise = other.sub_(v).mul_(slope).mv(self.eps).neg_()
            expected = height + promise / 4
            foot = height if left == steps - 1 else foot
            arrived = promise <= (height - foot).relu_() * (ARRIVED / steps**2)
            # Regrouping costs about a third of a step, and on a card it would wait for the card.
            # A row is not left alone, since some modules squeeze or normalise over the batch.
            count = 0 if v.is_cuda else int(arrived.sum())
            if 3 * left * count > len(v) and count != len(v) - 1:
                gone, going = arrived.nonzero()[:, 0], (~arrived).nonzero()[:, 0]
                ends.index_copy_(0, places[gone], v.index_select(0, gone))
                if not len(going):
                    return ends
                ascent, rows = ascent._only(rows, going), slice(None)
                v, places, lengths, expected, foot = (
                    x.index_select(0, going) for x in (v, places, lengths, expected, foot)
                )
                other = torch.empty_like(v)
        return v if len(v) == len(ends) else ends.index_copy_(0, places, v)

    def empty(self) -> Tensor:
        return allocate(self.data.x.shape, self.eps.dtype, self.eps.device)

    def batches(self) -> Iterator[slice]:
        return self.data.batches(self.batch_size)

    def confine(self, rows: slice, v: Tensor) -> Tensor:
        if not self.budget.norm.separable:
            v = self.budget.norm.project(v)
        return v.clamp_(*self.box(rows))

    def gradient(self, rows: slice, v: Tensor) -> Tensor:
        slope = self.slope(self._height, rows, v)[1]
        if self.budget.norm.separable:
            return slope  # Only its signs count, and ε changes none.
        slope = slope * self.eps
        if self.budget.bounds is not None:
            # Features share the step's length: spend none of it pushing against a bound.
            slope.clamp_(*((edge - v).mul_(HUGE) for edge in self.box(rows)))
        return slope

    @torch.no_grad()
    def height(self, rows: slice, v: Tensor) -> Tensor:
        return self._height(rows, self.point(rows, v))

    def move(self, v: Tensor) -> Perturbation:
        return Perturbation(v.mul_(self.eps), bounds_in(self.budget, v.dtype))

    def point(self, rows: slice, v: Tensor) -> Tensor:
        return torch.addcmul(self.data.x[rows], v, self.eps)

    def box(self, rows: slice) -> tuple[Tensor, Tensor] | tuple[float, float]:
        """The least and the greatest v that keep each feature within its bounds."""
        if self.budget.bounds is None:
            return -1.0, 1.0
        if self._box is None or self._box[0] != rows:
            x = self.data.x[rows]
            units = self.budget.units(torch.ones_like(self.eps))
            low, high = (torch.sub(b.to(x.dtype), x).mul_(units) for b in self.budget.bounds)
            self._box = rows, low.clamp_(-1, 0), high.clamp_(0, 1)
        return self._box[1:]

    @differentiable()
    def slope(
        self, function: Callable[[slice, Tensor], Tensor], rows: slice, v: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A function of each row's point, (b,), and its gradient in the point, (b, d)."""
        x = self.point(rows, v).requires_grad_()
        values = function(rows, x)
        if not values.requires_grad:
            return values, torch.zeros_like(x)
        (slope,) = torch.autograd.grad(values.sum(), x, materialize_grads=True)
        return values.detach(), slope

    @differentiable()
    def _only(self, rows: slice, index: Tensor) -> NeuralAscent:
        return evolve(self, data=self.data[rows][index])

    def _height(self, rows: slice, x: Tensor) -> Tensor:
        part = self.data[rows]
        heights = [part.margins(network, x, self.soft) * -share for network, share in self.networks]
        return sum(heights[1:], heights[0])
