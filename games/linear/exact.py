"""The solver's answers as moves: best responses, and the equilibrium."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from gamekit import ADVERSARY, ConvergenceWarning, Equilibrium, validate
from gamekit.kernel import LinearLoss
from gamekit.solver import Solution, Start, solve, without_residue
from games.linear import admit
from games.linear.moves import LinearModel
from games.linear.warm import WarmStarts

if TYPE_CHECKING:
    from games.linear.game import LinearGame


def fit(
    game: LinearGame, attack: Any, memory: dict[str, Any], tolerance: float, max_steps: int
) -> LinearModel:
    """The best model against an attack, started from and added to the solutions in `memory`."""
    problem, signature = game.objective(attack), game.signature(ADVERSARY, attack)
    starts = memory.get("starts", WarmStarts())
    solution = _minimise(game, problem, starts.nearest(signature), tolerance, max_steps)
    memory["starts"] = starts.plus(signature, solution)
    return _model(game, problem, solution)


def equilibrium(game: LinearGame, guess: Any, tolerance: float, max_steps: int) -> Equilibrium:
    """OAT's minimiser, and the attack u* = Π(m) that comes with its dual."""
    start = None
    if guess is not None:
        model = admit.model(game, guess)
        start = Start(model.vector, model.dual)
    solution = _minimise(game, game.robust, start, tolerance, max_steps)
    threat, u = game.robust.threat, game.opening(ADVERSARY).vector
    if threat.radius is not None and solution.direction is not None:
        moved = threat.radius * solution.direction
        u = moved[0] if threat.shifts is None else moved.add_(threat.shifts[0])
    moves = admit.shift(game, u), _model(game, game.robust, solution)
    return Equilibrium(*moves, solution.gap, solution.upper, solution.within(tolerance))


def _minimise(
    game: LinearGame,
    problem: LinearLoss,
    start: Start | Solution | None,
    tolerance: float,
    max_steps: int,
) -> Solution:
    validate.positive("tolerance", tolerance)
    validate.count("max_steps", max_steps, 0)
    solution = solve(problem, start, tolerance=tolerance, max_steps=max_steps)
    unchanged = start is not None and solution.theta.equal(start.theta)
    if solution.within(tolerance) and (game.small or unchanged):
        # The gap is second order in w. Where a few more steps are cheap, or a warm start has
        # passed unchanged, they make the weights about as good as the value.
        finer = solve(problem, solution, tolerance=tolerance / 1e3, max_steps=min(max_steps, 10))
        solution = min(finer, solution, key=lambda found: found.gap)
    solution = without_residue(problem, solution, tolerance)
    if not solution.within(tolerance):
        warnings.warn(
            f"the solver did not converge: its gap is {solution.gap:.3g}, and the tolerance asks "
            f"for {tolerance * solution.upper:.3g}. Either max_steps={max_steps} is too few, or "
            "float64 has too few digits for this tolerance on these columns",
            ConvergenceWarning,
            stacklevel=4,
        )
    return solution


def _model(game: LinearGame, problem: LinearLoss, solution: Solution) -> LinearModel:
    shares = problem.threat.shares
    dual = solution.dual[0] if shares is None else (shares @ solution.dual).clamp_(max=1)
    return admit.labelled(game, solution.theta[:-1], solution.theta[-1], dual)
