"""The linear system of a Newton step, solved in the space of rows or features, or iteratively."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import torch
from attrs import evolve, frozen
from torch import Tensor

from gamekit.kernel import Dense, LinearLoss, Sparse
from gamekit.kernel.matrices import allocate, blocks
from gamekit.solver.working_set import fits, gather

#: The largest system that is ever factorised.
MAX_DIRECT = 8192
#: A system with more curvature than this, relative to D, loses too many digits to Woodbury.
WOODBURY_LIMIT = 1e10
#: The most entries of sparse rows that are made dense for a factorisation: 128 MiB.
MAX_DENSIFIED = 2**24
#: Up to this many features, their own system is cheaper than the extra products of Woodbury.
FEW_FEATURES = 96
#: To factorise a system of size m costs about as much as m over this many dense iterations.
SIZE_PER_ITERATION = {"cpu": 12, "cuda": 256}
#: An iteration on sparse rows is about this many times cheaper.
SPARSE_SPEEDUP = 8
#: Conjugate gradients seldom finish in fewer iterations, and are cut off after the most.
MIN_ITERATIONS, MAX_ITERATIONS = 16, 1000
#: They stop at this share of the squared residual. The next Newton step mends the rest.
FORCING = 1e-3
#: A column is preconditioned once its variance is this many times the median.
OUTLIER = 10
#: The share added to a diagonal, which keeps a nearly singular matrix definite.
JITTER = 1e-13


@frozen(eq=False)
class Jacobian:
    """A: (k, d). Row r is the gradient in w of a curved margin, times the curvature's root."""

    problem: LinearLoss
    direction: Tensor | None
    pairs: Tensor  # (k,), indices into the flattened (T, n) margins
    root: Tensor  # (k,)

    def dense(self, part: slice = slice(None)) -> Tensor:
        problem, pairs = self.problem, self.pairs[part]
        rows = gather(problem, pairs, None)
        if self.direction is not None:
            radius = problem.threat.rows(pairs).radius
            assert radius is not None
            rows.addcmul_(radius, self.direction, value=-1)
        return rows.mul_(self.root[part, None])

    @cached_property
    def explicit(self) -> Dense | None:
        copyable = isinstance(self.problem.z, Dense) and fits(self.problem, len(self.pairs))
        return Dense(self.dense()) if copyable else None

    @cached_property
    def compact(self) -> Dense | Jacobian | None:
        """A itself or, for sparse data, A over its own rows alone. None if neither is smaller."""
        problem, pairs = self.problem, self.pairs
        if isinstance(problem.z, Dense):
            return self.explicit
        if not (len(problem.mass) == 1 and 0 < 3 * len(pairs) < len(problem.y)):
            return None
        z, threat = problem.z.rows(pairs).paired(), problem.threat.rows(pairs)
        own = evolve(problem, z=z, y=problem.y[pairs], p=problem.p[pairs], threat=threat)
        return evolve(self, problem=own, pairs=torch.arange(len(pairs), device=pairs.device))

    def single(self) -> Dense | None:
        """A in float32, if it fits: half the bytes, and enough for a rough iterative solution."""
        problem, k = self.problem, len(self.pairs)
        if not (isinstance(problem.z, Dense) and fits(problem, k // 2)):
            return None
        d, device = problem.z.shape[1], self.root.device
        rows = allocate((k, d), torch.float32, device)
        for part in blocks(k, d, device, 4):
            rows[part] = self.dense(part)
        return Dense(rows)

    def matvec(self, x: Tensor) -> Tensor:
        if self.compact is not None:
            return self.compact.matvec(x)
        threat = self.problem.threat
        change = self.problem.z.matvec(x) - threat.shift_drop(x)
        if self.direction is not None:
            change = change - threat.radius_dot(self.direction * x)
        return change.flatten()[self.pairs] * self.root

    def rmatvec(self, r: Tensor) -> Tensor:
        if self.compact is not None:
            return self.compact.rmatvec(r)
        a = torch.zeros_like(self.problem.mass)
        a.view(-1)[self.pairs] = r * self.root
        row_sum = self.problem.row_sum(a)
        if self.direction is None:
            return row_sum
        return row_sum - self.problem.threat.radius_sum(a.sum(0)) * self.direction


class NewtonSystem:
    """Solves (diag(D) - κκᵀ + AᵀPA) x = g, where P projects out the unit vector `level`.

    That projection eliminates the intercept exactly, and centres the features as it does so.
    """

    def __init__(self, problem: LinearLoss) -> None:
        self.problem = problem
        self.iterate = True  # Until conjugate gradients have once failed.

    @cached_property
    def spreads(self) -> Tensor:
        return self.problem.spreads()

    @cached_property
    def outliers(self) -> Tensor:
        """(d,): the preconditioner's share for columns far larger than most.

        To precondition every column would scatter the many eigenvalues that D makes equal.
        """
        usual = self.spreads[self.spreads > 0].median().nan_to_num()
        return (self.spreads / OUTLIER - usual).clamp_(min=0)

    def solve(
        self,
        jacobian: Jacobian,
        level: Tensor | None,
        diagonal: Tensor,
        kappa: Tensor | None,
        g: Tensor,
    ) -> Tensor:
        k, d = len(jacobian.pairs), len(g)
        sparse = isinstance(jacobian.problem.z, Sparse)
        direct = k == 0 or (min(k, d) <= MAX_DIRECT and (k * d <= MAX_DENSIFIED or not sparse))
        cost = min(k, d) // SIZE_PER_ITERATION[g.device.type] * (SPARSE_SPEEDUP if sparse else 1)
        budget = cost if direct else MAX_ITERATIONS
        if not direct or (self.iterate and budget >= MIN_ITERATIONS):
            scale = torch.addcmul(diagonal, self.outliers, jacobian.root.square().sum())
            x, done = _conjugate_gradients(
                _product(jacobian, level, diagonal, kappa, rough=direct), g, scale, budget
            )
            if done or not direct:
                return x
            self.iterate = False
        sides = g[:, None] if kappa is None else torch.stack([g, kappa], 1)
        factorised = _by_features if d <= max(k, FEW_FEATURES) else _by_rows
        solved = factorised(jacobian, level, diagonal, sides)
        if kappa is None:
            return solved[:, 0]
        along, own = kappa @ solved
        return solved[:, 0] + solved[:, 1] * (along / (1 - own).clamp(min=1e-14))


def _product(
    jacobian: Jacobian, level: Tensor | None, diagonal: Tensor, kappa: Tensor | None, rough: bool
) -> Callable[[Tensor], Tensor]:
    """Multiplication by the system's matrix, which may be in float32 if `rough`."""
    single = jacobian.single() if rough else None
    rows, dtype = (jacobian, torch.float64) if single is None else (single, torch.float32)

    def product(x: Tensor) -> Tensor:
        r = rows.matvec(x.to(dtype)).double()
        r = r if level is None else r - level * (level @ r)
        out = rows.rmatvec(r.to(dtype)).double().addcmul_(diagonal, x)
        return out if kappa is None else out - kappa * (kappa @ x)

    return product


def _by_features(
    jacobian: Jacobian, level: Tensor | None, diagonal: Tensor, sides: Tensor
) -> Tensor:
    hessian = torch.diag(diagonal)
    mean = None if level is None else jacobian.rmatvec(level)
    whole = jacobian.explicit
    parts = [slice(None)] if whole else blocks(len(jacobian.pairs), len(diagonal), diagonal.device)
    for part in parts:
        rows = whole.data if whole else jacobian.dense(part)
        if level is not None and mean is not None:
            rows = torch.addr(rows, level[part], mean, alpha=-1)
        hessian.addmm_(rows.T, rows)
    return _cholesky_solve(hessian, sides)


def _by_rows(jacobian: Jacobian, level: Tensor | None, diagonal: Tensor, sides: Tensor) -> Tensor:
    """By Woodbury's identity. Columns far larger than the rest are solved for separately."""
    scale = diagonal.rsqrt()
    rows = jacobian.explicit.data * scale if jacobian.explicit else jacobian.dense().mul_(scale)
    if level is not None:
        rows.addr_(level, level @ rows, alpha=-1)
    g, gram = sides * scale[:, None], rows @ rows.T
    if gram.trace() < WOODBURY_LIMIT:
        gram.diagonal().add_(1)
        return (g - rows.T @ _cholesky_solve(gram, rows @ g)) * scale[:, None]

    sizes, heavy = rows.square().sum(0).topk(min(len(scale), len(rows) + 256))
    heavy = heavy[sizes > WOODBURY_LIMIT / 100]
    apart = rows[:, heavy]
    gram = rows.index_fill_(1, heavy, 0) @ rows.T
    gram.diagonal().add_(1)
    solved = _cholesky_solve(gram, torch.cat([rows @ g, apart], 1))
    light, coupling = solved.split([g.shape[1], len(heavy)], 1)
    schur = apart.T @ coupling
    schur.diagonal().add_(1)
    step = _cholesky_solve(schur, g[heavy] - apart.T @ light)
    x = g - rows.T @ (light + coupling @ step)
    return x.index_copy_(0, heavy, step) * scale[:, None]


def _cholesky_solve(matrix: Tensor, sides: Tensor) -> Tensor:
    matrix.diagonal().mul_(1 + JITTER)
    factor = torch.linalg.cholesky_ex(matrix, upper=True).L
    half = torch.linalg.solve_triangular(factor.T, sides, upper=False)
    return torch.linalg.solve_triangular(factor, half, upper=True)


def _conjugate_gradients(
    product: Callable[[Tensor], Tensor], g: Tensor, diagonal: Tensor, budget: int
) -> tuple[Tensor, bool]:
    """An approximate solution, always a descent direction, and whether it is accurate enough."""
    x, r = torch.zeros_like(g), g.clone()
    search = r / diagonal
    start = size = float(r @ search)
    for _ in range(budget):
        image = product(search)
        curvature = float(search @ image)
        if not curvature > 0:
            break
        x.add_(search, alpha=size / curvature)
        r.sub_(image, alpha=size / curvature)
        z = r / diagonal
        size, previous = float(r @ z), size
        if size <= FORCING * start:
            return x, True
        search = z.add_(search, alpha=size / previous)
    return x, False
