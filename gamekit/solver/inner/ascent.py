"""Coordinate ascent on the dual, for as long as it is quicker than Newton's method."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count

import numpy as np

from gamekit.solver.inner import balls, newton_system
from gamekit.solver.inner.coordinates import ROUNDING, Base, Duals, Settings, ascend
from gamekit.solver.inner.row_cache import RowCache, aligned
from gamekit.solver.inner.subproblem import (
    BALANCING,
    Iterate,
    Offer,
    Subproblem,
    inner,
    number,
    on_kinks,
)
from gamekit.solver.inner.terms import Array, moments
from gamekit.solver.inner.turns import Attack

#: The intercept acts as a constant feature with this share of a row's mean squared length.
LEVEL = 0.05
#: Under a strong penalty it is longer, so that one term can move the intercept this far, but no
#: more than the second number of times a row's.
REACH, LONGEST_LEVEL = 0.02, 10
#: A run of terms has about this many entries, in a working set too large for the cache.
RUN, CACHED = 4096, 2**19
#: To read a row takes as long as this many more entries.
VISIT = 150
#: An entry of the row cache takes this share of the time of one of the data: with two classes, and
#: with many.
DENSE = (0.45, 0.8)
#: A batch of epochs has at most this much work, in dense entries, so that Ctrl-C is answered.
MOST_WORK = 1e9
#: Newton's method takes about this many steps to gain a digit.
STEPS_PER_DIGIT = 6
#: From a relative gap above the first number, it takes the second times as many.
ROUGH, ROUGH_STEPS = 1e-3, 3
#: The ascent ends once it has fallen this many digits behind that.
PATIENCE = 0.5
#: A batch has at least this many epochs, and no more than this many times those before it.
EPOCHS, GROWTH = 8, 2
#: A batch that is cheap beside Newton's method must still gain this many digits.
LEAST_GAIN = 0.3
#: The ascent's own estimate of its gap is rough, so it aims at this share of the tolerance.
AIM = 0.5
#: Rows are centred on the mean of about this many entries, in at least the second many rows, if it
#: is the third number of times as long as their noise would make it.
CENTRE_ENTRIES, CENTRE_ROWS, SIGNIFICANT = 2**16, 32, 2
#: Float32 has the range for squared lengths and penalties within this factor of 1.
SINGLE_RANGE = 1e12


def batches(
    small: Subproblem, start: Iterate, hope: float, tolerance: float
) -> Iterator[tuple[Offer, bool]]:
    """After each batch of epochs, which counts as one step, an offer and whether more follow.

    It stops once at the relative gap `hope`, on its way to the `tolerance`.
    """
    kinds, penalty, dtype = small.kinds, small.penalty, _precision(small)
    (classes, width), rows = start.theta[:, :-1].shape, len(small.terms.row)
    centre, level = _constant_feature(small) if small.intercept else (np.zeros(width), 1.0)
    terms = small.terms._replace(level=small.terms.level * level) if level != 1 else small.terms
    alpha, direction = start.alpha.copy(), start.direction.copy()
    a, radius_sum, theta = alpha * small.mass, small.fixed_radius.copy(), small.fixed_sum.copy()
    if a.any():
        theta += small.row_sum(a, kinds.shifts)
    if small.attacked:
        balls.radius_sums(kinds, small.by_kind(a), radius_sum)
        theta[:, :-1] -= small.spread(radius_sum * direction)
    theta /= penalty
    multiplier = start.theta[:, -1] / level
    if centred := centre.any():
        theta[:, :-1] -= theta[:, -1:] * centre
        multiplier += start.theta[:, :-1] @ centre / level
    theta[:, -1] = multiplier + theta[:, -1] * level
    G, moved = len(kinds.pair), max(kinds.shifts.shape[1], direction.shape[1])
    moves = np.zeros((G, moved), dtype) if small.sparse else aligned(G, width, dtype)
    attack = Attack(
        direction, radius_sum, np.empty((3, direction.shape[1])), moves, *np.zeros((3, G))
    )
    cache = RowCache.of(
        0 if small.sparse else rows,
        centre[: 0 if small.sparse else width] / level,
        dtype,
        small.room,
    )
    base = Base(np.zeros(theta.shape), np.ones(len(alpha)), aligned(classes, width, dtype))

    read = VISIT + small.row_cost * (1 if small.sparse else DENSE[classes > 1])
    epoch = 1.5 * len(alpha) * read
    run = max(1, int(RUN / read)) if epoch > CACHED else 1
    stiffness = min(classes, 2) * G / classes / penalty
    settings = Settings(
        penalty, small.order, small.fixed_mass, read, stiffness, run, AIM * hope, small.little
    )
    awake = None if classes == 1 else np.empty(len(alpha), bool)
    queue = np.zeros((2, rows), np.int64)
    velocity, losses, lengths = np.zeros((3, len(alpha)))
    duals = Duals(alpha, theta, multiplier, velocity, losses, lengths, queue, small.row_squares)
    least, credit, total, weights, rough = math.inf, 0.0, 0.0, theta.size, True
    for batch in count():
        curved = number(on_kinks(alpha))
        # Where more margins are on a kink than there are weights, Newton's method needs fewer.
        curved = min(curved, max(curved // 2, weights))
        steps = STEPS_PER_DIGIT * (ROUGH_STEPS if rough else 1)
        digit = steps * newton_system.step_cost(small, curved)
        wanted = max(EPOCHS * epoch, min(digit, max(GROWTH * total, newton_system.STEP)))
        budget = min(wanted, MOST_WORK)
        spent = ascend(
            small.rows, terms, kinds, duals, base, cache, attack, settings, awake, budget, batch
        )
        model = theta.copy()
        model[:, -1] = multiplier * level
        # A row that came and went leaves its rounding in the weights.
        sizes = np.abs(model[:, :-1])
        model[:, :-1][sizes < ROUNDING * sizes.max()] = 0
        if len(model) > 1 and small.attacked:
            inside = balls.interior(small.order, direction) & (radius_sum > 0)
            balls.fuse(kinds.ends, inside, model, np.empty(len(model), np.int64))
        base.theta[:, :-1], base.theta[:, -1] = model[:, :-1], multiplier
        if centred:
            model[:, -1] -= model[:, :-1] @ centre
        value, margins = small.primal(model, shifted := small.margins(model))
        base.losses[:], imbalance = 1 - shifted, (theta[:, -1] - multiplier) * (penalty / level)
        gap = value - small.lagrangian(model, shifted, alpha, radius_sum * direction)
        if len(model) > 1 and small.attacked:
            gap += penalty / 2 * np.square(model - theta)[:, :-1].sum()
        gap += BALANCING * float(np.abs(imbalance).sum())
        # The credit is the digits gained beyond those of Newton's method for the same work.
        least = min(least, abs(value))
        gained = math.log10(least / gap) if 0 < gap < least else 0.0
        whole = 1 if spent < budget else max(budget / wanted, 1 / EPOCHS)
        due = max(spent / digit, LEAST_GAIN * whole) if batch else 0
        credit = min(credit + gained - due, PATIENCE)
        quick = credit > -PATIENCE and gap > 0
        yield Offer(Iterate(model, alpha.copy(), direction.copy()), value, gap, 1), quick
        if not quick:
            return
        if gap <= hope * value:
            settings = settings._replace(tolerance=AIM * tolerance)
        least, total, weights = min(least, gap), total + spent, number(model)
        losses[:], rough = 1 - margins, gap > ROUGH * value


def _precision(small: Subproblem) -> type:
    """On little data float32 saves less than its second batch costs."""
    kinds = small.kinds
    if small.little:
        return np.float64
    moves = max(max(x.max(initial=0), -x.min(initial=0)) for x in (kinds.shifts, kinds.radius))
    sizes = small.row_squares.max() + moves**2, small.penalty
    return np.float32 if 1 / SINGLE_RANGE < min(sizes) <= max(sizes) < SINGLE_RANGE else np.float64


def _constant_feature(small: Subproblem) -> tuple[Array, float]:
    """A centre for the rows, (d,), and the size of the feature that stands for the intercept.

    What all rows share makes every step short, and the intercept can take its place.
    """
    terms, width = small.terms, small.fixed_sum.shape[1] - 1
    sums, square = np.zeros((2, width)), small.row_squares.mean()
    if not small.sparse:
        mass = np.zeros(len(terms.row))
        some = mass[:: max(1, len(mass) // max(CENTRE_ROWS, CENTRE_ENTRIES // width)) | 1]
        some[:] = 1 / len(some)
        moments(small.rows, terms._replace(mass=mass), sums)
        spread = sums[1].sum() - (shared := inner(sums[0], sums[0]))
        if shared * len(some) > SIGNIFICANT**2 * spread > 0:
            square = spread
        else:
            sums[0] = 0
    strong = REACH * small.penalty / terms.mass.mean()
    return sums[0], math.sqrt(min(max(LEVEL * square, strong), LONGEST_LEVEL * square)) or 1.0
