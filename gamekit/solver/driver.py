"""From a problem and some guesses to a certified solution."""

from __future__ import annotations

import torch
from attrs import evolve

from gamekit.kernel import LinearLoss
from gamekit.solver import selection, starts
from gamekit.solver.certificate import Solution, Start, rounding
from gamekit.solver.search import Search, Test
from gamekit.solver.working_set import WorkingSet

#: The default relative gap.
TOLERANCE = 1e-6
#: The default limit on Newton steps. Most problems take 10 to 200.
MAX_STEPS = 3000


@torch.inference_mode()
def solve(
    problem: LinearLoss,
    *guesses: Start | Solution | None,
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
    enough: Test = lambda solution: False,
) -> Solution:
    """Minimise U until the gap is within `tolerance` of the value, or `enough` says so.

    It begins from the best of `guesses`. After `max_steps` Newton steps, or once rounding has
    stopped its progress, it returns the best bounds that it has.
    """

    def done(found: Solution) -> bool:
        return (found.within(tolerance) and safe(found).within(tolerance)) or enough(found)

    def safe(found: Solution) -> Solution:
        allowance = rounding(problem, found.theta, found.upper)
        return evolve(found, lower=min(found.lower, found.upper) - allowance)

    narrow = WorkingSet.narrowed(problem, selection.occupied(problem))
    problem = narrow.problem
    given = [_narrowed(narrow, guess) for guess in guesses if guess is not None]
    primal, dual = starts.opening(problem, given, done)
    if not done(best := Solution.of(primal, dual)):
        best = Search(problem, primal, dual, tolerance, max_steps, done).run()
    return _widened(narrow, safe(best))


def _narrowed(narrow: WorkingSet, guess: Start | Solution) -> Start:
    theta, direction = narrow.keep(guess.theta, guess.direction)
    return Start(theta, guess.dual, guess.scores, direction)


def _widened(narrow: WorkingSet, found: Solution) -> Solution:
    direction = None if found.direction is None else narrow.scatter(found.direction)
    return evolve(found, theta=narrow.model(found.theta), direction=direction)
