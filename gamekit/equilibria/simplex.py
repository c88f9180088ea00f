"""The values of many small zero-sum games at once. A call of HiGHS for each would dominate."""

from __future__ import annotations

import numpy as np

#: A pivot or a reduced cost below this counts as zero. The payoffs are scaled to lie in [1, 2].
ZERO = 1e-11
#: The method is given up after this many pivots for each action. It takes about one.
PIVOTS = 10
#: A value is accepted if its strategies prove it to this share of the payoffs in play.
ACCURACY = 1e-9


def values(payoffs: np.ndarray) -> np.ndarray:
    """(games, m, n) -> (games,), by the simplex method. NaN for a game that it fails on.

    With positive payoffs, 1 / value is the largest Σy with y ≥ 0 and payoffs @ y ≤ 1.
    """
    count, m, n = payoffs.shape
    middle = np.median(payoffs, (1, 2))  # Sums would round a large constant again and again.
    payoffs = payoffs - middle[:, None, None]
    low, extent = payoffs.min((1, 2), keepdims=True), np.ptp(payoffs, (1, 2), keepdims=True)
    tableaux = np.ones((count, m + 1, n + 1))
    tableaux[:, :m, :n] += (payoffs - low) / np.where(extent > 0, extent, 1)
    tableaux[:, m, :n], tableaux[:, m, n] = -1, 0
    # Variables 0 to n - 1 are y. The others are the rows' slacks, whose reduced costs are x.
    free, basic = np.tile(np.arange(n), (count, 1)), np.tile(np.arange(n, n + m), (count, 1))
    going = np.arange(count)
    for _ in range(PIVOTS * (m + n)):
        if not len(going := going[tableaux[going, m, :n].min(1) < -ZERO]):
            break
        tableaux[going], i, j = _pivot(tableaux[going])
        free[going, j], basic[going, i] = basic[going, i], free[going, j]
    primal, dual = np.zeros((2, count, n + m))
    np.put_along_axis(primal, basic, tableaux[:, :m, n].clip(0), 1)
    np.put_along_axis(dual, free, tableaux[:, m, :n].clip(0), 1)
    x, y = (z / z.sum(1, keepdims=True) for z in (dual[:, n:], primal[:, :n]))
    upper = np.einsum("gij,gj->gi", payoffs, y).max(1)
    lower = np.einsum("gi,gij->gj", x, payoffs).min(1)
    in_play = np.einsum("gi,gij,gj->g", x, np.abs(payoffs - upper[:, None, None]), y)
    return np.where(upper - lower <= ACCURACY * in_play, middle + (upper + lower) / 2, np.nan)


def _pivot(t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Exchange the column of least reduced cost for the row that binds first, in each tableau."""
    each, j = np.arange(len(t)), t[:, -1, :-1].argmin(1)
    column = t[each, :, j]
    usable = column[:, :-1] > ZERO
    i = np.where(usable, t[:, :-1, -1] / np.where(usable, column[:, :-1], 1), np.inf).argmin(1)
    pivot = column[each, i][:, None]
    row = t[each, i] / pivot
    t -= column[:, :, None] * row[:, None, :]
    t[each, i], t[each, :, j] = row, -column / pivot
    t[each, i, j] = 1 / pivot[:, 0]
    return t, i, j
