"""The compiled loops over rows, each written once for dense and for sparse data.

`rows` is (x,) for a dense matrix, and (starts, columns, values) for one in CSR form. Numba keeps
only the branch for the form that it is given. Each loop reads the rows that `index` lists, four at
a time: that keeps four reads from memory under way, and touches the vector a quarter as often.
"""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np

from gamekit.base.compiled import compiled

Rows: TypeAlias = tuple[np.ndarray, ...]
Four: TypeAlias = tuple[int, int, int, int]


@compiled(inner=True)
def _fours(rows: Rows, count: int) -> tuple[int, int, int]:
    """The end and the step of the places at which a four begins, and how far apart its rows are.

    Dense rows are read at once. Short ones that lie side by side would make one stream of reads,
    out of order, which the processor cannot foresee. Sparse rows are read one after another.
    """
    quarter = (count + 3) // 4
    return (quarter, 1, quarter) if len(rows) == 1 else (count, 4, 1)


@compiled(inner=True)
def _four(index: np.ndarray, place: int, apart: int) -> Four:
    """The four rows from this place on. Past the end, the last one stands in."""
    last = len(index) - 1
    second, third = min(place + apart, last), min(place + 2 * apart, last)
    return index[place], index[second], index[third], index[min(place + 3 * apart, last)]


@compiled(reorder=True, inner=True)
def _dots(rows: Rows, four: Four, w: np.ndarray, out: np.ndarray) -> None:
    """out[r] = x[four[r]]·w."""
    if len(rows) == 1:
        x, (i0, i1, i2, i3) = rows[0], four
        s0 = s1 = s2 = s3 = np.float32(0)  # They take the wider type of x and w.
        for j in range(len(w)):
            s0 += x[i0, j] * w[j]
            s1 += x[i1, j] * w[j]
            s2 += x[i2, j] * w[j]
            s3 += x[i3, j] * w[j]
        out[0], out[1], out[2], out[3] = s0, s1, s2, s3
    else:
        starts, columns, values = rows
        for r in range(4):
            total = 0.0
            # Unsigned indices spare Numba its test for negative ones.
            for entry in range(np.uintp(starts[four[r]]), np.uintp(starts[four[r] + 1])):
                total += values[entry] * w[np.uintp(columns[entry])]
            out[r] = total


@compiled(reorder=True, inner=True)
def _paired_dots(x: np.ndarray, four: Four, v: np.ndarray, w: np.ndarray, out: np.ndarray) -> None:
    """The `_dots` of dense rows with v, then with w. Each entry is loaded once for both."""
    i0, i1, i2, i3 = four
    s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = np.float32(0)
    for j in range(len(w)):
        x0, x1, x2, x3, vj, wj = x[i0, j], x[i1, j], x[i2, j], x[i3, j], v[j], w[j]
        s0, s1, s2, s3 = s0 + x0 * vj, s1 + x1 * vj, s2 + x2 * vj, s3 + x3 * vj
        t0, t1, t2, t3 = t0 + x0 * wj, t1 + x1 * wj, t2 + x2 * wj, t3 + x3 * wj
    out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7] = s0, s1, s2, s3, t0, t1, t2, t3


@compiled(reorder=True, inner=True)
def _add(rows: Rows, four: Four, a: np.ndarray, total: np.ndarray) -> None:
    """total += Σ a[r] x[four[r]]."""
    if len(rows) == 1:
        x, (i0, i1, i2, i3), a0, a1, a2, a3 = rows[0], four, a[0], a[1], a[2], a[3]
        if abs(a0) + abs(a1) + abs(a2) + abs(a3) != 0:
            for j in range(len(total)):
                total[j] += a0 * x[i0, j] + a1 * x[i1, j] + a2 * x[i2, j] + a3 * x[i3, j]
    else:
        starts, columns, values = rows
        for r in range(4):
            weight = a[r]
            if weight != 0:
                for entry in range(np.uintp(starts[four[r]]), np.uintp(starts[four[r] + 1])):
                    total[np.uintp(columns[entry])] += weight * values[entry]


@compiled
def products(
    rows: Rows, index: np.ndarray, w: np.ndarray, out: np.ndarray, dots: np.ndarray
) -> None:
    """out[k, i] = xᵢ·w[k]. `dots` is room for eight numbers."""
    end, step, apart = _fours(rows, len(index))
    for place in range(0, end, step):
        four = _four(index, place, apart)
        paired = 0
        if len(rows) == 1:
            paired = len(w) // 2 * 2
            for k in range(0, paired, 2):
                _paired_dots(rows[0], four, w[k], w[k + 1], dots)
                for r in range(4):
                    out[k, four[r]], out[k + 1, four[r]] = dots[r], dots[4 + r]
        for k in range(paired, len(w)):
            _dots(rows, four, w[k], dots)
            for r in range(4):
                out[k, four[r]] = dots[r]


@compiled
def add_rows(
    rows: Rows, index: np.ndarray, a: np.ndarray, totals: np.ndarray, weights: np.ndarray
) -> None:
    """totals[k] += Σᵢ a[k, i] xᵢ. `weights` is room for four numbers."""
    end, step, apart = _fours(rows, len(index))
    for place in range(0, end, step):
        four = _four(index, place, apart)
        for k in range(len(a)):
            for r in range(4):
                weights[r] = a[k, four[r]] if place + r * apart < len(index) else 0
            _add(rows, four, weights, totals[k])


@compiled
def sweep(
    rows: Rows,
    index: np.ndarray,
    signs: np.ndarray,
    w: np.ndarray,
    offsets: np.ndarray,
    mass: np.ndarray,
    hinge: bool,
    a: np.ndarray,
    total: np.ndarray,
    work: np.ndarray,
) -> float:
    """The risk Σ mass ℓ(m), with a = mass α and total += Σ aᵢzᵢ, in one read of the rows.

    The margins are m = zᵢ·w + offsets, with zᵢ = signs[i] xᵢ. No signs stand for ones. `offsets`,
    `mass` and `a` are (places in the index, T), and one row of offsets serves for all.
    """
    risk, (end, step, apart) = 0.0, _fours(rows, len(index))
    for first in range(0, end, step):
        four = _four(index, first, apart)
        _dots(rows, four, w, work)
        for r in range(4):
            place, sign, weight = first + r * apart, signs[four[r]] if len(signs) else 1.0, 0.0
            for t in range(mass.shape[1] if place < len(index) else 0):
                margin = sign * work[r] + offsets[place if len(offsets) > 1 else 0, t]
                if hinge:
                    value, alpha = (0.0, 0.0) if margin >= 1 else (1 - margin, 1.0)
                else:
                    small = math.exp(-abs(margin))
                    value = math.log1p(small) + (0.0 if margin > 0 else -margin)
                    alpha = (small if margin > 0 else 1.0) / (1 + small)
                risk += mass[place, t] * value
                a[place, t] = mass[place, t] * alpha
                weight += a[place, t]
            work[r] = sign * weight
        _add(rows, four, work, total)
    return risk
