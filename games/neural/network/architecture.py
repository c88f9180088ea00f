"""A torch module as a function of one flat vector."""

from __future__ import annotations

from functools import cached_property
from typing import cast

import numpy as np
import torch
from attrs import frozen
from torch import Tensor, nn

from gamekit.base.schema import stored
from games.arguments.inputs import Classes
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


@torch.no_grad()
def casts(module: nn.Module, sample: Tensor) -> bool:
    """Whether a module of lower precision takes float64 inputs, and so casts them itself."""
    if sample.dtype != torch.float64 or dtype_of(module) == torch.float64:
        return False
    trial = frozen_copy(module, sample.device, None)
    try:
        with seeded(0, sample.device):
            trial(torch.cat([sample, sample]))
    except Exception:  # Layers refuse a dtype with errors of several types.
        return False
    return True


class Network:
    """An architecture. It keeps a private copy of the module, and hands out copies of that.

    sample: a few inputs, in the dtype and on the device of the game.
    labels: the distinct labels.
    """

    @differentiable()
    def __init__(self, module: nn.Module, sample: Tensor, labels: Classes) -> None:
        self.sample, self.dtype, self.device = sample, sample.dtype, sample.device
        dtype = None if casts(module, sample) else self.dtype
        self.template = frozen_copy(module, self.device, dtype)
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
        #: The θ of the module as it was given.
        self.theta = self.read(self.template)
        #: Equal for networks whose layers have the same types, and whose tensors the same shapes.
        self.layout = [type(layer) for layer in self.template.modules()], self.shapes
        # The trainable matrices and kernels, and no bias or scale.
        marks = [name in learnt and len(shape) > 1 for name, shape in self.shapes.items()]
        self._penalised = torch.from_numpy(np.repeat(np.array(marks, bool), self.sizes)).to(sample)

    @differentiable()
    def classifier(self, theta: Tensor, quick: bool = False) -> Classifier:
        """The logits that θ gives. A `quick` one only guides attacks: no figure is read from it."""
        module = self.build(theta)
        return Classifier(
            layers.optimise(module) if quick and self.optimisable else module, self.reading
        )

    @cached_property
    def optimisable(self) -> bool:
        return layers.can_optimise(self.template, self.reading, self.sample[:2])

    def attack_batch(self, size: int) -> int:
        """How many rows, of at most `size`, are quickest to attack together."""
        small = self.optimisable and layers.convolves(self.template)
        return min(size, layers.BATCH) if small else size

    def weight_decay(self, lam: float, theta: Tensor) -> tuple[Tensor, Tensor]:
        """λ/2 ‖weights of θ‖², and its gradient."""
        gradient = (self._penalised * theta).mul_(lam)
        return gradient @ theta / 2, gradient

    @torch.no_grad()
    def computes(self, other: Network, batches: list[Tensor]) -> bool:
        """Whether the other's numbers give the other's logits, on and off these inputs."""

        def logits(network: Network) -> Tensor:
            run = network.classifier(network.read(other.template))
            return torch.cat([far_and_near(run, self.sample), *map(run, batches)]).nan_to_num()

        return self.layout == other.layout and logits(self).equal(logits(other))

    def tensors(self, module: nn.Module) -> list[Tensor]:
        """The module's tensors in θ's order. The first `learnt` are trainable."""
        found = tensors_of(module)
        return [found[name] for name in self.shapes]

    def read(self, module: nn.Module) -> Tensor:
        """The θ that a module of this architecture holds."""
        return self.flatten(self.tensors(module))

    def flatten(self, tensors: list[Tensor]) -> Tensor:
        parts = [t.detach().reshape(-1).to(self.device, self.dtype) for t in tensors]
        return torch.cat(parts) if parts else torch.empty(0, dtype=self.dtype, device=self.device)

    def split(self, theta: Tensor) -> list[Tensor]:
        """Views of θ in the shapes of `tensors`."""
        parts = zip(theta.split(self.sizes), self.shapes.values(), strict=True)
        return [part.view(shape) for part, shape in parts]

    @torch.no_grad()
    def write(self, tensors: list[Tensor], theta: Tensor) -> None:
        for tensor, part in zip(tensors, self.split(theta), strict=True):
            tensor.copy_(part)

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
            layer = cast(nn.RNNBase, module.get_submodule(name))
            layer.train().dropout = dropout if training else 0.0
        return module

    def reinitialised(self, rng: np.random.Generator) -> Tensor:
        """θ with each layer that learns drawn afresh. Frozen parameters and layers stay."""
        module = self.build(self.theta, trainable=True)
        fixed = [(p, p.clone()) for p in module.parameters() if not p.requires_grad]
        with seeded(rng, self.device), torch.no_grad():
            for layer in module.modules():
                if any(p.requires_grad for p in layer.parameters()):
                    # torch's attention layers keep the method private.
                    for name in "reset_parameters", "_reset_parameters":
                        getattr(layer, name, tuple)()
            for parameter, kept in fixed:
                parameter.copy_(kept)
        return self.read(module)


@stored("neural model", "vector")
@frozen(eq=False)
class NeuralModel:
    """θ: a network's trainable parameters, then its other numbers, such as BatchNorm's statistics.

    `NeuralGame.module` turns it back into a torch module.
    """

    vector: Tensor


@frozen(eq=False)
class OtherModel(NeuralModel):
    """A module that is not the game's own with other numbers. It brings its architecture along."""

    network: Network
