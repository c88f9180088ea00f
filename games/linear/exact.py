"""The solver as a game uses it: with warm starts, a last refinement and a warning."""

from __future__ import annotations

import warnings

import numpy as np
from attrs import frozen

from gamekit import ConvergenceWarning
from gamekit.base import validate
from gamekit.base.schema import stored
from gamekit.base.threads import serially
from gamekit.solver import Solution, Start, solve, without_residue
from gamekit.solver.problems import Problem

#: Simultaneous best responses come round again after four rounds.
KEPT = 4


@stored("warm starts", "signatures", "solutions")
@frozen(eq=False)
class WarmStarts:
    """Recent solutions, by the signature of the attack that each answered.

    In a cycle the useful start is the nearest earlier round, which is seldom the latest.
    """

    signatures: tuple[np.ndarray, ...] = ()
    solutions: tuple[Solution, ...] = ()

    def nearest(self, signature: np.ndarray) -> Solution | None:
        if not self.solutions:
            return None
        distances = np.linalg.norm(np.stack(self.signatures) - signature, axis=1)
        return self.solutions[int(distances.argmin())]

    def plus(self, signature: np.ndarray, solution: Solution) -> WarmStarts:
        return WarmStarts((signature, *self.signatures)[:KEPT], (solution, *self.solutions)[:KEPT])


def minimise(
    problem: Problem,
    start: Start | Solution | None,
    tolerance: float,
    max_steps: int,
    small: bool,
) -> Solution:
    """The best model. On `small` data a refinement costs next to nothing."""
    validate.positive("tolerance", tolerance)
    validate.count("max_steps", max_steps, 0)
    with serially():
        solution = solve(problem, start, tolerance=tolerance, max_steps=max_steps, refine=small)
        unchanged = not small and start is not None and solution.theta.equal(start.theta)
        if unchanged and solution.within(tolerance):
            # Otherwise a match could stand still at weights only as good as the gap's root.
            solution = solve(
                problem, solution, tolerance=tolerance, max_steps=max_steps, refine=True
            )
        solution = without_residue(problem, solution, tolerance)
    if not solution.within(tolerance):
        warnings.warn(
            f"the solver did not converge: its gap is {solution.gap:.3g}, and the tolerance asks "
            f"for {tolerance * solution.upper:.3g}. Either max_steps={max_steps} is too few, or "
            "float64 has too few digits for this tolerance on these columns",
            ConvergenceWarning,
            stacklevel=3,
        )
    return solution
