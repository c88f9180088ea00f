"""Which terms and features deserve the solver's attention."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gamekit.kernel import LinearLoss, Sparse
from gamekit.kernel.joint_loss import spread_pairs
from gamekit.solver.certificate import Dual
from gamekit.solver.inner.subproblem import Iterate, Reserve, number
from gamekit.solver.inner.terms import Array
from gamekit.solver.problems import Problem, host
from gamekit.solver.working_set import SHORT, Layout, WorkingSet

#: A working set of this many entries costs about as much to multiply as a step does in Python.
CHEAP = 200_000
#: The fewest terms in a sample or a working set.
FEWEST = 500
#: Whatever its width, a term costs about as much as this many entries.
ROW_OVERHEAD = 50
#: A sample has one term in this many, so that all its steps cost a few passes over the data.
SAMPLING = 16
#: Coordinate ascent gets one term in this many at least: it reads them a few times only, and to
#: miss one costs a pass over all the data.
ASCENT_PARTS = 16
#: A sample with more than this many weights for each term says little about the whole.
MOST_WEIGHTS = 4
#: A sample of m terms misjudges margins by about √(weights / m), and this many times that share
#: of all the terms are then in doubt.
DOUBT = 1.5
#: A working set with more than these shares of the terms or features saves too little to build.
MOST_ROWS, MOST_FEATURES = 0.7, 0.8
#: A working set has this many times the terms that it must have, since more will join them.
HEADROOM = 1.5
#: It has this many times the terms that are on a kink, whose neighbours are the likeliest to join.
NEIGHBOURS = 3
#: With its reserve, a working set has this many times the terms.
RESERVE = 3
#: The fewest unused features that are added when a working set needs more, and before that for
#: each class.
SPARE_FEATURES, FIRST_SPARE = 32, 6
#: A residual below this share of what the attack can cancel is left only by its iteration.
UNCANCELLED = 1e-4
#: The least half-width of the band of margins in a working set. The first sigma grows as 1 over it.
MIN_BAND = 0.01
GOLDEN = (5**0.5 - 1) / 2


class Choice(NamedTuple):
    """As `WorkingSet` has them."""

    terms: Array
    kept: Array
    fixed: Array | None
    #: How far from a kink the terms may be.
    band: float
    reserve: Reserve | None = None


def cheap_rows(width: int) -> int:
    """How many terms a working set can have for next to nothing."""
    return max(FEWEST, CHEAP // (width + ROW_OVERHEAD))


def everything(layout: Layout) -> Choice:
    """All the terms that have any mass."""
    (terms,) = layout.mass.nonzero()
    return Choice(terms, layout.present[terms], None, math.inf)


def sample(layout: Layout) -> WorkingSet | None:
    """The problem on a sample of its terms. None if it is too small or too wide to need one."""
    size = max(FEWEST, len(layout.mass) // SAMPLING)
    if len(layout.mass) < 3 * cheap_rows(layout.width):
        return None
    if layout.classes * layout.width > MOST_WEIGHTS * size:
        return None
    # Steps of the golden ratio spread evenly over any order or period that the rows may have.
    places = np.sort(np.arange(size) * GOLDEN % 1)
    terms = layout.mass.cumsum()[:-1].searchsorted(places, "right")
    if len(np.unique(layout.y[terms % len(layout.y)])) < max(2, layout.classes):
        return None
    return WorkingSet.of(layout, terms, layout.present[terms], mass=np.full(size, 1 / size))


def in_doubt(point: Iterate, sampled: int, gap: float) -> int:
    """How many terms a sample's model, with this relative gap, may leave on the wrong side."""
    share = DOUBT * min(math.sqrt(number(point.theta) / sampled), 2 * gap)
    return int(min(share * len(point.alpha), 2 * number(point.alpha)))


def nearest(layout: Layout, margins: Array, alpha: Array, curved: Array, count: int) -> Choice:
    """The `curved` terms, and about `count` in all of those nearest a kink.

    margins and alpha are (terms, rivals). A term is on a kink where its two largest losses tie,
    with zero as one of them.
    """
    if not layout.problem.loss.kinked or len(margins) * MOST_ROWS <= min(count, FEWEST):
        return everything(layout)
    alone = margins.shape[1] == 1
    least = margins[:, 0] if alone else margins.min(1)
    inside, distance = least < 1, least - 1
    if (crossed := number(inside)) <= HEADROOM * count:  # Few enough to keep them all.
        count = max(count, int(HEADROOM * crossed))
    else:
        second = 1 if alone else np.partition(margins, 1)[:, 1].clip(max=1)
        distance = np.where(inside, second - least, distance)
    # Where very many terms tie, as rows of saturated pixels do, no few of them will serve.
    count = max(count, int(HEADROOM * number(np.abs(distance) < MIN_BAND)))
    if count >= MOST_ROWS * number(layout.mass):
        return everything(layout)
    distance[curved], distance[layout.mass == 0] = -math.inf, math.inf
    terms = np.sort(distance.argpartition(count)[:count])
    band = max(float(distance[terms].max()), MIN_BAND)
    fixed = np.zeros(margins.shape)
    fixed[inside, 0 if alone else margins[inside].argmin(1)] = 1
    fixed[terms] = 0
    kept = layout.present[terms]
    if not alone:
        kept &= (margins[terms] <= least[terms, None] + band) | (alpha[terms] > 0)
    return Choice(terms, kept, fixed, band)


def with_reserve(
    layout: Layout, margins: Array, alpha: Array, curved: Array, core: Choice
) -> Choice:
    """The choice with a reserve, if its rows are read in place and so cost little until needed.

    A term of the reserve that turns out to matter joins the ascent, which saves a new start.
    """
    in_place = layout.data.compilable and layout.width >= SHORT
    if core.fixed is None or layout.classes > 1 or not in_place:
        return core
    wide = nearest(layout, margins, alpha, curved, RESERVE * len(core.terms))
    outside = np.ones(len(margins), bool)
    outside[core.terms] = False
    reserve = Reserve(outside[wide.terms], core.fixed[wide.terms, 0], core.band)
    return wide._replace(band=core.band, reserve=reserve)


def misplaced(margins: Array, alpha: Array, curved: Array) -> int:
    """How many terms have all their α, or none, on the wrong side of a kink."""
    if alpha.shape[1] == 1:
        return number(np.where(margins < 1, alpha == 0, alpha == 1))
    nearest = margins.argmin(1)[:, None]
    inside = np.take_along_axis(margins, nearest, 1)[:, 0] < 1
    wrong = np.where(inside, np.take_along_axis(alpha, nearest, 1)[:, 0] == 0, alpha.any(1))
    return number(wrong & ~curved)


def occupied(layout: Layout) -> Array | None:
    """The columns that have an entry or a shift, if most of a sparse matrix's have neither."""
    if not isinstance(layout.data, Sparse):
        return None
    used = np.zeros(layout.width, bool)
    used[host(layout.data.data.col_indices())] = True
    if (shifts := layout.problem.threat.shifts) is not None:
        used |= host(shifts.flatten(0, -2).any(0))
    (columns,) = used.nonzero()
    return columns if 0 < len(columns) < len(used) / 2 else None


def screens(layout: Layout) -> bool:
    """Whether most weights may be exactly zero, each for a reason that the dual shows."""
    return layout.attacked and layout.problem.threat.norm.separable


def features(problem: Problem, theta: Array, dual: Dual, spare: int) -> Array | None:
    """The features in use and at least `spare` that are nearly worth using, or None for all."""
    used, violation = np.abs(theta[:, :-1]).max(0) > 0, host(_violations(problem, dual))
    count, violators = number(used), number((violation > 1) & ~used)
    most = max(count, SPARE_FEATURES * len(theta))
    wanted = count + max(spare, FIRST_SPARE * len(theta), min(violators + count // 4, most))
    if wanted >= MOST_FEATURES * len(used):
        return None
    return np.sort(np.where(used, -math.inf, -violation).argpartition(wanted)[:wanted])


def _violations(problem: Problem, dual: Dual) -> Tensor:
    """(d,): α's mean row over what the attack can cancel. Above 1, a feature is worth using."""
    assert dual.direction is not None
    if isinstance(problem, LinearLoss):
        radius_sum = problem.threat.radius_sum((dual.alpha * problem.mass)[0])
        return (dual.residual.abs() / radius_sum).nan_to_num_(0).add_(dual.direction.abs())
    radius_sum = problem.radius_sum(dual.alpha * problem.mass[..., None])
    reach = radius_sum.sum(0) + radius_sum.sum(1)
    cancelled, left = (
        (x.abs() / reach).nan_to_num_(0).amax(0)
        for x in (spread_pairs(radius_sum * dual.direction), dual.residual)
    )
    return torch.where(left > UNCANCELLED, 1 + left, cancelled)
