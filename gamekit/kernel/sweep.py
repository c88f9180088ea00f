"""The pass over the data that a gradient needs: in Triton where that can run, else in torch."""

from __future__ import annotations

import warnings
from importlib.util import find_spec

import torch
from torch import Tensor

from gamekit.kernel.losses import Loss
from gamekit.kernel.matrices import Dense, Matrix
from gamekit.kernel.sharing import shared

#: The kinds of device that take the Triton kernel. CUDA builds of torch on Linux bring Triton.
FUSED = ("cuda",) if find_spec("triton") else ()
#: The least compute capability that torch itself gives to Triton. On an older card the compiler
#: may end the process instead of raising an error.
OLDEST_CARD = (7, 0)
#: Whether each form of the kernel that was tried can run. Triton compiles each form on its own.
_runs: dict[tuple[object, ...], bool] = {}


def sweep(
    z: Matrix, w: Tensor, offsets: Tensor, mass: Tensor, loss: Loss, valued: bool = True
) -> tuple[Tensor | float, Tensor, Tensor]:
    """The risk Σ mass ℓ(m), the duals a = mass α, and Σ aᵢzᵢ, for the margins m = zw + offsets.

    w: (..., d); offsets: (..., T, 1 or n); mass: (T, n). Returns (...), (..., T, n), (..., d).
    Unless `valued`, the risk may be left at 0.
    """
    fusable = isinstance(z, Dense) and w.device.type in FUSED and w.ndim == len(mass) == 1
    found = (
        _fused(z.data, w, offsets[0], mass[0], loss.name)
        if fusable and not shared(z.data)
        else None
    )
    return found or _products(z, w, offsets, mass, loss, valued)


def _fused(
    z: Tensor, w: Tensor, offsets: Tensor, mass: Tensor, loss: str
) -> tuple[Tensor, Tensor, Tensor] | None:
    """The Triton kernel's answer, or None if it cannot run here."""
    form = w.device, z.dtype, w.dtype, len(w), loss
    if form not in _runs:
        _runs[form] = not w.is_cuda or torch.cuda.get_device_capability(w.device) >= OLDEST_CARD
    if not _runs[form]:
        return None
    try:
        from gamekit.kernel import fused

        total, duals, row_sum = fused.sweep(z, w, offsets, mass, loss)
    except torch.OutOfMemoryError:
        raise
    except Exception as cause:
        # At its first call Triton needs a C compiler, Python's headers, libcuda and a cache that
        # it may write to. It reports their lack with errors of every kind, even AssertionError.
        _runs[form] = False
        reason = f"{type(cause).__name__}: {cause}".partition("\n")[0]
        warnings.warn(f"using torch's kernels, because Triton cannot run ({reason})", stacklevel=1)
        return None
    return total, duals[None], row_sum


def _products(
    z: Matrix, w: Tensor, offsets: Tensor, mass: Tensor, loss: Loss, valued: bool
) -> tuple[Tensor | float, Tensor, Tensor]:
    margins = z.matvec(w).unsqueeze(-2) + offsets
    a = loss.dual(margins).mul_(mass)
    risk = (loss.value(margins) * mass).sum((-2, -1)) if valued else 0.0
    return risk, a, z.rmatvec(a.sum(-2))
