"""Builds the kernel's signed rows from a user's data."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from gamekit.kernel import Dense, Matrix
from gamekit.kernel.matrices import allocate, as_matrix, sparse_tensor
from games.arguments import inputs


def signed(data: Tensor, y: Tensor, dtype: torch.dtype, name: str) -> Matrix:
    """zᵢ = yᵢxᵢ on y's device. This is the game's one copy of the data."""
    if data.is_sparse:
        data = data.to(y.device)
        places, values = data.indices(), data.values() * y[data.indices()[0]]
        return _usable(as_matrix(sparse_tensor(places, values, data.shape)).paired(), data, name)
    z, sign = allocate(data.shape, dtype, y.device), y.to(dtype)[:, None]
    if data.device == z.device and data.dtype == dtype:
        torch.mul(data, sign, out=z)
    else:
        z.copy_(data).mul_(sign)
    return _usable(Dense(z), data, name)


def _usable(z: Matrix, data: Tensor, name: str) -> Matrix:
    """One quick pass finds NaN, infinity and values whose squares overflow."""
    if not math.isfinite(z.longest):
        inputs.require_finite(data, name)
        raise ValueError(f"{name} has values too large to square in {z.dtype}: rescale it")
    return z


def shares(sample_weight: Tensor | None, y: Tensor) -> Tensor:
    """Row weights that sum to one."""
    if sample_weight is None:
        return torch.full_like(y, 1 / len(y))
    weights = sample_weight.to(y.device, copy=True)
    inputs.require_finite(weights, "sample_weight")
    if (weights < 0).any():
        raise ValueError(f"sample_weight is negative at row {int(weights.argmin())}")
    weights /= weights.max().clamp(min=1e-300)  # Their sum could overflow.
    if not (weights[y > 0].any() and weights[y < 0].any()):
        raise ValueError("sample_weight is zero for a whole class, which leaves only one class")
    return weights / weights.sum()
