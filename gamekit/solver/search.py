"""The outer loop: certify on all the data, choose a working set, improve on that, repeat."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor

from gamekit.kernel import LinearLoss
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
from gamekit.solver.multipliers import stages
from gamekit.solver.working_set import Iterate, WorkingSet, fits

#: A working set is left when its own gap falls to this share of the whole problem's. Once the
#: whole problem's relative gap is itself this small, the set is trusted and solved to the end.
GAIN = 0.02
#: A search has stalled when so many Newton steps leave this share of its gap.
STALL, STALL_SHARE = 200, 0.9
#: A point within this relative gap is a warm start. A sample is solved no further than that.
ROUGH = 0.5
#: The most Newton steps on a sample. One that needs more says little about the whole.
SAMPLE_STEPS = 60
#: An α above this counts as 1: balancing the classes takes α = 1 a little below 1.
NEARLY_ONE = 0.9
#: The first smoothing spans at most one part in this many of the working set's band of margins.
BAND_PARTS = 5
#: The first tau, from a warm and from a cold start, whose weights say less about the attack.
WARM_TAU, COLD_TAU = 3, 0.3
#: A working set is solved to this share of the tolerance. The rest allows for rounding.
INNER_TOLERANCE = 0.9
#: The most times that a step to a working set's model is halved.
HALVINGS = 6

Test = Callable[[Solution], bool]


class _StallDetector:
    """Tells when a gap has stopped falling."""

    def __init__(self, steps: int) -> None:
        self.gap, self.since = math.inf, steps

    def stalled(self, gap: float, steps: int) -> bool:
        if gap < STALL_SHARE * self.gap:
            self.gap, self.since = gap, steps
        return steps - self.since >= STALL


class Search:
    """The current point of the search, and the best bounds met so far."""

    def __init__(
        self,
        problem: LinearLoss,
        primal: Primal,
        dual: Dual,
        tolerance: float,
        max_steps: int,
        done: Test,
    ) -> None:
        self.problem, self.tolerance, self.done = problem, tolerance, done
        self.primal, self.dual, self.best = primal, dual, Solution.of(primal, dual)
        self.alpha, self.direction = dual.alpha, dual.direction
        self.curved = (dual.alpha > 0) & (dual.alpha < NEARLY_ONE)
        if self.curved.sum() > self.curved.numel() / 4:
            self.curved.zero_()  # So even an α says little about which rows are at the margin.
        self.rows = self.spare = 0  # The fewest rows, and unused features, of a working set.
        self.steps, self.max_steps = 0, max_steps

    def run(self) -> Solution:
        """Search until done, out of steps, or stalled by rounding."""
        if self.max_steps > 0 and not self.best.within(ROUGH):
            self._start_from_sample()
        progress = _StallDetector(self.steps)
        while self.steps < self.max_steps and not self.done(self.best):
            if progress.stalled(self.best.gap, self.steps) and self._limited_by_rounding:
                break
            self._improve()
        return self.best

    @cached_property
    def _limited_by_rounding(self) -> bool:
        """Whether rounding could explain a stall. Otherwise it is a plateau, and will end."""
        problem, best = self.problem, self.best
        # The lower bound squares the error of a sum of rows, and divides it by λ.
        noise = ROUNDOFF**2 * float(problem.z.column_squares(problem.p).sum()) / problem.lam
        # Both errors are first-order estimates, so each gets a wide factor.
        error = 1e4 * noise + 10 * rounding(problem, best.theta, best.upper)
        return error > self.tolerance * best.upper

    def _start_from_sample(self) -> None:
        """Move to a rough solution on a sample of the rows, if that is the better model."""
        problem = self.problem
        sample = selection.sample(problem)
        if sample is None:
            return
        near = partial(Solution.within, tolerance=ROUGH)
        initial = starts.initial_point(sample, [], near)
        rough = Search(sample, *initial, ROUGH, min(self.max_steps, SAMPLE_STEPS), near).run()
        primal = starts.rescaled(problem, rough.theta)
        if primal.value >= self.primal.value:
            return
        self.alpha = problem.loss.dual(primal.margins)
        if problem.loss.kinked:
            growth = problem.mass.numel() / len(sample.y)
            self.alpha *= min(1.0, _typical(rough.dual, sample.mass) * growth)
        self.primal, self.direction = primal, rough.direction
        self.dual = dual_point(problem, self.alpha)
        self.best = self.best.improved(primal, self.dual)
        self.curved = torch.zeros_like(self.curved)
        self.rows = self.curved.numel() // selection.SAMPLING

    def _improve(self) -> None:
        """Solve one working set, and certify its answer on the whole problem."""
        problem, before = self.problem, self.best
        columns = selection.features(problem, self.primal.theta, self.dual, self.spare)
        rows = self._wanted(self.curved, columns)
        pairs, band = selection.nearest(problem, self.primal.margins, self.curved, rows)
        working = WorkingSet.of(problem, pairs, self.primal.margins < 1, columns)
        complete = len(pairs) == self.curved.numel() and columns is None
        iterate, primal, dual = self._descend(working, band, complete)

        theta, self.alpha = working.model(primal.theta), working.alpha(iterate.alpha)
        self.curved, self.direction = (self.alpha > 0) & (self.alpha < 1), iterate.direction
        if working.problem is problem:
            self.primal, self.dual = primal, dual
            self.best = before.improved(primal, dual)
            return
        primal = primal_point(problem, theta)
        self.dual = dual_point(problem, self.alpha, self.direction if columns is None else None)
        self.best = before.improved(primal, self.dual)
        if self.done(self.best):
            return
        if columns is not None and self.dual.direction is not None and self.direction is not None:
            self.direction = self.dual.direction.index_put((columns,), self.direction)
        self.primal = _backtrack(problem, self.primal, primal)
        inside = primal.margins < 1
        misplaced = int(torch.where(inside, self.alpha == 0, self.alpha == 1).sum())
        # The set grows whenever it fails, so in the end it is the whole problem.
        failed = self.best.gap > before.gap / 2
        if working.pairs is not None and (failed or misplaced > rows // 4):
            self.rows = 2 * rows
        if failed:
            self.spare = max(selection.SPARE_FEATURES, 2 * self.spare)

    def _descend(
        self, working: WorkingSet, band: float, complete: bool
    ) -> tuple[Iterate, Primal, Dual]:
        """Run stages on the working set for as long as it pays to stay with it."""
        small, best = working.problem, self.best
        start = working.shrink(Iterate(self.primal.theta, self.alpha, self.direction))
        # The nearer the solution, the sharper the kinks can be from the start.
        sharpness = min(1.0, best.gap / best.upper + 1e-14) ** -0.5
        sigma = _typical(start.alpha, small.mass) * max(sharpness, BAND_PARTS / band)
        tau = sharpness * (WARM_TAU if best.within(ROUGH) else COLD_TAU)
        gain = 0 if best.within(GAIN) else GAIN
        progress, kept = _StallDetector(self.steps), None
        for iterate, steps in stages(small, start, sigma, tau, self.max_steps - self.steps):
            self.steps += steps
            primal = primal_point(small, iterate.theta)
            dual = dual_point(small, iterate.alpha, iterate.direction, self.problem)
            bounds = Solution.of(primal, dual)
            if small is self.problem:
                # In place, every step reads all the data: leave once a working set would fit.
                leave = self.done(bounds) or self._fits(iterate.alpha, primal, dual)
            elif complete:
                leave = self.done(bounds)
            else:
                leave = bounds.gap <= gain * min(best.gap, bounds.upper)
            if leave:
                return iterate, primal, dual
            if kept is not None:
                primal, dual = starts.best([primal, kept[0]], [dual, kept[1]])
            kept = primal, dual
            if Solution.of(primal, dual).within(INNER_TOLERANCE * self.tolerance):
                break
            if (
                progress.stalled(primal.value - dual.value, self.steps)
                and self._limited_by_rounding
            ):
                break
        return Iterate(primal.theta, dual.alpha, dual.direction), primal, dual

    def _fits(self, alpha: Tensor, primal: Primal, dual: Dual) -> bool:
        columns = selection.features(self.problem, primal.theta, dual, self.spare)
        rows = self._wanted((alpha > 0) & (alpha < 1), columns)
        return rows < alpha.numel() / 2 and fits(self.problem, 2 * rows, columns)

    def _wanted(self, curved: Tensor, columns: Tensor | None) -> int:
        """How many rows the next working set should have."""
        needed = int(selection.HEADROOM * curved.sum())
        return max(self.rows, selection.cheap_rows(self.problem, columns), needed)


def _typical(alpha: Tensor, mass: Tensor) -> float:
    """The size of the α that are not zero: far below 1 where the classes are well apart."""
    a = alpha * mass
    return float((a * alpha).sum() / a.sum().clamp(min=1e-300)) or 1.0


def _backtrack(problem: LinearLoss, old: Primal, new: Primal) -> Primal:
    """Halve the step to the working set's model for as long as that lowers U on all the rows."""
    for _ in range(HALVINGS):
        theta, scores = old.theta.lerp(new.theta, 0.5), old.scores.lerp(new.scores, 0.5)
        middle = primal_point(problem, theta, scores)
        if middle.value >= new.value:
            break
        new = middle
    return new
