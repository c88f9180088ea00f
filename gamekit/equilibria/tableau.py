"""A vertex of a best-response polytope, in exact arithmetic.

One side's polytope is {z ≥ 0 : payoffs @ z ≤ 1}, for the other side's positive payoffs. Each of
its inequalities has a *label*: an action of the adversary (0 to m - 1) or of the defender (m on).
A vertex has the labels of its unplayed actions and of the other side's best responses. Two
vertices are an equilibrium if they have every label between them (von Stengel, 2007).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np

#: Probabilities over the rows and over the columns: (m,), (n,).
Pair: TypeAlias = tuple[np.ndarray, np.ndarray]

#: What float64 may lose in a payoff or an expected one, as a share of the terms that it sums.
ROUNDING = 1e-14
#: A float is within rounding of a fraction with such a denominator only rarely by chance.
DENOMINATOR = 10**6
#: A small payoff may be what is left of terms as large as the usual ones, short of penalties.
LARGEST_TERM = 1e3


class Tableau(NamedTuple):
    """Row i says: scale × basis[i] + Σⱼ rows[i][j] × free[j] = rows[i][-1], all in integers."""

    rows: list[list[int]]
    basis: list[int]
    free: list[int]
    scale: int
    #: The labels of the side's own actions, and of the other side's.
    own: range
    other: range

    def leaving(self, column: int) -> int:
        """The row that binds first as a column grows.

        Ties are broken lexicographically, as if no two inequalities met by chance. So no path
        loops, and the bases that are reached still cover every vertex.
        """
        rows = self.rows
        tied = [i for i, row in enumerate(rows) if row[column] > 0]
        tied = self._least(tied, column, [rows[i][-1] for i in tied])
        for label in self.other:
            if len(tied) == 1:
                break
            if label in self.free:
                place = self.free.index(label)
                tied = self._least(tied, column, [rows[i][place] for i in tied])
            else:
                tied = [i for i in tied if self.basis[i] != label]
        return tied[0]

    def pivot(self, row: int, column: int) -> Tableau:
        """The neighbour in which this column's variable takes the place of this row's."""
        top, scale, rows = self.rows[row], self.scale, []
        pivot = top[column]
        for old in self.rows:
            factor = old[column]
            rows.append([(a * pivot - factor * b) // scale for a, b in zip(old, top, strict=True)])
            rows[-1][column] = -factor
        rows[row] = [*top[:column], scale, *top[column + 1 :]]
        basis, free = self.basis.copy(), self.free.copy()
        basis[row], free[column] = free[column], basis[row]
        return Tableau(rows, basis, free, pivot, self.own, self.other)

    def lacking(self) -> frozenset[int]:
        """The labels that the vertex does not have, which tell it from any other."""
        return frozenset(label for label, row in zip(self.basis, self.rows, strict=True) if row[-1])

    def strategy(self) -> np.ndarray:
        values = {label: row[-1] for label, row in zip(self.basis, self.rows, strict=True)}
        sizes = [values.get(label, 0) for label in self.own]
        total = sum(sizes)
        return np.array([size / total for size in sizes])

    def _least(self, among: list[int], column: int, values: list[int]) -> list[int]:
        """Those of some rows in which the value is least, divided by the column's entry."""
        found, top, bottom = [], 1, 0
        for i, value in zip(among, values, strict=True):
            lead = value * bottom - top * (entry := self.rows[i][column])
            if lead < 0:
                found, top, bottom = [i], value, entry
            elif not lead:
                found.append(i)
        return found


def origins(A: np.ndarray, B: np.ndarray) -> tuple[Tableau, Tableau]:
    """The adversary's and the defender's polytopes at zero. Payoffs are floats or fractions."""
    m, n = A.shape
    rows, columns = range(m), range(m, m + n)
    return _origin(B.T, rows, columns), _origin(A, columns, rows)


def _origin(payoffs: np.ndarray, own: range, other: range) -> Tableau:
    """Payoffs become positive integers with the same best responses."""
    whole = _whole(payoffs)
    rows = [[*row, 1] for row in whole - whole.min() + 1]
    return Tableau(rows, list(other), list(own), 1, own, other)


def maximum(objective: np.ndarray, rules: Sequence[np.ndarray]) -> np.ndarray:
    """The probabilities p that maximise objective @ p with rule @ p ≤ 0, by the simplex method."""
    size, whole = len(objective), _whole(objective)
    rows = [[*_whole(rule), 0] for rule in rules if rule.any()]
    # With a positive objective, p may sum to at most 1, and then zero is a vertex to start from.
    rows += [[1] * (size + 1), [*(whole.min() - 1 - whole), 0]]
    own, other = range(size), range(size, size + len(rows))
    here = Tableau(rows, list(other), list(own), 1, own, other)
    while (steepest := min(costs := here.rows[-1][:-1])) < 0:
        column = costs.index(steepest)
        here = here.pivot(here.leaving(column), column)
    return here.strategy()


def _whole(values: np.ndarray) -> np.ndarray:
    """Floats or fractions as Python's integers, in a unit that they share."""
    exact = np.frompyfunc(Fraction, 1, 1)(values)
    return np.frompyfunc(int, 1, 1)(exact * _denominator(exact.flat))


def as_meant(payoffs: np.ndarray, chooser: int = 0) -> np.ndarray:
    """The simple fractions that these floats round, with the same best actions along one axis.

    Read exactly, 0.1 + 0.3 is not twice 0.2, and the equilibria that rest on such a tie are lost.
    They may be simple only in other units, and apart from what the opponent alone decides.
    """
    sizes = np.abs(payoffs)
    usual = np.quantile(sizes[sizes >= ROUNDING * sizes.max()], 0.5, method="lower")
    blur = ROUNDING * (sizes + min(usual, LARGEST_TERM))
    exact = np.frompyfunc(Fraction, 1, 1)(payoffs)
    stakes = exact - exact.min(chooser, keepdims=True)
    simplest = np.frompyfunc(lambda value: value.limit_denominator(DENOMINATOR), 1, 1)
    readings = []
    for values, unit in (exact, 1), (stakes, stakes.max() or 1):
        simple = simplest(values / unit)
        if (np.abs(simple * unit - values) <= blur).all():
            readings.append(simple)
    # Large floats are all near some fraction. Those that were meant tend to share a denominator.
    return min(readings, key=lambda table: _denominator(table.flat) > DENOMINATOR, default=exact)


def _denominator(values: Iterable[Fraction]) -> int:
    return math.lcm(*(value.denominator for value in values))


def normalised(payoffs: np.ndarray) -> np.ndarray:
    """Floats in [1, 2], with the same best rows against every mixture of the columns."""
    stakes = payoffs - payoffs.min(0)
    return 1 + stakes / (stakes.max() or 1)
