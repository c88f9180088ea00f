"""What a defender descends in a neural game."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
import torch
from attrs import define, field
from torch import Tensor, nn

from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.masking import masked_in_sample
from games.neural.attacks.perturbation import Perturbation
from games.neural.attacks.scores import Networks, two_or_more
from games.neural.attacks.search import search_masked
from games.neural.data.stream import Stream, Unmoved
from games.neural.network.architecture import Network
from games.neural.network.outputs import Classifier
from games.neural.network.rows import Rows
from games.neural.network.state import differentiable, ensure_seeded, seeded
from games.neural.surrogates import Surrogate

#: From θ to a penalty and its gradient.
Penalty = Callable[[Tensor], tuple[Tensor, Tensor]]
#: Where attacks take a batch, each with its chance.
Points = list[tuple[Tensor, float]]

#: A collapsed network's logits vary by less than this share of what they did. On MNIST the share
#: is below 1e-4 after a collapse, and above 1e4 without one.
COLLAPSED = 0.1


class Step(NamedTuple):
    """What an attack on one batch may depend on, besides the network."""

    rows: Rows
    #: Their numbers in the data.
    places: Tensor
    #: The share of the budget that it may use.
    ramp: float
    rng: np.random.Generator


@define(eq=False)
class FixedAttacks:
    mixture: list[tuple[Perturbation, float]]

    @property
    def any_rows(self) -> bool:
        """Whether they also suit rows that are augmented afresh."""
        return all(isinstance(attack, Unmoved) for attack, _ in self.mixture)

    def points(self, f: Classifier, step: Step) -> Points:
        x = step.rows.x
        moved = [(attack.displace(x, step.places), share) for attack, share in self.mixture]
        return moved if step.ramp == 1 else [(x.lerp(end, step.ramp), p) for end, p in moved]


@define(eq=False, slots=False)
class FreshAttacks:
    """An attacker's answer to the network as it now is, and a search if its gradient is masked."""

    network: Network
    ascent: Callable[[Networks, Rows], NeuralAscent]
    surrogate: Surrogate
    attacker: Callable[[NeuralAscent, np.random.Generator], Tensor]
    steps: int
    #: The first batch shows it.
    masked: bool | None = None

    any_rows = True

    def points(self, f: Classifier, step: Step) -> Points:
        guide = self._guide(f)
        usual = self.ascent([(guide, 1.0)], step.rows)
        if self.masked is None:
            self.masked = bool(masked_in_sample(usual).all())
        if step.ramp < 1:
            usual = usual.scaled(step.ramp)
        ascent = self.surrogate.ascent(usual, guide)
        v = self.attacker(ascent, step.rng)
        if self.masked:
            v = search_masked(ascent, v, step.rng, self.steps)
        return [(ascent.point(v), 1.0)]

    @cached_property
    def _quick(self) -> tuple[Classifier, list[Tensor]]:
        quick = self.network.classifier(self.network.theta, quick=True)
        return quick, self.network.tensors(cast(nn.Module, quick.forward))

    @torch.no_grad()
    def _guide(self, f: Classifier) -> Classifier:
        """f in evaluation mode, in the form whose gradients in x are quickest."""
        module = cast(nn.Module, f.forward)
        if not self.network.optimisable:
            self.network.switch(module, training=False)
            return f
        quick, tensors = self._quick
        for tensor, current in zip(tensors, self.network.tensors(module), strict=True):
            tensor.copy_(current)
        return quick


@define(eq=False, slots=False)
class NeuralObjective:
    """The weighted mean loss of the attacked rows, plus the penalty."""

    network: Network
    rows: Rows | Stream
    #: (n,), with a mean of one.
    weights: Tensor | None
    #: From the network, rows and where they are moved to each row's loss, or the mean.
    losses: Callable[[Classifier, Rows, Tensor], Tensor]
    penalty: Penalty
    attacks: FixedAttacks | FreshAttacks
    batch_size: int
    _ramp: float = field(default=1.0, init=False)
    #: The rows of the batch that `prefetch` gave last.
    _loaded: Rows | None = field(default=None, init=False)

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

    def ramp(self, share: float) -> None:
        self._ramp = share

    @property
    def attacks_afresh(self) -> bool:
        return isinstance(self.attacks, FreshAttacks)

    @torch.no_grad()
    def collapsed(self, theta: Tensor, initial: Tensor) -> bool:
        """It gives some clean rows one answer, and tells them apart far less than at first."""
        with seeded(0, self.network.device):
            now, first = (
                two_or_more(self.network.classifier(vector)(self.network.sample))
                for vector in (theta, initial)
            )
        flat = bool(_variation(now) < COLLAPSED * _variation(first))
        return flat and len(now.argmax(1).unique()) == 1

    def prefetch(self, batches: Iterator[Tensor | None]) -> Iterator[Tensor | None]:
        """A stream is told all of a round's batches at once, so that its workers can run ahead."""
        if isinstance(self.rows, Rows):
            yield from batches
            return
        listed = list(batches)
        loaded = self._load([batch for batch in listed if batch is not None], training=True)
        for batch in listed:
            self._loaded = None if batch is None else next(loaded)
            yield batch
        self._loaded = None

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
        for loss, slopes in self._pieces(index, training):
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

    def _load(self, batches: list[Tensor], training: bool) -> Iterator[Rows]:
        return self.rows.load(batches, self.rng if training and self.attacks.any_rows else None)

    def _pieces(self, index: Tensor, training: bool) -> Iterator[tuple[Tensor, list[Tensor]]]:
        """The loss and its slopes, on pieces of a batch that the module may take at once."""
        count = math.ceil(len(index) / self.batch_size)
        order = torch.arange(len(index), device=index.device)
        # Every piece spans the batch, so that sorted rows do not skew BatchNorm.
        spanning = [order[k::count] for k in range(count)]
        cuts = order.tensor_split(count) if self.rows.sequential else spanning
        places = [index[cut] for cut in cuts]
        loaded = self._load(places, training) if self._loaded is None else self._loaded.load(cuts)
        for place in places:
            with differentiable(), ensure_seeded(self.rng, self.network.device):
                step = Step(next(loaded), place, self._ramp, self.rng)
                found = self._piece(step, len(index), training)
            yield found

    def _total(self, step: Step, x: Tensor) -> Tensor:
        losses = self.losses(self.classifier, step.rows, x)
        if self.weights is None:
            return losses.expand(len(x)).sum()
        if not losses.ndim:
            raise ValueError("with sample_weight, loss must return a number for each row")
        return losses @ self.weights[step.places]

    def _piece(self, step: Step, total: int, training: bool) -> tuple[Tensor, list[Tensor]]:
        points = self.attacks.points(self.classifier, step)
        # One row has no batch statistics.
        self.network.switch(self.module, training and len(step.rows) > 1)
        losses = [self._total(step, x) * (share / total) for x, share in points]
        loss, learnt = sum(losses[1:], losses[0]), self.tensors[: self.network.learnt]
        if not loss.requires_grad:
            if training:
                raise ValueError("no gradient reaches the module's parameters, so it cannot learn")
            return loss, [torch.zeros_like(tensor) for tensor in learnt]
        return loss.detach(), list(torch.autograd.grad(loss, learnt, materialize_grads=True))


def _variation(logits: Tensor) -> Tensor:
    """How much the rows' logits differ, leaving aside a shift that is the same for all classes."""
    return (logits - logits.mean(1, keepdim=True)).var(0, correction=0).sum()
