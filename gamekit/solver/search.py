"""The outer loop: choose a working set, improve on that, certify on all the data, repeat."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from attrs import evolve

from gamekit.solver import selection, starts
from gamekit.solver.certificate import (
    ROUNDOFF,
    Dual,
    Primal,
    Solution,
    dual_point,
    primal_point,
    rounding,
)
from gamekit.solver.conditioning import needs_repair
from gamekit.solver.goal import FINER, FINER_STEPS, STALL_SHARE, Goal, StallDetector
from gamekit.solver.inner.methods import ROUGH, Methods, typical
from gamekit.solver.inner.subproblem import (
    Iterate,
    Offer,
    Subproblem,
    number,
    on_kinks,
)
from gamekit.solver.inner.terms import Array
from gamekit.solver.problems import Problem, host
from gamekit.solver.working_set import Layout, WorkingSet

#: A working set is left when its own gap falls to this share of the whole problem's. Once the
#: whole problem's relative gap is itself this small, the set is trusted and solved to the end.
GAIN = 0.02
#: A working set is kept if the whole problem's gap is within this factor of its own.
SUFFICIENT = 1.2
#: It lacks something if that gap is this many times its own.
WANTING = 10
#: A sample is solved no further than this relative gap.
SAMPLE_GAP = 0.1
#: The most steps on a sample. One that needs more says little about the whole.
SAMPLE_STEPS = 60
#: An α above this counts as 1: balancing the classes takes α = 1 a little below 1.
NEARLY_ONE = 0.9
#: A working set is solved to this share of the tolerance. The rest allows for rounding.
INNER_TOLERANCE = 0.9
#: A working set is left for one that would be this many times smaller.
SHRINKAGE = 2


class Search:
    """The current point of the search, and the best bounds met so far."""

    primal: Primal
    dual: Dual

    def __init__(self, problem: Problem, start: tuple[Primal, Dual] | None, goal: Goal) -> None:
        self.problem, self.layout, self.goal = problem, Layout.of(problem), goal
        self.point, self.curved = self.layout.zero(), np.zeros(len(self.layout.mass), bool)
        self.best: Solution | None = None
        self.rows = self.spare = 0  # The fewest terms, and unused features, of a working set.
        self.doubted = 0  # The same for the first set after a sample.
        self.left = math.inf  # The size of the last working set, if it was left for a smaller one.
        self.steps, self.methods = 0, Methods(problem.loss.kinked)
        if start is not None:
            self._move_to(*start)
            curved = ((self.point.alpha > 0) & (self.point.alpha < NEARLY_ONE)).max(1)
            # An α that is spread over every term says little about which are at the margin.
            self.curved = curved & (not curved.all())

    def run(self) -> Solution:
        """Search until done, out of steps, or stalled by rounding."""
        goal, progress = self.goal, StallDetector(0)
        if goal.max_steps == 0:
            return self.best or self._certify(self.point)
        if self.best is None or not self.best.within(ROUGH):
            self._start_from_sample()
        while not goal.done(best := self._improve()) and self.steps < goal.max_steps:
            if progress.stalled(best.gap, self.steps) and self._limited_by_rounding(best.upper):
                break
        return best

    def _move_to(self, primal: Primal, dual: Dual) -> None:
        theta, alpha, direction = self.point
        if dual.direction is not None:
            direction = self.layout.direction(dual.direction)
        theta = host(primal.theta).reshape(theta.shape)
        self.point = Iterate(theta, host(dual.alpha).reshape(alpha.shape), direction)
        self._record(primal, dual)

    def _certify(self, point: Iterate) -> Solution:
        """Move to this point, and bound the value there on all the data."""
        self.point, self.curved = point, on_kinks(point.alpha).max(1)
        primal = primal_point(self.problem, self.layout.tensor(point.theta.reshape(-1)))
        return self._record(primal, dual_point(self.problem, *self.layout.duals(point)))

    def _record(self, primal: Primal, dual: Dual) -> Solution:
        self.primal, self.dual = primal, dual
        self.best = self.best.improved(primal, dual) if self.best else Solution.of(primal, dual)
        return self.best

    @cached_property
    def _noise(self) -> float:
        """The lower bound squares the error of a sum of rows, and divides it by λ."""
        squares = self.layout.data.column_squares(self.problem.p)
        return ROUNDOFF**2 * float(squares.sum()) / self.problem.lam

    @cached_property
    def _occupied(self) -> Array | None:
        return selection.occupied(self.layout)

    def _limited_by_rounding(self, value: float) -> bool:
        """Whether rounding could explain a stall. Otherwise it is a plateau, and will end."""
        theta = self.best.theta if self.best else self.layout.tensor(self.point.theta.reshape(-1))
        # Both errors are first-order estimates, so each gets a wide factor.
        error = 1e4 * self._noise + 10 * rounding(self.problem, theta, value)
        return error > self.goal.tolerance * value

    def _start_from_sample(self) -> None:
        """Move to a rough solution on a sample of the terms, if that is the better model."""
        problem, layout = self.problem, self.layout
        if (sample := selection.sample(layout)) is None:
            return
        # Under attack the hinge is far the quicker to solve, and it finds the same features.
        self.methods.ascending, ascended = self.methods.ascending or layout.attacked, False
        small = evolve(sample.small, kinked=self.methods.ascending)
        start = sample.shrink(layout.zero())
        budget, gaps = min(self.goal.max_steps, SAMPLE_STEPS), (self._share, SAMPLE_GAP, SAMPLE_GAP)
        for offer in self.methods.offers(small, start, gaps, math.inf, budget):
            # The ascent is quicker on all the terms, so it need only have got somewhere here.
            ascended |= self.methods.ascending and offer.gap < STALL_SHARE * offer.value
            if offer.gap <= SAMPLE_GAP * offer.value:
                break
        self.methods.ascending, rough = ascended and problem.loss.kinked, offer.iterate
        primal = starts.rescaled(problem, layout.tensor(rough.theta.reshape(-1)))
        if self.best is not None and primal.value >= self.primal.value:
            return
        alpha = problem.alpha(primal.margins)
        if problem.loss.kinked:
            alpha *= min(1.0, typical(small, rough.alpha) * len(layout.mass) / len(sample.terms))
        direction = layout.duals(self.point._replace(direction=rough.direction))[1]
        self._move_to(primal, dual_point(problem, alpha, direction))
        self.point = self.point._replace(direction=rough.direction)
        self.curved[:] = False
        gap = 1 - self.dual.value / primal.value
        self.doubted = selection.in_doubt(self.point, len(sample.terms), gap)

    def _improve(self) -> Solution:
        """Solve one working set, and certify its answer on the whole problem."""
        layout, before, features = self.layout, self.best, None
        if before is not None and selection.screens(layout):
            features = selection.features(self.problem, self.point.theta, self.dual, self.spare)
        columns = features
        if columns is None and (layout.attacked or not self.methods.ascending):
            columns = self._occupied
        choice = self._choose(layout.width if columns is None else len(columns))
        count = len(choice.terms)
        if before is not None and columns is None and self.methods.ascending:
            seen = self._margins, self.point.alpha, self.curved
            choice = selection.with_reserve(layout, *seen, choice)
        terms, kept, fixed, _, reserve = choice
        working = WorkingSet.of(layout, terms, kept, fixed, columns, reserve=reserve)
        screened = features is not None and working.columns is not None
        if before is None or (choice.fixed is None and not screened):
            return self._descend(working, choice.band, complete=True)

        old, best = self.primal, self._descend(working, choice.band, complete=False)
        if self.goal.done(best):
            return best
        if self.primal is old:
            self.rows = 2 * count
            return best
        self._resize(count, screened, failed=best.gap > before.gap / 2)
        self.primal = starts.backtracked(self.problem, old, self.primal)
        theta, alpha, direction = self.point
        if screened and self.dual.direction is not None:
            # The features that were left out take the direction that suits α best.
            direction = layout.direction(self.dual.direction).copy()
            direction[:, features] = self.point.direction[:, features]
        self.point = Iterate(host(self.primal.theta).reshape(theta.shape), alpha, direction)
        return best

    def _choose(self, width: int) -> selection.Choice:
        if self.best is None:
            return selection.everything(self.layout)
        count, self.doubted = max(self._wanted(number(self.curved), width), self.doubted), 0
        return selection.nearest(self.layout, self._margins, self.point.alpha, self.curved, count)

    def _resize(self, count: int, screened: bool, failed: bool) -> None:
        """The set grows whenever it fails, so in the end it is the whole problem."""
        misplaced = selection.misplaced(self._margins, self.point.alpha, self.curved)
        if (failed and (misplaced or not screened)) or misplaced > count // 4:
            self.rows = 2 * count
        elif not failed:
            self.rows = max(count // 2, 4 * misplaced)
        if failed:
            self.spare = max(selection.SPARE_FEATURES, 2 * self.spare)

    def _descend(self, working: WorkingSet, band: float, complete: bool) -> Solution:
        """Stay with a working set for as long as that pays, and certify where it has led."""
        small, goal, before = working.small, self.goal, self.best
        tolerance = INNER_TOLERANCE * goal.tolerance
        aim, last_step = tolerance / FINER if goal.refine else tolerance, goal.max_steps
        early = 0.0 if complete or before is None or before.within(GAIN) else GAIN * before.gap
        # Whether α can be repaired is for the certificate to say.
        unsure, progress = complete and needs_repair(self.problem), StallDetector(self.steps)
        # If leaving the last set brought no smaller one, this one is not left so soon.
        size = len(working.terms) * small.fixed_sum.shape[1]
        may_leave, self.left = selection.HEADROOM * size < self.left, math.inf
        start, kept, ascending = working.shrink(self.point), None, self.methods.ascending
        hope = max(aim, min(early / before.upper, GAIN)) if before else aim
        gaps, budget = (self._share, hope, aim), goal.max_steps - self.steps
        for offer in self.methods.offers(small, start, gaps, band, budget):
            _, value, gap, steps = offer
            self.steps += steps
            kept = offer if kept is None or not kept.gap < gap else kept
            if gap <= tolerance * value:
                last_step = min(last_step, self.steps + FINER_STEPS)
            reached = gap <= aim * value or self.steps >= last_step
            if not complete:
                # Terms that are fixed wrongly can leave the loss with no least value at all.
                if before is not None and value < max(before.lower, 0) / 2:
                    return before
                if reached:
                    break
                if gap <= min(early, GAIN * value):
                    best, kept = self._certify(working.widen(offer.iterate, self.point)), None
                    # If the other terms add nothing to the gap, the ascent can keep its stride.
                    if goal.done(best) or not self.methods.ascending or best.gap > SUFFICIENT * gap:
                        return best
                    early = 0.0
            elif reached or unsure or self._may_be_enough(offer):
                chosen = kept if reached else offer
                best, kept = self._certify(working.widen(chosen.iterate, self.point)), None
                if goal.done(best) and (reached or not best.within(goal.tolerance)):
                    return best
                gap = best.gap
            if ascending and not self.methods.ascending and not complete:
                # The ascent may have failed for want of a term, and then a larger set will suit it.
                best, kept = self._certify(working.widen(offer.iterate, self.point)), None
                self.methods.ascending = self.primal.value - self.dual.value > WANTING * abs(gap)
                if self.methods.ascending or small.reserve is not None or goal.done(best):
                    return best
            if small.reserve is not None and not self.methods.ascending:
                kept = offer
                break
            ascending = self.methods.ascending
            if complete and before is not None and gap < GAIN * before.gap:
                self.rows, may_leave = 0, True  # The sets that failed came from a far worse model.
            if may_leave and self._could_shrink(small, offer):
                kept, self.left = offer, size
                if ascending and gap > GAIN * GAIN * value:  # Only features are to go.
                    self.rows = len(working.terms)
                break
            if progress.stalled(gap, self.steps) and self._limited_by_rounding(abs(value)):
                break
        if kept is None and self.best is not None:
            return self.best
        return self._certify(working.widen((kept or offer).iterate, self.point))

    def _may_be_enough(self, offer: Offer) -> bool:
        """Whether the caller would be content with the offer, though it is not within tolerance."""
        if self.best is None or offer.gap <= self.goal.tolerance * offer.value:
            return False
        return self.goal.done(evolve(self.best, upper=offer.value, lower=offer.value - offer.gap))

    def _could_shrink(self, small: Subproblem, offer: Offer) -> bool:
        """Whether a working set chosen now would be far quicker to work on."""
        (theta, alpha, _), count = offer.iterate, len(small.terms.row)
        width = needed = theta.shape[1] - 1
        if count * width < 4 * selection.CHEAP:
            return False
        if selection.screens(self.layout):
            used = number(np.abs(theta).max(0))
            needed = min(width, used + max(self.spare, selection.SPARE_FEATURES, used // 4))
        rows = count
        # The ascent puts terms to sleep by itself, and a rough model cannot tell which may go.
        if small.kinked and not self.methods.ascending and offer.gap < GAIN * offer.value:
            rows = min(count, self._wanted(number(on_kinks(alpha)), needed))
        return SHRINKAGE * rows * needed < count * width

    def _wanted(self, curved: int, width: int) -> int:
        """How many terms the next working set should have."""
        share = len(self.curved) // selection.ASCENT_PARTS * self.methods.ascending
        return max(share, self.rows, selection.cheap_rows(width), selection.NEIGHBOURS * curved)

    @property
    def _share(self) -> float:
        """The relative gap so far."""
        return 1.0 if self.best is None else min(1.0, self.best.gap / self.best.upper)

    @property
    def _margins(self) -> Array:
        return host(self.primal.margins).reshape(self.point.alpha.shape)
