"""The problem of a gradient attack in the linear game."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Self

import numpy as np
from torch import Tensor

from gamekit.kernel import LinearLoss
from gamekit.kernel.matrices import allocate, blocks
from games.ascent import DIAMETER
from games.budget import Region
from games.linear.moves import Shift


class LinearAscent:
    """An `Ascent` on each row's negative margin, since the hinge is flat where an attack begins.

    slope: (1, d), ε ∘ w up to a positive factor. It is the same for every row and at every point.
    """

    linear, longest_step = True, 2 * DIAMETER

    def __init__(self, rows: LinearLoss, budget: Region, slope: Tensor) -> None:
        self.shape, self.budget, self.slope = rows.z.shape, budget, slope
        # The game itself applies the bounds.
        self.eps, self.box = budget.eps_in(slope.dtype), budget.norm.separable

    def empty(self) -> Tensor:
        return allocate(self.shape, self.slope.dtype, self.slope.device)

    def batches(self) -> Iterator[slice]:
        return blocks(self.shape[0], self.shape[1], self.slope.device, 4)

    def only(self, index: Tensor | slice) -> Self:
        return self

    def objective(self, v: Tensor) -> Tensor:
        return v @ self.slope[0]

    def gradient(self, v: Tensor) -> tuple[Tensor, Tensor]:
        return self.objective(v), self.budget.units(self.slope)

    def direction(self, v: Tensor) -> Tensor:
        return self.budget.norm.maximiser(self.slope)

    def project(self, v: Tensor) -> Tensor:
        return v.clamp_(-1, 1) if self.box else self.budget.norm.project(v)

    def seeded(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        return nullcontext()

    def move(self, v: Tensor) -> Shift:
        return Shift(v.mul_(self.eps))
