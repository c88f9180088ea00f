"""A small problem, on the host, that stands in for a large one near a solution.

It keeps the terms nearest a kink and the features that matter. The α of every other term is fixed
at 0 or 1, which makes its loss linear. Any dual point of the small problem is then one of the
large problem too.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Generic

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from gamekit.kernel import Dense, JointLoss, LinearLoss, Matrix, Sparse
from gamekit.solver.inner.subproblem import Iterate, Reserve, Subproblem
from gamekit.solver.inner.terms import NOBODY, Array, Kinds, Rows, Terms
from gamekit.solver.problems import P, Problem, capacity, data, host

#: Rows shorter than this are copied together: scattered, each costs more to find than to read.
SHORT = 128
#: Data of up to this many entries is little.
LITTLE = 2**16
NO_ROWS = Rows(
    np.empty((0, 0)), np.empty((0, 0), np.float32), *map(np.empty, (0, 0, 0), ("i8", "u4", "f8"))
)


class Layout(ABC, Generic[P]):
    """A loss in the terms of `inner.terms`. Term t·n + i is row i under the t-th known shift."""

    #: (terms, rivals): which margins exist.
    present: Array
    #: (P, 2): the classes of each pair.
    ends: Array

    def __init__(self, problem: P, classes: int) -> None:
        self.problem, self.data, self.classes = problem, data(problem), classes
        self.y, self.mass = host(problem.y), host(problem.mass).reshape(-1)
        self.width, self.attacked = self.data.shape[1], problem.threat.radius is not None

    @staticmethod
    def of(problem: Problem) -> Layout:
        return TwoClasses(problem) if isinstance(problem, LinearLoss) else ManyClasses(problem)

    def zero(self) -> Iterate:
        direction = np.zeros((len(self.ends), self.width * self.attacked))
        theta = np.zeros((self.classes, self.width + 1))
        return Iterate(theta, np.zeros(self.present.shape), direction)

    def tensor(self, x: Array) -> Tensor:
        return torch.from_numpy(x).to(self.problem.p.device)

    def table(self, rows: Tensor | None, index: Array, columns: Array | None) -> Array:
        """Some rows of a table of shifts or radii, (G, columns), or (G, 0) if there is none."""
        if rows is None:
            return np.empty((len(index), 0))
        some = host(rows)[index] if rows.is_cpu else host(rows[self.tensor(index)])
        return np.ascontiguousarray(some if columns is None else some[:, columns], np.float64)

    @abstractmethod
    def margins(
        self, terms: Array, kept: Array, columns: Array | None
    ) -> tuple[Array, Array, Array, Array, Kinds]:
        """These terms' `level` and `own`, and their `kept` margins' `rival` and `kind`."""

    @abstractmethod
    def sums(self, a: Tensor) -> tuple[Array, Array | None]:
        """For a of α's shape, the sum of signed rows, (K, d + 1), and that of radii, (P, d)."""

    @abstractmethod
    def duals(self, point: Iterate) -> tuple[Tensor, Tensor | None]:
        """α and the direction, as the certificate takes them."""

    @abstractmethod
    def direction(self, direction: Tensor) -> Array:
        """The certificate's direction, as (P, d)."""


class TwoClasses(Layout[LinearLoss]):
    ends = np.array([[0, NOBODY]])

    def __init__(self, problem: LinearLoss) -> None:
        super().__init__(problem, 1)
        self.present = np.ones((len(self.mass), 1), bool)

    def margins(
        self, terms: Array, kept: Array, columns: Array | None
    ) -> tuple[Array, Array, Array, Array, Kinds]:
        threat, (shift, row) = self.problem.threat, np.divmod(terms, len(self.y))
        own = kind = np.zeros(len(terms), np.int64)
        which = place = own[:1]
        if threat.by_row or threat.shares is not None:
            codes = shift * len(self.y) + host(threat.places(self.tensor(row)))
            codes, kind = np.unique(codes, return_inverse=True)
            which, place = np.divmod(codes, len(self.y))
        shifts, radius = threat.shifts, threat.radius
        if shifts is not None:
            which, shifts = which * shifts.shape[1] + place % shifts.shape[1], shifts.flatten(0, 1)
        place = place if radius is None else place % radius.shape[0]
        tables = self.table(shifts, which, columns), self.table(radius, place, columns)
        return self.y[row], own, own + NOBODY, kind, Kinds(self.ends, place * 0, *tables)

    def sums(self, a: Tensor) -> tuple[Array, Array | None]:
        problem = self.problem
        total = np.append(host(problem.row_sum(a)), float(a.sum(0) @ problem.y))
        return total[None], host(problem.threat.radius_sum(a[0]))[None] if self.attacked else None

    def duals(self, point: Iterate) -> tuple[Tensor, Tensor | None]:
        alpha = self.tensor(point.alpha.reshape(-1, len(self.y)))
        return alpha, self.tensor(point.direction[0]) if self.attacked else None

    def direction(self, direction: Tensor) -> Array:
        return host(direction)[None]


class ManyClasses(Layout[JointLoss]):
    def __init__(self, problem: JointLoss) -> None:
        super().__init__(problem, classes := problem.classes)
        self.distinct = ~np.eye(classes, dtype=bool)
        self.ends = np.ascontiguousarray(np.argwhere(self.distinct))
        self.present = self.distinct[np.resize(self.y, len(self.mass))]

    def margins(
        self, terms: Array, kept: Array, columns: Array | None
    ) -> tuple[Array, Array, Array, Array, Kinds]:
        threat, (term, rival) = self.problem.threat, kept.nonzero()
        own, row = self.y[terms % len(self.y)], terms[term] % len(self.y)
        pair = self.y[row] * (self.classes - 1) + rival - (rival > self.y[row])
        pick = row * 0 if threat.picks is None else host(threat.picks).reshape(-1)[terms[term]]
        codes = (row if threat.by_entry else pick) * len(self.ends) + pair
        _, one, kind = np.unique(codes, return_index=True, return_inverse=True)
        place = row[one] if threat.by_entry else self.y[row[one]]
        place = place if threat.radius is None else place % threat.radius.shape[0]
        shifts = self.table(threat.shifts, pick[one], columns)
        kinds = Kinds(self.ends, pair[one], shifts, self.table(threat.radius, place, columns))
        return np.ones(len(terms)), own, np.ascontiguousarray(rival), kind, kinds

    def sums(self, a: Tensor) -> tuple[Array, Array | None]:
        radii = self.direction(self.problem.radius_sum(a)) if self.attacked else None
        return host(self.problem.row_sum(a)), radii

    def duals(self, point: Iterate) -> tuple[Tensor, Tensor | None]:
        alpha = self.tensor(point.alpha.reshape(-1, len(self.y), self.classes))
        if not self.attacked:
            return alpha, None
        direction = np.zeros((*self.distinct.shape, self.width))
        direction[self.distinct] = point.direction
        return alpha, self.tensor(direction)

    def direction(self, direction: Tensor) -> Array:
        return host(direction)[self.distinct]


@frozen(eq=False)
class WorkingSet:
    """The small problem, and the maps between its variables and the large problem's."""

    small: Subproblem
    terms: Array  # (R,), in rising order
    kept: Array  # (R, rivals): which of their margins it has
    fixed: Array | None  # (terms, rivals): the α of the other terms, or None for zeros
    columns: Array | None  # None for all

    @classmethod
    def of(
        cls,
        layout: Layout,
        terms: Array,
        kept: Array,
        fixed: Array | None = None,
        columns: Array | None = None,
        mass: Array | None = None,
        reserve: Reserve | None = None,
    ) -> WorkingSet:
        """A sample gives its terms another `mass`."""
        problem = layout.problem
        matrix, row, columns = _on_host(layout, terms % len(layout.y), columns)
        level, own, rival, kind, kinds = layout.margins(terms, kept, columns)
        first = np.arange(len(terms) + 1)
        if len(kind) > len(terms):
            first[1:] = kept.sum(1).cumsum()
        sign = np.ones(len(row)) if matrix.signs is None else host(matrix.signs)[row]
        mass = layout.mass[terms] if mass is None else mass
        width = matrix.shape[1]
        fixed_mass, total = 0.0, np.zeros((layout.classes, width + 1))
        radii = np.zeros((len(layout.ends), width * layout.attacked))
        if fixed is not None and fixed.any():
            a, keep = fixed * layout.mass[:, None], slice(None) if columns is None else columns
            sums, reach = layout.sums(layout.duals(layout.zero()._replace(alpha=a))[0])
            fixed_mass, total[:, :-1] = float(a.sum()), sums[:, :-1][:, keep]
            total[:, -1] = sums[:, -1] * problem.intercept
            radii[:] = radii if reach is None else reach[:, keep]
        small = Subproblem(
            _rows(matrix),
            Terms(row, sign, level * problem.intercept, mass, own, first, rival, kind),
            kinds,
            host(matrix.row_squares)[row].astype(np.float64, copy=False),
            fixed_mass,
            total,
            radii,
            problem.lam * min(layout.classes, 2),
            problem.loss.kinked,
            problem.intercept,
            float(problem.threat.norm.order),
            8 * capacity(problem),
            layout.data.entries <= LITTLE,
            reserve,
        )
        return cls(small, terms, kept, fixed, columns)

    def shrink(self, large: Iterate) -> Iterate:
        """The large problem's variables, as the small problem's."""
        theta, alpha, direction = large
        if self.columns is not None:
            theta = theta.take(np.append(self.columns, -1), 1)
            direction = direction.take(self.columns, 1) if direction.size else direction
        return Iterate(theta, alpha[self.terms][self.kept], direction)

    def widen(self, small: Iterate, large: Iterate) -> Iterate:
        """The reverse. The features that are left out keep their direction from `large`."""
        theta, _, direction = small
        alpha = np.zeros(large.alpha.shape) if self.fixed is None else self.fixed.copy()
        own = np.zeros(self.kept.shape)
        own[self.kept] = small.alpha
        alpha[self.terms] = own
        if self.columns is not None:
            theta, direction = np.zeros(large.theta.shape), large.direction.copy()
            theta[:, np.append(self.columns, -1)] = small.theta
            if direction.size:
                direction[:, self.columns] = small.direction
        return Iterate(theta, alpha, direction)


def _on_host(
    layout: Layout, row: Array, columns: Array | None
) -> tuple[Matrix, Array, Array | None]:
    """A matrix that compiled loops can read, where these rows are in it, and its columns.

    It is the data itself, unless a copy is needed, or is small and quicker to read.
    """
    rows, dense = layout.data, isinstance(layout.data, Dense)
    size = len(row) * (layout.width if columns is None else len(columns))
    if rows.compilable:
        scattered = dense and layout.width < SHORT and 2 * len(row) < rows.shape[0]
        if (columns is None and not scattered) or (dense and size > capacity(layout.problem)):
            return rows, row, None
    used, row = np.unique(row, return_inverse=True)
    index, across = layout.tensor(used), None if columns is None else layout.tensor(columns)
    if dense and across is not None:
        return Dense(rows.block(index, across).cpu()), row, columns
    rows = rows if len(used) == rows.shape[0] and not dense else rows.rows(index)
    rows = rows if across is None else rows.columns(across)
    signs = None if rows.signs is None else rows.signs.cpu()
    return type(rows)(rows.data.cpu(), signs=signs), row, columns


def _rows(matrix: Matrix) -> Rows:
    if isinstance(matrix, Sparse):
        starts, columns, values = matrix.arrays
        csr = starts.astype("i8", copy=False), columns.astype("u4"), values.astype("f8", copy=False)
        return Rows(*NO_ROWS[:2], *csr)
    (x,) = matrix.arrays
    return NO_ROWS._replace(doubles=x) if x.dtype == np.float64 else NO_ROWS._replace(singles=x)
