"""What a defender descends in a neural game."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from gamekit import DEFENDER
from games.neural.attacks.perturbation import Perturbation
from games.neural.network.outputs import Classifier
from games.neural.network.rows import Rows
from games.neural.network.state import differentiable, ensure_seeded, seeded

if TYPE_CHECKING:
    from games.neural.game import NeuralGame

Attacks = list[tuple[Perturbation, float]]


class NeuralObjective:
    """The loss against a mixture of attacks or, for None, against fresh PGD on every batch.

    With `training`, dropout is on and BatchNorm uses and records each batch's statistics.
    """

    def __init__(self, game: NeuralGame, attacks: Attacks | None, training: bool = True) -> None:
        self.game, self.attacks, self.training = game, attacks, training
        self.module = game.network.build(game.opening(DEFENDER).vector, trainable=True)
        self.tensors = game.network.tensors(self.module)
        self.classifier = Classifier(self.module, game.network.reading)
        self.rng = np.random.default_rng(0)
        #: Whether fresh attacks need more than the gradient. The first batch shows it.
        self._blind: bool | None = None

    def to(self, dtype: torch.dtype) -> Self:
        return self

    @contextmanager
    def seeded(self, rng: np.random.Generator) -> Iterator[None]:
        """A context in which dropout and PGD's starts draw from `rng`."""
        self.rng = rng
        with seeded(rng, self.game.device):
            yield

    def gradient(self, theta: Tensor, batch: Tensor | None = None) -> Tensor:
        return self.value_and_gradient(theta, batch)[1]

    def value_and_gradient(
        self, theta: Tensor, batch: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """U and its gradient on these rows, or on all. Training writes new statistics to θ."""
        game, network = self.game, self.game.network
        if not network.learnt:
            raise ValueError("the module has no parameter that requires grad, so it cannot learn")
        network.write(self.tensors, theta)
        index = torch.arange(game.shape[0], device=game.device) if batch is None else batch
        value, gradient = game.penalty(theta), game.penalty_gradient(theta)
        pieces = math.ceil(len(index) / game.batch_size)
        for piece in range(pieces):
            # Every piece spans the batch, so that sorted rows do not skew BatchNorm.
            with ensure_seeded(self.rng, game.device):
                loss, slopes = self._piece(index[piece::pieces], len(index))
            value = value + loss
            gradient[: network.trainable] += network.flatten(slopes)
        if self.training and network.learnt < len(self.tensors):
            theta[network.trainable :] = network.flatten(self.tensors[network.learnt :])
        return value, gradient

    def _attack(self, rows: Rows) -> Perturbation:
        attack = self.game.attack(self.classifier, rows, self.rng)
        if self._blind is False:
            return attack
        ascent = self.game.ascent_on([(self.classifier, 1.0)], rows)
        self._blind = self._blind or bool(ascent.sample().doubtful().all())
        if not self._blind:
            return attack
        start = self.game.budget.units(attack.delta).clamp_(-1, 1)
        return ascent.move(ascent.improve(start, self.rng, self.game.attack_steps))

    @differentiable()
    def _piece(self, index: Tensor, total: int) -> tuple[Tensor, list[Tensor]]:
        game, rows = self.game, self.game.train[index]
        if self.attacks is None:
            game.network.switch(self.module, False)
            points = [(self._attack(rows).displace(rows.x), 1.0)]
        else:
            points = [(attack.displace(rows.x, index), share) for attack, share in self.attacks]
        # One row has no batch statistics.
        game.network.switch(self.module, self.training and len(rows) > 1)
        losses = [
            game.losses(self.classifier, rows, x).sum() * (share / total) for x, share in points
        ]
        loss, learnt = sum(losses[1:], losses[0]), self.tensors[: game.network.learnt]
        if not loss.requires_grad:
            if self.training:
                raise ValueError("no gradient reaches the module's parameters, so it cannot learn")
            return loss, [torch.zeros_like(tensor) for tensor in learnt]
        return loss.detach(), list(torch.autograd.grad(loss, learnt, materialize_grads=True))
