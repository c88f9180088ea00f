"""The gradient that training asks for thousands of times, in NumPy around the compiled pass.

To read a mini-batch's rows takes less time than to start twenty small torch calls.
"""

from __future__ import annotations

import numpy as np
from attrs import frozen

import gamekit.kernel.cpu as cpu
from gamekit.kernel.loops import Rows


@frozen(eq=False)
class HostLoss:
    """The parts of a `LinearLoss` on the CPU, as NumPy arrays."""

    rows: Rows
    signs: np.ndarray
    y: np.ndarray | None  # None without an intercept
    p: np.ndarray  # (n, 1)
    lam: float
    hinge: bool

    def differentiate(
        self, theta: np.ndarray, shift: np.ndarray, batch: np.ndarray | None
    ) -> tuple[float, np.ndarray]:
        """The risk and the gradient of U, with every row moved by the same (d,) shift."""
        index, w = cpu.row_numbers(batch, len(self.p)), theta[:-1]
        mass = self.p.take(index, 0).astype(w.dtype, copy=False)
        mass *= len(self.p) / len(index)
        offsets = np.array(-shift.dot(w), ndmin=2)
        if self.y is not None:
            y = self.y.take(index).astype(w.dtype, copy=False)
            offsets = offsets + theta[-1] * y[:, None]
        risk, a, row_sum = cpu.sweep(self.rows, index, self.signs, w, offsets, mass, self.hinge)
        gradient = self.lam * theta
        gradient[:-1] += shift * a.sum() - row_sum
        gradient[-1] = 0 if self.y is None else -y.dot(a[:, 0])
        return risk, gradient
