"""Quicker input gradients through frozen convolutions, on the CPU."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn

#: Rows in a batch. Feature maps outgrow a cache long before a dense layer's activations do.
BATCH = 256


def can_hasten(module: nn.Module, probe: Tensor) -> bool:
    """Whether the module convolves on the CPU, and computes the same once hastened.

    One that calls `view` on a feature map, or otherwise relies on its layout, does not.
    """
    if probe.is_cuda or not any(isinstance(layer, nn.Conv2d) for layer in module.modules()):
        return False

    def run(network: nn.Module) -> Tensor:
        x = probe.clone().requires_grad_()
        logits = network(x)
        (slope,) = torch.autograd.grad(logits.square().sum(), x)
        return torch.cat([logits.detach().flatten(), slope.flatten()])

    try:
        plain, hastened = run(copy.deepcopy(module)), run(hasten(copy.deepcopy(module)))
    except RuntimeError:
        return False
    return bool((hastened - plain).norm() <= 1e-4 * plain.norm())


def hasten(module: nn.Module) -> nn.Module:
    """Change a module whose parameters need no gradient into a quicker equal."""
    for layer in module.modules():
        grey = type(layer) is nn.Conv2d and layer.in_channels == 1
        if grey and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
            layer.__class__ = _GreyConv2d
    return module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class _GreyConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return _Grey.apply(self, input)


class _Grey(torch.autograd.Function):
    """A convolution of one channel. Torch's gradient pads that channel to a whole SIMD vector."""

    @staticmethod
    def forward(context: Any, layer: nn.Conv2d, x: Tensor) -> Tensor:
        context.layer, context.size = layer, x.shape[-2:]
        return nn.Conv2d.forward(layer, x)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[None, Tensor]:
        layer = context.layer
        patches = layer.weight.flatten(1).T @ slope.flatten(-2)
        geometry = layer.kernel_size, layer.dilation, layer.padding, layer.stride
        return None, nn.functional.fold(patches, context.size, *geometry)
