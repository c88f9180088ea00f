"""Copies of data on the CPU that no library makes in one pass."""

from __future__ import annotations

import numpy as np

from gamekit.base.compiled import compiled
from gamekit.base.threads import in_parallel

#: A part of a gather has about this many entries. Most of them cost a read from memory.
PART = 2**15


def gather(x: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """x[rows][:, columns] in float64. The caller vouches for the indices."""
    out, height = np.empty((len(rows), len(columns))), max(1, PART // max(1, len(columns)))
    parts = [slice(start, start + height) for start in range(0, len(rows), height)]
    across = columns.astype(np.uintp)
    in_parallel(lambda part: _gather(x, rows[part], across, out[part]), parts)
    return out


@compiled
def _gather(x: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for r in range(len(rows)):
        row = x[rows[r]]
        for j in range(len(columns)):
            out[r, j] = row[columns[j]]


@compiled(reorder=True)
def sparse_squares(starts: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """out[i] = ‖xᵢ‖², for rows in CSR form."""
    for i in range(len(out)):
        total = 0.0
        for entry in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            total += np.float64(values[entry]) * values[entry]
        out[i] = total
