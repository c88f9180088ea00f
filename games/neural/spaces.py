"""The neural game's moves as sets, for the general learners. Neither side's loss is convex."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from attrs import evolve, frozen
from torch import Tensor

from gamekit.base.errors import Unsupported
from gamekit.spaces import WEIGHT_TRAVEL, Space
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.perturbation import Perturbation
from games.neural.attacks.scores import Score
from games.neural.network.architecture import NeuralModel


@frozen(eq=False)
class Perturbations(Space):
    """Every row's move in units of the budget, v = δ / ε, one row after another."""

    #: Makes any attack on the training rows, which knows their legal moves.
    make: Callable[[], NeuralAscent]

    convex = False

    @cached_property
    def ascent(self) -> NeuralAscent:
        return self.make()

    @property
    def diameter(self) -> float:
        rows, width = self.ascent.rows.x.shape
        return 2 * math.sqrt(rows * (width if self.ascent.budget.norm.separable else 1))

    def project(self, x: np.ndarray) -> np.ndarray:
        return _flat(self._legal(self._rows(x)))

    def lowest(self, slope: np.ndarray) -> np.ndarray:
        return _flat(self._legal(self.ascent.vertex(self._rows(-slope))))

    def point(self, move: Perturbation) -> np.ndarray:
        return _flat(self.ascent.budget.units(move.delta))

    def move(self, point: np.ndarray) -> Perturbation:
        return self.ascent.move(self._rows(point))

    def slope(self, gradient: Tensor) -> np.ndarray:
        return _flat(gradient * self.ascent.eps)

    def gradient(self, score: Score, move: Perturbation) -> Tensor:
        """(n, d): the gradient of each row's score, at the point where this move leaves it."""
        ascent, v = evolve(self.ascent, score=score), self.ascent.budget.units(move.delta)
        if ascent.bounds is not None:
            v = v.clamp(*ascent.limits)
        return torch.cat([ascent.only(b).gradient(v[b])[1] for b in ascent.batches()])

    def _rows(self, point: np.ndarray) -> Tensor:
        x = self.ascent.rows.x
        return torch.tensor(point, dtype=x.dtype, device=x.device).view(x.shape)

    def _legal(self, v: Tensor) -> Tensor:
        return torch.cat([self.ascent.only(b).project(v[b]) for b in self.ascent.batches()])


@frozen
class Weights(Space):
    """Every θ."""

    convex, travel = False, WEIGHT_TRAVEL

    @property
    def diameter(self) -> float:
        return math.inf

    def project(self, x: np.ndarray) -> np.ndarray:
        return x

    def lowest(self, slope: np.ndarray) -> np.ndarray:
        raise Unsupported("a network's weights have no bounds, and so no lowest point")

    def point(self, move: NeuralModel) -> np.ndarray:
        return _flat(move.vector)

    def slope(self, gradient: Tensor) -> np.ndarray:
        return _flat(gradient)


def _flat(values: Tensor) -> np.ndarray:
    return values.double().numpy(force=True).ravel()
