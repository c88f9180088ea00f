"""A quick way to the exact minimax strategies of a large table, which works for most.

Some hundred rounds of regret matching leave few actions in doubt. Those that are surely in play
are eliminated by one linear solve, and a small linear programme decides the rest. In linear
programming such a guess is called a crash basis. The caller must check what comes of it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gamekit.equilibria.tableau import Pair

#: The rounds after which a guess is tried. Together they cost a small part of a full programme.
ROUNDS = 200, 400, 800, 1600
#: So many actions on either side of the guessed support's edge are left in doubt.
DOUBT = 50


def guesses(payoffs: np.ndarray) -> Iterator[Pair]:
    """Ever likelier candidates for the rows' and the columns' optimal probabilities."""
    if not (extent := np.ptp(payoffs)):
        return
    table = (payoffs - payoffs.mean()) / extent
    for x, y in _averages(table.astype(np.float32)):
        losses = -(table @ y), x @ table
        (rows, m), (columns, n) = map(_ranked, (x, y), losses)
        size = (m + n) // 2
        sure = max(min(size - DOUBT, m - 1, n - 1), 0)
        # Payoffs are raised by their range, since the programme needs a positive value.
        part = np.ix_(rows[: size + DOUBT], columns[: size + DOUBT])
        with suppress(ValueError):  # A wrong guess can make the block singular.
            if found := _solved(table[part] + 1, sure):
                x, y = np.zeros(len(x)), np.zeros(len(y))
                x[part[0].ravel()], y[part[1].ravel()] = found
                yield x, y


def _averages(table: np.ndarray) -> Iterator[Pair]:
    """Alternating regret matching plus, with quadratic averages, at each of `ROUNDS`."""
    moves = [np.full(size, 1 / size, table.dtype) for size in table.shape]
    regrets, sums = [0 * move for move in moves], [np.zeros(size) for size in table.shape]
    for t in range(1, ROUNDS[-1] + 1):
        for side in 0, 1:
            gains = -(moves[0] @ table) if side else table @ moves[1]
            regrets[side] = np.maximum(regrets[side] + gains - gains @ moves[side], 0)
            if total := regrets[side].sum():
                moves[side] = regrets[side] / total
            sums[side] += float(t * t) * moves[side]
        if t in ROUNDS:
            yield sums[0] / sums[0].sum(), sums[1] / sums[1].sum()


def _ranked(move: np.ndarray, losses: np.ndarray) -> tuple[np.ndarray, int]:
    """The actions from the likeliest to be in play to the least, and how many seem to be."""
    excess = losses - losses.min()
    scores = move * excess.max() - excess * move.max()  # At an equilibrium one term is zero.
    return np.argsort(-scores), int((scores >= 0).sum())


def _solved(table: np.ndarray, sure: int) -> Pair | None:
    """Maximise Σy with table @ y ≤ 1 and y ≥ 0. The first `sure` rows and columns are in play."""
    from scipy.optimize import linprog

    # With a last row for the objective and a last column for the bounds, one pivot does it all.
    full = np.pad(table, (0, 1), constant_values=1)
    block, right, below = full[:sure, :sure], full[:sure, sure:], full[sure:, :sure]
    pivoted = np.linalg.solve(block, right)
    rest = full[sure:, sure:] - below @ pivoted
    # The solver's tolerances are absolute, and these numbers can be tiny.
    costs, bounds = rest[-1, :-1], rest[:-1, -1]
    cost_unit, bound_unit = (np.abs(part).max() or 1.0 for part in (costs, bounds))
    found = linprog(-costs / cost_unit, rest[:-1, :-1], bounds / bound_unit, method="highs-ds")
    if not found.success:
        return None
    x, y = -found.ineqlin.marginals * cost_unit, found.x * bound_unit
    x = np.r_[np.linalg.solve(block.T, np.r_[-x, 1] @ below), x].clip(0)
    y = np.r_[pivoted @ np.r_[-y, 1], y].clip(0)
    return (x / x.sum(), y / y.sum()) if x.any() and y.any() else None
