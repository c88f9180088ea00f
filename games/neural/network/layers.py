"""Quicker input gradients through frozen layers, on the CPU."""

from __future__ import annotations

import copy
from typing import cast

import torch
from torch import Tensor, nn

from games.neural.network.copies import has_hooks
from games.neural.network.outputs import Classifier, Reading
from games.neural.network.state import differentiable

#: Rows in a convolution's batch. Feature maps outgrow a cache long before dense activations do.
BATCH = 256
#: The fewest rows, inputs and outputs at which a dense layer is worth running as a convolution.
WIDE = 256
#: How closely an optimised module must agree. Sums in another order round differently in float32.
TOLERANCE = 1e-4


def convolves(module: nn.Module) -> bool:
    return any(isinstance(layer, nn.Conv2d) for layer in module.modules())


@differentiable()
def can_optimise(module: nn.Module, reading: Reading, probe: Tensor) -> bool:
    """Whether the module has layers to optimise, on the CPU, and then computes the same.

    One that calls `view` on a feature map, or otherwise relies on its layout, does not.
    """
    if probe.is_cuda or not (convolves(module) or any(map(_wide, module.modules()))):
        return False
    if any(map(has_hooks, module.modules())):  # A hook could tell that its layer has changed.
        return False
    # A layer that starts at zero would hide a difference that training brings out.
    filled, generator = copy.deepcopy(module), torch.Generator().manual_seed(0)
    for parameter in filled.parameters():
        if parameter.is_floating_point() and not parameter.any():
            parameter.normal_(std=0.1, generator=generator)

    def run(network: nn.Module) -> Tensor:
        x = probe.clone().requires_grad_()
        logits = Classifier(network, reading)(x)
        (slope,) = torch.autograd.grad(logits.square().sum(), x)
        return torch.cat([logits.detach().flatten(), slope.flatten()])

    try:
        plain, optimised = run(copy.deepcopy(filled)), run(optimise(filled))
    except RuntimeError:
        return False
    return bool((optimised - plain).norm() <= TOLERANCE * plain.norm())


def optimise(module: nn.Module) -> nn.Module:
    """Change a module whose parameters need no gradient into a quicker equal."""
    for layer in module.modules():
        grey = type(layer) is nn.Conv2d and layer.in_channels == 1
        if grey and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
            layer.__class__ = _GreyConv2d
        elif _wide(layer):
            layer.__class__ = _WideLinear
    return module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _wide(layer: nn.Module) -> bool:
    dense = type(layer) is nn.Linear and min(layer.weight.shape) >= WIDE
    return dense and layer.weight.dtype == torch.float32


class _WideLinear(nn.Linear):
    """As a 1 × 1 convolution it runs in oneDNN, which uses AVX-512 on CPUs where MKL does not."""

    def forward(self, input: Tensor) -> Tensor:
        if input.shape[:-1].numel() < WIDE or input.layout != torch.strided:
            return super().forward(input)
        pixels = input.reshape(1, -1, 1, input.shape[-1]).permute(0, 3, 1, 2)
        out = nn.functional.conv2d(pixels, self.weight[..., None, None], self.bias)
        return out.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1).contiguous()


class _GreyConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return _Grey.apply(self, input)


class _Grey(torch.autograd.Function):
    """A convolution of one channel. Torch's gradient pads that channel to a whole SIMD vector."""

    layer: nn.Conv2d
    size: torch.Size

    @staticmethod
    def forward(context: _Grey, layer: nn.Conv2d, x: Tensor) -> Tensor:
        context.layer, context.size = layer, x.shape[-2:]
        return nn.Conv2d.forward(layer, x)

    @staticmethod
    def backward(context: _Grey, slope: Tensor) -> tuple[None, Tensor]:
        layer = context.layer
        patches = layer.weight.flatten(1).T @ slope.flatten(-2)
        padding = cast(tuple[int, int], layer.padding)
        geometry = layer.kernel_size, layer.dilation, padding, layer.stride
        return None, nn.functional.fold(patches, context.size, *geometry)
