"""All the extreme Nash equilibria of a table of payoffs, from the vertices of its polytopes.

Qhull lists the vertices in floats, which is right only where no two inequalities meet by chance.
Any game that leaves this in doubt is done again in exact arithmetic.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import reduce
from operator import and_

import numpy as np

from gamekit.base.errors import Unsupported
from gamekit.equilibria.tableau import Pair, Tableau, normalised, origins

#: The most vertices that a polytope may be able to have. A game of 16 × 16 is just within it.
MAX_VERTICES = 1_000_000
#: The most entries of tableaux that exact arithmetic works through, in a minute or two.
MAX_ENTRIES = 200_000_000
#: The most comparisons of payoffs in the search for dominated actions: a fraction of a second.
MAX_COMPARISONS = 20_000_000
#: An inequality that is within this of binding, for payoffs in [1, 2], is not left to floats.
MARGIN = 1e-10
#: What a few steps of arithmetic in float64 may lose, as a share of their operands.
ROUNDING = 1e-15
#: A float is within rounding of a fraction with such a denominator only rarely by chance.
DENOMINATOR = 10**6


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
        found = np.array(list(_exactly(_as_meant(a), _as_meant(b))))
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
    from scipy.spatial import ConvexHull, QhullError

    m, n = A.shape
    if m == 1:
        return None
    normals, limits = np.concatenate([-np.eye(m), normalised(B.T)]), 1.0 * (np.arange(m + n) >= m)
    centre = np.full(m, 1 / (2 * m + 2))
    try:
        # The facets of the polar are the vertices.
        hull = ConvexHull(normals / (limits - normals @ centre)[:, None], qhull_options="Qt")
        vertices = centre - hull.equations[:, :-1] / hull.equations[:, -1:]
        if np.count_nonzero(limits - vertices @ normals.T < MARGIN) != m * len(vertices):
            return None
        labels = _plausible(hull.simplices, payoffs := normalised(A))
        # The unplayed rows' slacks and the best columns' weights make up each row's limit of 1.
        # A second, arbitrary right side shows how much the system magnifies rounding.
        systems = np.concatenate([np.eye(m), payoffs.T])[labels].mT
        solved = np.linalg.solve(systems, np.array([np.ones(m), np.sin(np.arange(m) ** 2 + 1)]).T)
    except (QhullError, np.linalg.LinAlgError):
        return None
    least, (size, growth) = solved[..., 0].min(1), np.abs(solved).max(1).T
    if (np.abs(least) <= MARGIN * size * np.maximum(1, 1e-3 * growth)).any():
        return None
    labels, weights = labels[least > 0], solved[least > 0, :, 0]
    x = np.linalg.solve(normals[labels], limits[labels, None])[..., 0]
    y = np.zeros((len(x), m + n))
    y[np.arange(len(y))[:, None], labels] = weights
    x = np.where(y[:, :m] > 0, 0, x)  # Rounding leaves traces on the unplayed rows.
    return np.hstack([z / z.sum(1, keepdims=True) for z in (x, y[:, m:])])


def _plausible(labels: np.ndarray, A: np.ndarray) -> np.ndarray:
    """The vertices but zero that play no row which another beats against all their best columns."""
    m, n = A.shape
    held = np.zeros((m + n, len(labels)), np.float32)
    held[labels.T, np.arange(len(labels))] = 1
    unbeaten = (A[:, None] - A <= MARGIN).reshape(m * m, n)  # At [k * m + i, j]: row i by row k.
    chances = (unbeaten @ held[m:]).reshape(m, m, -1).min(0) + held[:m]
    return labels[chances.all(0) & held[m:].any(0)]


def _as_meant(payoffs: np.ndarray) -> np.ndarray:
    """The simple fractions that these floats round, as they are or in other units.

    Read exactly, 0.1 + 0.3 is not twice 0.2, and the equilibria that rest on such a tie are lost.
    """
    blur = ROUNDING * (np.abs(payoffs) + np.median(np.abs(payoffs)))
    exact = np.frompyfunc(Fraction, 1, 1)(payoffs)
    simplest = np.frompyfunc(lambda value: value.limit_denominator(DENOMINATOR), 1, 1)
    for low, unit in (0, 1), (exact.min(), np.ptp(exact) or 1):
        simple = simplest((exact - low) / unit)
        if (np.abs(simple * unit + low - exact) <= blur).all():
            return simple
    return exact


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
