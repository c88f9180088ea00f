"""Makes a dual point exact along heavy columns.

The lower bound loses residual² / 2λ in each column. In one of size 1e16, such as a timestamp in
nanoseconds, rounding alone leaves a residual of about 1, and no α in float64 proves anything.
But where small changes of α and of the attack's direction can move that residual every way, a
nearby point in real numbers has none. The bound is that point's.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from gamekit.kernel import LinearLoss, Norm
from gamekit.solver.conditioning import heavy_columns
from gamekit.solver.problems import capacity

#: A sum is as good as zero within this share of its terms' size: a few units of rounding.
NOISE = 4 * torch.finfo(torch.float64).eps
#: Each correction gains many digits, unless the columns are nearly dependent.
CORRECTIONS = 6
#: A direction this near the surface of its ball is on it, and may only move along it.
SURFACE = 1e-9
#: The most columns that are searched for exact dependence, which takes an SVD for each.
SEARCHED = 64


class Repair(NamedTuple):
    alpha: Tensor  # (T, n)
    residual: Tensor  # (d,), zero in the heavy columns
    direction: Tensor | None  # (d,)
    #: How much the bound may lose on the way to the exact point.
    error: float


def repaired(problem: LinearLoss, alpha: Tensor, direction: Tensor | None) -> Repair | None:
    """A feasible point near this one, without residual in heavy columns, if one is found."""
    threat, mass = problem.threat, problem.mass
    a = alpha * mass
    heavy = heavy_columns(problem, a.sum(0))
    if not 0 < len(heavy) * problem.z.shape[1] <= capacity(problem):
        return None
    # An α near 0 or 1 can hardly move, so each moves in proportion to α(1 - α).
    variance = (a * (1 - alpha)).view(-1)
    count = min(max(1, int(variance.count_nonzero())), capacity(problem) // len(heavy))
    variance, pairs = variance.topk(count)
    root, total = variance.sqrt()[:, None], float(a.sum())
    # The equations: no residual in a heavy column and, last, no surplus of one class.
    signs = problem.y[pairs % len(problem.y), None] * problem.intercept
    rows = torch.cat([_gather(problem, pairs, heavy), signs], 1)
    sums = pad(
        problem.row_sum(a)[heavy], (0, 1), value=float((a @ problem.y).sum()) * problem.intercept
    )
    sizes = pad(problem.z.column_sizes(a.sum(0))[heavy], (0, 1), value=total)
    # Changes are summed apart from α, so that they do not alter the rounding of its sums.
    change = torch.zeros_like(a)

    for _ in range(CORRECTIONS):
        excess, jacobian = sums + change.view(-1)[pairs] @ rows, root * rows
        if direction is not None:
            radius_sum = (threat.radius_sum(a[0]) + threat.radius_sum(change[0]))[heavy]
            assert threat.radius is not None
            radius = threat.radius[:, heavy][threat.places(pairs) % len(threat.radius)]
            tangents = _tangents(threat.norm, direction, heavy)
            tangents /= math.sqrt(total)
            excess[:-1] -= radius_sum * direction[heavy]
            jacobian[:, :-1] -= root * radius * direction[heavy]
            jacobian = torch.cat([jacobian, pad(-tangents[:, heavy] * radius_sum, (0, 1))])
        if (excess.abs() <= NOISE * sizes).all():
            break
        step = -(excess / sizes) @ torch.linalg.pinv(jacobian / sizes, rtol=NOISE)
        change.view(-1)[pairs] += root[:, 0] * step[:count]
        if direction is not None:
            direction = threat.norm.project(direction + step[count:] @ tangents)
    else:
        return None

    alpha = alpha + (change / mass).nan_to_num_(0)
    singular = _least_singular_value(problem, a, heavy, jacobian / sizes)
    if alpha.min() < 0 or alpha.max() > 1 or not singular > 0:
        return None
    residual = problem.row_sum(a := alpha * mass)
    if direction is not None:
        residual -= threat.radius_sum(a[0]) * direction
    error = math.sqrt(total) * NOISE / singular
    return Repair(alpha, residual.index_fill_(0, heavy, 0), direction, error)


def _gather(problem: LinearLoss, pairs: Tensor, columns: Tensor) -> Tensor:
    """The rows zᵢ - shifts[t, i] for indices t·n + i: (k,) -> (k, columns), in float64."""
    threat, n = problem.threat, len(problem.y)
    rows = problem.z.block(pairs % n, columns)
    if threat.shifts is None:
        return rows
    places = threat.places(pairs % n) % threat.shifts.shape[1]
    return rows.sub_(threat.shifts[..., columns][pairs // n, places])


def _tangents(norm: Norm, direction: Tensor, columns: Tensor) -> Tensor:
    """(k, d): the nearest move within the ball to a unit move along each of these columns."""
    diagonal, normal = norm.jacobian(direction * (1 + SURFACE))
    tangents = diagonal.new_zeros(len(columns), len(diagonal))
    tangents.scatter_(1, columns[:, None], diagonal[columns, None])
    return tangents if normal is None else tangents.addr_(normal[columns], normal, alpha=-1)


def _least_singular_value(problem: LinearLoss, a: Tensor, heavy: Tensor, jacobian: Tensor) -> float:
    """The least effect of a unit change on the equations that do not follow from the others.

    Two columns that are nearly equal hide their difference in the noise. This is then tiny.
    """
    values, needed = torch.linalg.svdvals(jacobian).tolist(), len(heavy) + problem.intercept
    values += [0.0] * needed
    if values[needed - 1] < math.sqrt(NOISE) * values[0] and len(heavy) <= SEARCHED:
        (used,) = a.sum(0).nonzero(as_tuple=True)
        if len(used) * len(heavy) <= capacity(problem):
            x = problem.z.block(used, heavy) * problem.y[used, None]
            needed -= _redundant(x - x[0] if problem.intercept else x)
    return values[max(needed, 1) - 1]


def _redundant(x: Tensor) -> int:
    """How many columns are whole multiples and sums of smaller ones, as end = start + duration."""
    sizes, order = x.abs().amax(0).sort()
    x, kept = x[:, order], [0]
    for j in range(1, len(order)):
        basis, scale = x[:, kept], sizes[kept].clamp(min=1)
        multiples = (torch.linalg.pinv(basis / scale) @ x[:, j] / scale).round()
        if not (basis @ multiples).equal(x[:, j]):
            kept.append(j)
    return len(order) - len(kept)
