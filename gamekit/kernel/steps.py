"""The gradient that training asks for thousands of times, as one compiled call.

To read a mini-batch's rows takes less time than to start twenty small torch calls.
"""

from __future__ import annotations

import numpy as np
from attrs import frozen

import gamekit.kernel.cpu as cpu
from gamekit.base.compiled import compiled
from gamekit.kernel.loops import Rows, sweep


@frozen(eq=False)
class HostLoss:
    """The parts of a `LinearLoss` on the CPU, as NumPy arrays."""

    rows: Rows
    signs: np.ndarray
    y: np.ndarray  # Empty without an intercept.
    p: np.ndarray
    lam: float
    hinge: bool

    def differentiate(
        self, theta: np.ndarray, shift: np.ndarray, batch: np.ndarray | None
    ) -> tuple[float, np.ndarray]:
        """The risk and the gradient of U, with every row moved by the same (d,) shift."""
        cpu.require_length(len(shift), len(theta) - 1)
        index, theta = cpu.row_numbers(batch, len(self.p)), np.ascontiguousarray(theta)
        loss = self.rows, self.signs, self.y, self.p, len(self.p) / len(index), self.hinge

        def task(part: slice) -> tuple[float, np.ndarray]:
            some, gradient = index[part], np.zeros(len(theta), theta.dtype)
            room = np.empty((3, len(some), 1), theta.dtype), np.empty(4, theta.dtype)
            lam = 0.0 if part.start else self.lam
            return _differentiate(*loss, lam, some, theta, shift, gradient, *room), gradient

        return cpu.summed(task, cpu.parts(self.rows, len(index), len(theta)))


@compiled(reorder=True)
def _differentiate(
    rows: Rows,
    signs: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    scale: float,
    hinge: bool,
    lam: float,
    index: np.ndarray,
    theta: np.ndarray,
    shift: np.ndarray,
    gradient: np.ndarray,
    room: np.ndarray,
    work: np.ndarray,
) -> float:
    """The risk of some rows, with weights scale × p. `gradient` must come as zeros."""
    d, offsets, mass, a = len(shift), room[0], room[1], room[2]
    drop = alpha_bar = by_label = 0.0
    for j in range(d):
        drop += shift[j] * theta[j]
    for place in range(len(index)):
        offsets[place, 0] = (theta[d] * y[index[place]] if len(y) else 0.0) - drop
        mass[place, 0] = scale * p[index[place]]
    risk = sweep(rows, index, signs, theta[:d], offsets, mass, hinge, a, gradient[:d], work)
    for place in range(len(index)):
        alpha_bar += a[place, 0]
        by_label -= a[place, 0] * y[index[place]] if len(y) else 0.0
    for j in range(d):
        gradient[j] = lam * theta[j] + alpha_bar * shift[j] - gradient[j]
    gradient[d] = by_label
    return risk
