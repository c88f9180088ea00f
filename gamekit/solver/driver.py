"""The outer loop: certify on all the data, choose a working set, improve on that, repeat."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from gamekit.kernel import LinearLoss
from gamekit.solver import newton
from gamekit.solver.certificate import (
    Dual,
    Primal,
    Solution,
    Start,
    dual_point,
    primal_point,
)
from gamekit.solver.starts import opening
from gamekit.solver.working_set import WorkingSet

#: The default relative gap.
TOLERANCE = 1e-6
MAX_STEPS = 2000
P = newton.P
K0, S0, SUB, V, EXP = P("K0", 400), P("S0", 1), P("SUB", .02), P("V", 0), P("EXP", .5)


@torch.no_grad()
def solve(
    problem: LinearLoss,
    *starts: Start | Solution | None,
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
    enough: Callable[[Solution], bool] = lambda solution: False,
) -> Solution:
    """Minimise U until the gap is within `tolerance` of the value, or `enough` says so.

    It begins from the best of `starts`, and returns its best bounds after `max_steps` Newton steps.
    """

    def done(solution: Solution) -> bool:
        return solution.within(tolerance) or enough(solution)

    search = _Search(problem, *opening(problem, [s for s in starts if s is not None], done))
    while max_steps > 0 and not done(search.best):
        max_steps -= search.improve(tolerance, max_steps, enough)
    return search.best


class _Search:
    """The current primal and dual points, and the best bounds met so far."""

    def __init__(self, problem: LinearLoss, primal: Primal, dual: Dual) -> None:
        self.problem, self.primal, self.dual = problem, primal, dual
        self.best = Solution.of(primal, dual)
        self.alpha, self.direction = dual.alpha, dual.direction
        self.rows = int(K0)
        self.sigma: float | None = None
        self.first = True

    def improve(self, tolerance: float, max_steps: int, enough: Callable[[Solution], bool]) -> int:
        problem, before = self.problem, self.best
        working = self._choose()
        small = working.problem
        theta, alpha, direction = working.shrink(self.primal.theta, self.alpha, self.direction)
        a = alpha * small.mass
        typical = float((a * alpha).sum() / a.sum().clamp(min=1e-300)) or 1.0
        sigma = S0 * typical / min(1.0, before.gap / before.upper) ** EXP
        whole = working.pairs is None or (len(working.pairs) == problem.mass.numel() and working.columns is None)
        if working.pairs is None and self.sigma is not None:
            sigma = self.sigma
        spent = 0
        for theta, alpha, direction, sigma, steps in newton.stages(small, theta, alpha, direction, sigma):
            spent += steps
            primal, dual = primal_point(small, theta), dual_point(small, alpha, direction)
            upper, lower = primal.value, dual.value
            if V: print(f"    steps {steps} free {newton.LOG[-1]} sigma {sigma:.1e} up {upper:.8g} gap {upper-lower:.2e}")
            goal = max(tolerance * upper / 2, SUB * min(before.gap, upper) if not whole or working.pairs is None else 0)
            if upper - lower <= goal or spent >= max_steps or enough(Solution.of(primal, dual)) and whole:
                break
        self.sigma = sigma if working.pairs is None else None
        theta, self.alpha = working.expand(primal.theta, alpha, problem.z.shape[1])
        if working.pairs is not None:
            dual = dual_point(problem, self.alpha, direction if working.columns is None else None)
            primal = primal_point(problem, theta)
        self.dual = dual
        if direction is not None:
            self.direction = direction if working.columns is None else dual.direction.index_put((working.columns,), direction)
        margins = primal.margins
        missed = int(((margins < 1) & (self.alpha == 0) | (margins > 1) & (self.alpha == 1)).sum())
        # Go only as far towards the new model as the whole data set approves.
        t, new = 1.0, primal.value
        while t > 0.01 and not whole:
            middle = primal_point(problem, self.primal.theta.lerp(primal.theta, 0.5), self.primal.scores.lerp(primal.scores, 0.5))
            if middle.value >= primal.value: break
            t, primal = t / 2, middle
        self.primal = primal
        self.best = before.improved(primal if t == 1 else None, dual)
        self.first = False
        if V: print(f"block {tuple(small.z.shape)} spent {spent} t {t} missed {missed} new {new:.6g} value {primal.value:.6g} lower {dual.value:.6g} gap {self.best.gap:.2e}")
        if missed > self.rows // 4 or self.best.gap > 0.5 * before.gap:
            self.rows *= 2
        return spent

    def _choose(self) -> WorkingSet:
        problem, margins = self.problem, self.primal.margins
        total, columns = margins.numel(), None
        distance = (margins - 1).abs_().view(-1)
        curved = ((self.alpha > 0) & (self.alpha < 1)).view(-1)
        count = int(curved.sum())
        if not self.first or count < total / 2:
            distance.masked_fill_(curved, -1)
            self.rows = max(self.rows, int(1.5 * count))
        if self.rows >= 0.7 * total or not problem.loss.kinked:
            pairs = torch.arange(total, device=margins.device)
        else:
            pairs = distance.topk(self.rows, largest=False, sorted=False).indices
        threat = problem.threat
        if threat.reach is not None and threat.norm.separable:
            room = threat.room((self.alpha * problem.mass)[0])
            used = self.primal.theta[:-1] != 0
            excess = (self.dual.residual.abs() / room).nan_to_num(0) + self.direction.abs()
            excess.masked_fill_(used, torch.inf)
            count = int(used.sum())
            wanted = count + max(32, min(count // 2, 2*int((excess > 1).sum()) - 2*count + 16))
            if wanted < 0.8 * len(used):
                columns = excess.topk(wanted, sorted=False).indices
        return WorkingSet.of(problem, pairs, margins < 1, columns)
