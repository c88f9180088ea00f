"""The problem of a gradient attack in the linear game."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gamekit.kernel.matrices import allocate, blocks
from games.ascent import DIAMETER
from games.budget import Region
from games.linear.moves import Shift


class _RowAscent:
    """What the two kinds of `Ascent` share. Row i is shifted by ε ∘ vᵢ."""

    longest_step = 2 * DIAMETER

    def __init__(self, rows: int, budget: Region, dtype: torch.dtype) -> None:
        self.shape, self.budget = (rows, len(budget.eps)), budget
        self.eps, self.box = budget.eps_in(dtype), budget.norm.separable

    def empty(self) -> Tensor:
        return allocate(self.shape, self.eps.dtype, self.eps.device)

    def batches(self) -> Iterator[slice]:
        return blocks(*self.shape, self.eps.device, 4)

    def project(self, v: Tensor) -> Tensor:
        return v.clamp_(-1, 1) if self.box else self.budget.norm.project(v)

    def seeded(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        return nullcontext()

    def move(self, v: Tensor) -> Shift:
        return Shift(v.mul_(self.eps))


class LinearAscent(_RowAscent):
    """An `Ascent` on each row's negative margin, since the hinge is flat where an attack begins.

    Its slope is the same for every row and at every point, so the game can stop the rows at their
    bounds afterwards.
    """

    linear = True

    def __init__(self, rows: int, budget: Region, w: Tensor, dtype: torch.dtype) -> None:
        super().__init__(rows, budget, dtype)
        slope = budget.eps * w
        # Only the direction matters, and scaling keeps it from underflowing in float32.
        self.slope = (slope / slope.abs().max().clamp(min=1e-300)).to(dtype)[None]

    def only(self, index: Tensor | slice) -> Self:
        return self

    def objective(self, v: Tensor) -> Tensor:
        return v @ self.slope[0]

    def gradient(self, v: Tensor) -> tuple[Tensor, Tensor]:
        return self.objective(v), self.budget.units(self.slope)

    def direction(self, v: Tensor) -> Tensor:
        return self.budget.norm.maximiser(self.slope)


class JointAscent(_RowAscent):
    """An `Ascent` on the lead that each row's best rival has over its own class.

    W: (K, d). scores: (n, K), of the clean rows. y: (n,) class numbers.
    ranges: the middle and radius of the shifts, by row within bounds and otherwise by class.
    """

    linear = False

    def __init__(
        self,
        budget: Region,
        W: Tensor,
        scores: Tensor,
        y: Tensor,
        ranges: tuple[Tensor, Tensor] | None,
        dtype: torch.dtype,
    ) -> None:
        super().__init__(len(y), budget, dtype)
        leads = (scores - scores.gather(1, y[:, None])).scatter_(1, y[:, None], -torch.inf)
        self.W, self.leads, self.y, self.ranges = W.to(dtype), leads.to(dtype), y, ranges
        self.places = y if budget.bounds is None else torch.arange(len(y), device=y.device)

    def only(self, index: Tensor | slice) -> Self:
        some = copy.copy(self)
        some.leads, some.y, some.places = self.leads[index], self.y[index], self.places[index]
        some.shape = len(some.y), self.shape[1]
        return some

    def objective(self, v: Tensor) -> Tensor:
        return self._leads(v).amax(1)

    def gradient(self, v: Tensor) -> tuple[Tensor, Tensor]:
        values, rivals = self._leads(v).max(1)
        return values, self.W[self.y] - self.W[rivals]

    def direction(self, v: Tensor) -> Tensor:
        return self.budget.norm.maximiser(self.gradient(v)[1] * self.eps)

    def project(self, v: Tensor) -> Tensor:
        v = super().project(v)
        if self.ranges is None:
            return v
        middle, radius = (self.budget.units(x[self.places]).to(v.dtype) for x in self.ranges)
        return v.clamp_(middle - radius, middle + radius).clamp_(-1, 1)

    def _leads(self, v: Tensor) -> Tensor:
        falls = v @ (self.W * self.eps).T
        return self.leads + falls.gather(1, self.y[:, None]) - falls
