"""A short stand-in for a long vector, by which moves are compared."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

LENGTH = 128


def sketch(vector: Tensor) -> np.ndarray:
    """A fixed random projection to at most LENGTH numbers, which roughly keeps distances."""
    if len(vector) > LENGTH:
        scrambled = vector * _scramble(len(vector), vector.device)
        vector = torch.nn.functional.pad(scrambled, (0, -len(vector) % LENGTH))
        vector = vector.view(-1, LENGTH).sum(0)
    return vector.numpy(force=True)


@lru_cache(4)
def _scramble(length: int, device: torch.device) -> Tensor:
    return torch.tensor(np.random.default_rng(0).normal(size=length), device=device)
