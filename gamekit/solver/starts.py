"""Where the solver begins, at first and after each working set."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gamekit.kernel import JointLoss
from gamekit.solver.certificate import Dual, Primal, Solution, Start, dual_point, primal_point
from gamekit.solver.problems import Problem

#: The best multiple of a model is judged on about this many margins.
SCALE_SAMPLE = 2000
#: It is sought on grids of 13 points. Each spans about one step of the one before, each way.
SPANS = (16.0, 1.5, 1.06)
#: The most times that a step to a working set's model is halved.
HALVINGS = 6


def initial_point(
    problem: Problem, starts: Sequence[Start | Solution], done: Callable[[Solution], bool]
) -> tuple[Primal, Dual] | None:
    """The best model and the best α among the warm starts, or None if there are none."""
    if not starts:
        return None
    primals = [primal_point(problem, start.theta, start.scores) for start in starts]
    order = sorted(range(len(starts)), key=lambda index: primals[index].value)
    primal, best = primals[order[0]], None
    for start in (starts[index] for index in order):
        if start.dual is None:
            continue
        direction = start.direction
        if (
            direction is None
            and isinstance(problem, JointLoss)
            and problem.threat.radius is not None
        ):
            direction = problem.worst_directions(problem.unflatten(start.theta)[:, :-1])
        dual = dual_point(problem, _fitted(start.dual, primal.margins.shape), direction)
        best = dual if best is None or dual.value > best.value else best
        if done(Solution.of(primal, best)):
            break
    return primal, best or dual_point(problem, torch.zeros_like(primal.margins))


def _fitted(alpha: Tensor, shape: torch.Size) -> Tensor:
    """α for a mixture that may have grown or shrunk: new shifts start from the mean α."""
    alpha = alpha.reshape(-1, *shape[1:])
    if len(alpha) >= shape[0]:
        return alpha[: shape[0]]
    return torch.cat([alpha, alpha.mean(0).expand(shape[0] - len(alpha), *shape[1:])])


def rescaled(problem: Problem, theta: Tensor, scores: Tensor | None = None) -> Primal:
    """About the best multiple of θ: a coarse grid of scales, then two finer ones."""
    scores = problem.scores(theta) if scores is None else scores
    margins, mass = problem.margins(theta, scores).flatten(0, 1), problem.mass.view(-1)
    stride = max(1, len(mass) // SCALE_SAMPLE) | 1
    margins, mass = margins[::stride].contiguous(), mass[::stride] / mass[::stride].sum()
    penalty, scale = problem.penalty(theta), theta.new_ones(())
    grid = torch.linspace(-1, 1, 13, dtype=theta.dtype, device=theta.device)
    for span in SPANS:
        scales = scale * span**grid
        losses = problem.losses(scales.view(-1, *[1] * margins.ndim) * margins)
        values = losses @ mass + scales.square() * penalty
        scale = scales[values.argmin()]
    return primal_point(problem, theta * scale, scores * scale)


def backtracked(problem: Problem, old: Primal, new: Primal) -> Primal:
    """Halve the step to the working set's model for as long as that lowers U on all the rows."""
    for _ in range(HALVINGS):
        theta, scores = old.theta.lerp(new.theta, 0.5), old.scores.lerp(new.scores, 0.5)
        middle = primal_point(problem, theta, scores)
        if middle.value >= new.value:
            break
        new = middle
    return new
