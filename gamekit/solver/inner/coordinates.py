"""The compiled loops of coordinate ascent on the dual of the hinge loss."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gamekit.base.compiled import compiled
from gamekit.solver.inner.row_cache import RowCache, fetch, moved_add, moved_dot
from gamekit.solver.inner.terms import Array, Kinds, Rows, Terms, dot, sparse_add, sparse_dot
from gamekit.solver.inner.turns import Attack, renew, take_in, turn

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
#: Margins may sleep until the gap has fallen to this share. Then all are looked at again.
WAKING = 0.02
#: To wake a term takes as long as to read this many entries.
WAKE = 10
#: To stretch a model by a small share costs at most this many times that share of the value.
STRETCH = 4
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
    #: Whether to look at every margin before it ends. The caller does so anyway, with threads.
    checks: bool


class Duals(NamedTuple):
    """α, and what follows from it."""

    alpha: Array  # (M,)
    theta: Array  # (K, d + 1): α's residual over the penalty, plus `multiplier` in the last column
    multiplier: Array  # (K,)
    velocity: Array  # (M,): its last change
    losses: Array  # (M,): 1 - margin, as last seen
    sizes: Array  # (M,): the squared length of each margin's moved row, as last seen
    queue: Array  # (2, R): the terms that are awake, and the order of their runs
    squares: Array  # (R,)


class Base(NamedTuple):
    """A recent model whose losses are known. Steps add up apart from it, so float32 will do."""

    theta: Array  # (K, d + 1)
    losses: Array  # (M,), under the known shifts
    change: Array  # (K, D): the weights of `Duals.theta` less these, and fresher than they are


@compiled
def ascend(
    rows: Rows,
    terms: Terms,
    kinds: Kinds,
    duals: Duals,
    base: Base,
    cache: RowCache,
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
    theta, queue, run = duals.theta, duals.queue, settings.run
    moves = max(kinds.shifts.size, kinds.radius.size)
    sparse, last, penalty = len(rows.starts) > 0, theta.shape[1] - 1, settings.penalty
    work = turned = value = aim = goal = worst = 0.0
    count, waking, momentum, before = len(terms.row), True, 0.0, np.inf
    _change(base.theta, base.change, theta)
    renew(kinds, attack, base.theta, base.change, sparse)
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
        if awake is None:
            count = _sleep_two(duals, count, ASLEEP / 2 if waking and work else worst)
        elif not (waking and work):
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
                i = terms.row[r] if sparse else fetch(rows, terms, cache, r, count)
                if awake is None:
                    slack, violation, read = _step_two(
                        rows, terms, duals, base, cache, attack, settings, momentum, r, i
                    )
                else:
                    slack, violation, read = _step_many(
                        rows, terms, duals, base, cache, attack, settings, momentum, awake, r, i
                    )
                gap, worst, reads = gap + terms.mass[r] * slack, max(worst, violation), reads + read
        work += (reads + 1) * settings.read_cost + waking * WAKE * len(terms.row)
        momentum, before = MOMENTUM if gap > SLOW * before else 0.0, gap
        if value > 0:  # A stretched model would clear the margins that fall short.
            gap = min(gap, STRETCH * value * worst)

        # The intercept is the multiplier of the classes' balance, and this is its update.
        for k in range(len(theta)):
            excess = theta[k, last] - duals.multiplier[k]
            gap += abs(excess * penalty / terms.level[0]) if excess else 0.0
            duals.multiplier[k] += excess
            theta[k, last] += excess
        stale = moves > 0 and (sparse or attack.direction.size > 0)
        ending = waking or gap <= max(goal, aim) or work >= budget
        if ending or (stale and work - turned >= TURN * moves):
            _total(base.theta, base.change, theta)
            if stale:
                take_in(kinds, attack, theta, penalty, sparse)
                v, sums = attack.direction, attack.radius_sum
                gap += turn(kinds.ends, settings.order, penalty, sums, v, theta, attack.work)
                _change(base.theta, base.change, theta)
                renew(kinds, attack, base.theta, base.change, sparse)
                turned = work = work + TURN * moves
        if waking:
            value = _value(terms, duals, settings)
            aim = settings.tolerance * value
            # If nothing woke, the same margins will stay asleep for longer.
            goal = max(aim / 2, gap * (WAKING if gap > 2 * goal else WAKING * WAKING))
        if gap <= aim and (waking or not settings.checks):
            break
        # If no step was left to take, only those asleep can mend the classes' balance.
        waking = gap <= goal or worst == 0
    return work


@compiled(inner=True)
def _step_two(
    rows: Rows,
    terms: Terms,
    duals: Duals,
    base: Base,
    cache: RowCache,
    attack: Attack,
    settings: Settings,
    momentum: float,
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
    push, duals.velocity[r] = momentum * duals.velocity[r], 0.0
    if slack == 0:
        return 0.0, 0.0, 1
    pace = terms.mass[r] / settings.penalty
    duals.alpha[r] = min(max(alpha + loss / (pace * (size + level * level)) + push, 0.0), 1.0)
    duals.velocity[r] = duals.alpha[r] - alpha
    change = duals.velocity[r] * pace
    if len(rows.starts):
        sparse_add(rows, i, change * sign, w, own)
    else:
        moved_add(cache.rows, i, attack.moves, g, change, w, own, None)
    theta[0, -1] += change * level
    attack.pending[g] += change * settings.penalty
    return slack, abs(loss), 2


@compiled(inner=True)
def _step_many(
    rows: Rows,
    terms: Terms,
    duals: Duals,
    base: Base,
    cache: RowCache,
    attack: Attack,
    settings: Settings,
    momentum: float,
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
    up, down, high, low, rest, mean = _extremes(terms, duals, r)
    if not high > low:
        return 0.0, 0.0, reads
    curvature, swap = 0.0, up != ZERO and down != ZERO
    for a in (up, down):
        if a != ZERO:  # In a swap the own class gains and loses the same row, but not its moves.
            curvature += duals.sizes[a] + (
                attack.squares[terms.kind[a]] if swap else duals.sizes[a]
            )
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
        change, g, k = step if a == up else -step, terms.kind[a], terms.rival[a]
        alpha[a], duals.velocity[a] = min(alpha[a] + change, 1.0), change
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


@compiled(reorder=True)
def _total(base: Array, change: Array, theta: Array) -> None:
    for k in range(len(theta)):
        for j in range(theta.shape[1] - 1):
            theta[k, j] = base[k, j] + change[k, j]


@compiled(reorder=True)
def _change(base: Array, change: Array, theta: Array) -> None:
    for k in range(len(theta)):
        for j in range(theta.shape[1] - 1):
            change[k, j] = theta[k, j] - base[k, j]
