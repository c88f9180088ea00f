"""The problem on a working set, and what its solver offers."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from attrs import frozen
from scipy.special import entr

from gamekit.base.threads import in_parallel
from gamekit.solver.inner import balls
from gamekit.solver.inner.terms import Array, Kinds, Rows, Terms, drops, moments, multiply, spread

#: A pass is cut into a few parts of at least the first many entries, for threads to share, and
#: into as many as keep each below the second, so that Ctrl-C is answered.
SHARED, LONGEST, PARTS = 2**20, 2**26, 4
#: An entry of a sparse row takes about as long as this many of a dense one.
SPARSE_COST = 5
#: From about this length BLAS would wake its threads for a dot product.
THREADED = 10_000
#: To balance the classes costs the lower bound about this many times their imbalance.
BALANCING = 2
NO_VECTOR, NO_MATRIX = np.empty(0), np.empty((0, 0))


class Iterate(NamedTuple):
    """Where a search stands: a model, α and the attack's directions, none of them checked."""

    theta: Array  # (K, d + 1)
    alpha: Array  # (M,) in a working set, and (terms, rivals) in the whole problem
    direction: Array  # (P, d), or (P, 0) without an adversary


class Offer(NamedTuple):
    """An iterate with the solver's own estimates, which only tell when to ask for a certificate."""

    iterate: Iterate
    value: float
    gap: float
    steps: int


class Reserve(NamedTuple):
    """Terms of one margin that begin far from the kink. They are looked at only between batches."""

    terms: Array  # (R,), bool
    alpha: Array  # (R,): their α, which is 0 or 1
    #: How far they are at least.
    band: float


@frozen(eq=False)
class Subproblem:
    """Σ mass ℓ(margins) + penalty/2 ‖W‖² over the terms, plus the linear loss of the fixed terms:

    fixed_mass - fixed_sum·θ + the worst drops within fixed_radius
    """

    rows: Rows
    terms: Terms
    kinds: Kinds
    row_squares: Array  # (R,)
    fixed_mass: float
    fixed_sum: Array  # (K, d + 1)
    fixed_radius: Array  # (P, d or 0)
    penalty: float
    kinked: bool
    intercept: bool
    order: float  # of the adversary's norm
    #: The bytes that a copy of its rows may take.
    room: int
    #: Whether the whole problem has so little data that its time goes on calls, not on reading.
    little: bool
    reserve: Reserve | None = None

    @property
    def attacked(self) -> bool:
        return self.fixed_radius.size > 0

    @property
    def sparse(self) -> bool:
        return len(self.rows.starts) > 0

    @cached_property
    def term(self) -> Array:
        """(M,): the term of each margin."""
        return np.arange(len(self.terms.row)).repeat(self.terms.first[1:] - self.terms.first[:-1])

    @cached_property
    def mass(self) -> Array:
        """(M,): the mass of each margin's term."""
        terms = self.terms
        return terms.mass if len(terms.kind) == len(terms.row) else terms.mass[self.term]

    @cached_property
    def row_cost(self) -> float:
        """The time of a product with one row, in dense entries."""
        if self.sparse:
            return SPARSE_COST * len(self.rows.values) / (len(self.rows.starts) - 1)
        return float(self.fixed_sum.shape[1])

    @cached_property
    def spreads(self) -> Array:
        """(d,): each feature's mean square, about its mean if there is an intercept."""
        out = np.zeros((2, self.fixed_sum.shape[1] - 1))
        moments(self.rows, self.terms, out)
        mean, squares = out / self.terms.mass.sum()
        return (squares - mean**2).clip(min=0)

    def by_kind(self, a: Array) -> Array:
        """(M,) -> (G,): the sum within each kind."""
        count = len(self.kinds.pair)
        return a.sum(keepdims=True) if count == 1 else np.bincount(self.terms.kind, a, count)

    def by_margin(self, x: Array) -> Array:
        """The transpose of that: (G,) -> (1 or M,)."""
        return x if len(x) == 1 else x[self.terms.kind]

    def moves(self, direction: Array) -> Array:
        """(G, d or 0): each kind's shift, with the move in the adversary's direction."""
        _, pair, shifts, radius = self.kinds
        if not self.attacked:
            return shifts
        moves = radius * (direction if len(direction) == 1 else direction[pair])
        return np.add(moves, shifts, out=moves) if shifts.size else moves

    def differences(self, theta: Array) -> Array:
        """(K, d + 1) -> (P, d): the weights in each pair's margins."""
        if len(theta) == 1:
            return theta[:, :-1]
        return theta[self.kinds.ends[:, 0], :-1] - theta[self.kinds.ends[:, 1], :-1]

    def spread(self, x: Array) -> Array:
        """The transpose of that: (P, d) -> (K, d)."""
        return x if len(self.fixed_sum) == 1 else self._incidence @ x

    def margins(self, theta: Array) -> Array:
        """(M,): the margins under the known shifts alone, which are linear in θ."""
        values = np.empty(len(self.terms.kind))
        self._multiply(self.kinds.shifts, theta, NO_VECTOR, NO_VECTOR, values, False)
        return values

    def row_sum(self, a: Array, moves: Array) -> Array:
        """(M,) -> (K, d + 1): the gradient in θ of Σ a margins, under these moves."""
        return self._multiply(moves, NO_MATRIX, NO_VECTOR, NO_VECTOR, a, True)

    def curve(self, theta: Array, moves: Array, curvature: Array, origin: Array) -> Array:
        """The risk's Hessian times θ. See `smoothed.curvatures`."""
        return self._multiply(moves, theta, curvature, origin, np.empty(len(curvature)), True)

    def primal(self, theta: Array, margins: Array) -> tuple[float, Array]:
        """The value at θ, and the margins in the worst case, given those under the shifts."""
        kinds, starts, w = self.kinds, self.terms.first[:-1], theta[:, :-1]
        value = self.penalty / 2 * inner(w, w)
        if self.attacked:
            drop = np.empty(len(kinds.pair))
            balls.worst_drops(kinds.ends, self.order, kinds.radius, kinds.pair, theta, drop)
            margins = margins - self.by_margin(drop)
        if self.fixed_mass:
            value += self.fixed_mass - inner(self.fixed_sum, theta)
            if self.attacked:
                drop, pairs = np.empty(len(kinds.ends)), np.arange(len(kinds.ends))
                balls.worst_drops(kinds.ends, self.order, self.fixed_radius, pairs, theta, drop)
                value += drop.sum()
        alone = len(margins) == len(starts)
        if self.kinked:
            losses = np.maximum(1 - (margins if alone else np.minimum.reduceat(margins, starts)), 0)
        else:
            losses = np.logaddexp(0, -margins if alone else np.logaddexp.reduceat(-margins, starts))
        return float(value + inner(losses, self.terms.mass)), margins

    def dual(self, alpha: Array, residual: Array, theta: Array) -> float:
        """About the lower bound of an α with this `residual`, (K, d + 1), at θ's intercept."""
        if self.kinked:
            value = inner(alpha, self.mass)
        else:
            rest = (1 - np.add.reduceat(alpha, self.terms.first[:-1])).clip(min=0)
            value = inner(entr(alpha), self.mass) + inner(entr(rest), self.terms.mass)
        if self.intercept:
            imbalance = residual[:, -1]
            value -= inner(theta[:, -1], imbalance) + BALANCING * np.abs(imbalance).sum()
        w = residual[:, :-1]
        return float(value + self.fixed_mass - inner(w, w) / (2 * self.penalty))

    def lagrangian(self, theta: Array, margins: Array, alpha: Array, moves: Array) -> float:
        """The hinge's value at θ if α and the adversary stand still. `moves`, (P, d or 0), is the
        sum of its moves under α, and the `margins` are those under the shifts.

        At the θ that α implies this is α's lower bound, and an error in θ is only of second order.
        """
        w = theta[:, :-1]
        value = self.penalty / 2 * inner(w, w) + inner(alpha * self.mass, 1 - margins)
        if self.fixed_mass:
            value += self.fixed_mass - inner(self.fixed_sum, theta)
        return value + inner(moves, self.differences(theta)) if self.attacked else value

    @cached_property
    def _incidence(self) -> Array:
        own, rival = np.eye(len(self.fixed_sum))[self.kinds.ends.T]
        return (own - rival).T

    @cached_property
    def _parts(self) -> list[tuple[int, int]]:
        count, entries = len(self.terms.row), int(len(self.terms.kind) * self.row_cost)
        parts = max(1, min(PARTS, entries // SHARED), entries // LONGEST)
        return list(pairwise(count * part // parts for part in range(parts + 1)))

    def _multiply(
        self,
        moves: Array,
        theta: Array,
        curvature: Array,
        origin: Array,
        values: Array,
        transposed: bool,
    ) -> Array:
        drop = np.zeros(len(moves))
        if moves.size and theta.size:
            drops(self.kinds, moves, theta, drop)

        def run(part: tuple[int, int]) -> tuple[Array, Array]:
            out = np.zeros(self.fixed_sum.shape) if transposed else NO_MATRIX
            weight = np.zeros(len(moves))
            multiply(
                self.rows, self.terms, *part, theta, drop, curvature, origin, values, out, weight
            )
            return out, weight

        (out, weight), *others = in_parallel(run, self._parts)
        for more, heavier in others:
            out += more
            weight += heavier
        if moves.size and transposed:
            spread(self.kinds, moves, weight, out)
        return out


def number(x: Array) -> int:
    """How many entries are not zero."""
    return int(np.count_nonzero(x))


def on_kinks(alpha: Array) -> Array:
    """Where α is neither 0 nor 1."""
    return (alpha > 0) & (alpha < 1)


def inner(x: Array, y: Array) -> float:
    """Σ x y."""
    return float(np.vdot(x, y) if x.size < THREADED else np.einsum("i,i", x.ravel(), y.ravel()))
