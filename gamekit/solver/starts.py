"""Where the solver begins."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from attrs import evolve
from torch import Tensor

from gamekit.kernel import LinearLoss
from gamekit.solver.certificate import Dual, Primal, Solution, Start, dual_point, primal_point

#: A warm start whose lower bound is above this share of its upper one beats any cold start.
WARM = 0.25
#: The best multiple of a model is judged on about this many margins.
SCALE_SAMPLE = 2000
#: It is sought on grids of 13 points. Each spans about one step of the one before, each way.
SPANS = (16.0, 1.5, 1.06)


def initial_point(
    problem: LinearLoss, starts: Sequence[Start | Solution], done: Callable[[Solution], bool]
) -> tuple[Primal, Dual]:
    """The best model and the best α among the warm starts and, if they are poor, a cold one."""
    primals = [primal_point(problem, start.theta, start.scores) for start in starts]
    duals = []
    for index in sorted(range(len(starts)), key=lambda index: primals[index].value):
        if (alpha := starts[index].dual) is not None:
            duals.append(dual_point(problem, _fitted(alpha, problem), starts[index].direction))
            if done(Solution.of(*best(primals, duals))):
                return best(primals, duals)
    if duals:
        primal, dual = best(primals, duals)
        if dual.value > WARM * primal.value:
            return primal, dual
    duals.append(cold := _uniform(problem))
    primals.append(along(problem, cold.residual / problem.lam))
    return best(primals, duals)


def best(primals: list[Primal], duals: list[Dual]) -> tuple[Primal, Dual]:
    """The tightest bound on each side."""
    return min(primals, key=lambda p: p.value), max(duals, key=lambda d: d.value)


def _fitted(alpha: Tensor, problem: LinearLoss) -> Tensor:
    """α for a mixture that may have grown or shrunk: new shifts start from the mean α."""
    alpha, shifts = torch.atleast_2d(alpha), len(problem.mass)
    if len(alpha) >= shifts:
        return alpha[:shifts]
    return torch.cat([alpha, alpha.mean(0).expand(shifts - len(alpha), -1)])


def _uniform(problem: LinearLoss) -> Dual:
    """The best α that is constant within each class. The dual is a parabola along that ray."""
    top = 1.0 if problem.loss.kinked else 0.5
    full = dual_point(problem, torch.full_like(problem.mass, top))
    curvature = float(full.residual @ full.residual) / problem.lam
    dual_term = float((full.alpha * problem.mass).sum())
    if curvature <= dual_term:
        return full
    scale = dual_term / curvature
    alpha = full.alpha * scale
    value = float((problem.loss.dual_term(alpha) * problem.mass).sum()) - scale**2 * curvature / 2
    return evolve(full, alpha=alpha, residual=full.residual * scale, value=value)


def along(problem: LinearLoss, w: Tensor, dtype: torch.dtype = torch.float64) -> Primal:
    """About the best multiple of w, with an intercept halfway between the class means.

    Its value is exact only to the `dtype` in which the data is read.
    """
    theta = torch.nn.functional.pad(w, (0, 1))
    scores = problem.scores(theta.to(dtype)).double()
    if problem.intercept:
        sides = problem.by_class
        negative, positive = sides @ scores / sides.sum(1)
        theta[-1] = (negative - positive) / 2
        scores.addcmul_(problem.y, theta[-1])
    return rescaled(problem, theta, scores)


def rescaled(problem: LinearLoss, theta: Tensor, scores: Tensor | None = None) -> Primal:
    """About the best multiple of θ: a coarse grid of scales, then two finer ones."""
    scores = problem.scores(theta) if scores is None else scores
    margins, mass = problem.margins(theta, scores).view(-1), problem.mass.view(-1)
    stride = max(1, len(mass) // SCALE_SAMPLE) | 1
    margins, mass = margins[::stride].contiguous(), mass[::stride] / mass[::stride].sum()
    penalty, scale = problem.penalty(theta), theta.new_ones(())
    grid = torch.linspace(-1, 1, 13, dtype=theta.dtype, device=theta.device)
    for span in SPANS:
        scales = scale * span**grid
        values = problem.loss.value(scales[:, None] * margins) @ mass + scales.square() * penalty
        scale = scales[values.argmin()]
    return primal_point(problem, theta * scale, scores * scale)
