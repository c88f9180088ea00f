"""All the extreme Nash equilibria of a table of payoffs, from the vertices of its polytopes.

They are listed in floats, which is right only where no two inequalities meet by chance.
Any game that leaves this in doubt is done again in exact arithmetic.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import and_

import numpy as np

from gamekit.base.errors import Unsupported
from gamekit.equilibria.tableau import Pair, Tableau, as_meant, normalised, origins
from gamekit.equilibria.vertices import MARGIN, binding

#: The most vertices that a polytope may be able to have. A game of 16 × 16 is just within it.
MAX_VERTICES = 1_000_000
#: The most entries of tableaux that exact arithmetic works through, in a minute or two.
MAX_ENTRIES = 200_000_000
#: The most comparisons of payoffs in the search for dominated actions: a fraction of a second.
MAX_COMPARISONS = 20_000_000


def extreme_equilibria(A: np.ndarray, B: np.ndarray) -> Pair:
    """(k, m) and (k, n). Those with the fewest actions in play come first, then the earliest."""
    rows, columns = _undominated(A, B)
    m, n = sorted((len(rows), len(columns)))
    if _most_vertices(m, m + n) > MAX_VERTICES or m * n * n > MAX_ENTRIES:
        raise _too_large(A.shape)
    a, b = A[rows][:, columns], B[rows][:, columns]
    places = np.concatenate([rows, len(A) + columns])
    if len(rows) > m:  # The side with fewer actions has the smaller polytope.
        a, b, places = b.T, a.T, np.roll(places, m)
    if (found := _in_floats(a, b)) is None or not len(found):
        found = np.array(list(_exactly(as_meant(a), as_meant(b, 1))))
    z = np.zeros((len(found), sum(A.shape)))
    z[:, places] = found
    z = z[np.lexsort([*-z.T[::-1], (z > 0).sum(1)])]
    return z[:, : len(A)], z[:, len(A) :]


def _too_large(shape: tuple[int, ...]) -> Unsupported:
    return Unsupported(
        f"a game of {shape[0]} × {shape[1]} is too large to list all its equilibria, whose number "
        "can grow exponentially; the limit is about 16 × 16. solve() finds one"
    )


def _most_vertices(dimension: int, facets: int) -> int:
    """McMullen's upper bound theorem."""
    low, high = dimension // 2, (dimension + 1) // 2
    return math.comb(facets - high, low) + math.comb(facets - low - 1, high - 1)


def _undominated(A: np.ndarray, B: np.ndarray) -> list[np.ndarray]:
    """The rows and columns that outlast the removal of strictly dominated ones, again and again."""
    kept, budget = [np.arange(size) for size in A.shape], MAX_COMPARISONS
    while (budget := budget - len(kept[0]) * len(kept[1]) * (count := sum(map(len, kept)))) > 0:
        for side, payoffs in enumerate((A, B.T)):
            part = payoffs[kept[side]][:, kept[1 - side]]
            blur = MARGIN * np.abs(part).max()  # What may be a tie is kept.
            kept[side] = kept[side][~(part > part[:, None] + blur).all(2).any(1)]
        if sum(map(len, kept)) == count:
            break
    return kept


def _in_floats(A: np.ndarray, B: np.ndarray) -> np.ndarray | None:
    """(k, m + n): both strategies of each equilibrium. None if the game may be degenerate.

    A vertex of the rows' polytope then has m labels, which leave one candidate for the columns.
    """
    m, n = A.shape
    A, B, identity = normalised(A), normalised(B.T), np.eye(m)
    if m == 1 or (tight := binding(B)) is None:
        return None
    labels = tight.T[_plausible(tight, A)].nonzero()[1].reshape(-1, m)
    # The unplayed rows' slacks and the best columns' weights make up each row's limit of 1.
    # A second, arbitrary right side shows how much the system magnifies rounding.
    sides = np.array([np.ones(m), np.sin(np.arange(m) ** 2 + 1)]).T
    try:
        solved = np.linalg.solve(np.concatenate([identity, A.T]).take(labels, 0).mT, sides)
    except np.linalg.LinAlgError:
        return None
    solved = solved.T.copy()  # (2, m, candidates): NumPy is quickest with the long axis last.
    least, (size, growth) = solved[0].min(0), np.abs(solved).max(1)
    if (np.abs(least) <= MARGIN * size * np.maximum(1, 1e-3 * growth)).any():
        return None
    labels, weights = labels[least > 0], solved[0].T[least > 0]
    z = np.zeros((len(labels), m + n))
    z[np.arange(len(z))[:, None], labels] = weights
    x, y = z[:, :m], z[:, m:]
    rows = np.linalg.solve(np.concatenate([identity, B])[labels], labels[..., None] >= m)[..., 0]
    x[:] = np.where(x, 0, rows)  # Rounding leaves traces on the rows that have a slack.
    for side in x, y:
        side /= side.sum(1, keepdims=True)
    return z


def _plausible(tight: np.ndarray, A: np.ndarray) -> np.ndarray:
    """Which vertices but zero play no row that another beats against all their best columns.

    tight: (m + n, vertices), whether a vertex has each label.
    """
    m, n = A.shape
    unbeaten = (A[:, None] - A <= MARGIN).reshape(m * m, n)  # At [k * m + i, j]: row i by row k.
    chances = (unbeaten @ tight[m:].astype(np.float32)).reshape(m, m, -1).min(0) + tight[:m]
    return chances.all(0) & tight[m:].any(0)


def _exactly(A: np.ndarray, B: np.ndarray) -> Iterator[np.ndarray]:
    """Every pair of vertices with all the labels (Avis, Rosenberg, Savani and von Stengel)."""
    rows, columns = origins(A, B)
    firsts = list(_vertices(rows, lambda basis: True))
    # For each label, the vertices that have it, as the bits of an integer.
    everyone = (1 << len(firsts)) - 1
    holders: dict[int, int] = defaultdict(lambda: everyone)
    for number, (lacking, _) in enumerate(firsts):
        for label in lacking:
            holders[label] ^= 1 << number

    def having(labels: Iterable[int]) -> int:
        return reduce(and_, map(holders.__getitem__, labels), everyone)

    # Columns are played together only if they are best responses together.
    for lacking, y in _vertices(columns, lambda basis: having(b for b in basis if b >= len(A))):
        partners = having(lacking)
        while partners:
            partners ^= 1 << (number := partners.bit_length() - 1)
            yield np.concatenate([firsts[number][1], y])


def _vertices(
    origin: Tableau, wanted: Callable[[Iterable[int]], object]
) -> Iterator[tuple[frozenset[int], np.ndarray]]:
    """The missing labels and the strategy of each vertex but zero, through `wanted` bases."""
    waiting, bases, seen = [origin], {_bits(origin.basis)}, {origin.lacking()}
    while waiting:
        here = waiting.pop()
        if (lacking := here.lacking()) not in seen:
            seen.add(lacking)
            yield lacking, here.strategy()
        if len(bases) * len(here.basis) * len(here.free) > MAX_ENTRIES:
            raise _too_large((len(here.own), len(here.other)))
        bits = _bits(here.basis)
        for column, entering in enumerate(here.free):
            row = here.leaving(column)
            key = bits ^ 1 << entering ^ 1 << here.basis[row]
            if key not in bases and wanted([*here.basis[:row], entering, *here.basis[row + 1 :]]):
                bases.add(key)
                waiting.append(here.pivot(row, column))


def _bits(labels: Iterable[int]) -> int:
    return sum(1 << label for label in labels)
