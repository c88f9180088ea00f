"""The steps of coordinate ascent: the best α for one term, while the others stand still."""

from __future__ import annotations

import numpy as np

from gamekit.base.compiled import compiled
from gamekit.solver.inner.momentum import note
from gamekit.solver.inner.row_cache import RowCache, moved_add, moved_dot
from gamekit.solver.inner.state import ROUNDING, Attack, Base, Duals, Settings
from gamekit.solver.inner.terms import Array, Rows, Terms, sparse_add, sparse_dot

#: In place of a margin: the loss of zero, which holds what a term's α leaves of 1.
ZERO = -1


@compiled(inner=True)
def step_two(
    rows: Rows,
    terms: Terms,
    duals: Duals,
    base: Base,
    cache: RowCache,
    attack: Attack,
    settings: Settings,
    term: int,
    i: int,
) -> tuple[float, float, int]:
    """The best α for a term with one margin. Its row is the i-th of the cache, or of sparse `rows`.

    Returns what it owed to the gap, how far its loss was from the kink, and the rows read.
    """
    r, theta, w, own = np.uint64(term), duals.theta, base.change, terms.own[term]
    g, sign, level, alpha = terms.kind[r], terms.sign[r], terms.level[r], duals.alpha[r]
    loss = base.losses[r] + attack.drop[g] - level * (theta[0, -1] - base.theta[0, -1])
    if len(rows.starts):
        margin = sign * sparse_dot(rows, i, w, own) + _deferred(attack, settings, g)
        size = duals.squares[r] + attack.squares[g]
    else:
        margin, size = moved_dot(cache.rows, i, attack.moves, g, w, own, None)
    loss -= margin
    duals.losses[r], slack = loss, max(loss, 0.0) - alpha * loss
    if slack == 0:
        return 0.0, 0.0, 1
    pace, size = terms.mass[r] / settings.penalty, size + level * level
    duals.alpha[r] = min(max(alpha + loss / (pace * size), 0.0), 1.0)
    duals.velocity[r] += duals.alpha[r] - alpha
    change = (duals.alpha[r] - alpha) * pace
    if len(rows.starts):
        sparse_add(rows, i, change * sign, w, own)
    else:
        moved_add(cache.rows, i, attack.moves, g, change, w, own, None)
    theta[0, -1] += change * level
    attack.pending[g] += change * settings.penalty
    attack.velocity[g] += change * settings.penalty
    note(base.trend, change, duals.velocity[r] * pace, size)
    return slack, abs(loss), 2


@compiled(inner=True)
def step_many(
    rows: Rows,
    terms: Terms,
    duals: Duals,
    base: Base,
    cache: RowCache,
    attack: Attack,
    settings: Settings,
    awake: Array,
    r: int,
    i: int,
) -> tuple[float, float, int]:
    """The same with many margins: α moves from the one of least loss to the one of most."""
    alpha, theta, w, reads = duals.alpha, duals.theta, base.change, 0
    level, own, sparse = terms.level[r], terms.own[r], len(rows.starts) > 0
    pace = terms.mass[r] / settings.penalty
    score = sparse_dot(rows, i, w, own) if sparse else 0.0
    lead = theta[own, -1] - base.theta[own, -1]
    for a in range(terms.first[r], terms.first[r + 1]):
        if awake[a]:
            k, g = terms.rival[a], terms.kind[a]
            if sparse:
                margin = score - sparse_dot(rows, i, w, k) + _deferred(attack, settings, g)
                size = duals.squares[r] + attack.squares[g]
            else:
                margin, size = moved_dot(cache.rows, i, attack.moves, g, w, own, k)
            margin += level * (lead - (theta[k, -1] - base.theta[k, -1]))
            duals.losses[a], reads = base.losses[a] + attack.drop[g] - margin, reads + 1
            duals.sizes[a] = size + level * level
    up, down, high, low, rest, mean = extremes(terms, duals, r)
    if not high > low:
        return 0.0, 0.0, reads
    curvature, swap = 0.0, up != ZERO and down != ZERO
    for a in (up, down):
        if a != ZERO:  # In a swap the own class gains and loses the same row, but not its moves.
            curvature += duals.sizes[a] + (
                attack.squares[terms.kind[a]] if swap else duals.sizes[a]
            )
    step = (high - low) / (pace * curvature)
    step = max(
        min(rest if down == ZERO else alpha[down], step), -(rest if up == ZERO else alpha[up])
    )
    for a in (up, down):
        if a == ZERO:
            continue
        change, g, k = step if a == up else -step, terms.kind[a], terms.rival[a]
        alpha[a] = min(alpha[a] + change, 1.0)
        duals.velocity[a] += change
        note(base.trend, change * pace, duals.velocity[a] * pace, duals.sizes[a])
        attack.velocity[g] += change * terms.mass[r]
        attack.pending[g] += change * terms.mass[r]
        theta[own, -1] += change * pace * level
        theta[k, -1] -= change * pace * level
        if sparse:
            sparse_add(rows, i, -change * pace, w, k)
            if not swap:
                sparse_add(rows, i, change * pace, w, own)
        else:
            moved_add(cache.rows, i, attack.moves, g, change * pace, w, own, k)
        reads += 1
    return high - mean, high - low, reads


@compiled(inner=True)
def _deferred(attack: Attack, settings: Settings, g: int) -> float:
    """About what a kind's margins would gain if its pending move were in θ."""
    return attack.pending[g] * attack.squares[g] * settings.stiffness


@compiled(inner=True)
def extremes(terms: Terms, duals: Duals, r: int) -> tuple[int, int, float, float, float, float]:
    """A term's margin of most loss and that of least among those with α, and the two losses.

    Then what its α leaves of 1, and its mean loss under α.
    """
    up, down, high, low, rest, mean = ZERO, ZERO, 0.0, np.inf, 1.0, 0.0
    for a in range(terms.first[r], terms.first[r + 1]):
        alpha, loss = duals.alpha[a], duals.losses[a]
        rest, mean = rest - alpha, mean + alpha * loss
        if loss > high:
            up, high = a, loss
        if alpha > 0 and loss < low:
            down, low = a, loss
    if rest > ROUNDING and low >= 0:
        down, low = ZERO, 0.0
    return up, down, high, low, rest, mean
