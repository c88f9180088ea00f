"""Coordinate ascent on the dual, for as long as it is quicker than Newton's method."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count

import numpy as np

from gamekit.solver.inner import balls, newton_system
from gamekit.solver.inner.coordinates import ROUNDING, Attack, Duals, Settings, ascend
from gamekit.solver.inner.subproblem import Iterate, Offer, Subproblem, number, on_kinks
from gamekit.solver.inner.terms import drops

#: The intercept acts as a constant feature with this share of a row's mean squared length.
LEVEL = 0.05
#: Under a strong penalty it is longer, so that one term can move the intercept this far, but no
#: more than the second number of times a row's.
REACH, LONGEST_LEVEL = 0.02, 10
#: A run of terms has about this many entries, in a working set too large for the cache.
RUN, CACHED = 4096, 2**19
#: To read a row takes as long as this many more entries, and a move beside it this many times.
VISIT, MOVED = 50, 2.5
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


def batches(small: Subproblem, start: Iterate, tolerance: float) -> Iterator[tuple[Offer, bool]]:
    """After each batch of epochs, which counts as one step, an offer and whether more follow."""
    kinds, penalty = small.kinds, small.penalty
    level = _level(small) if small.intercept else 1.0
    terms = small.terms._replace(level=small.terms.level * level) if level != 1 else small.terms
    alpha, direction = start.alpha.copy(), start.direction.copy()
    a, moves, radius_sum = alpha * small.mass, small.moves(direction), small.fixed_radius.copy()
    theta = small.row_sum(a, moves) + small.fixed_sum if a.any() else small.fixed_sum.copy()
    if small.attacked:
        theta[:, :-1] -= small.spread(small.fixed_radius * direction)
        balls.radius_sums(kinds, small.by_kind(a), radius_sum)
    theta /= penalty
    centre = start.theta[:, -1] / level
    theta[:, -1] = centre + theta[:, -1] * level
    work, sizes = np.empty((3, direction.shape[1])), np.einsum("gj,gj->g", moves, moves)
    attack = Attack(direction, radius_sum, work, moves, sizes, *np.zeros((2, len(moves))))
    if small.sparse and moves.size:
        drops(kinds, moves, theta, attack.drop)

    read = VISIT + small.row_cost * (MOVED if moves.size and not small.sparse else 1)
    epoch, classes = 1.5 * len(alpha) * read, len(theta)
    run = max(1, int(RUN / read)) if epoch > CACHED else 1
    stiffness = min(classes, 2) * len(moves) / classes / penalty
    settings = Settings(
        penalty, small.order, small.fixed_mass, read, stiffness, run, AIM * tolerance
    )
    awake = None if classes == 1 else np.empty(len(alpha), bool)
    queue = np.zeros((2, len(terms.row)), np.int64)
    velocity, losses = np.zeros((2, len(alpha)))
    duals = Duals(alpha, theta, centre, velocity, losses, queue, small.row_squares)
    least, credit, total, weights, rough = math.inf, 0.0, 0.0, theta.size, True
    for batch in count():
        curved = number(on_kinks(alpha))
        # Where more margins are on a kink than there are weights, Newton's method needs fewer.
        curved = min(curved, max(curved // 2, weights))
        steps = STEPS_PER_DIGIT * (ROUGH_STEPS if rough else 1)
        digit = steps * newton_system.step_cost(small, curved)
        wanted = max(EPOCHS * epoch, min(digit, max(GROWTH * total, newton_system.STEP)))
        budget = min(wanted, MOST_WORK)
        spent = ascend(small.rows, terms, kinds, duals, attack, settings, awake, budget, batch)
        model, residual = theta.copy(), theta * penalty
        model[:, -1], residual[:, -1] = centre * level, (theta[:, -1] - centre) * (penalty / level)
        # A row that came and went leaves its rounding in the weights.
        sizes = np.abs(model[:, :-1])
        model[:, :-1][sizes < ROUNDING * sizes.max()] = 0
        if len(model) > 1 and small.attacked:
            inside = balls.interior(small.order, direction) & (radius_sum > 0)
            balls.fuse(kinds.ends, inside, model, np.empty(len(model), np.int64))
        value, margins = small.primal(model, small.margins(model))
        gap = value - small.dual(alpha, residual, model)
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
        least, total, weights = min(least, gap), total + spent, number(model)
        losses[:], rough = 1 - margins, gap > ROUGH * value


def _level(small: Subproblem) -> float:
    """The size of the constant feature that stands for the intercept."""
    square, strong = small.row_squares.mean(), REACH * small.penalty / small.terms.mass.mean()
    return math.sqrt(min(max(LEVEL * square, strong), LONGEST_LEVEL * square)) or 1.0
