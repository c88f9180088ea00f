"""The pass over the data that a gradient needs: in Triton on CUDA, else in torch."""

from __future__ import annotations

from importlib.util import find_spec

from torch import Tensor

from gamekit.kernel.losses import Loss
from gamekit.kernel.matrices import Dense, Matrix

#: The kinds of device that take the Triton kernel. CUDA builds of torch on Linux bring Triton.
FUSED = ("cuda",) if find_spec("triton") else ()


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
    return _products(z, w, offsets, mass, loss, valued)


def _products(
    z: Matrix, w: Tensor, offsets: Tensor, mass: Tensor, loss: Loss, valued: bool
) -> tuple[Tensor | float, Tensor, Tensor]:
    margins = z.matvec(w).unsqueeze(-2) + offsets
    a = loss.dual(margins).mul_(mass)
    risk = (loss.value(margins) * mass).sum((-2, -1)) if valued else 0.0
    return risk, a, z.rmatvec(a.sum(-2))
