"""The compiled loops of coordinate ascent on the dual of the hinge loss."""

from __future__ import annotations

from gamekit.base.compiled import compiled
from gamekit.solver.inner.momentum import adapt, extrapolate, flip
from gamekit.solver.inner.row_cache import RowCache, fetch
from gamekit.solver.inner.state import ASLEEP, ROUNDING, Attack, Base, Duals, Settings
from gamekit.solver.inner.steps import extremes, step_many, step_two
from gamekit.solver.inner.terms import Array, Kinds, Rows, Terms, dot
from gamekit.solver.inner.turns import TINY, renew, take_in, turn

#: The adversary's turn takes as long as this many reads of its moves, and more on sparse rows.
TURN, SPARSE_TURN = 8, 24
#: With many classes, a margin sleeps at this share of the usual distance. Most never wake.
RIVALS = 0.25
#: Margins may sleep until the gap has fallen to this share. Then all are looked at again.
WAKING = 0.05
#: They are also woken if the gap has not halved in the time of this many looks at them all.
STALL = 3
#: The intercept swings if the classes' imbalance is more than this share of the rest of the gap.
SWING = 0.5
#: Its update is cut by this much of the momentum's share, which would otherwise multiply it.
DAMPING = 0.7
#: To wake a term takes as long as to read this many entries.
WAKE = 10
#: To stretch a model by a small share costs at most this many times that share of the value.
STRETCH = 4
#: Knuth's linear congruential generator.
MULTIPLIER, INCREMENT = 6364136223846793005, 1442695040888963407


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
    theta, queue, penalty = duals.theta, duals.queue, settings.penalty
    sparse, moves = len(rows.starts) > 0, max(kinds.shifts.size, kinds.radius.size)
    turns = moves > 0 and (sparse or attack.direction.size > 0)
    turn_cost = moves * (SPARSE_TURN if sparse else TURN)
    work = turned = gained = least = value = goal = worst = attack_gap = 0.0
    count, waking, woke, done = len(terms.row), True, False, False
    _resume(kinds, base, attack, theta, penalty, sparse)
    for r in range(count):
        _, _, high, low, _, _ = extremes(terms, duals, r)
        worst, queue[0, r] = max(worst, high - low), r
    while True:
        # Momentum comes before the adversary's turn, so that the epoch faces its answer.
        if not done:
            reads = extrapolate(rows, terms, duals, base, cache, attack, penalty, awake, count)
            work += reads * settings.read_cost + theta.size + WAKE * count
        turning = turns and (done or waking or work - turned >= turn_cost)
        if done or turning or woke or waking:
            _total(base.theta, base.change, theta)
        if done or turning:
            flip(kinds, base, attack, penalty, sparse)
        if turning:
            take_in(kinds, attack, theta, penalty, sparse)
            v, sums = attack.direction, attack.radius_sum
            attack_gap = turn(kinds.ends, settings.order, penalty, sums, v, theta, attack.work)
            turned = work = work + turn_cost
        if done:
            return work
        if turning:
            _resume(kinds, base, attack, theta, penalty, sparse)
        if woke or waking:
            value = _value(terms, duals, settings)

        # Choose who is awake, and let each take a step.
        if waking:
            count, work = len(terms.row), work + WAKE * len(terms.row)
            for place in range(count):
                queue[0, place] = place
        stale = waking and goal > 0  # The first epoch has the caller's exact losses to go by.
        if awake is None:
            count = _sleep_two(duals, count, ASLEEP / 2 if stale else worst)
        else:
            for a in range(len(awake) if waking else 0):
                awake[a] = True
            count = count if stale else _sleep_many(terms, duals, awake, count, RIVALS * worst)

        gap, worst, reads, run = 0.0, 0.0, 0, settings.run
        runs = (count + run - 1) // run
        seed = _shuffle(queue, runs, seed)
        for start in range(runs):
            for place in range(queue[1, start] * run, min((queue[1, start] + 1) * run, count)):
                r = queue[0, place]
                i = terms.row[r] if sparse else fetch(rows, terms, cache, r, count)
                if awake is None:
                    slack, violation, read = step_two(
                        rows, terms, duals, base, cache, attack, settings, r, i
                    )
                else:
                    slack, violation, read = step_many(
                        rows, terms, duals, base, cache, attack, settings, awake, r, i
                    )
                gap, worst, reads = gap + terms.mass[r] * slack, max(worst, violation), reads + read
        work += (reads + 1) * settings.read_cost

        # Estimate the gap, and decide what comes next.
        if value > 0:  # A stretched model would clear the margins that fall short.
            gap = min(gap, STRETCH * value * worst)
        imbalance = 0.0
        for k in range(len(theta)):
            excess = theta[k, -1] - duals.multiplier[k]
            imbalance += abs(excess * penalty / terms.level[0]) if excess else 0.0
        share = adapt(base.trend, imbalance > SWING * (gap + attack_gap))
        gap, aim = gap + attack_gap + imbalance, settings.tolerance * value
        if waking:  # If nothing woke, the same margins will stay asleep for longer.
            goal = max(aim / 2, gap * (WAKING if gap > 2 * goal else WAKING * WAKING), TINY)
        if waking or gap < least / 2:
            least, gained = gap, work
        done = work >= budget or (gap <= max(aim, 0.0) and (waking or not settings.checks))
        # A stall may need a term that sleeps, as when only those can balance the classes.
        stalled = worst == 0 or work - gained > STALL * len(duals.alpha) * settings.read_cost
        woke, waking = waking, gap <= goal or stalled
        # The intercept is the multiplier of the classes' balance, and this is its update.
        for k in range(len(theta)):
            excess = (theta[k, -1] - duals.multiplier[k]) * (1 if done else 1 - DAMPING * share)
            duals.multiplier[k] += excess
            theta[k, -1] += excess


@compiled(inner=True)
def _shuffle(queue: Array, count: int, seed: int) -> int:
    """Puts the numbers below `count` in queue[1], in random order. Returns the next seed."""
    for place in range(count):
        seed = seed * MULTIPLIER + INCREMENT
        other = ((seed >> 33) & 0x7FFFFFFF) * (place + 1) >> 31
        queue[1, place] = queue[1, other]
        queue[1, other] = place
    return seed


@compiled(inner=True)
def _sleep_two(duals: Duals, count: int, limit: float) -> int:
    """Keeps in the queue, of its first `count`, the terms that still have a choice to make."""
    kept = 0
    for place in range(count):
        r = duals.queue[0, kept] = duals.queue[0, place]
        alpha, loss = duals.alpha[r], duals.losses[r]
        unsettled = ((alpha > 0) | (loss >= -limit)) & ((alpha < 1) | (loss <= limit))
        kept += unsettled | (duals.velocity[r] != 0)
    return kept


@compiled(inner=True)
def _sleep_many(terms: Terms, duals: Duals, awake: Array, count: int, limit: float) -> int:
    """The same with many margins. One that sleeps has no loss until it is looked at again."""
    kept = 0
    for place in range(count):
        r = duals.queue[0, kept] = duals.queue[0, place]
        _, _, high, _, rest, _ = extremes(terms, duals, r)
        options = int(rest > ROUNDING or high <= limit)
        for a in range(terms.first[r], terms.first[r + 1]):
            moving = duals.velocity[a] != 0
            awake[a] &= moving | (duals.alpha[a] > 0) | (high - duals.losses[a] <= limit)
            duals.losses[a] = duals.losses[a] if awake[a] else -ASLEEP
            options += awake[a] + moving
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
    """Brings θ's weights up to date with the steps."""
    for k in range(len(theta)):
        for j in range(theta.shape[1] - 1):
            theta[k, j] = base[k, j] + change[k, j]


@compiled(inner=True)
def _resume(
    kinds: Kinds, base: Base, attack: Attack, theta: Array, penalty: float, sparse: bool
) -> None:
    """Brings what the steps read up to date with θ and the adversary's directions."""
    for k in range(len(theta)):
        for j in range(theta.shape[1] - 1):
            base.change[k, j] = theta[k, j] - base.theta[k, j]
    renew(kinds, attack, base.theta, base.change, sparse)
    flip(kinds, base, attack, penalty, sparse)
