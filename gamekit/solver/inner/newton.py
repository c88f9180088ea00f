"""The method of multipliers: minimise a smoothed loss by Newton steps, recentre, sharpen, repeat.

U has two kinds of kink: the hinge, and the adversary's maximum. Each is smoothed by a proximal
term, which keeps its maximiser (α, and the attack's direction v) near a centre. Only margins on a
kink then have curvature, so the Newton systems are small.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from attrs import frozen

from gamekit.solver.inner import balls, smoothed
from gamekit.solver.inner.newton_system import Hessian, NewtonSystem
from gamekit.solver.inner.subproblem import (
    NO_VECTOR,
    Iterate,
    Offer,
    Subproblem,
    inner,
    number,
    on_kinks,
)
from gamekit.solver.inner.terms import Array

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
#: A line search stops once the slope is within this share of where it began (strong Wolfe).
WOLFE = 0.4
#: It gives up after so many trials, or once its bracket is this narrow a share of the step.
MAX_TRIALS, MIN_BRACKET = 60, 1e-9
#: A margin with less than this share of the largest α adds no logistic curvature.
MIN_CURVATURE = 1e-6
#: Once a stage gains less than this share of ᾱ, it is the gradient that holds the gap open.
SMALL_GAIN = 1e-6
#: A gradient that costs the certificate less than this share of ᾱ is only rounding.
GRADIENT_NOISE = 1e-13


def stages(
    small: Subproblem, start: Iterate, sigma: float, tau: float, tolerance: float, budget: int
) -> Iterator[Offer]:
    """Ever better offers, until `budget` Newton steps are spent.

    At first the smoothing of the hinge spans about α / sigma of margin, and that of the
    adversary's maximum about 1 / tau of a typical weight.
    """
    (theta, alpha, anchor), system = start, NewtonSystem(small)
    base, unit = small.margins(theta), _unit_step_sizes(small, theta)
    sigma = min(sigma, max(_mild_sigma(small, alpha), sigma / MAX_SOFTENING))
    moved, failures = 0.0, 0
    # A smooth loss has no centre to move, so only the tolerance tells when a stage may end.
    noise = GRADIENT_NOISE if small.kinked else max(GRADIENT_NOISE, tolerance / 2)
    while budget > 0:
        stage = Stage(small, alpha, sigma, anchor, unit * tau, noise)
        point, descent, steps, settled = stage.minimise(
            theta, base, system, min(MAX_STAGE_STEPS, budget)
        )
        theta, base, budget = point.theta, point.base, budget - steps
        if settled:
            alpha, anchor = point.alpha, point.direction
            # Sharpen as fast as Newton's method can follow, and only a kink that holds things up.
            growth = GROWTH.get(steps, 1)
            hinge, attack = stage.progress(point)
            growth = 1 if steps > 1 and hinge + attack < FAST_CONTRACTION * moved else growth
            moved = hinge + attack
            sigma = min(sigma * growth, MAX_SIGMA) if hinge >= attack / 2 else sigma
            tau = min(tau * growth, MAX_TAU) if attack >= hinge / 2 else tau
        else:
            sigma, tau, failures = sigma / BACKOFF, tau / BACKOFF, failures + 1
            system.iterate &= failures < 2
        model = stage.model(point) if settled and small.attacked else theta
        value, _ = small.primal(model, base if model is theta else small.margins(model))
        descent[:, :-1] = system.significant(descent) + small.penalty * theta[:, :-1]
        gap = value - small.dual(point.alpha, descent, theta)
        yield Offer(Iterate(model, point.alpha, point.direction), value, gap, steps)


class Point(NamedTuple):
    """A model, and the smoothed maximisers there."""

    theta: Array  # (K, d + 1)
    base: Array  # (M,), the part of the margins that is linear in θ
    alpha: Array  # (M,)
    a: Array  # (M,), α times the mass
    target: Array  # (P, d or 0), v before projection
    direction: Array  # (P, d or 0), v
    radius_sum: Array  # (P, d or 0), Σ a radius


@frozen(eq=False)
class Stage:
    """U with the proximal terms (α - centre)² / 2σ and (v - anchor)² / 2 step_sizes."""

    small: Subproblem
    centre: Array
    sigma: float
    anchor: Array
    step_sizes: Array  # (d,)
    #: A gradient that costs the certificate less than this share of ᾱ is small enough.
    noise: float

    def at(self, theta: Array, base: Array, hold: bool = False) -> Point:
        small, anchor, terms, kinds = self.small, self.anchor, self.small.terms, self.small.kinds
        margins, alpha = base, np.empty(len(base))
        target = direction = radius_sum = anchor
        if small.attacked:
            target, direction, gain = np.empty((3, *anchor.shape))
            drop = np.empty(len(kinds.pair))
            balls.smooth_attack(
                kinds, small.order, theta, anchor, self.step_sizes, target, direction, gain, drop
            )
            margins = base - small.by_margin(drop)
        if small.kinked and len(base) == len(terms.row):  # With one margin, a simplex is [0, 1].
            free = self.centre + self.sigma * (1 - margins)
            np.minimum(np.maximum(free, 0, out=alpha), 1, out=alpha)
            if hold:
                np.copyto(alpha, free, where=(self.centre > 0) & (self.centre < 1))
        elif small.kinked:
            smoothed.hinge_alpha(terms, margins, self.centre, self.sigma, hold, alpha)
        else:
            smoothed.logistic_alpha(terms, margins, alpha)
        a = alpha * small.mass
        if small.attacked:
            radius_sum = small.fixed_radius.copy()
            balls.radius_sums(kinds, small.by_kind(a), radius_sum)
        return Point(theta, base, alpha, a, target, direction, radius_sum)

    def progress(self, point: Point) -> tuple[float, float]:
        """What moving each centre to this point gains: that of α, and that of v."""
        rows = features = 0.0
        if self.small.kinked:
            rows = inner(np.square(point.alpha - self.centre), self.small.mass) / self.sigma
        if self.small.attacked:
            proximal = np.square(point.direction - self.anchor) / self.step_sizes
            features = inner(proximal, point.radius_sum)
        return rows, features

    def minimise(
        self, theta: Array, base: Array, system: NewtonSystem, budget: int
    ) -> tuple[Point, Array, int, bool]:
        """Newton steps, until they gain less than moving the centres would.

        Returns the point, its negative gradient, the steps taken, and whether they were enough.
        """
        small, point = self.small, self.at(theta, base)
        descent = self._descent(point)
        for steps in range(1, budget + 1):
            # Just after recentring, α overshoots and many margins fall off their kinks. Most
            # belong on them, and plain steps would win them back only a few at a time.
            if guess := steps == 1 < budget and small.kinked and not small.attacked:
                held = self.at(theta, base, hold=True)
                step = system.solve(self._hessian(held, self.centre), self._descent(held))
            else:
                step = system.solve(self._hessian(point, point.alpha), descent)
            rate = inner(step, descent)
            if not rate > 0:
                if guess:
                    continue
                return point, descent, steps, rate == 0
            point, length = self._line_search(point, step, rate)
            gain, descent = sum(self.progress(point)), self._descent(point)
            alpha_bar = point.a.sum() + small.fixed_mass
            enough = length > 0.5 and rate <= gain / 10 and gain >= SMALL_GAIN * alpha_bar
            if not guess and (length == 0 or enough):
                return point, descent, steps, True
            # This is what the gradient costs the certificate.
            cost = inner(descent[:, :-1], descent[:, :-1]) / small.penalty
            cost += np.abs(descent[:, -1]).sum() / 10
            if cost <= max(gain, self.noise * alpha_bar):
                return point, descent, steps, True
        return point, descent, budget, False

    def model(self, point: Point) -> Array:
        """θ without the smoothing: a pair's weight is zero where its v is inside the ball."""
        theta, counts = point.theta.copy(), point.radius_sum > 0
        inside = (point.direction == point.target) & counts
        if len(theta) > 1:
            balls.fuse(self.small.kinds.ends, inside, theta, np.empty(len(theta), np.int64))
        else:
            moved = (point.direction - self.anchor) / self.step_sizes
            theta[:, :-1] -= np.where(inside, theta[:, :-1], moved) * counts
        return theta

    def _descent(self, point: Point) -> Array:
        """The negative gradient, (K, d + 1)."""
        small = self.small
        descent = small.row_sum(point.a, small.kinds.shifts) + small.fixed_sum
        descent[:, :-1] -= small.penalty * point.theta[:, :-1]
        if small.attacked:
            descent[:, :-1] -= small.spread(point.radius_sum * point.direction)
        return descent

    def _hessian(self, point: Point, alpha: Array) -> Hessian:
        small, links, kappa = self.small, None, None
        curvature, origin = np.empty(len(alpha)), np.empty(len(small.terms.row))
        scale = self.sigma
        if not small.kinked:  # A tiny α still counts if its row is far heavier than the others.
            scale = MIN_CURVATURE * (alpha * small.mass).max() / small.mass.max()
        rank = smoothed.curvatures(small.terms, alpha, small.kinked, scale, curvature, origin)
        if small.attacked:
            slopes, normal = balls.jacobian(small.order, point.target, point.direction)
            weight = point.radius_sum * self.step_sizes
            links, kappa = weight * slopes, None if normal is None else np.sqrt(weight) * normal
        reach = np.abs(point.base).max() + 1 + 1 / self.sigma if small.intercept else 0.0
        return Hessian(small.moves(point.direction), curvature, origin, rank, links, kappa, reach)

    def _line_search(self, start: Point, step: Array, rate: float) -> tuple[Point, float]:
        """A point near the minimum along the step, and its step length.

        It looks at slopes only: near the solution, differences of values are lost to rounding.
        """
        small, along = self.small, step[:, :-1]
        change, across = small.margins(step), small.differences(step)
        first = small.penalty * inner(start.theta[:, :-1], along) - inner(small.fixed_sum, step)
        second = small.penalty * inner(along, along)
        best, low, high, t, below, above = start, 0.0, 1.0, 1.0, -rate, rate
        for trial in range(MAX_TRIALS):
            point = self.at(start.theta + t * step, start.base + t * change)
            slope = first + t * second - inner(point.a, change)
            if small.attacked:
                slope += inner(point.radius_sum * point.direction, across)
            if slope <= WOLFE * rate and (t == 1 or slope >= -WOLFE * rate):
                return point, t
            if slope < 0:
                best, low, below = point, t, slope
            else:
                high, above = t, slope
            if high - low < MIN_BRACKET * high:
                break
            # The secant is exact between kinks, and every other trial makes sure of progress.
            t = low + (high - low) * below / (below - above)
            if trial % 2 or not low < t < high:
                t = math.sqrt(low * high) if low > 0 else min(high / 8, t) or high / 8
        return best, low


def _mild_sigma(small: Subproblem, alpha: Array) -> float:
    """The sigma at which the longest row has `MILD_CURVATURE`.

    With fewer curved margins than weights that is sharp enough to begin with, since the dual is
    strongly concave. A sharper kink is so narrow that steps keep jumping over it.
    """
    if not small.kinked or number(on_kinks(alpha)) >= small.fixed_sum[:, :-1].size:
        return math.inf
    curvature = float(small.terms.mass.mean() * small.row_squares.max())
    return MILD_CURVATURE * small.penalty / curvature if curvature > 0 else math.inf


def _unit_step_sizes(small: Subproblem, theta: Array) -> Array:
    """The proximal step sizes at which a typical weight moves v by its own size, in any units."""
    if not small.attacked:
        return NO_VECTOR
    radius = np.maximum(small.kinds.radius.max(0), small.fixed_radius.max(0))
    spread, w = np.sqrt(small.spreads + radius**2), np.abs(small.differences(theta))
    # A round ball can only be projected on in its own metric; a box, in any.
    shape = spread if small.order > 2 else radius
    if small.order > 2:
        size = (w * shape)[:, radius > 0].sum() / max(number(w * radius), 1)
    else:
        size = np.linalg.norm(w * shape, 2 if small.order == 2 else np.inf, axis=1).mean()
    if not size > 0:  # No weight to go by: take one that moves a margin by a hundredth at most.
        largest = min(1, spread.max() ** 2 / small.penalty) / 100
        size = (shape / spread.clip(min=1e-300)).max() * largest
    # A feature that cannot be moved needs no smoothing, so any positive value serves.
    return (shape / (size or 1.0)).clip(min=1e-100)
