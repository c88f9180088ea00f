"""The compiled loops of coordinate ascent on the dual of the hinge loss."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gamekit.base.compiled import compiled
from gamekit.solver.inner.balls import difference, project, worst_drop
from gamekit.solver.inner.terms import NOBODY, Array, Kinds, Rows, Terms, add, dot, row_add, row_dot

#: In place of a margin: the loss of zero, which holds what a term's α leaves of 1.
ZERO = -1
#: Less of 1 than this is left only by rounding.
ROUNDING = 1e-14
#: The adversary's turn takes as long as this many reads of its moves.
TURN = 8
#: A margin that sleeps is taken to be this far from any loss.
ASLEEP = 1e100
#: A step repeats this share of the last, which saves about a third of the epochs. From about 0.6
#: the random order's noise grows instead.
MOMENTUM = 0.4
#: It does so only after an epoch that left this share of the gap. It would hold quicker ones back.
SLOW = 0.8
#: The least divisor in the adversary's step, whose square is still a normal number.
TINY = 1e-100
#: Margins may sleep until the gap has fallen to this share. Then all are looked at again.
WAKING = 0.02
#: Knuth's linear congruential generator.
MULTIPLIER, INCREMENT = 6364136223846793005, 1442695040888963407


class Settings(NamedTuple):
    penalty: float
    order: float  # of the adversary's norm
    fixed_mass: float
    read_cost: float  # of a row, with all that goes with it
    #: How much a deferred move is taken to change its own drop, over its squared length.
    stiffness: float
    #: Terms are shuffled in runs of this many, since memory is far quicker to read in order.
    run: int
    tolerance: float


class Duals(NamedTuple):
    """α, and what follows from it. The ascent changes all but `squares` in place."""

    alpha: Array  # (M,)
    theta: Array  # (K, d + 1): α's residual over the penalty, plus `centre` in the last column
    centre: Array  # (K,)
    velocity: Array  # (M,): its last change
    losses: Array  # (M,): 1 - margin, as last seen
    queue: Array  # (2, R): the terms that are awake, and the order of their runs
    squares: Array  # (R,)


class Attack(NamedTuple):
    """The adversary's side of the same."""

    direction: Array  # (P, d or 0)
    radius_sum: Array  # (P, d or 0)
    work: Array  # (3, d or 0)
    moves: Array  # (G, d or 0)
    squares: Array  # (G,)
    pending: Array  # (G,): the change in each kind's Σ mass α since the adversary's last turn
    drop: Array  # (G,)


@compiled
def ascend(
    rows: Rows,
    terms: Terms,
    kinds: Kinds,
    duals: Duals,
    attack: Attack,
    settings: Settings,
    awake: Array | None,
    budget: float,
    seed: int,
) -> float:
    """Epochs in random order, until the gap seems within the tolerance or the work reaches the
    `budget`. Returns the work.

    After each epoch, and before the first, margins that are further from needing a step than any
    step was long fall asleep. With many classes `awake`, (M,), marks the others. With two it is
    None, and only the code for two is compiled.

    A move is dense, so on sparse rows it stays out of θ until the adversary's turn. Meanwhile the
    drops follow it as if it were at right angles to the rows and to the other moves.
    """
    theta, queue, moves, run = duals.theta, duals.queue, attack.moves, settings.run
    sparse, last, penalty = len(rows.starts) > 0, theta.shape[1] - 1, settings.penalty
    work = turned = aim = goal = worst = 0.0
    count, waking, momentum, before = len(terms.row), True, 0.0, np.inf
    for r in range(count):
        _, _, high, low, _, _ = _extremes(terms, duals, r)
        worst = max(worst, high - low)
    while work < budget:
        if waking:
            count = len(terms.row)
            for place in range(count):
                queue[0, place] = place
            if awake is not None:
                for a in range(len(awake)):
                    awake[a] = True
        if not (waking and work):
            if awake is None:
                count = _sleep_two(duals, count, worst)
            else:
                count = _sleep_many(terms, duals, awake, count, worst)
        runs, gap, worst, reads = (count + run - 1) // run, 0.0, 0.0, 0
        for place in range(runs):
            seed = seed * MULTIPLIER + INCREMENT
            other = ((seed >> 33) & 0x7FFFFFFF) * (place + 1) >> 31
            queue[1, place] = queue[1, other]
            queue[1, other] = place * run
        for start in range(runs):
            for place in range(queue[1, start], min(queue[1, start] + run, count)):
                r = queue[0, place]
                if awake is None:
                    slack, violation, read = _step_two(
                        rows, terms, duals, attack, settings, momentum, r
                    )
                else:
                    slack, violation, read = _step_many(
                        rows, terms, duals, attack, settings, momentum, awake, r
                    )
                gap, worst, reads = gap + terms.mass[r] * slack, max(worst, violation), reads + read
        work += (reads + 1) * settings.read_cost
        momentum, before = MOMENTUM if gap > SLOW * before else 0.0, gap

        # The intercept is the multiplier of the classes' balance, and this is its update.
        for k in range(len(theta)):
            excess = theta[k, last] - duals.centre[k]
            gap += abs(excess * penalty / terms.level[0]) if excess else 0.0
            duals.centre[k] += excess
            theta[k, last] += excess
        due = work - turned >= TURN * moves.size or gap <= goal or work >= budget or waking
        if due and moves.size and (sparse or attack.direction.size):
            _take_in(kinds, attack, theta, penalty, sparse)
            v, sums = attack.direction, attack.radius_sum
            gap += turn(kinds.ends, settings.order, penalty, sums, v, theta, attack.work)
            _renew(kinds, attack, theta, sparse)
            turned = work = work + TURN * moves.size
        if waking:
            aim = settings.tolerance * _value(terms, duals, settings)
            goal = max(aim / 2, WAKING * gap)
        if gap <= aim and (waking or (awake is None and count == len(terms.row))):
            break
        # If no step was left to take, only those asleep can mend the classes' balance.
        waking = gap <= goal or worst == 0
    return work


@compiled(inner=True)
def _step_two(
    rows: Rows,
    terms: Terms,
    duals: Duals,
    attack: Attack,
    settings: Settings,
    momentum: float,
    term: int,
) -> tuple[float, float, int]:
    """The best α for a term with one margin.

    Returns what it owed to the gap, how far its loss was from the kink, and the rows read.
    """
    r, theta, moves, own = np.uint64(term), duals.theta, attack.moves, terms.own[term]
    i, sign, level, alpha = terms.row[r], terms.sign[r], terms.level[r], duals.alpha[r]
    loss = 1 - sign * row_dot(rows, i, theta, own) - level * theta[0, -1]
    g, direct = terms.kind[r], moves.size > 0 and not len(rows.starts)
    if direct:
        loss += dot(moves, g, theta, own)
    elif moves.size:
        loss += attack.drop[g] - attack.pending[g] * attack.squares[g] * settings.stiffness
    duals.losses[r], slack = loss, max(loss, 0.0) - alpha * loss
    push, duals.velocity[r] = momentum * duals.velocity[r], 0.0
    if slack == 0:
        return 0.0, 0.0, 1
    size, pace = (
        duals.squares[r] + level * level + attack.squares[g],
        terms.mass[r] / settings.penalty,
    )
    if direct:
        size = max(size - 2 * sign * row_dot(rows, i, moves, g), size * ROUNDING)
    duals.alpha[r] = min(max(alpha + loss / (pace * size) + push, 0.0), 1.0)
    duals.velocity[r] = duals.alpha[r] - alpha
    change = duals.velocity[r] * pace
    row_add(rows, i, change * sign, theta, own)
    theta[0, -1] += change * level
    attack.pending[g] += change * settings.penalty
    if direct:
        add(moves, g, -change, theta, own)
    return slack, abs(loss), 2


@compiled(inner=True)
def _step_many(
    rows: Rows,
    terms: Terms,
    duals: Duals,
    attack: Attack,
    settings: Settings,
    momentum: float,
    awake: Array,
    r: int,
) -> tuple[float, float, int]:
    """The same with many margins: α moves from the one of least loss to the one of most."""
    alpha, theta, moves, reads = duals.alpha, duals.theta, attack.moves, 1
    i, level, own = terms.row[r], terms.level[r], terms.own[r]
    direct, pace = moves.size > 0 and not len(rows.starts), terms.mass[r] / settings.penalty
    score = row_dot(rows, i, theta, own) + level * theta[own, -1]
    for a in range(terms.first[r], terms.first[r + 1]):
        if awake[a]:
            k, g = terms.rival[a], terms.kind[a]
            loss = 1 - score + row_dot(rows, i, theta, k) + level * theta[k, -1]
            if direct:
                loss += dot(moves, g, theta, own) - dot(moves, g, theta, k)
            else:
                loss += attack.drop[g] - attack.pending[g] * attack.squares[g] * settings.stiffness
            duals.losses[a], reads = loss, reads + 1
    up, down, high, low, rest, mean = _extremes(terms, duals, r)
    if not high > low:
        return 0.0, 0.0, reads
    curvature, swap = 0.0, up != ZERO and down != ZERO
    for a in (up, down):
        if a != ZERO:
            size = duals.squares[r] + level * level + attack.squares[terms.kind[a]] * (1 + swap)
            if direct:
                size = max(size - 2 * row_dot(rows, i, moves, terms.kind[a]), size * ROUNDING)
            curvature += size if swap else 2 * size
    push = -duals.velocity[down] if up == ZERO else duals.velocity[up]
    step = (high - low) / (pace * curvature) + momentum * push
    step = max(
        min(rest if down == ZERO else alpha[down], step), -(rest if up == ZERO else alpha[up])
    )
    for a in range(terms.first[r], terms.first[r + 1]):
        duals.velocity[a] = 0.0
    for a in (up, down):
        if a == ZERO:
            continue
        change, g = step if a == up else -step, terms.kind[a]
        alpha[a], duals.velocity[a] = min(alpha[a] + change, 1.0), change
        attack.pending[g] += change * terms.mass[r]
        for k in (own, terms.rival[a]):
            if k != own or not swap:  # In a swap, the own class gains and loses the same row.
                row_add(rows, i, change * pace, theta, k)
                theta[k, -1] += change * pace * level
            if direct:
                add(moves, g, -change * pace, theta, k)
            change = -change
    return high - mean, high - low, reads + 2


@compiled(inner=True)
def _extremes(terms: Terms, duals: Duals, r: int) -> tuple[int, int, float, float, float, float]:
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


@compiled(inner=True)
def _sleep_two(duals: Duals, count: int, limit: float) -> int:
    """Keeps in the queue, of its first `count`, the terms that still have a choice to make."""
    kept = 0
    for place in range(count):
        r = duals.queue[0, kept] = duals.queue[0, place]
        alpha, loss = duals.alpha[r], duals.losses[r]
        kept += ((alpha > 0) | (loss >= -limit)) & ((alpha < 1) | (loss <= limit))
    return kept


@compiled(inner=True)
def _sleep_many(terms: Terms, duals: Duals, awake: Array, count: int, limit: float) -> int:
    """The same with many margins. One that sleeps has no loss until it is looked at again."""
    kept = 0
    for place in range(count):
        r = duals.queue[0, kept] = duals.queue[0, place]
        _, _, high, _, rest, _ = _extremes(terms, duals, r)
        options = int(rest > ROUNDING or high <= limit)
        for a in range(terms.first[r], terms.first[r + 1]):
            awake[a] &= (duals.alpha[a] > 0) | (high - duals.losses[a] <= limit)
            duals.losses[a] = duals.losses[a] if awake[a] else -ASLEEP
            options += awake[a]
        kept += options > 1
    return kept


@compiled(reorder=True, inner=True)
def _value(terms: Terms, duals: Duals, settings: Settings) -> float:
    """The dual's value."""
    value, theta = settings.fixed_mass, duals.theta
    for r in range(len(terms.row)):
        for a in range(terms.first[r], terms.first[r + 1]):
            value += terms.mass[r] * duals.alpha[a]
    for k in range(len(theta)):
        value -= settings.penalty / 2 * (dot(theta, k, theta, k) - theta[k, -1] * theta[k, -1])
    return value


@compiled(inner=True)
def _take_in(kinds: Kinds, attack: Attack, theta: Array, penalty: float, sparse: bool) -> None:
    """Passes the pending changes of α on to the sums of radii and, if they were deferred, to θ."""
    moves = attack.moves
    for g in range(len(moves)):
        p, change = kinds.pair[g], attack.pending[g]
        add(kinds.radius, g, change, attack.radius_sum, p)
        for side in range(2 * sparse):
            add(moves, g, (2 * side - 1) * change / penalty, theta, kinds.ends[p, side])
        attack.pending[g] = 0.0


@compiled(inner=True)
def _renew(kinds: Kinds, attack: Attack, theta: Array, sparse: bool) -> None:
    """The moves in the adversary's new directions."""
    v, moves = attack.direction, attack.moves
    for g in range(len(moves)):
        p = kinds.pair[g]
        for j in range(v.shape[1]):
            shift = kinds.shifts[g, j] if kinds.shifts.size else 0.0
            moves[g, j] = shift + kinds.radius[g, j] * v[p, j]
        attack.squares[g], attack.drop[g] = dot(moves, g, moves, g), 0.0
        for side in range(2 * sparse):
            attack.drop[g] += (1 - 2 * side) * dot(moves, g, theta, kinds.ends[p, side])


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
