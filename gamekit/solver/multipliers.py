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
MAX_STAGE_STEPS = 20
#: A stage that shrinks the centres' movement to this share needs no sharper successor.
FAST_CONTRACTION = 0.2
#: By the Newton steps that a stage took, how much sharper the next can be and still converge.
GROWTH = {1: 10, 2: 10, 3: 4, 4: 4} | dict.fromkeys(range(5, 11), 1.5)
#: A stage that was too sharp is tried again this many times smoother.
BACKOFF = 4
#: Beyond these, sigma and tau would multiply the rounding of margins and weights into α and v.
MAX_SIGMA, MAX_TAU = 1e8, 1e12
#: A mild first stage gives the longest row this many times the curvature of the penalty.
MILD_CURVATURE = 20
#: The first stage is at most this many times smoother than asked, which two stages win back.
MAX_SOFTENING = 30


def stages(
    problem: LinearLoss, start: Iterate, sigma: float, tau: float, budget: int
) -> Iterator[tuple[Iterate, int]]:
    """Ever better iterates, each with the Newton steps that it took, until `budget` is spent.

    At first the smoothing of the hinge spans about α / sigma of margin, and that of the
    adversary's maximum about 1 / tau of a typical weight.
    """
    system, theta, alpha = NewtonSystem(problem), start.theta, start.alpha
    mass, base = problem.mass, problem.margins_of_shifts(theta)
    unit = (
        None if start.direction is None else _unit_step_sizes(problem, system.spreads, theta[:-1])
    )
    anchor = theta[:0] if start.direction is None else start.direction
    sigma = min(sigma, max(_mild_sigma(problem, alpha), sigma / MAX_SOFTENING))
    moved, failures = 0.0, 0
    while budget > 0:
        step_sizes = None if unit is None else unit * tau
        smoothed = Smoothed(problem, mass, alpha, sigma, anchor, step_sizes)
        point, steps, settled = smoothed.minimise(theta, base, system, min(MAX_STAGE_STEPS, budget))
        theta, base, budget = point.theta, point.base, budget - steps
        if settled:
            alpha = point.alpha
            anchor = anchor if point.attack is None else point.attack.direction
            # Sharpen as fast as Newton's method can follow, and only a kink that holds things up.
            growth = GROWTH.get(steps, 1)
            hinge, attack = smoothed.progress(point)
            growth = 1 if steps > 1 and hinge + attack < FAST_CONTRACTION * moved else growth
            moved = hinge + attack
            sigma = min(sigma * growth, MAX_SIGMA) if hinge >= attack / 2 else sigma
            tau = min(tau * growth, MAX_TAU) if attack >= hinge / 2 else tau
        else:
            sigma, tau, failures = sigma / BACKOFF, tau / BACKOFF, failures + 1
            system.iterate &= failures < 2
        model = smoothed.model(point) if settled else theta
        yield Iterate(model, alpha, None if unit is None else anchor), steps


def _mild_sigma(problem: LinearLoss, alpha: Tensor) -> float:
    """The sigma at which the longest row has `MILD_CURVATURE`.

    With fewer curved rows than features that is sharp enough to begin with, since the dual is
    strongly concave. A sharper kink is so narrow that steps keep jumping over it.
    """
    if not problem.loss.kinked or alpha.frac().count_nonzero() >= problem.z.shape[1]:
        return math.inf
    curvature = float(problem.mass.median()) * problem.z.longest**2
    return MILD_CURVATURE * problem.lam / curvature if curvature > 0 else math.inf


def _unit_step_sizes(problem: LinearLoss, spreads: Tensor, w: Tensor) -> Tensor:
    """The proximal step sizes at which a typical weight moves v by its own size, in any units."""
    threat = problem.threat
    radius = threat.radius_sum(problem.p / problem.p.sum())
    spread = (spreads + radius.square()).sqrt_()
    # A round ball can only be projected on in its own metric; a box, in any.
    shape = spread if threat.norm.separable else radius
    v = threat.worst_direction(w) * (radius > 0)
    size = float((shape * w) @ v / (v @ v))
    if not size > 0:  # No weight to go by: take one that moves a margin by a hundredth at most.
        largest = min(1, float(spread.max()) ** 2 / problem.lam) / 100
        size = float((shape / spread).nan_to_num().max()) * largest
    # A feature that cannot be moved needs no smoothing, so any positive value serves.
    return (shape / size).nan_to_num_(0).clamp_(min=1e-100)
