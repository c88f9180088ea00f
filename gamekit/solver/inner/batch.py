"""The state of coordinate ascent on a working set, and one batch of its epochs."""

from __future__ import annotations

import math

import numpy as np

from gamekit.solver.inner import balls
from gamekit.solver.inner.coordinates import ascend
from gamekit.solver.inner.row_cache import RowCache, aligned
from gamekit.solver.inner.smoothed import FULL
from gamekit.solver.inner.state import ASLEEP, ROUNDING, Attack, Base, Duals, Settings
from gamekit.solver.inner.subproblem import BALANCING, Iterate, Offer, Subproblem, inner, number
from gamekit.solver.inner.terms import Array, moments

#: The intercept acts as a constant feature with this share of a row's mean squared length.
LEVEL = 0.05
#: Under a strong penalty it is longer, so that one term can move the intercept this far, but no
#: more than the second number of times a row's.
REACH, LONGEST_LEVEL = 0.02, 10
#: Rows are centred on the mean of about this many entries, in at least the second many rows, if
#: that is the third number of times as long as their noise would make it.
CENTRE_ENTRIES, CENTRE_ROWS, SIGNIFICANT = 2**16, 32, 2
#: A run of terms has about this many entries, in a working set too large for the cache.
RUN, CACHED = 4096, 2**19
#: To read a row takes as long as this many more entries.
VISIT = 150
#: An entry of the row cache takes this share of the time of one of the data: with two classes, and
#: with many.
DENSE = (0.45, 0.8)
#: The row cache has at most this many bytes at first, and later the second number of times what
#: the moving rows need.
FIRST_ROOM, GROWTH = 12 * 2**20, 1.5
#: A stretched margin passes 1 by this much, which is more than its rounding.
CLEARANCE = 1e-12
#: Float32 has the range for squared lengths and penalties within this factor of 1.
SINGLE_RANGE = 1e12


class Ascent:
    """It works on centred rows, with a constant feature of size `level` for the intercept."""

    def __init__(self, small: Subproblem, start: Iterate) -> None:
        self.small, self.dtype = small, _precision(small)
        (classes, width), count = start.theta[:, :-1].shape, len(small.terms.row)
        self.centre, self.level = _constant_feature(small) if small.intercept else (None, 1.0)
        self.terms = small.terms._replace(level=small.terms.level * self.level)
        #: The work of one read of a row.
        self.read = VISIT + small.row_cost * (1 if small.sparse else DENSE[classes > 1])
        #: And about that of an epoch, in which half the rows take a step.
        self.epoch = 1.5 * len(start.alpha) * self.read

        kinds, attacked = len(small.kinds.pair), start.direction.shape[1]
        if small.sparse:
            moves = np.zeros((kinds, max(small.kinds.shifts.shape[1], attacked)), self.dtype)
            self.cache = RowCache.of(0, np.empty(0), self.dtype, 0)
        else:
            moves = aligned(kinds, width, self.dtype)
            centre = np.zeros(width) if self.centre is None else self.centre / self.level
            self.cache = RowCache.of(count, centre, self.dtype, min(small.room, FIRST_ROOM))
        sums, work = np.empty(start.direction.shape), np.empty((3, attacked))
        self.attack = Attack(start.direction.copy(), sums, work, moves, *np.zeros((4, kinds)))

        intercept = start.theta[:, -1]
        if self.centre is not None:
            intercept = intercept + start.theta[:, :-1] @ self.centre
        alpha, queue = start.alpha.copy(), np.zeros((2, count), np.int64)
        if (reserve := small.reserve) is not None:
            np.copyto(alpha, reserve.alpha, where=reserve.terms)
        theta, multiplier = np.empty(start.theta.shape), intercept / self.level
        velocity, losses, sizes = np.zeros((3, len(alpha)))
        squares = small.row_squares
        self.duals = Duals(alpha, theta, multiplier, velocity, losses, sizes, queue, squares)
        changes, trend = aligned(2 * classes, width, self.dtype), np.zeros(6)
        self.base = Base(
            np.zeros(theta.shape), np.ones(len(alpha)), changes[:classes], changes[classes:], trend
        )
        self.awake = None if classes == 1 else np.empty(len(alpha), bool)
        self.dormant = None if reserve is None else reserve.terms.copy()
        self._set_aside()
        self.refresh()

    def refresh(self) -> None:
        """Compute θ afresh from α and the adversary's directions."""
        small, duals, attack, theta = self.small, self.duals, self.attack, self.duals.theta
        a, theta[:] = duals.alpha * small.mass, small.fixed_sum
        if a.any():
            theta += small.row_sum(a, small.kinds.shifts)
        if small.attacked:
            attack.radius_sum[:] = small.fixed_radius
            balls.radius_sums(small.kinds, small.by_kind(a), attack.radius_sum)
            theta[:, :-1] -= small.spread(attack.radius_sum * attack.direction)
        theta /= small.penalty
        if self.centre is not None:
            theta[:, :-1] -= theta[:, -1:] * self.centre
        theta[:, -1] = duals.multiplier + theta[:, -1] * self.level

    def run(self, tolerance: float, budget: float, seed: int) -> float:
        """Epochs, until the gap seems within the tolerance or the work reaches the budget."""
        small, classes = self.small, len(self.duals.theta)
        if seed and not small.sparse:
            self._fit_cache()
        run = max(1, int(RUN / self.read)) if self.epoch > CACHED else 1
        stiffness = min(classes, 2) * len(small.kinds.pair) / classes / small.penalty
        problem = small.penalty, small.order, small.fixed_mass
        settings = Settings(*problem, self.read, stiffness, run, tolerance, small.little)
        state = self.duals, self.base, self.cache, self.attack
        return ascend(
            small.rows, self.terms, small.kinds, *state, settings, self.awake, budget, seed
        )

    def offer(self) -> Offer:
        """The model so far, judged on the exact rows. It is the base of the next batch."""
        small, duals, attack, base = self.small, self.duals, self.attack, self.base
        model, distance = duals.theta.copy(), 0.0
        w, model[:, -1] = model[:, :-1], duals.multiplier * self.level
        # A row that came and went leaves its rounding in the weights.
        sizes = np.abs(w)
        w *= sizes >= ROUNDING * sizes.max()
        if len(model) > 1 and small.attacked:
            inside = balls.interior(small.order, attack.direction) & (attack.radius_sum > 0)
            balls.fuse(small.kinds.ends, inside, model, np.empty(len(model), np.int64))
            distance = float(np.square(w - duals.theta[:, :-1]).sum())
        base.theta[:, :-1], base.theta[:, -1] = w, duals.multiplier
        if self.centre is not None:
            model[:, -1] -= w @ self.centre
        shifted = small.margins(model)
        value, margins = small.primal(model, shifted)
        base.losses[:], duals.losses[:] = 1 - shifted, 1 - margins
        self._set_aside()

        imbalance = float(np.abs(duals.theta[:, -1] - duals.multiplier).sum()) / self.level
        lower = small.lagrangian(model, shifted, duals.alpha, attack.radius_sum * attack.direction)
        lower -= small.penalty * (distance / 2 + BALANCING * imbalance)
        if (stretch := _stretch(small, duals.alpha, margins, value - lower, value)) > 1:
            stretched = small.primal(longer := model * stretch, shifted * stretch)[0]
            model, value = (longer, stretched) if stretched < value else (model, value)
        iterate = Iterate(model, duals.alpha.copy(), attack.direction.copy())
        return Offer(iterate, value, value - lower, 1)

    def _fit_cache(self) -> None:
        """A long ascent gets room for the rows that are still moving."""
        small, cache = self.small, self.cache
        moving = np.logical_or.reduceat(self.duals.velocity != 0, small.terms.first[:-1])
        room = min(small.room, int(GROWTH * number(moving) * cache.rows.strides[0]))
        if len(cache.rows) <= len(moving) and room > cache.rows.nbytes * math.sqrt(GROWTH):
            self.cache = RowCache.of(len(moving), cache.centre, self.dtype, room)

    def _set_aside(self) -> None:
        """The reserve sleeps through a batch, but for the terms that have come near the kink."""
        if self.dormant is None or (reserve := self.small.reserve) is None:
            return
        losses, sides = self.duals.losses, np.where(self.duals.alpha > 0, 1.0, -1.0)
        if losses.any():
            self.dormant &= sides * losses > reserve.band / 2
        np.copyto(losses, sides * ASLEEP, where=self.dormant)


def _stretch(small: Subproblem, alpha: Array, margins: Array, gap: float, value: float) -> float:
    """The factor that lifts each margin to 1 unless its α is full, if that may close the gap.

    Where the classes are well apart, α and the value are tiny beside a margin's shortfall.
    """
    if len(alpha) > len(small.terms.row):
        alpha = np.add.reduceat(alpha, small.terms.first[:-1])[small.term]
    least = float(np.where(alpha < FULL, margins, 1).min())
    return (1 + CLEARANCE) / least if 0 < least < 1 and (1 - least) * value < gap else 1.0


def _precision(small: Subproblem) -> type:
    """On little data float32 saves less than it costs in further batches."""
    if small.little:
        return np.float64
    tables = small.kinds.shifts, small.kinds.radius
    move = max(max(x.max(initial=0), -x.min(initial=0)) for x in tables)
    sizes = small.row_squares.max() + move**2, small.penalty
    return np.float32 if 1 / SINGLE_RANGE < min(sizes) <= max(sizes) < SINGLE_RANGE else np.float64


def _constant_feature(small: Subproblem) -> tuple[Array | None, float]:
    """A centre for the rows, (d,), and the size of the feature that stands for the intercept.

    What all rows share makes every step short, and the intercept can take its place.
    """
    terms, width = small.terms, small.fixed_sum.shape[1] - 1
    centre, square = None, small.row_squares.sum() / len(terms.row)
    if not small.sparse:
        mass, sums = np.zeros(len(terms.row)), np.zeros((2, width))
        some = mass[:: len(mass) // max(CENTRE_ROWS, CENTRE_ENTRIES // width) | 1]
        some[:] = 1 / len(some)
        moments(small.rows, terms._replace(mass=mass), sums)
        spread = sums[1].sum() - (shared := inner(sums[0], sums[0]))
        if shared * len(some) > SIGNIFICANT**2 * spread > 0:
            centre, square = sums[0], spread
    strong = REACH * small.penalty * len(terms.row) / terms.mass.sum()
    square = min(max(LEVEL * square, strong), LONGEST_LEVEL * square)
    # However small the rows, all the terms together must be able to move the intercept by 1.
    return centre, math.sqrt(max(square, small.penalty))
