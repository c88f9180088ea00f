"""Dense rows as coordinate ascent reads them: signed, centred, aligned and mostly in float32.

The ascent comes back to the rows at the margin hundreds of times. In this form they take half the
room in the processor's cache, and no vector instruction straddles two of its lines.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gamekit.base.compiled import compiled
from gamekit.solver.inner.terms import Array, Rows, Terms

#: The bytes of a cache line, and of the widest vector instruction.
LINE = 64


class RowCache(NamedTuple):
    rows: Array  # (S + 1, D): the last is for a row that is not kept
    slot: Array  # (R,): a term's place among them, or -1
    owner: Array  # (S + 1,): each place's term, and last the next place to give away
    centre: Array  # (d,): what a row of level 1 loses

    @classmethod
    def of(cls, terms: int, centre: Array, dtype: type, room: int) -> RowCache:
        """An empty cache of about `room` bytes at most."""
        slots = min(terms, room // (len(centre) * np.dtype(dtype).itemsize + LINE))
        rows = aligned(slots + 1, len(centre), dtype, np.empty)
        return cls(rows, np.full(terms, -1), np.zeros(slots + 1, np.int64), centre)


def aligned(count: int, width: int, dtype: type, make: Callable[..., Array] = np.zeros) -> Array:
    """(count, D), with each row padded to whole cache lines."""
    size = np.dtype(dtype).itemsize
    length = -(-width * size // LINE) * LINE
    memory = make(count * length + LINE, np.uint8)
    offset = -memory.__array_interface__["data"][0] % LINE
    return np.ndarray((count, length // size), dtype, memory, offset)


@compiled(inner=True)
def fetch(rows: Rows, terms: Terms, cache: RowCache, r: int, awake: int) -> int:
    """Where term r's row is in the cache. It is not kept unless all that are `awake` would fit."""
    slot, spare = cache.slot[r], len(cache.owner) - 1
    if slot >= 0:
        return slot
    if awake <= spare:
        slot = cache.owner[spare]
        if cache.slot[cache.owner[slot]] == slot:
            cache.slot[cache.owner[slot]] = -1
        cache.slot[r], cache.owner[slot] = slot, r
        cache.owner[spare] = slot + 1 if slot + 1 < spare else 0
    else:
        slot = spare
    i, sign, level = terms.row[r], terms.sign[r], terms.level[r]
    if len(rows.doubles):
        _convert(rows.doubles, i, sign, level, cache.centre, cache.rows, slot)
    else:
        _convert(rows.singles, i, sign, level, cache.centre, cache.rows, slot)
    return slot


@compiled(reorder=True)
def _convert(
    x: Array, i: int, sign: float, level: float, centre: Array, out: Array, slot: int
) -> None:
    for j in range(len(centre)):
        out[slot, j] = sign * x[i, j] - level * centre[j]
    for j in range(len(centre), out.shape[1]):
        out[slot, j] = 0


# In these two, a rival of None stands for weights of zero, and is compiled apart.
@compiled(reorder=True)
def moved_dot(
    x: Array, i: int, moves: Array, g: int, w: Array, own: int, rival: int | None
) -> tuple[float, float]:
    """z·(w[own] - w[rival]) and ‖z‖², for the moved row z = x[i] - moves[g]."""
    total = square = x.dtype.type(0)
    for j in range(x.shape[1]):
        z = x[i, j] - moves[g, j]
        total += z * (w[own, j] if rival is None else w[own, j] - w[rival, j])
        square += z * z
    return total, square


@compiled(reorder=True)
def moved_add(
    x: Array, i: int, moves: Array, g: int, factor: float, w: Array, own: int, rival: int | None
) -> None:
    """Adds factor z to w[own], and takes it from w[rival]."""
    factor = x.dtype.type(factor)
    for j in range(x.shape[1]):
        change = factor * (x[i, j] - moves[g, j])
        w[own, j] += change
        if rival is not None:
            w[rival, j] -= change
