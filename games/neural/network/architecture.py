"""A torch module as a function of one flat vector."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from games.neural.network import layers
from games.neural.network.copies import duplicate, frozen_copy, tensors_of
from games.neural.network.outputs import Classifier, far_and_near, read
from games.neural.network.state import differentiable, seeded


def dtype_of(module: nn.Module) -> torch.dtype:
    """The precision in which a module is played. Half precision would round small moves away."""
    if not isinstance(module, nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(module).__name__}")
    wide = any(p.dtype == torch.float64 for p in module.parameters())
    return torch.float64 if wide else torch.float32


class Network:
    """An architecture. It keeps a private copy of the module, and hands out copies of that.

    sample: a few inputs, in the dtype and on the device of the game.
    labels: the distinct labels.
    """

    @differentiable()
    def __init__(self, module: nn.Module, sample: Tensor, labels: tuple[Any, ...]) -> None:
        self.sample, self.dtype, self.device = sample, sample.dtype, sample.device
        self.template = frozen_copy(module, self.device, self.dtype)
        if any(map(nn.parameter.is_lazy, tensors_of(self.template).values())):
            with seeded(np.random.default_rng(0), self.device), torch.no_grad():
                self.template(sample.clone())
        layers = self.template.named_modules()
        self._recurrent = {name: m.dropout for name, m in layers if isinstance(m, nn.RNNBase)}
        trial = self.switch(duplicate(self.template), training=False)
        self.reading = read(trial, sample, labels, "the module")
        tensors = tensors_of(self.template)
        parameters = zip(self.template.named_parameters(), module.parameters(), strict=True)
        learnt = [name for (name, _), given in parameters if given.requires_grad]
        # A buffer that holds infinities is a fixed mask, which no average could carry.
        rest = [n for n, t in tensors.items() if n not in learnt and t.isfinite().all()]
        self.shapes = {name: tensors[name].shape for name in learnt + rest}
        self.sizes = [shape.numel() for shape in self.shapes.values()]
        self.learnt = len(learnt)
        #: θ[:trainable] are the trainable parameters.
        self.trainable = sum(self.sizes[: self.learnt])

    @differentiable()
    def classifier(self, theta: Tensor, quick: bool = False) -> Classifier:
        """The logits that θ gives. A `quick` one only guides attacks: no figure is read from it."""
        module = self.build(theta)
        return Classifier(
            layers.hasten(module) if quick and self.hastened else module, self.reading
        )

    @cached_property
    def hastened(self) -> bool:
        return layers.can_hasten(self.template, self.reading, self.sample[:2])

    def attack_batch(self, size: int) -> int:
        """How many rows, of at most `size`, are quickest to attack together."""
        return (
            min(size, layers.BATCH) if self.hastened and layers.convolves(self.template) else size
        )

    def same_layers(self, other: Network) -> bool:
        """Whether the two have layers of the same types, with tensors of the same shapes."""
        kinds = ([type(layer) for layer in one.template.modules()] for one in (self, other))
        return self.shapes == other.shapes and next(kinds) == next(kinds)

    @torch.no_grad()
    def computes(self, other: Network, batches: list[Tensor]) -> bool:
        """Whether the other's numbers give the other's logits, on and off these inputs."""
        if not self.same_layers(other):
            return False

        def logits(network: Network) -> Tensor:
            run = network.classifier(network.flatten(network.tensors(other.template)))
            return torch.cat([far_and_near(run, self.sample), *map(run, batches)]).nan_to_num()

        return logits(self).equal(logits(other))

    def tensors(self, module: nn.Module) -> list[Tensor]:
        """The module's tensors in θ's order. The first `learnt` are trainable."""
        found = tensors_of(module)
        return [found[name] for name in self.shapes]

    def flatten(self, tensors: list[Tensor]) -> Tensor:
        parts = [t.detach().reshape(-1).to(self.device, self.dtype) for t in tensors]
        return torch.cat(parts) if parts else torch.empty(0, dtype=self.dtype, device=self.device)

    @torch.no_grad()
    def write(self, tensors: list[Tensor], theta: Tensor) -> None:
        for tensor, part in zip(tensors, theta.split(self.sizes), strict=True):
            tensor.copy_(part.view(tensor.shape))

    @differentiable()
    def build(self, theta: Tensor, trainable: bool = False) -> nn.Module:
        """A new module that holds θ: in evaluation mode to train or keep, else ready to attack."""
        module = duplicate(self.template)
        tensors = self.tensors(module)
        self.write(tensors, theta)
        for tensor in tensors[: self.learnt]:
            tensor.requires_grad_(trainable)
        return module if trainable else self.switch(module, training=False)

    def switch(self, module: nn.Module, training: bool) -> nn.Module:
        """Put a built module in training or evaluation mode, with gradients in both."""
        module.train(training)
        # cuDNN has no gradient for a recurrent layer in evaluation mode. Without dropout, training
        # mode computes the same.
        for name, dropout in self._recurrent.items():
            layer: Any = module.get_submodule(name)
            layer.train().dropout = dropout if training else 0.0
        return module

    def reinitialised(self, theta: Tensor, rng: np.random.Generator) -> Tensor:
        """θ with each layer that learns drawn afresh. Frozen parameters and layers stay."""
        module = self.build(theta, trainable=True)
        frozen = [(p, p.clone()) for p in module.parameters() if not p.requires_grad]
        with seeded(rng, self.device), torch.no_grad():
            for layer in module.modules():
                if any(p.requires_grad for p in layer.parameters()):
                    # torch's attention layers keep the method private.
                    for name in "reset_parameters", "_reset_parameters":
                        getattr(layer, name, tuple)()
            for parameter, kept in frozen:
                parameter.copy_(kept)
        return self.flatten(self.tensors(module))

    def penalised(self) -> Tensor:
        """A mask of θ: the trainable matrices and kernels, and no bias or scale."""
        marks = [i < self.learnt and len(s) > 1 for i, s in enumerate(self.shapes.values())]
        mask = torch.from_numpy(np.repeat(np.array(marks, dtype=bool), self.sizes))
        return mask.to(self.device, self.dtype)
