"""From a problem and some guesses to a certified solution."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import TypeVar

import torch
from attrs import evolve
from torch import Tensor

from gamekit.base.threads import serially
from gamekit.kernel import JointLoss
from gamekit.solver import starts
from gamekit.solver.certificate import Solution, Start, rounding
from gamekit.solver.conditioning import (
    EXTREME,
    JOINT_OFFSET,
    Centred,
    Rescaled,
    needs_repair,
    without_common_shift,
)
from gamekit.solver.goal import FINER, FINER_STEPS, Goal, Test
from gamekit.solver.problems import SMALL, Problem, by_class, data, levels
from gamekit.solver.search import Search

Guess = TypeVar("Guess", bound=Start | Solution)

#: The default relative gap.
TOLERANCE = 1e-6
#: The default limit on steps. Most problems take 3 to 200.
MAX_STEPS = 3000
#: The mean squares, over λ, to which heavy columns are scaled in turn. The first suits a cold
#: start, the last is still short of `conditioning.HEAVY`, and most problems need two.
LIMITS = (1e4, 1e8, 1e12)


@torch.inference_mode()
@serially()
def solve(
    problem: Problem,
    *guesses: Start | Solution | None,
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
    enough: Test = lambda solution: False,
    refine: bool = False,
) -> Solution:
    """Minimise U until the gap is within `tolerance` of the value, or `enough` says so.

    It begins from the best of `guesses`. After `max_steps` steps, or once rounding has stopped its
    progress, it returns the best bounds that it has. A step is one of Newton's method, or a batch
    of coordinate ascent that takes about as long as a few.

    The gap is second order in the weights. To `refine` is to take a few more steps, which make
    them about as good as the value.
    """
    even, shift = without_common_shift(problem)
    if shift is not None:
        moved = [_with_shift(problem, guess, -shift) for guess in guesses if guess is not None]
        found = solve(
            even, *moved, tolerance=tolerance, max_steps=max_steps, enough=enough, refine=refine
        )
        return _with_shift(problem, found, shift)
    cheap = isinstance(problem, JointLoss) and data(problem).shape.numel() <= SMALL
    centred = Centred.of(problem, JOINT_OFFSET if cheap else EXTREME)
    problem = centred.problem

    def done(found: Solution) -> bool:
        return (found.within(tolerance) and safe(found).within(tolerance)) or enough(found)

    @lru_cache(1)
    def safe(found: Solution) -> Solution:
        allowance = rounding(problem, found.theta, found.upper)
        return evolve(found, lower=min(found.lower, found.upper) - allowance)

    given = [_to_centred(centred, guess) for guess in guesses if guess is not None]
    start = starts.initial_point(problem, given, done)
    if needs_repair(problem) and not (start and done(Solution.of(*start))):
        for guess in _continuation(problem, tolerance, max_steps):
            start = starts.initial_point(problem, [*given, guess], done)
            assert start is not None
            if done(found := Solution.of(*start)):
                break
            given = [found]
    goal = Goal(tolerance, max_steps, done, refine)
    if start is None or not done(best := Solution.of(*start)):
        best = Search(problem, start, goal).run()
    elif refine and not best.within(tolerance / FINER):
        close = partial(Solution.within, tolerance=tolerance / FINER)
        finer = Search(problem, start, Goal(tolerance / FINER, min(max_steps, FINER_STEPS), close))
        best = min(finer.run(), best, key=lambda found: safe(found).gap)
    return _from_centred(centred, safe(best))


def _continuation(problem: Problem, tolerance: float, max_steps: int) -> Iterator[Start]:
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
        if initial is None or not close(found := Solution.of(*initial)):
            found = Search(scaled.problem, initial, Goal(tolerance, max_steps, close)).run()
        yield (start := Start(found.theta * scaled.factors, found.dual, None, found.direction))


def _with_shift(problem: Problem, guess: Guess, shift: Tensor) -> Guess:
    """The same margins, once every row has been shifted by this much more."""
    models = by_class(problem, theta := guess.theta.clone())
    change = models[:, :-1] @ shift
    models[:, -1] += change
    if guess.scores is not None:
        moves = torch.outer(levels(problem), change).view(guess.scores.shape)
        guess = evolve(guess, scores=guess.scores + moves)
    return evolve(guess, theta=theta)


def _to_centred(centred: Centred, guess: Start | Solution) -> Start | Solution:
    if centred.centre is None:
        return guess
    return Start(centred.to_centred(guess.theta), guess.dual, None, guess.direction)


def _from_centred(centred: Centred, found: Solution) -> Solution:
    """The solution on the given rows, with the value of its model as that has been rounded."""
    if centred.centre is None:
        return found
    theta = centred.from_centred(found.theta)
    scores = centred.problem.scores(rounded := centred.to_centred(theta))
    upper = centred.problem.value(rounded, centred.problem.margins(rounded, scores))
    return evolve(found, theta=theta, scores=scores, upper=float(upper))
