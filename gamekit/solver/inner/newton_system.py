"""The linear system of a Newton step, solved in the space of rows or features, or iteratively.

Its matrix is D - Σ κκᵀ + AᵀA. The penalty and the adversary give D, which has one K × K block for
each feature, and a round ball gives a κ for each pair of classes. The curved margins give A.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from gamekit.base import threads
from gamekit.solver.inner import smoothed
from gamekit.solver.inner.blas import blas_threads
from gamekit.solver.inner.subproblem import Subproblem, inner
from gamekit.solver.inner.terms import Array

#: The largest system that is ever factorised, and the most entries of an A that is held whole.
MAX_DIRECT, MAX_ENTRIES = 4096, 2**25
#: A taller A is built this many entries at a time.
BLOCK = 2**20
#: A system with more curvature than this, relative to D, loses too many digits to Woodbury.
WOODBURY_LIMIT = 1e10
#: Up to this many weights, their own system is cheaper than the extra products of Woodbury.
FEW_WEIGHTS = 96
#: Times in dense entries read: the Python of a step and of an iteration, and one of LAPACK's
#: multiplications.
STEP, ITERATION, PRODUCT = 8e5, 1.5e5, 0.1
#: A factorisation that takes longer than this is worth sharing among threads.
THREADED = 2e8
#: Conjugate gradients seldom finish in fewer iterations, mostly in the second number, and are cut
#: off after the most.
MIN_ITERATIONS, ITERATIONS, MAX_ITERATIONS = 16, 40, 1000
#: They stop at this share of the squared residual. The next Newton step mends the rest.
FORCING = 1e-3
#: A column is preconditioned once its variance is this many times the median.
OUTLIER = 10
#: The share added to a diagonal, which keeps a nearly singular matrix definite.
JITTER = 1e-13
#: An intercept with less than this share of another's curvature has none.
FLAT = 1e-10
#: In a column whose variance is more than this many times the penalty, the certificate can repair
#: a residual, so the solver's estimate of the gap counts it for less.
REPAIRABLE = 1e13


class Hessian(NamedTuple):
    moves: Array  # (G, d or 0)
    curvature: Array  # (M,)
    origin: Array  # (R,)
    rank: int  # A's rows
    links: Array | None  # (P, d): the adversary's curvature in each pair's weights
    kappa: Array | None  # (P, d)
    #: A step in an intercept without curvature is this long. The line search cuts it back.
    reach: float


def step_cost(small: Subproblem, rank: int) -> float:
    """About the time of a Newton step with so many curved margins, in dense entries read."""
    direct, iteration = _costs(small, rank)
    margins = min(len(small.terms.kind), 8 * rank)  # A far larger working set would be left.
    passes = 2 * margins * (small.row_cost + 100) + 100 * small.fixed_radius.size
    return STEP + passes + min(direct, ITERATIONS * iteration)


def _costs(small: Subproblem, rank: int) -> tuple[float, float]:
    """The time of a factorisation, and of one iteration."""
    size, sides = small.fixed_sum.size, min(len(small.fixed_sum), 2)
    least = min(rank, size)
    direct = rank * size * (15 + PRODUCT * least) + PRODUCT * least**3 / 2
    if least > MAX_DIRECT or (rank * size > MAX_ENTRIES and (rank < size or small.sparse)):
        direct = np.inf
    threat = 4 * max(small.kinds.shifts.size, small.kinds.radius.size)
    return direct, ITERATION + 2 * sides * rank * small.row_cost + 30 * size + threat


class NewtonSystem:
    """Solves the systems of one working set."""

    def __init__(self, small: Subproblem) -> None:
        self.small = small
        self.iterate = True  # Until conjugate gradients have once failed.

    def significant(self, descent: Array) -> Array:
        """(K, d): the part of a gradient that the certificate will have to pay for."""
        return descent[:, :-1] if self._discount is None else descent[:, :-1] * self._discount

    def solve(self, hessian: Hessian, g: Array) -> Array:
        """The step for the negative gradient g: (K, d + 1)."""
        direct, iteration = _costs(self.small, hessian.rank)
        budget = int(min(direct / iteration, MAX_ITERATIONS))
        if direct == np.inf or (self.iterate and budget >= MIN_ITERATIONS):
            step, done = self._iteratively(hessian, g, budget)
            if done or direct == np.inf:
                return step
            self.iterate = False
        if direct < THREADED:
            return self._directly(hessian, g)
        with blas_threads(threads.count()):
            return self._directly(hessian, g)

    @cached_property
    def _discount(self) -> Array | None:
        limit = REPAIRABLE * self.small.penalty
        if self.small.row_squares.max() <= limit:
            return None
        return np.sqrt(limit / self.small.spreads.clip(min=limit))

    @cached_property
    def _outliers(self) -> Array:
        """(d,): the preconditioner's share for columns far larger than most.

        To precondition every column would scatter the many eigenvalues that D makes equal.
        """
        spreads = self.small.spreads
        usual = np.median(spreads[spreads > 0]) if spreads.any() else 0.0
        return (spreads / OUTLIER - usual).clip(min=0)

    def _inverse_root(self, links: Array | None, diagonal: Array | float) -> Array:
        """F with FᵀF = D⁻¹, given D's diagonal without the links: (K, K, d), or one block's corner.

        Each block is a graph's Laplacian plus that diagonal. Kept apart, they can be eliminated
        without a subtraction, so that strong links do not drown the penalty.
        """
        classes, width = len(self.small.fixed_sum), self.small.fixed_sum.shape[1] - 1
        if links is None or classes == 1:
            total = diagonal + (np.zeros((1, width)) if links is None else links)
            return 1 / np.sqrt(total[None])
        graph, root = np.zeros((2, classes, classes, width))
        graph[tuple(self.small.kinds.ends.T)] = links
        graph = graph + graph.transpose(1, 0, 2)
        excess = np.zeros((classes, width)) + diagonal
        for k in range(classes):
            later, pivot = slice(k + 1, None), excess[k] + graph[k, k + 1 :].sum(0)
            share, root[k, k] = graph[k, later] / pivot, 1
            graph[later, later] += share[:, None] * graph[k, later]
            excess[later] += share * excess[k]
            root[later, : k + 1] += share[:, None] * root[k, : k + 1]
            root[k] /= np.sqrt(pivot)
        return root

    def _intercepts(self, hessian: Hessian, g: Array) -> tuple[Array, Array]:
        """The inverse Hessian in the intercepts alone, and the curvature it was lent: (K, K)."""
        small, classes = self.small, len(g)
        if not small.intercept:
            return (none := np.zeros((classes, classes))), none
        c, term, origin = hessian.curvature, small.term, hessian.origin
        lent = max(np.abs(g[:, -1]).max(), FLAT * small.terms.mass.max()) / hessian.reach
        if classes == 1:
            total = (c if small.kinked else c * origin / (c + origin).clip(min=1e-300)).sum()
            return np.array([[1 / (total or lent)]]), np.array([[0.0 if total else lent]])
        (curved,) = c.nonzero()
        c, term, ends = c[curved], term[curved], np.zeros((len(curved), classes))
        ends[np.arange(len(c)), small.terms.own[term]] = 1
        ends[np.arange(len(c)), small.terms.rival[curved]] = -1
        # Adding the same to every intercept changes nothing, so that direction gets no step.
        matrix = ends.T @ (c[:, None] * ends)
        if len(c):
            (starts,) = np.diff(term, prepend=-1).nonzero()
            sums = np.add.reduceat(c[:, None] * ends, starts)
            matrix -= sums.T @ (sums / (np.add.reduceat(c, starts) + origin[term[starts]])[:, None])
        values, vectors = np.linalg.eigh(matrix + (c.sum() or 1.0) / classes)
        flat = values <= FLAT * values[-1]
        return vectors / np.where(flat, lent, values) @ vectors.T, vectors * flat * lent @ vectors.T

    def _iteratively(self, hessian: Hessian, g: Array, budget: int) -> tuple[Array, bool]:
        small, (moves, curvature, origin, _, links, kappa, _) = self.small, hessian
        total = curvature.sum() if small.kinked else curvature.sum() / 2
        extra = self._outliers * (total / len(g))
        root = self._inverse_root(links, small.penalty + extra)
        inverse = np.einsum("ckj,clj->klj", root, root)
        intercepts, lent = self._intercepts(hessian, g)

        def precondition(r: Array) -> Array:
            out = _mixed(inverse, r[None].copy())[0]
            out[:, -1] = intercepts @ r[:, -1]
            return out

        def product(x: Array, image: Array) -> Array:
            """The matrix times x, given the preconditioner's own matrix times x."""
            out = small.curve(x, moves, curvature, origin)
            out[:, :-1] += image[:, :-1] - extra * x[:, :-1]
            if small.intercept:
                out[:, -1] += lent @ x[:, -1]
            if kappa is not None:
                along = np.einsum("pj,pj->p", kappa, small.differences(x))
                out[:, :-1] -= small.spread(kappa * along[:, None])
            return out

        return _conjugate_gradients(product, precondition, g, budget)

    def _directly(self, hessian: Hessian, g: Array) -> Array:
        """To eliminate the intercepts centres the features. Then F turns D into I."""
        small, kappa, size = self.small, hessian.kappa, g.size
        root = self._inverse_root(hessian.links, small.penalty)
        sides = g[None]
        if kappa is not None and len(pairs := np.flatnonzero(kappa.any(1))):
            sides = np.concatenate([sides, np.zeros((len(pairs), *g.shape))])
            for end, sign in zip(small.kinds.ends[pairs].T, (1, -1)[: len(g)], strict=False):
                sides[np.arange(1, len(sides)), end, :-1] = sign * kappa[pairs]

        def scaled(x: Array) -> tuple[Array, Array]:
            """F x, with zeros for the intercepts, and what x had for them. It may overwrite x."""
            levels = x[:, :, -1].copy()
            return _mixed(root, x).reshape(len(x), size), levels

        def parts() -> Iterator[tuple[Array, Array]]:
            return map(scaled, self._square_root(hessian, size))

        whole = list(parts()) if hessian.rank <= max(size, BLOCK // size) else None
        sides, means = scaled(sides.copy())[0], np.zeros((len(g), size))
        intercepts, _ = self._intercepts(hessian, g)
        if small.intercept:
            means = intercepts @ sum(levels.T @ rows for rows, levels in whole or parts())
            sides[0] -= g[:, -1] @ means
        centred = (
            _less_product(rows, levels, means) if small.intercept else rows
            for rows, levels in whole or parts()
        )
        if size <= max(hessian.rank, FEW_WEIGHTS):
            solved = _solve_shifted(reduce(np.add, (rows.T @ rows for rows in centred)), sides.T)
        else:
            solved = _by_rows(next(centred), sides.T)
        x = solved[:, 0]
        if len(sides) > 1:
            values, vectors = np.linalg.eigh(sides[1:] @ solved[:, 1:])
            x = x + solved[:, 1:] @ (vectors @ (sides[1:] @ x @ vectors / (1 - values).clip(1e-14)))
        step = _mixed(root.transpose(1, 0, 2).copy(), x.reshape(1, *g.shape).copy())[0]
        step[:, -1] = intercepts @ g[:, -1] - means @ x
        return step

    def _square_root(self, hessian: Hessian, size: int) -> Iterator[Array]:
        """A, (rank, K, d + 1): whole if it is wide, and otherwise a block at a time."""
        small, (moves, curvature, origin, rank, *_) = self.small, hessian
        height, r = min(rank, max(size, BLOCK // size)) + len(small.fixed_sum), 0
        while r < len(origin):
            out = np.zeros((height, *small.fixed_sum.shape))
            r, filled = smoothed.square_root(
                small.rows, small.terms, moves, curvature, origin, r, out
            )
            yield out[:filled]


def _mixed(blocks: Array, x: Array) -> Array:
    """Each feature's block times x, (rows, K, d + 1), with zeros last. It may overwrite x."""
    if len(blocks) == 1:
        return np.multiply(x, np.append(blocks, 0), out=x)
    smoothed.mix(blocks, x, out := np.zeros(x.shape))
    return out


def _less_product(rows: Array, left: Array, right: Array) -> Array:
    """rows - left right, in place."""
    return blas.dgemm(-1, right.T, left.T, 1, rows.T, overwrite_c=True).T if len(rows) else rows


def _by_rows(rows: Array, g: Array) -> Array:
    """(I + AᵀA)⁻¹g by Woodbury's identity. Columns far larger than the rest are solved apart."""
    if not len(rows):
        return g
    gram = rows @ rows.T
    if gram.trace() < WOODBURY_LIMIT:
        return g - rows.T @ _solve_shifted(gram, rows @ g)
    sizes = np.einsum("rj,rj->j", rows, rows)
    heavy = np.argsort(-sizes)[: len(rows) + 256]
    heavy = heavy[sizes[heavy] > WOODBURY_LIMIT / 100]
    apart, rows[:, heavy] = rows[:, heavy], 0
    solved = _solve_shifted(rows @ rows.T, np.hstack([rows @ g, apart]))
    light, coupling = np.split(solved, [g.shape[1]], 1)
    step = _solve_shifted(apart.T @ coupling, g[heavy] - apart.T @ light)
    x = g - rows.T @ (light + coupling @ step)
    x[heavy] = step
    return x


def _solve_shifted(matrix: Array, sides: Array) -> Array:
    """(I + matrix)⁻¹ sides, overwriting the matrix. NaN, if rounding has left it indefinite."""
    if not len(matrix):
        return sides
    diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
    diagonal += 1 + JITTER * diagonal
    _, solved, failed = lapack.dposv(matrix.T, sides, lower=True, overwrite_a=True)
    return np.full_like(sides, np.nan) if failed else solved


def _conjugate_gradients(
    product: Callable[[Array, Array], Array],
    precondition: Callable[[Array], Array],
    g: Array,
    budget: int,
) -> tuple[Array, bool]:
    """An approximate solution, always a descent direction, and whether it is accurate enough."""
    x, r, search, unconditioned = np.zeros_like(g), g.copy(), precondition(g), g.copy()
    start = size = inner(r, search)
    for _ in range(budget):
        image = product(search, unconditioned)
        curvature = inner(search, image)
        if not curvature > 0:
            break
        x += size / curvature * search
        r -= size / curvature * image
        z = precondition(r)
        size, previous = inner(r, z), size
        if size <= FORCING * start:
            return x, True
        search, unconditioned = z + size / previous * search, r + size / previous * unconditioned
    return x, False
