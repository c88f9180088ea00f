"""A network that a scenario file can name."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import nn

from games.neural.network.state import seeded


def convolutional(
    shape: Sequence[int] = (1, 28, 28),
    channels: Sequence[int] = (16, 32),
    hidden: int = 100,
    classes: int = 10,
) -> nn.Module:
    """Convolutions that each halve the image, then two dense layers. Its weights never vary.

    The defaults give the MNIST network of Wong et al.

    shape: (channels, height, width) of an image, which may also come flattened.
    """
    convolution = partial(nn.Conv2d, device="cpu", dtype=torch.float32)
    linear = partial(nn.Linear, device="cpu", dtype=torch.float32)
    layers: list[nn.Module] = [nn.Flatten(), nn.Unflatten(1, tuple(shape))]
    features = channels[-1] * math.prod(side // 2 ** len(channels) for side in shape[1:])
    with seeded(0, torch.device("cpu")):
        for before, after in pairwise([shape[0], *channels]):
            layers += convolution(before, after, 4, stride=2, padding=1), nn.ReLU()
        layers += nn.Flatten(), linear(features, hidden), nn.ReLU()
        return nn.Sequential(*layers, linear(hidden, classes))
