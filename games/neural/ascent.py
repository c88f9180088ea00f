"""What a gradient attack climbs in a neural game."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import torch
from attrs import define, field
from torch import Tensor

from games.linear.budget import Budget
from games.neural.moves import Perturbation
from games.neural.network import differentiable
from games.neural.rows import Rows

Function = Callable[[Tensor], Tensor]

HUGE = 1e30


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

    def empty(self) -> Tensor:
        return torch.empty_like(self.data.x)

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
        if self.budget.bounds is not None:
            # Features share the step's length: spend none of it pushing against a bound.
            slope = slope.clamp(*((edge - v).mul_(HUGE) for edge in self.box(rows)))
        return slope * self.eps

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
            low, high = (self.budget.units(b.to(x.dtype) - x) for b in self.budget.bounds)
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

    def _height(self, rows: slice, x: Tensor) -> Tensor:
        part = self.data[rows]
        heights = [part.margins(network, x, self.soft) * -share for network, share in self.networks]
        return sum(heights[1:], heights[0])
