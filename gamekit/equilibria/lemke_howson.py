"""One Nash equilibrium of a general-sum table of payoffs, in exact arithmetic."""

from __future__ import annotations

from fractions import Fraction
from functools import cmp_to_key

import numpy as np


def lemke_howson(A: np.ndarray, B: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities over the rows, which maximise A, and over the columns, which maximise B."""
    m, n = A.shape
    # A column's label is a row's action (0 to m - 1) or a column's (m on). The last is the bound.
    rows = _Polytope([_whole(B).T, np.eye(n, dtype=int)], slack=range(m, m + n))
    columns = _Polytope([np.eye(m, dtype=int), _whole(A)], slack=range(m))
    label, sides = 0, [rows, columns]
    while label := sides[0].pivot(label):
        sides.reverse()
    return rows.strategy(range(m)), columns.strategy(range(m, m + n))


def _whole(payoffs: np.ndarray) -> np.ndarray:
    """Positive integers with the same best responses."""
    exact = np.frompyfunc(Fraction, 1, 1)(payoffs)
    unit = max(payoff.denominator for payoff in exact.flat)  # Each is a power of two.
    return np.frompyfunc(int, 1, 1)((exact - exact.min()) * unit + 1)


class _Polytope:
    """One side's best-response polytope, as a tableau of Python integers."""

    def __init__(self, blocks: list[np.ndarray], slack: range) -> None:
        self.table = np.column_stack([*blocks, np.ones(len(slack), dtype=int)]).astype(object)
        self.basis, self.order, self.scale = list(slack), [-1, *slack], 1

    def pivot(self, entering: int) -> int:
        """The label that leaves. Ties are broken lexicographically, so equal rows cannot loop."""
        table, column = self.table, self.table[:, entering]

        def compare(i: int, k: int) -> int:
            leads = (table[i, j] * column[k] - table[k, j] * column[i] for j in self.order)
            return next(filter(None, leads), 0)

        row = min(np.flatnonzero(column > 0).tolist(), key=cmp_to_key(compare))
        self.table = (table * column[row] - np.outer(column, table[row])) // self.scale
        self.table[row], self.scale = table[row], column[row]
        leaving, self.basis[row] = self.basis[row], entering
        return leaving

    def strategy(self, labels: range) -> np.ndarray:
        values = dict(zip(self.basis, self.table[:, -1], strict=True))
        sizes = [values.get(label, 0) for label in labels]
        return np.array([Fraction(size, sum(sizes)) for size in sizes], dtype=float)
