"""How `SGD` plays either side of a game that has gradients but no rows."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from gamekit.abilities import Differentiable, Rules
from gamekit.strategies import Move, Role
from gamekit.view import View
from games.abilities import Layered, Trainable


class Parametric(Differentiable, Layered, Protocol):
    """A move is the numbers of some tensors."""


def has_no_rows(game: Rules, role: Role) -> bool:
    return not game.offers(role, Trainable) and game.offers(role, Parametric)


class Coordinates:
    """A side's loss as an `Objective` of its move's coordinates, which are (d,) or (runs, d)."""

    def __init__(self, view: View) -> None:
        self._view, self._space = view, view.game.space(view.role)

    def last(self) -> Tensor:
        return torch.tensor(self._space.point(self._view.last)).contiguous()

    def move(self, theta: Tensor) -> Move:
        return self._space.move(theta.numpy().copy())

    def project_(self, theta: Tensor) -> None:
        theta.copy_(torch.from_numpy(self._space.project(theta.numpy())))

    def to(self, dtype: torch.dtype) -> Self:
        return self

    def seeded(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        return nullcontext()  # The view's gradients draw from its generator already.

    def gradient(self, theta: Tensor, batch: Tensor | None = None) -> Tensor:
        return torch.tensor(self._space.slope(self._view.gradient(self.move(theta))))

    def value_and_gradient(
        self, theta: Tensor, batch: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        return theta.new_tensor(self._view.loss(self.move(theta))), self.gradient(theta)
