"""The pass over the data that a gradient needs: in Triton on CUDA, else in torch."""

from __future__ import annotations

from importlib.util import find_spec

import torch
from torch import Tensor

from gamekit.kernel.losses import Loss
from gamekit.kernel.matrices import Dense, Matrix, blocks

#: The kinds of device that take the Triton kernel. CUDA builds of torch on Linux bring Triton.
FUSED = ("cuda",) if find_spec("triton") else ()
#: Above this many entries, a CPU goes block by block, so that the second product reads its cache.
CACHED = 2**22


def sweep(
    z: Matrix, w: Tensor, offsets: Tensor, mass: Tensor, loss: Loss, valued: bool = True
) -> tuple[Tensor | float, Tensor, Tensor]:
    """The risk Σ mass ℓ(m), the duals a = mass α, and Σ aᵢzᵢ, for the margins m = zw + offsets.

    w: (..., d); offsets: (..., T, 1 or n); mass: (T, n). Returns (...), (..., T, n), (..., d).
    Unless `valued`, the risk may be left at 0.
    """
    if isinstance(z, Dense) and w.device.type in FUSED and w.ndim == len(mass) == 1:
        from gamekit.kernel import fused

        total, duals, pull = fused.sweep(z.data, w, offsets[0], mass[0], loss.name)
        return total, duals[None], pull
    if not isinstance(z, Dense) or w.is_cuda or z.data.numel() <= CACHED:
        return _products(z, w, offsets, mass, loss, valued)
    offsets = offsets.expand(*offsets.shape[:-1], z.shape[0])
    pieces = [
        _products(z.rows(rows), w, offsets[..., rows], mass[:, rows], loss, valued)
        for rows in blocks(z.shape[0], z.shape[1], w.device, 0.5)
    ]
    risks, parts, pulls = zip(*pieces, strict=True)
    return sum(risks), torch.cat(parts, -1), torch.stack(pulls).sum(0)


def _products(
    z: Matrix, w: Tensor, offsets: Tensor, mass: Tensor, loss: Loss, valued: bool
) -> tuple[Tensor | float, Tensor, Tensor]:
    margins = z.matvec(w).unsqueeze(-2) + offsets
    a = loss.dual(margins).mul_(mass)
    risk = (loss.value(margins) * mass).sum((-2, -1)) if valued else 0.0
    return risk, a, z.rmatvec(a.sum(-2))
