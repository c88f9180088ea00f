"""Which rows and features deserve the solver's attention."""

from __future__ import annotations

import math

import torch
from attrs import evolve
from torch import Tensor

from gamekit.kernel import Dense, LinearLoss, Sparse, Threat
from gamekit.solver.certificate import Dual
from gamekit.solver.working_set import capacity, fits, gather

#: A working set of this many entries costs about as much to multiply as a step does to dispatch.
CHEAP = {"cpu": 400_000, "cuda": 30_000_000}
#: The fewest rows in a sample or a working set.
FEWEST = 500
#: Whatever its width, a row costs about as much as this many entries in vectors over the rows.
ROW_OVERHEAD = 50
#: A sample has one margin in this many, so that all its steps cost a few passes over the data.
SAMPLING = 16
#: A working set with more than these shares of the rows or features saves too little to build.
MOST_ROWS, MOST_FEATURES = 0.7, 0.8
#: A working set has this many times the rows that it must have, since more will join them.
HEADROOM = 1.5
#: The fewest unused features that are added when a working set needs more.
SPARE_FEATURES = 32
#: The least half-width of the band of margins in a working set. The first sigma grows as 1 over it.
MIN_BAND = 0.01
GOLDEN = (5**0.5 - 1) / 2


def cheap_rows(problem: LinearLoss, columns: Tensor | None) -> int:
    """How many rows a working set can have for next to nothing."""
    width = problem.z.shape[1] if columns is None else len(columns)
    entries = min(CHEAP[problem.y.device.type], capacity(problem))
    return max(FEWEST, entries // (width + ROW_OVERHEAD))


def occupied(problem: LinearLoss) -> Tensor | None:
    """The columns that have an entry or a shift, if most of a sparse matrix's have neither."""
    z, shifts = problem.z, problem.threat.shifts
    if not isinstance(z, Sparse) or z.transposed is None:
        return None
    used = z.transposed.crow_indices().diff() > 0
    if shifts is not None:
        used |= shifts.flatten(0, 1).any(0)
    (columns,) = used.nonzero(as_tuple=True)
    return columns if 0 < len(columns) < len(used) / 2 else None


def sample(problem: LinearLoss) -> LinearLoss | None:
    """The problem on a sample of its margins. None if it is too small to need one."""
    mass, n, threat = problem.mass.view(-1), len(problem.y), problem.threat
    size = max(FEWEST, len(mass) // SAMPLING)
    if len(mass) < 3 * cheap_rows(problem, None) or not fits(problem, size):
        return None
    # Steps of the golden ratio spread evenly over any order or period that the rows may have.
    places = (torch.arange(size, dtype=mass.dtype, device=mass.device) * GOLDEN).frac_()
    pairs = torch.searchsorted(mass.cumsum(0)[:-1], places.sort().values, right=True)
    y = problem.y[pairs % n]
    if y.min() == y.max():
        return None
    radius = None if threat.radius is None else threat.rows(pairs).radius
    z, p = Dense(gather(problem, pairs, None)), torch.full_like(y, 1 / size)
    return evolve(problem, z=z, y=y, p=p, threat=Threat(radius=radius, norm=threat.norm))


def nearest(
    problem: LinearLoss, margins: Tensor, curved: Tensor, count: int
) -> tuple[Tensor, float]:
    """The `curved` margins and those nearest the hinge, and the farthest one's distance."""
    total, distance = margins.numel(), (margins - 1).view(-1)
    if count >= MOST_ROWS * total or not problem.loss.kinked:
        return torch.arange(total, device=margins.device), math.inf
    inside = int((distance < 0).sum())
    if inside <= HEADROOM * count:  # Few enough to keep them all.
        count = min(total, max(count, int(HEADROOM * inside)))
    else:
        distance.abs_()
    distance.masked_fill_(curved.view(-1), -math.inf)
    nearby = distance.topk(count, largest=False, sorted=False)
    return nearby.indices.sort().values, max(float(nearby.values.max()), MIN_BAND)


def features(problem: LinearLoss, theta: Tensor, dual: Dual, spare: int) -> Tensor | None:
    """The features in use and at least `spare` that are nearly worth using, or None for all.

    Only under L∞ are most weights exactly zero.
    """
    threat = problem.threat
    if dual.direction is None or not threat.norm.separable:
        return None
    used = theta[:-1] != 0
    radius_sum = threat.radius_sum((dual.alpha * problem.mass)[0])
    # |m| / ε: above 1, the attack cannot cancel the feature.
    violation = (dual.residual.abs() / radius_sum).nan_to_num_(0).add_(dual.direction.abs())
    count, violators = int(used.sum()), int(((violation > 1) & ~used).sum())
    wanted = count + max(spare, min(violators + 8 + count // 4, max(SPARE_FEATURES, count // 2)))
    if wanted >= MOST_FEATURES * len(used):
        return None
    return violation.masked_fill_(used, math.inf).topk(wanted, sorted=False).indices.sort().values
