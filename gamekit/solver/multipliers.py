"""The method of multipliers: minimise a smoothed loss, recentre it, sharpen it, repeat."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import frozen
from torch import Tensor

from gamekit.kernel import LinearLoss
from gamekit.solver.newton_system import NewtonSystem
from gamekit.solver.smoothed import Smoothed

#: A stage that needs more Newton steps than this was too sharp.
PATIENCE = 20


@frozen(eq=False)
class Iterate:
    """A model, α and the attack's direction, and how sharply each kink is modelled."""

    theta: Tensor
    alpha: Tensor
    direction: Tensor | None
    #: The smoothing of the hinge spans about α / sigma of margin.
    sigma: float
    #: The smoothing of the adversary's maximum spans about 1 / tau of a typical weight.
    tau: float


def stages(system: NewtonSystem, start: Iterate, budget: int) -> Iterator[tuple[Iterate, int]]:
    """Ever better iterates, each with the Newton steps that it took, until `budget` is spent."""
    problem = system.problem
    theta, alpha, sigma, tau = start.theta, start.alpha, start.sigma, start.tau
    mass, base = problem.mass, problem.margins_of_shifts(theta)
    unit = None if start.direction is None else _unit_stiffness(problem, system.spreads, theta[:-1])
    anchor = theta[:0] if start.direction is None else start.direction
    while budget > 0:
        stiffness = None if unit is None else unit * tau
        smoothed = Smoothed(problem, mass, alpha, sigma, anchor, stiffness)
        point, steps, settled = smoothed.minimise(theta, base, system, min(PATIENCE, budget))
        theta, base, budget = point.theta, point.base, budget - steps
        if settled:
            alpha = point.alpha
            anchor = anchor if point.attack is None else point.attack.direction
            # Sharpen as fast as Newton's method can follow, and only a kink that holds things up.
            pace = 10 if steps <= 2 else 4 if steps <= 4 else 2 if steps <= 10 else 1.5
            hinge, attack = smoothed.progress(point)
            sigma = min(sigma * pace, 1e8) if hinge >= attack / 2 else sigma
            tau = min(tau * pace, 1e12) if attack >= hinge / 2 else tau
        else:
            sigma, tau = sigma / 4, tau / 4
            system.iterate = False
        model = smoothed.model(point) if settled else theta
        yield Iterate(model, alpha, None if unit is None else anchor, sigma, tau), steps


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
