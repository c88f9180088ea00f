"""Builds the kernel's rows from a user's data."""

from __future__ import annotations

import hashlib
import math
import warnings
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from gamekit.kernel import Dense, Matrix, Sparse
from gamekit.kernel.matrices import blocks
from gamekit.kernel.sparse import as_matrix, csr_tensor
from gamekit.storage.identity import Json, describe, raw_bytes
from games.arguments import inputs


def read(X: Any, name: str = "X") -> Tensor:
    """As `inputs.features`, but SciPy's CSR form is kept, and shares the caller's memory."""
    tidy = scipy.sparse.issparse(X) and X.format == "csr" and X.ndim == 2 and min(X.shape) > 0
    if not tidy or X.dtype not in (np.float32, np.float64):
        return inputs.features(X, name)
    csr = scipy.sparse.csr_array(X)
    csr.check_format()  # The compiled loops trust every index.
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        arrays = map(np.ascontiguousarray, (csr.indptr, csr.indices, csr.data))
        starts, columns, values = map(torch.from_numpy, arrays)
    return csr_tensor(starts, columns, values, csr.shape[1])


def signed(
    data: Tensor,
    y: Tensor | None,
    dtype: torch.dtype,
    device: torch.device,
    name: str,
    copy: bool,
) -> Matrix:
    """zᵢ = yᵢxᵢ, or without y the plain rows.

    This is the game's one copy of the data. Unless `copy`, data that is on the CPU in a form that
    the kernel reads is used in place.
    """
    in_place = not copy and data.is_cpu and device.type == "cpu"
    z: Matrix
    if data.layout != torch.strided:
        csr = as_matrix(data).data if data.is_sparse else data
        z = Sparse(csr, signs=y) if in_place else Sparse.copy_of(csr, y, device)
    elif in_place and data.dtype == dtype:
        z = Dense(data, signs=y)
    else:
        z = Dense.copy_of(data, y, dtype, device)
    # The rows' lengths show any NaN or infinity, and values whose squares overflow.
    if not math.isfinite(z.longest):
        inputs.require_finite(data if data.layout == torch.strided else data.to_sparse_coo(), name)
        raise ValueError(f"{name} has values too large to square in {z.dtype}: rescale it")
    return z


def described(z: Matrix) -> Json:
    """What `describe` makes of the matrix. Dense rows are read a block at a time, never copied."""
    if isinstance(z, Sparse):
        return describe(z.tensor())
    digest = hashlib.sha256()
    for part in blocks(z.shape[0], z.shape[1], z.data.device):
        digest.update(raw_bytes(z.rows(part).tensor()).data)
    return {"shape": list(z.shape), "dtype": str(z.dtype), "sha256": digest.hexdigest()}
