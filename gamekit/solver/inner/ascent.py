"""Coordinate ascent on the dual, for as long as it is quicker than Newton's method."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count

from gamekit.solver.inner import newton_system
from gamekit.solver.inner.batch import Ascent
from gamekit.solver.inner.subproblem import Iterate, Offer, Subproblem, number, on_kinks
from gamekit.solver.inner.terms import Array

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


def batches(
    small: Subproblem, start: Iterate, hope: float, tolerance: float
) -> Iterator[tuple[Offer, bool]]:
    """After each batch of epochs, which counts as one step, an offer and whether more follow.

    It pauses at the relative gap `hope`, on its way to the `tolerance`.
    """
    ascent, aim = Ascent(small, start), AIM * hope
    least, credit, total, weights, rough = math.inf, 0.0, 0.0, start.theta.size, True
    for batch in count():
        digit = _digit(small, ascent.duals.alpha, weights, rough)
        wanted = max(EPOCHS * ascent.epoch, min(digit, max(GROWTH * total, newton_system.STEP)))
        budget = min(wanted, MOST_WORK)
        spent = ascent.run(aim, budget, batch)
        iterate, value, gap, _ = offer = ascent.offer()
        if batch:  # α may have begun the batch on no kink at all.
            digit = max(digit, _digit(small, iterate.alpha, weights, rough))
        # The credit is the digits gained beyond those of Newton's method for the same work.
        least = min(least, abs(value))
        gained = math.log10(least / gap) if 0 < gap < least else 0.0
        whole = 1 if spent < budget else max(budget / wanted, 1 / EPOCHS)
        due = max(spent / digit, LEAST_GAIN * whole) if batch else 0
        credit = min(credit + gained - due, PATIENCE)
        quick = credit > -PATIENCE and gap > 0
        yield offer, quick
        if not quick:
            return
        if gap <= hope * value and hope > tolerance:
            aim, hope = AIM * tolerance, tolerance
        elif spent < budget:  # Its own estimate was too hopeful.
            aim *= AIM
        if not small.little and (rough or spent >= budget):  # θ has gathered float32's rounding.
            ascent.refresh()
        least, total, weights = min(least, gap), total + spent, number(iterate.theta)
        rough = gap > ROUGH * value


def _digit(small: Subproblem, alpha: Array, weights: int, rough: bool) -> float:
    """About the work in which Newton's method would gain a digit, from this α."""
    curved = number(on_kinks(alpha))
    # Where more margins are on a kink than there are weights, it needs fewer.
    curved = min(curved, max(curved // 2, weights))
    return STEPS_PER_DIGIT * (ROUGH_STEPS if rough else 1) * newton_system.step_cost(small, curved)
