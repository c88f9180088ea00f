"""A torch module as a function of one flat vector, and its margins."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


@contextmanager
def differentiable() -> Iterator[None]:
    """Lets autograd work, also for a caller inside `no_grad` or `inference_mode`."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


@contextmanager
def seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Layers draw from torch's global generators: seed them from `rng`, then put them back."""
    cards = [device.index] if device.type == "cuda" else []
    seed = int(rng.integers(2**63))
    with torch.random.fork_rng(cards):
        for generator in [
            torch.default_generator,
            *(torch.cuda.default_generators[c] for c in cards),
        ]:
            generator.manual_seed(seed)
        yield


def margins(
    function: Callable[[Tensor], Tensor], x: Tensor, target: Tensor, soft: bool = False
) -> Tensor:
    """(b,): how far the logit of class `target` leads its best rival. One logit scores class 1.

    With `soft` it leads the log-sum-exp of its rivals, and its logistic loss is the cross-entropy.
    """
    logits = function(x).reshape(len(x), -1)
    if logits.shape[1] == 1:
        return logits[:, 0] * (2 * target - 1)
    rivals = logits.scatter(1, target[:, None], -math.inf)
    return logits.gather(1, target[:, None])[:, 0] - (
        rivals.logsumexp(1) if soft else rivals.amax(1)
    )


@differentiable()
def count_logits(function: Callable[[Tensor], Tensor], data: Tensor, name: str) -> int:
    """How many logits the function gives for each input. It is refused if it gives none."""
    probe = data[:2].clone().requires_grad_().clone()
    try:
        logits = function(probe)
    except RuntimeError as cause:
        shape = tuple(data.shape[1:])
        raise ValueError(f"{name} cannot take inputs of shape {shape}: {cause}") from cause
    if probe._version:
        raise ValueError(f"{name} writes to its input: use `x = x - m`, not `x -= m`")
    if not isinstance(logits, Tensor) or logits.ndim > 2 or logits.shape[:1] != probe.shape[:1]:
        raise ValueError(f"{name} must return one tensor of logits, (rows,) or (rows, classes)")
    last = logits.grad_fn
    while last and last.name().startswith(("View", "Squeeze")):
        last = last.next_functions[0][0]
    if last and last.name().startswith(("Sigmoid", "Softmax")):
        raise ValueError(
            f"{name} must give a logit, not a chance: remove its last sigmoid or softmax"
        )
    return logits[0].numel()


@torch.no_grad()
def frozen_copy(module: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """A copy in evaluation mode, whose parameters neither have nor need gradients."""
    twin = copy.deepcopy(module).to(device, dtype).eval()
    for parameter in twin.parameters():
        parameter.requires_grad_(False).grad = None
    return twin


class Network:
    """An architecture. It keeps a private copy of the module, and hands out copies of that."""

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"the model must be a torch.nn.Module, not {type(module).__name__}")
        wide = any(p.dtype == torch.float64 for p in module.parameters())
        # Half precision would round small moves away.
        self.dtype, self.device = torch.float64 if wide else torch.float32, device
        self.template = frozen_copy(module, device, self.dtype)
        layers = module.named_modules()
        self._recurrent = {name: m.dropout for name, m in layers if isinstance(m, nn.RNNBase)}
        tensors = _tensors(module)
        learnt = [name for name, tensor in tensors.items() if tensor.requires_grad]
        # A buffer that holds infinities is a fixed mask, which no average could carry.
        rest = [n for n, t in tensors.items() if not t.requires_grad and t.isfinite().all()]
        self.shapes = {name: tensors[name].shape for name in learnt + rest}
        self.sizes = [shape.numel() for shape in self.shapes.values()]
        self.learnt = len(learnt)
        #: θ[:trainable] are the trainable parameters.
        self.trainable = sum(self.sizes[: self.learnt])

    def tensors(self, module: nn.Module) -> list[Tensor]:
        """The module's tensors in θ's order. The first `learnt` are trainable."""
        found = _tensors(module)
        for name, shape in self.shapes.items():
            if name not in found or found[name].shape != shape:
                raise ValueError(
                    f"this module has no {name} of shape {tuple(shape)}, as the game's has"
                )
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
        module = copy.deepcopy(self.template)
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


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())
