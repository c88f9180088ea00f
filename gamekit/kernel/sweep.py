"""The pass over the data that a gradient needs: fused for each device, or else as two products."""

from __future__ import annotations

import warnings
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

import gamekit.kernel.cpu as cpu
from gamekit.kernel.dense import Dense
from gamekit.kernel.losses import LOSSES, Loss
from gamekit.kernel.matrices import Matrix
from gamekit.kernel.sharing import shared

#: The kinds of device that take the Triton kernel. CUDA builds of torch on Linux bring Triton.
FUSED = ("cuda",) if find_spec("triton") else ()
#: The least compute capability that torch itself gives to Triton. On an older card the compiler
#: may end the process instead of raising an error.
OLDEST_CARD = (7, 0)
#: Whether each form of the kernel that was tried can run. Triton compiles each form on its own.
_runs: dict[tuple[object, ...], bool] = {}


def sweep(
    z: Matrix,
    w: Tensor,
    offsets: Tensor,
    mass: Tensor,
    loss: Loss,
    valued: bool = True,
    batch: Tensor | None = None,
) -> tuple[Tensor | float, Tensor, Tensor]:
    """The risk Σ mass ℓ(m), the duals a = mass α, and Σ aᵢzᵢ, for the margins m = zw + offsets.

    w: (..., d); offsets: (..., T, 1 or n); mass: (T, n). Returns (...), (..., T, n), (..., d).
    Unless `valued`, the risk may be left at 0. With a `batch` of row numbers, n counts only those.
    """
    fused = w.ndim == 1 and fusable(z, loss, batch)
    if fused and takes_loops(z):
        return _compiled(z, w, offsets, mass, loss, batch)
    z = z if batch is None else z.rows(batch)
    plain = isinstance(z, Dense) and z.signs is None and len(mass) == 1
    triton = fused and plain and w.device.type in FUSED
    found = _fused(z.data, w, offsets[0], mass[0], loss.name) if triton else None
    return found or _products(z, w, offsets, mass, loss, valued)


def fusable(z: Matrix, loss: Loss, batch: Tensor | None) -> bool:
    """A fused pass has the built-in losses written into it, and matches cannot share it."""
    alone = batch is not None or not (isinstance(z, Dense) and shared(z.data))
    return alone and loss == LOSSES.get(loss.name)


def takes_loops(z: Matrix) -> bool:
    """Whether the CPU's back end makes the pass. Triton's interpreter may stand in for it."""
    return z.compilable and "cpu" not in FUSED


def host_signs(z: Matrix) -> np.ndarray:
    """The matrix's signs as the compiled pass takes them."""
    return np.empty(0) if z.signs is None else z.signs.numpy()


def _compiled(
    z: Matrix, w: Tensor, offsets: Tensor, mass: Tensor, loss: Loss, batch: Tensor | None
) -> tuple[float, Tensor, Tensor]:
    index = cpu.row_numbers(None if batch is None else batch.numpy(), z.shape[0])
    vector, starts, masses = (np.ascontiguousarray(x.numpy().T) for x in (w, offsets, mass))
    risk, a, row_sum = cpu.sweep(
        z.arrays, index, host_signs(z), vector, starts, masses, loss.kinked
    )
    return risk, torch.from_numpy(a.T), torch.from_numpy(row_sum)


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
