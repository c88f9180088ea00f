"""From a problem and some guesses to a certified solution."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import torch
from attrs import evolve

from gamekit.kernel import LinearLoss
from gamekit.solver import selection, starts
from gamekit.solver.certificate import Solution, Start, rounding
from gamekit.solver.conditioning import Centred, Rescaled, needs_repair
from gamekit.solver.search import Search, Test
from gamekit.solver.working_set import WorkingSet

#: The default relative gap.
TOLERANCE = 1e-6
#: The default limit on Newton steps. Most problems take 10 to 200.
MAX_STEPS = 3000
#: The mean squares, over λ, to which heavy columns are scaled in turn. The first suits a cold
#: start, the last is still short of `conditioning.HEAVY`, and most problems need two.
LIMITS = (1e4, 1e8, 1e12)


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
    narrow = WorkingSet.narrowed(problem, selection.occupied(problem))
    centred = Centred.of(narrow.problem)
    problem = centred.problem

    def done(found: Solution) -> bool:
        return (found.within(tolerance) and safe(found).within(tolerance)) or enough(found)

    def safe(found: Solution) -> Solution:
        allowance = rounding(problem, found.theta, found.upper)
        return evolve(found, lower=min(found.lower, found.upper) - allowance)

    given = [
        _to_centred(centred, _narrowed(narrow, guess)) for guess in guesses if guess is not None
    ]
    primal, dual = starts.initial_point(problem, given, done)
    if needs_repair(problem) and not done(Solution.of(primal, dual)):
        for start in _continuation(problem, tolerance, max_steps):
            primal, dual = starts.initial_point(problem, [*given, start], done)
            given = [Start(primal.theta, dual.alpha, None, dual.direction)]
            if done(Solution.of(primal, dual)):
                break
    if not done(best := Solution.of(primal, dual)):
        best = Search(problem, primal, dual, tolerance, max_steps, done).run()
    return _widened(narrow, _from_centred(centred, safe(best)))


def _continuation(problem: LinearLoss, tolerance: float, max_steps: int) -> Iterator[Start]:
    """Solutions with the heavy columns scaled down less and less, each started from the last."""
    start: Start | None = None
    tolerance /= 10  # The rest is left for the difference between the two problems.
    close = partial(Solution.within, tolerance=tolerance)
    for limit in LIMITS:
        scaled = Rescaled.of(problem, limit)
        if (scaled.factors == 1).all():
            return
        given = [] if start is None else [evolve(start, theta=start.theta / scaled.factors)]
        initial = starts.initial_point(scaled.problem, given, close)
        found = Search(scaled.problem, *initial, tolerance, max_steps, close).run()
        yield (start := Start(found.theta * scaled.factors, found.dual, None, found.direction))


def _to_centred(centred: Centred, guess: Start) -> Start:
    if centred.centre is None:
        return guess
    return evolve(guess, theta=centred.to_centred(guess.theta), scores=None)


def _from_centred(centred: Centred, found: Solution) -> Solution:
    """The solution on the given rows, with the value of its model as that has been rounded."""
    if centred.centre is None:
        return found
    theta = centred.from_centred(found.theta)
    scores = centred.problem.scores(rounded := centred.to_centred(theta))
    upper = centred.problem.value(rounded, centred.problem.margins(rounded, scores))
    return evolve(found, theta=theta, scores=scores, upper=float(upper))


def _narrowed(narrow: WorkingSet, guess: Start | Solution) -> Start:
    theta, direction = narrow.keep(guess.theta, guess.direction)
    return Start(theta, guess.dual, guess.scores, direction)


def _widened(narrow: WorkingSet, found: Solution) -> Solution:
    direction = None if found.direction is None else narrow.scatter(found.direction)
    return evolve(found, theta=narrow.model(found.theta), direction=direction)
