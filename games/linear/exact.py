"""The solver as a game uses it: with warm starts, a last refinement and a warning."""

from __future__ import annotations

import warnings

import numpy as np
from attrs import frozen
from torch import Tensor

from gamekit import ConvergenceWarning
from gamekit.base import validate
from gamekit.base.schema import stored
from gamekit.kernel import LinearLoss, Threat
from gamekit.solver import Solution, Start, solve, without_residue

#: The last refinement asks for a gap this many times smaller, in at most so many Newton steps.
FINER, FINER_STEPS = 1e3, 10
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
    problem: LinearLoss,
    start: Start | Solution | None,
    tolerance: float,
    max_steps: int,
    small: bool,
) -> Solution:
    """The best model. On `small` data a refinement costs next to nothing."""
    validate.positive("tolerance", tolerance)
    validate.count("max_steps", max_steps, 0)
    solution = solve(problem, start, tolerance=tolerance, max_steps=max_steps)
    unchanged = start is not None and solution.theta.equal(start.theta)
    if solution.within(tolerance) and (small or unchanged):
        # The gap is second order in w. Where a few more steps are cheap, or a warm start has
        # passed unchanged, they make the weights about as good as the value.
        steps = min(max_steps, FINER_STEPS)
        finer = solve(problem, solution, tolerance=tolerance / FINER, max_steps=steps)
        solution = min(finer, solution, key=lambda found: found.gap)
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


def equilibrium_shift(worst: Threat, solution: Solution) -> Tensor:
    """u* = Π(m), (d,) or (n, d): the attack that comes with the dual of the worst-case loss."""
    if worst.radius is None or solution.direction is None:
        return solution.theta.new_zeros(len(solution.theta) - 1)
    moved = worst.radius * solution.direction
    return moved[0] if worst.shifts is None else moved.add_(worst.shifts[0])
