"""The method of multipliers: minimise a smoothed loss, recentre it, sharpen it, repeat."""

from __future__ import annotations

import math
from collections.abc import Iterator

from torch import Tensor

from gamekit.kernel import LinearLoss
from gamekit.solver.newton_system import NewtonSystem
from gamekit.solver.smoothed import Smoothed
from gamekit.solver.working_set import Iterate

#: A stage that needs more Newton steps than this was too sharp.
PATIENCE = 20
#: A stage that shrinks the centres' movement to this share needs no sharper successor.
BRISK = 0.2


def stages(
    problem: LinearLoss, start: Iterate, sigma: float, tau: float, budget: int
) -> Iterator[tuple[Iterate, int]]:
    """Ever better iterates, each with the Newton steps that it took, until `budget` is spent.

    At first the smoothing of the hinge spans about α / sigma of margin, and that of the
    adversary's maximum about 1 / tau of a typical weight.
    """
    system, theta, alpha = NewtonSystem(problem), start.theta, start.alpha
    mass, base = problem.mass, problem.margins_of_shifts(theta)
    unit = None if start.direction is None else _unit_stiffness(problem, system.spreads, theta[:-1])
    anchor = theta[:0] if start.direction is None else start.direction
    sigma = min(sigma, max(_gentle(problem, alpha), sigma / 30))
    moved, setbacks = 0.0, 0
    while budget > 0:
        stiffness = None if unit is None else unit * tau
        smoothed = Smoothed(problem, mass, alpha, sigma, anchor, stiffness)
        point, steps, settled = smoothed.minimise(theta, base, system, min(PATIENCE, budget))
        theta, base, budget = point.theta, point.base, budget - steps
        if settled:
            alpha = point.alpha
            anchor = anchor if point.attack is None else point.attack.direction
            # Sharpen as fast as Newton's method can follow, and only a kink that holds things up.
            pace = 10 if steps <= 2 else 4 if steps <= 4 else 1.5 if steps <= 10 else 1
            hinge, attack = smoothed.progress(point)
            pace = 1 if steps > 1 and hinge + attack < BRISK * moved else pace
            moved = hinge + attack
            sigma = min(sigma * pace, 1e8) if hinge >= attack / 2 else sigma
            tau = min(tau * pace, 1e12) if attack >= hinge / 2 else tau
        else:
            sigma, tau, setbacks = sigma / 4, tau / 4, setbacks + 1
            system.iterate &= setbacks < 2
        model = smoothed.model(point) if settled else theta
        yield Iterate(model, alpha, None if unit is None else anchor), steps


def _gentle(problem: LinearLoss, alpha: Tensor) -> float:
    """The sigma at which the longest row bends the loss twenty times as much as the penalty does.

    With fewer curved rows than features that is sharp enough to begin with, since the dual is
    strongly concave. A sharper kink is so narrow that steps keep jumping over it.
    """
    if not problem.loss.kinked or alpha.frac().count_nonzero() >= problem.z.shape[1]:
        return math.inf
    bend = float(problem.mass.median()) * problem.z.longest**2
    return 20 * problem.lam / bend if bend > 0 else math.inf


def _unit_stiffness(problem: LinearLoss, spreads: Tensor, w: Tensor) -> Tensor:
    """The stiffness at which a typical weight moves v by its own size, in any units."""
    threat = problem.threat
    reach = threat.room(problem.p / problem.p.sum())
    spread = (spreads + reach.square()).sqrt_()
    # A round ball can only be projected on in its own metric; a box, in any.
    shape = spread if threat.norm.separable else reach
    v = threat.worst(w) * (reach > 0)
    size = float((shape * w) @ v / (v @ v))
    if not size > 0:  # No weight to go by: take one that moves a margin by a hundredth at most.
        largest = min(1, float(spread.max()) ** 2 / problem.lam) / 100
        size = float((shape / spread).nan_to_num().max()) * largest
    # A feature that cannot be moved needs no smoothing, so any positive value serves.
    return (shape / size).nan_to_num_(0).clamp_(min=1e-100)
