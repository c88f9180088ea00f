"""A game's objective as `SGD` descends it: in other units, or from a look-ahead."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Self

import numpy as np
import torch
from attrs import evolve, frozen
from torch import Tensor

from games.abilities import Objective


@frozen(eq=False)
class Scaling:
    """Standardised rows are (x - centre) / spread. θ is one or more rows: weights, intercept."""

    centre: Tensor
    spread: Tensor

    def raw(self, theta: Tensor) -> Tensor:
        """A model of the standardised rows, as one of the rows x."""
        theta, weights, intercepts = self._copy(theta)
        intercepts -= weights.div_(self.spread) @ self.centre
        return theta

    def standard(self, theta: Tensor) -> Tensor:
        """The inverse of `raw`."""
        theta, weights, intercepts = self._copy(theta)
        intercepts += weights @ self.centre
        weights *= self.spread
        return theta

    def gradient(self, raw: Tensor) -> Tensor:
        """A gradient in the raw model, as one in the standard model."""
        gradient, weights, intercepts = self._copy(raw)
        weights.addr_(intercepts, self.centre, alpha=-1).div_(self.spread)
        return gradient

    def _copy(self, theta: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = (theta := theta.clone()).view(-1, len(self.centre) + 1)
        return theta, rows[:, :-1], rows[:, -1]


@frozen(eq=False)
class _Wrapper:
    objective: Objective

    def to(self, dtype: torch.dtype) -> Self:
        return evolve(self, objective=self.objective.to(dtype))

    def seeded(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        return self.objective.seeded(rng)


@frozen(eq=False)
class Standardised(_Wrapper):
    """The objective of the standard model, given that of the raw one."""

    scaling: Scaling

    def gradient(self, theta: Tensor, batch: Tensor | None = None) -> Tensor:
        return self.scaling.gradient(self.objective.gradient(self.scaling.raw(theta), batch))

    def value_and_gradient(
        self, theta: Tensor, batch: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        value, gradient = self.objective.value_and_gradient(self.scaling.raw(theta), batch)
        return value, self.scaling.gradient(gradient)


@frozen(eq=False)
class LookingAhead(_Wrapper):
    """The objective at θ + offset, where the extragradient method takes its gradient."""

    offset: Tensor

    def gradient(self, theta: Tensor, batch: Tensor | None = None) -> Tensor:
        return self.value_and_gradient(theta, batch)[1]

    def value_and_gradient(
        self, theta: Tensor, batch: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        before = theta + self.offset
        found = self.objective.value_and_gradient(after := before.clone(), batch)
        theta += after - before  # Running statistics may have advanced.
        return found
