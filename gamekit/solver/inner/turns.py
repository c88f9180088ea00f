"""The adversary's turns, between the epochs of coordinate ascent."""

from __future__ import annotations

from gamekit.base.compiled import compiled
from gamekit.solver.inner.balls import difference, project, worst_drop
from gamekit.solver.inner.state import Attack
from gamekit.solver.inner.terms import NOBODY, Array, Kinds, add, dot

#: The least divisor in the adversary's step, whose square is still a normal number.
TINY = 1e-100


@compiled(inner=True)
def take_in(kinds: Kinds, attack: Attack, theta: Array, penalty: float, sparse: bool) -> None:
    """Passes the pending changes of α on to the sums of radii and, if they were deferred, to θ."""
    for g in range(len(attack.pending)):
        p, change = kinds.pair[g], attack.pending[g]
        if change != 0:
            add(kinds.radius, g, change, attack.radius_sum, p)
            for side in range(2 * sparse):
                add(attack.moves, g, (2 * side - 1) * change / penalty, theta, kinds.ends[p, side])
        attack.pending[g] = 0.0


@compiled(reorder=True)
def renew(kinds: Kinds, attack: Attack, base: Array, change: Array, sparse: bool) -> None:
    """The moves in the adversary's directions, and the drops that the base's losses leave out.

    Those are what the directions take from the base, and on sparse rows also what the moves take
    from the change since.
    """
    v, ends, moves, shifts = attack.direction, kinds.ends, attack.moves, kinds.shifts
    for g in range(len(moves)):
        p, drop = kinds.pair[g], 0.0
        for j in range(0 if v.size else shifts.shape[1]):
            moves[g, j] = shifts[g, j]
        for j in range(v.shape[1]):
            move = kinds.radius[g, j] * v[p, j]
            drop += move * difference(ends, base, p, j)
            moves[g, j] = move + shifts[g, j] if shifts.size else move
        for side in range(2 * sparse):
            drop += (1 - 2 * side) * dot(moves, g, change, ends[p, side])
        attack.drop[g] = drop
        if sparse or len(v) > 1:
            attack.squares[g] = dot(moves, g, moves, g)


@compiled(reorder=True)
def turn(
    ends: Array,
    order: float,
    penalty: float,
    radius_sum: Array,
    v: Array,
    theta: Array,
    work: Array,
) -> float:
    """Each pair's direction in turn steps towards the best for α. Returns their earlier gap."""
    gap, pace, width = 0.0, penalty / min(len(theta), 2), v.shape[1]
    for p in range(len(v) if width else 0):
        own, rival, top = ends[p, 0], ends[p, 1], TINY
        # A round ball can only be projected on in its own metric; a box, in any.
        for j in range(width if order <= 2 else 0):
            top = max(top, radius_sum[p, j])
        for j in range(width):
            size = max(radius_sum[p, j], TINY)
            reach = 1 / size if order > 2 else size / (top * top) * (size > TINY)
            work[0, j], work[1, j] = v[p, j], difference(ends, theta, p, j)
            work[2, j] = v[p, j] = v[p, j] + pace * reach * work[1, j]
        gap += worst_drop(ends, order, radius_sum, p, p, theta)
        project(order, v, v, p)
        exact = rival == NOBODY and order > 2  # A weight is then zero where v is inside the box.
        for j in range(width):
            change = (v[p, j] - work[0, j]) * radius_sum[p, j]
            gap -= radius_sum[p, j] * work[0, j] * work[1, j]
            zero = exact & (v[p, j] == work[2, j]) & (radius_sum[p, j] > TINY)
            work[0, j] = work[1, j] if zero else change / penalty
        for j in range(width):
            theta[own, j] -= work[0, j]
        for j in range(width if rival != NOBODY else 0):
            theta[rival, j] += work[0, j]
    return gap
