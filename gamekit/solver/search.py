"""The outer loop: choose a working set, improve on that, certify on all the data, repeat."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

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
from gamekit.solver.inner import ascent, newton
from gamekit.solver.inner.blas import on_one_thread
from gamekit.solver.inner.subproblem import Iterate, Offer, Reserve, Subproblem, inner, number, on_kinks
from gamekit.solver.inner.terms import Array
from gamekit.solver.problems import Problem, host
from gamekit.solver.working_set import SHORT, Layout, WorkingSet

#: A working set is left when its own gap falls to this share of the whole problem's. Once the
#: whole problem's relative gap is itself this small, the set is trusted and solved to the end.
GAIN = 0.02
#: A working set is kept if the whole problem's gap is within this factor of its own.
SUFFICIENT = 1.2
RESERVE = 3
#: A search has stalled when so many steps leave this share of its gap.
STALL, STALL_SHARE = 200, 0.9
#: A point within this relative gap is a warm start.
ROUGH = 0.5
#: A sample is solved no further than this relative gap.
SAMPLE_GAP = 0.1
#: The most steps on a sample. One that needs more says little about the whole.
SAMPLE_STEPS = 60
#: An α above this counts as 1: balancing the classes takes α = 1 a little below 1.
NEARLY_ONE = 0.9
#: The first smoothing spans at most one part in this many of the working set's band of margins.
BAND_PARTS = 5
#: The first tau, from a warm and from a cold start, whose weights say less about the attack.
WARM_TAU, COLD_TAU = 3, 0.3
#: A working set is solved to this share of the tolerance. The rest allows for rounding.
INNER_TOLERANCE = 0.9
#: A working set is left for one that would be this many times smaller.
SHRINKAGE = 2
#: The most times that a step to a working set's model is halved.
HALVINGS = 6
#: A refinement asks for a gap this many times smaller, in at most so many more steps.
FINER, FINER_STEPS = 1e3, 10

Test = Callable[[Solution], bool]


@frozen
class Goal:
    """When a search ends."""

    tolerance: float
    max_steps: int
    #: Whether the gap is within the tolerance, or small enough for the caller.
    done: Test
    #: Whether to go on for a few steps beyond the tolerance.
    refine: bool = False


class _StallDetector:
    """Tells when a gap has stopped falling."""

    def __init__(self, steps: int) -> None:
        self.gap, self.since = math.inf, steps

    def stalled(self, gap: float, steps: int) -> bool:
        if 0 < gap < STALL_SHARE * self.gap:
            self.gap, self.since = gap, steps
        return steps - self.since >= STALL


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
        self.steps, self.ascending = 0, problem.loss.kinked
        if start is not None:
            self._move_to(*start)
            curved = ((self.point.alpha > 0) & (self.point.alpha < NEARLY_ONE)).max(1)
            # An α that is spread over every term says little about which are at the margin.
            self.curved = curved & (not curved.all())

    def run(self) -> Solution:
        """Search until done, out of steps, or stalled by rounding."""
        goal, progress = self.goal, _StallDetector(0)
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
        self.ascending, ascended = self.ascending or layout.attacked, False
        small, start = evolve(sample.small, kinked=self.ascending), sample.shrink(layout.zero())
        budget = min(self.goal.max_steps, SAMPLE_STEPS)
        for offer in self._offers(small, start, SAMPLE_GAP, SAMPLE_GAP, math.inf, budget):
            # The ascent is quicker on all the terms, so it need only have got somewhere here.
            ascended |= self.ascending and offer.gap < STALL_SHARE * offer.value
            if offer.gap <= SAMPLE_GAP * offer.value:
                break
        self.ascending, rough = ascended and problem.loss.kinked, offer.iterate
        primal = starts.rescaled(problem, layout.tensor(rough.theta.reshape(-1)))
        if self.best is not None and primal.value >= self.primal.value:
            return
        alpha = problem.alpha(primal.margins)
        if problem.loss.kinked:
            alpha *= min(1.0, _typical(small, rough.alpha) * len(layout.mass) / len(sample.terms))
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
        if columns is None and (layout.attacked or not self.ascending):
            columns = self._occupied
        choice = self._choose(layout.width if columns is None else len(columns))
        reserve = None
        if before is not None and columns is None and self.ascending:
            choice, reserve = self._with_reserve(choice)
        working = WorkingSet.of(layout, choice.terms, choice.kept, choice.fixed, columns)
        working = evolve(working, small=evolve(working.small, reserve=reserve)) if reserve else working
        screened = features is not None and working.columns is not None
        if before is None or (choice.fixed is None and not screened):
            return self._descend(working, choice.band, complete=True)

        old, best = self.primal, self._descend(working, choice.band, complete=False)
        if self.goal.done(best):
            return best
        if self.primal is old:
            self.rows = 2 * len(working.terms)
            return best
        self._resize(len(working.terms), screened, failed=best.gap > before.gap / 2)
        self.primal = _backtrack(self.problem, old, self.primal)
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

    def _with_reserve(self, core: selection.Choice) -> tuple[selection.Choice, Reserve | None]:
        """Rows that are read in place cost little until they are needed, and save a new start."""
        layout = self.layout
        if core.fixed is None or layout.classes > 1 or not layout.data.compilable or layout.width < SHORT:
            return core, None
        count, outside = RESERVE * len(core.terms), np.ones(len(layout.mass), bool)
        wide = selection.nearest(layout, self._margins, self.point.alpha, self.curved, count)
        outside[core.terms] = False
        self.point = self.point._replace(alpha=np.where(outside[:, None], core.fixed, self.point.alpha))
        return wide._replace(band=core.band), Reserve(outside[wide.terms], core.band)

    def _resize(self, count: int, screened: bool, failed: bool) -> None:
        """The set grows whenever it fails, so in the end it is the whole problem."""
        misplaced = _misplaced(self._margins, self.point.alpha, self.curved)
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
        unsure, progress = complete and needs_repair(self.problem), _StallDetector(self.steps)
        # If leaving the last set brought no smaller one, this one is solved to the end.
        size = len(working.terms) * small.fixed_sum.shape[1]
        may_leave, self.left = selection.HEADROOM * size < self.left, math.inf
        start, kept = working.shrink(self.point), None
        hope = max(aim, min(early / before.upper, GAIN)) if before else aim
        for offer in self._offers(small, start, hope, aim, band, goal.max_steps - self.steps):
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
                    if goal.done(best) or not self.ascending or best.gap > SUFFICIENT * gap:
                        return best
                    early = 0.0
            elif reached or unsure or self._may_be_enough(offer):
                chosen = kept if reached else offer
                best, kept = self._certify(working.widen(chosen.iterate, self.point)), None
                if goal.done(best) and (reached or not best.within(goal.tolerance)):
                    return best
                gap = best.gap
            if small.reserve is not None and not self.ascending:
                kept = offer
                break
            if may_leave and self._could_shrink(small, offer):
                kept, self.left = offer, size
                break
            if progress.stalled(gap, self.steps) and self._limited_by_rounding(abs(value)):
                break
        if kept is None and self.best is not None:
            return self.best
        return self._certify(working.widen((kept or offer).iterate, self.point))

    def _offers(
        self, small: Subproblem, start: Iterate, hope: float, aim: float, band: float, budget: int
    ) -> Iterator[Offer]:
        """Coordinate ascent for as long as it is the quicker, and then Newton's method."""
        upper, share = math.inf, 1.0
        if self.best is not None:
            share = min(1.0, self.best.gap / self.best.upper)
        if self.ascending:
            for offer, self.ascending in ascent.batches(small, start, hope, aim):
                yield offer
                if (budget := budget - offer.steps) <= 0:
                    return
            upper = small.primal(start.theta, small.margins(start.theta))[0]
            theta = start.theta if upper < offer.value else offer.iterate.theta
            start = offer.iterate._replace(theta=theta)
            upper = min(upper, offer.value)
            share = min(1.0, abs(1 - (offer.value - offer.gap) / upper)) if upper > 0 else 1.0
        # The nearer the solution, the sharper the kinks can be from the start.
        sharpness = (share + 1e-14) ** -0.5
        sigma = _typical(small, start.alpha) * max(sharpness, BAND_PARTS / band)
        tau = sharpness * (WARM_TAU if share <= ROUGH else COLD_TAU)
        yield from on_one_thread(small, newton.stages(small, start, sigma, tau, hope, budget))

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
        if small.kinked and not self.ascending and offer.gap < GAIN * offer.value:
            rows = min(count, self._wanted(number(on_kinks(alpha)), needed))
        return SHRINKAGE * rows * needed < count * width

    def _wanted(self, curved: int, width: int) -> int:
        """How many terms the next working set should have."""
        share = len(self.curved) // selection.ASCENT_PARTS * self.ascending
        return max(share, self.rows, selection.cheap_rows(width), selection.NEIGHBOURS * curved)

    @property
    def _margins(self) -> Array:
        return host(self.primal.margins).reshape(self.point.alpha.shape)


def _typical(small: Subproblem, alpha: Array) -> float:
    """The size of the α that are not zero: far below 1 where the classes are well apart."""
    a = alpha * small.mass
    return (inner(a, alpha) + small.fixed_mass) / max(a.sum() + small.fixed_mass, 1e-300) or 1.0


def _misplaced(margins: Array, alpha: Array, curved: Array) -> int:
    """How many terms have all their α, or none, on the wrong side of a kink."""
    if alpha.shape[1] == 1:
        return number(np.where(margins < 1, alpha == 0, alpha == 1))
    nearest = margins.argmin(1)[:, None]
    inside = np.take_along_axis(margins, nearest, 1)[:, 0] < 1
    wrong = np.where(inside, np.take_along_axis(alpha, nearest, 1)[:, 0] == 0, alpha.any(1))
    return number(wrong & ~curved)


def _backtrack(problem: Problem, old: Primal, new: Primal) -> Primal:
    """Halve the step to the working set's model for as long as that lowers U on all the rows."""
    for _ in range(HALVINGS):
        theta, scores = old.theta.lerp(new.theta, 0.5), old.scores.lerp(new.scores, 0.5)
        middle = primal_point(problem, theta, scores)
        if middle.value >= new.value:
            break
        new = middle
    return new
