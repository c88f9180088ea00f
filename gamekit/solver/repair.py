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
from gamekit.solver.working_set import capacity, fits, gather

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
    doubt: float


def repaired(problem: LinearLoss, alpha: Tensor, direction: Tensor | None) -> Repair | None:
    """A feasible point near this one, without residual in heavy columns, if one is found."""
    threat, mass = problem.threat, problem.mass
    a = alpha * mass
    heavy = heavy_columns(problem, a.sum(0))
    if not (len(heavy) and fits(problem, len(heavy))):
        return None
    # An α near 0 or 1 has little room, so each moves in proportion to α(1 - α).
    freedom = (a * (1 - alpha)).view(-1)
    count = min(max(1, int(freedom.count_nonzero())), capacity(problem) // len(heavy))
    freedom, pairs = freedom.topk(count)
    root, total = freedom.sqrt()[:, None], float(a.sum())
    # The equations: no residual in a heavy column and, last, no surplus of one class.
    signs = problem.y[pairs % len(problem.y), None] * problem.intercept
    rows = torch.cat([gather(problem, pairs, heavy), signs], 1)
    sums = pad(
        problem.pull(a)[heavy], (0, 1), value=float((a @ problem.y).sum()) * problem.intercept
    )
    sizes = pad(problem.z.column_sizes(a.sum(0))[heavy], (0, 1), value=total)
    # Changes are summed apart from α, so that they do not alter the rounding of its sums.
    change = torch.zeros_like(a)

    for _ in range(CORRECTIONS):
        excess, effects = sums + change.view(-1)[pairs] @ rows, root * rows
        if direction is not None:
            room = (threat.room(a[0]) + threat.room(change[0]))[heavy]
            reach, turns = threat.rows(pairs).reach, _turns(threat.norm, direction, heavy)
            assert reach is not None
            turns /= math.sqrt(total)
            excess[:-1] -= room * direction[heavy]
            effects[:, :-1] -= root * reach[:, heavy] * direction[heavy]
            effects = torch.cat([effects, pad(-turns[:, heavy] * room, (0, 1))])
        if (excess.abs() <= NOISE * sizes).all():
            break
        step = -(excess / sizes) @ torch.linalg.pinv(effects / sizes, rtol=NOISE)
        change.view(-1)[pairs] += root[:, 0] * step[:count]
        if direction is not None:
            direction = threat.norm.project(direction + step[count:] @ turns)
    else:
        return None

    alpha = alpha + (change / mass).nan_to_num_(0)
    weakest = _weakest(problem, a, heavy, effects / sizes)
    if alpha.min() < 0 or alpha.max() > 1 or not weakest > 0:
        return None
    residual = problem.pull(a := alpha * mass)
    if direction is not None:
        residual -= threat.room(a[0]) * direction
    doubt = math.sqrt(total) * NOISE / weakest
    return Repair(alpha, residual.index_fill_(0, heavy, 0), direction, doubt)


def _turns(norm: Norm, direction: Tensor, columns: Tensor) -> Tensor:
    """(k, d): the nearest move within the ball to a unit move along each of these columns."""
    flat, bend = norm.jacobian(direction * (1 + SURFACE))
    turns = flat.new_zeros(len(columns), len(flat))
    turns.scatter_(1, columns[:, None], flat[columns, None])
    return turns if bend is None else turns.addr_(bend[columns], bend, alpha=-1)


def _weakest(problem: LinearLoss, a: Tensor, heavy: Tensor, effects: Tensor) -> float:
    """The least effect of a unit change on the equations that do not follow from the others.

    Two columns that are nearly equal hide their difference in the noise. This is then tiny.
    """
    values, needed = torch.linalg.svdvals(effects).tolist(), len(heavy) + problem.intercept
    values += [0.0] * needed
    if values[needed - 1] < math.sqrt(NOISE) * values[0] and len(heavy) <= SEARCHED:
        (used,) = a.sum(0).nonzero(as_tuple=True)
        if fits(problem, len(used), heavy):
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
