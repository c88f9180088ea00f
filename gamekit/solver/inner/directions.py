"""The adversary's best directions against an α with many classes, which have no closed form."""

from __future__ import annotations

import numpy as np

from gamekit.solver.inner.terms import Array
from gamekit.solver.inner.turns import turn

#: Sweeps end once one gains less than this share of the bound, or after so many.
NEGLIGIBLE, MAX_SWEEPS = 1e-11, 100


def improved(
    direction: Array, residual: Array, radius_sum: Array, order: float, enough: float
) -> Array:
    """Directions, (K, K, d), that leave less of this `residual`, (K, d).

    A gain in its squared length is negligible beside `enough`.
    """
    pairs = ~np.eye(len(residual), dtype=bool)
    v, ends = direction[pairs], np.ascontiguousarray(np.argwhere(pairs))
    sums, work, left = radius_sum[pairs], np.empty((3, v.shape[1])), residual.copy()
    before = np.square(left).sum()
    for _ in range(MAX_SWEEPS):
        turn(ends, order, 1.0, sums, v, left, work)
        if before - (before := np.square(left).sum()) <= NEGLIGIBLE * enough:
            break
    direction = np.zeros_like(direction)
    direction[pairs] = v
    return direction
