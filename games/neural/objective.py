"""What a defender descends in a neural game."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self, cast

import numpy as np
import torch
from attrs import define
from torch import Tensor, nn

from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.masking import masked_in_sample
from games.neural.attacks.perturbation import Perturbation
from games.neural.attacks.scores import Networks
from games.neural.attacks.search import search_masked
from games.neural.network.architecture import Network
from games.neural.network.outputs import Classifier
from games.neural.network.rows import Rows
from games.neural.network.state import differentiable, ensure_seeded, seeded
from games.neural.risk import Risk

#: From θ to a penalty and its gradient.
Penalty = Callable[[Tensor], tuple[Tensor, Tensor]]
#: Where attacks take a batch, each with its chance.
Points = list[tuple[Tensor, float]]
#: They may depend on the network, the batch's rows, their places in the data, and random numbers.
Attacks = Callable[[Classifier, Rows, Tensor, np.random.Generator], Points]


@define
class FixedAttacks:
    mixture: list[tuple[Perturbation, float]]

    def __call__(
        self, f: Classifier, rows: Rows, index: Tensor, rng: np.random.Generator
    ) -> Points:
        return [(attack.displace(rows.x, index), share) for attack, share in self.mixture]


@define
class FreshAttacks:
    """An attacker's answer to the network as it now is, and a search if its gradient is masked."""

    network: Network
    ascent: Callable[[Networks, Rows], NeuralAscent]
    attacker: Callable[[NeuralAscent, np.random.Generator], Tensor]
    steps: int
    #: The first batch shows it.
    masked: bool | None = None

    def __call__(
        self, f: Classifier, rows: Rows, index: Tensor, rng: np.random.Generator
    ) -> Points:
        self.network.switch(cast(nn.Module, f.forward), training=False)
        ascent = self.ascent([(f, 1.0)], rows)
        v = self.attacker(ascent, rng)
        if self.masked is None:
            self.masked = bool(masked_in_sample(ascent).all())
        if self.masked:
            v = search_masked(ascent, v, rng, self.steps)
        return [(ascent.point(v), 1.0)]


@define(eq=False, slots=False)
class NeuralObjective:
    """The mean risk of the attacked rows, plus the penalty."""

    network: Network
    rows: Rows
    risk: Risk
    penalty: Penalty
    attacks: Attacks
    batch_size: int

    def __attrs_post_init__(self) -> None:
        self.module = self.network.build(self.network.theta, trainable=True)
        self.tensors, self.rng = self.network.tensors(self.module), np.random.default_rng(0)
        self.classifier = Classifier(self.module, self.network.reading)

    def to(self, dtype: torch.dtype) -> Self:
        return self

    @contextmanager
    def seeded(self, rng: np.random.Generator) -> Iterator[None]:
        """A context in which dropout and fresh attacks draw from `rng`."""
        self.rng = rng
        with seeded(rng, self.network.device):
            yield

    def gradient(self, theta: Tensor, batch: Tensor | None = None) -> Tensor:
        return self.value_and_gradient(theta, batch)[1]

    def value_and_gradient(
        self, theta: Tensor, batch: Tensor | None = None, training: bool = True
    ) -> tuple[Tensor, Tensor]:
        """U and its gradient on these rows, or on all.

        In `training`, dropout is on, and BatchNorm uses each batch's statistics and updates θ's.
        """
        network = self.network
        if not network.learnt:
            raise ValueError("the module has no parameter that requires grad, so it cannot learn")
        network.write(self.tensors, theta)
        index = torch.arange(len(self.rows), device=network.device) if batch is None else batch
        value, gradient = self.penalty(theta)
        pieces = math.ceil(len(index) / self.batch_size)
        for piece in range(pieces):
            # Every piece spans the batch, so that sorted rows do not skew BatchNorm.
            with ensure_seeded(self.rng, network.device):
                loss, slopes = self._piece(index[piece::pieces], len(index), training)
            value = value + loss
            gradient[: network.trainable] += network.flatten(slopes)
        if training and network.learnt < len(self.tensors):
            theta[network.trainable :] = network.flatten(self.tensors[network.learnt :])
        return value, gradient

    @differentiable()
    def minimise(self, start: Tensor, steps: int) -> Tensor:
        """The θ of least loss that so many steps of L-BFGS meet, in evaluation mode."""
        theta, best, least = start.clone(), start, math.inf

        def closure() -> float:
            nonlocal best, least
            value, gradient = self.value_and_gradient(theta, training=False)
            theta.grad = gradient.nan_to_num_(0)
            if value < least:
                best, least = theta.clone(), float(value)
            return float(value)

        torch.optim.LBFGS([theta], max_iter=steps, line_search_fn="strong_wolfe").step(closure)
        return best

    @differentiable()
    def _piece(self, index: Tensor, total: int, training: bool) -> tuple[Tensor, list[Tensor]]:
        rows, f = self.rows[index], self.classifier
        points = self.attacks(f, rows, index, self.rng)
        # One row has no batch statistics.
        self.network.switch(self.module, training and len(rows) > 1)
        losses = [self.risk.losses(f, rows, x).sum() * (share / total) for x, share in points]
        loss, learnt = sum(losses[1:], losses[0]), self.tensors[: self.network.learnt]
        if not loss.requires_grad:
            if training:
                raise ValueError("no gradient reaches the module's parameters, so it cannot learn")
            return loss, [torch.zeros_like(tensor) for tensor in learnt]
        return loss.detach(), list(torch.autograd.grad(loss, learnt, materialize_grads=True))
