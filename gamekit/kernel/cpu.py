"""The CPU's back end: each pass over the data, cut into parts for the threads.

The parts depend on the data alone and are summed in order, so a result does not depend on the
number of threads.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gamekit.base.threads import in_parallel
from gamekit.kernel import loops
from gamekit.kernel.loops import Rows

#: A part of fewer entries takes less time than it does to wake a thread for it.
PART = 2**20
#: More parts than this would only add calls, on any machine that shares its memory.
MOST_PARTS = 64
#: A part with its own sums reads this many entries for each, so that adding them up costs little.
ENTRIES_PER_SUM = 16


def require_length(found: int, wanted: int) -> None:
    """The loops check no index, so a vector of the wrong length must not reach them."""
    if found != wanted:
        raise ValueError(f"the data needs a vector of length {wanted}, not {found}")


def row_numbers(batch: np.ndarray | None, n: int) -> np.ndarray:
    """A batch as the loops take it. None is all the rows."""
    if batch is None:
        return np.arange(n)
    index = batch.astype(np.intp, casting="safe")
    if index.view(np.uintp).max() >= n:
        raise IndexError(f"a batch must hold row numbers from 0 to {n - 1}")
    return index


def parts(rows: Rows, count: int, sums: int = 0) -> list[slice]:
    """Slices that cover `count` of the rows, for a pass in which each keeps so many sums."""
    width = rows[0].shape[1] if len(rows) == 1 else len(rows[2]) / len(rows[0])
    number = min(int(count * width) // max(PART, ENTRIES_PER_SUM * sums), MOST_PARTS, count)
    if number < 2:
        return [slice(0, count)]
    return [slice(*ends) for ends in pairwise(count * k // number for k in range(number + 1))]


def products(rows: Rows, n: int, w: np.ndarray) -> np.ndarray:
    """xᵢ·w: (k, d) -> (k, n)."""
    index, out = np.arange(n), np.empty((len(w), n), w.dtype)

    def task(part: slice) -> None:
        loops.products(rows, index[part], w, out, np.empty(8, w.dtype))

    in_parallel(task, parts(rows, n))
    return out


def row_sums(rows: Rows, d: int, a: np.ndarray) -> np.ndarray:
    """Σᵢ aᵢxᵢ: (k, n) -> (k, d). A row whose weights are all zero is not read."""
    index = np.flatnonzero((a != 0).any(0))

    def task(part: slice) -> np.ndarray:
        totals = np.zeros((len(a), d), a.dtype)
        loops.add_rows(rows, index[part], a, totals, np.empty(4, a.dtype))
        return totals

    return _total(in_parallel(task, parts(rows, len(index), len(a) * d)))


def sweep(
    rows: Rows,
    index: np.ndarray,
    signs: np.ndarray,
    w: np.ndarray,
    offsets: np.ndarray,
    mass: np.ndarray,
    hinge: bool,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The risk, a and Σ aᵢzᵢ of `loops.sweep`."""
    a = np.empty_like(mass)

    def task(part: slice) -> tuple[float, np.ndarray]:
        own, total = offsets[part] if len(offsets) > 1 else offsets, np.zeros_like(w)
        outputs = a[part], total, np.empty(4, w.dtype)
        return loops.sweep(rows, index[part], signs, w, own, mass[part], hinge, *outputs), total

    risk, total = summed(task, parts(rows, len(index), len(w)))
    return risk, a, total


def summed(
    task: Callable[[slice], tuple[float, np.ndarray]], cuts: list[slice]
) -> tuple[float, np.ndarray]:
    """The sums of the number and of the array that the task gives for each part."""
    if len(cuts) == 1:  # A mini-batch is too short a job to spend anything on sharing it.
        return task(cuts[0])
    numbers, arrays = zip(*in_parallel(task, cuts), strict=True)
    return sum(numbers), _total(list(arrays))


def row_squares(x: np.ndarray) -> np.ndarray:
    """‖xᵢ‖² of dense rows. It is NaN or inf if an entry is, or if the sum overflows."""
    return np.concatenate(in_parallel(lambda part: _squares(x[part]), parts((x,), len(x))))


def copy(x: np.ndarray, signs: np.ndarray | None, out: np.ndarray) -> np.ndarray:
    """Write signs[i] xᵢ to `out`, and return its `row_squares`, taken while a part is in cache."""

    def task(part: slice) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            if signs is None:
                out[part] = x[part]
            else:
                np.multiply(x[part], signs[part, None], out=out[part], dtype=out.dtype)
        return _squares(out[part])

    return np.concatenate(in_parallel(task, parts((x,), len(x))))


def _squares(x: np.ndarray) -> np.ndarray:
    if not x.flags.c_contiguous:
        return np.einsum("ij,ij->i", x, x)  # It follows the order in memory.
    with np.errstate(over="ignore", invalid="ignore"):
        return np.vecdot(x, x)


def _total(sums: list[np.ndarray]) -> np.ndarray:
    for more in sums[1:]:
        sums[0] += more
    return sums[0]
