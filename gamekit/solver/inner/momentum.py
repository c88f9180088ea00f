"""Nesterov's acceleration of coordinate ascent: an epoch begins beyond the last one's end.

θ is linear in α, so it is carried along in one pass over the weights, without reading the rows.
Where the plain ascent needs k epochs for a digit, this needs a few times √k.
"""

from __future__ import annotations

import math

import numpy as np

from gamekit.base.compiled import compiled
from gamekit.solver.inner.row_cache import RowCache, fetch, moved_add
from gamekit.solver.inner.state import ROUNDING, Attack, Base, Duals
from gamekit.solver.inner.terms import NOBODY, Array, Kinds, Rows, Terms, add, sparse_add

#: The most of its velocity that α keeps from one epoch to the next.
MOST = 0.99
#: The random order puts noise in the steps. It loses this many times their share of the velocity.
NOISE = 0.7
#: The entries of a `trend`: this epoch's sums of step², step × velocity and velocity², the last
#: epoch's velocity², the epochs since the momentum began, and the share to keep.
STEPS, ALONG, SPEED, BEFORE, AGE, SHARE = range(6)


@compiled(inner=True)
def note(trend: Array, step: float, velocity: float, size: float) -> None:
    """Adds a step along a row of this squared `size` to the epoch's sums."""
    trend[STEPS] += step * step * size
    trend[ALONG] += step * velocity * size
    trend[SPEED] += velocity * velocity * size


@compiled(inner=True)
def adapt(trend: Array, swinging: bool) -> float:
    """After an epoch, chooses and returns the share of the velocity to keep.

    It grows as Nesterov's does, and starts again when the steps turn against the velocity. It is
    never more than suits the rate at which the velocity dies away, so quick problems get little.
    While the intercept is `swinging`, momentum would keep it so, and loses half its age.
    """
    age, share = trend[AGE] / (1 + swinging) + 1 if trend[ALONG] > 0 else 0.0, 0.0
    if age > 1:
        rate = min(math.sqrt(trend[SPEED] / trend[BEFORE]), 1.0)
        noise = NOISE * trend[STEPS] / trend[SPEED]
        share = min(min((age - 1) / (age + 2), rate / (2 - rate)), min(1 - noise, MOST))
    trend[BEFORE], trend[AGE], trend[SHARE] = trend[SPEED], age, share if share > 0 else 0.0
    trend[STEPS] = trend[ALONG] = trend[SPEED] = 0.0
    return trend[SHARE]


@compiled(inner=True)
def extrapolate(
    rows: Rows,
    terms: Terms,
    duals: Duals,
    base: Base,
    cache: RowCache,
    attack: Attack,
    penalty: float,
    awake: Array | None,
    count: int,
) -> int:
    """Moves the first `count` terms of the queue on by a share of their velocity, or as far as
    their α can go. Returns the rows read, which are those of the terms that are held back.
    """
    alpha, velocity, theta, w, reads = duals.alpha, duals.velocity, duals.theta, base.change, 0
    share = base.trend[SHARE]
    _carry(w, base.previous, share)
    for g in range(len(attack.velocity)):
        attack.velocity[g] = 0.0
    for place in range(count):
        r, taken, rest, total = np.uint64(duals.queue[0, place]), share, 1.0, 0.0
        # With one margin for each term, the compiler can drop these loops.
        start = r if awake is None else np.uint64(terms.first[r])
        stop = start + np.uint64(1) if awake is None else np.uint64(terms.first[r + np.uint64(1)])
        for a in range(start, stop):
            rest, total = rest - alpha[a], total + velocity[a]
            if alpha[a] + taken * velocity[a] < 0:
                taken = -alpha[a] / velocity[a]
        if taken * total > max(rest, 0.0) + ROUNDING:
            taken = max(rest, 0.0) / total
        for a in range(start, stop):
            if velocity[a] == 0:
                continue
            own, k, g, pace = terms.own[r], terms.rival[a], terms.kind[a], terms.mass[r] / penalty
            back, reads = (taken - share) * velocity[a] * pace, reads + (taken < share)
            if back != 0 and len(rows.starts):
                sparse_add(rows, terms.row[r], back * terms.sign[r], w, own)
                if awake is not None:
                    sparse_add(rows, terms.row[r], -back, w, k)
            elif back != 0:
                i = fetch(rows, terms, cache, duals.queue[0, place], count)
                if awake is None:
                    moved_add(cache.rows, i, attack.moves, g, back, w, own, None)
                else:
                    moved_add(cache.rows, i, attack.moves, g, back, w, own, k)
            change = velocity[a] = taken * velocity[a]
            alpha[a] = min(max(alpha[a] + change, 0.0), 1.0)
            attack.pending[g] += change * terms.mass[r]
            attack.velocity[g] += change * terms.mass[r]
            theta[own, -1] += change * pace * terms.level[r]
            if k != NOBODY:
                theta[k, -1] -= change * pace * terms.level[r]
    return reads


@compiled(reorder=True)
def _carry(change: Array, previous: Array, share: float) -> None:
    factor = change.dtype.type(share)
    for k in range(len(change)):
        for j in range(change.shape[1]):
            now = change[k, j]
            change[k, j], previous[k, j] = now + factor * (now - previous[k, j]), now


@compiled(reorder=True)
def flip(kinds: Kinds, base: Base, attack: Attack, penalty: float, sparse: bool) -> None:
    """Turns `base.previous` into the velocity's sum of unmoved rows, or back again.

    That sum stays true when the base or the adversary changes, so it is what is held at rest.
    """
    for k in range(len(base.change)):
        for j in range(base.change.shape[1]):
            base.previous[k, j] = base.change[k, j] - base.previous[k, j]
    moved = not sparse and kinds.shifts.size + kinds.radius.size > 0
    for g in range(len(attack.moves) if moved else 0):
        factor, p = attack.velocity[g] / penalty, kinds.pair[g]
        for side in range(2 if factor else 0):
            add(attack.moves, g, (1 - 2 * side) * factor, base.previous, kinds.ends[p, side])
