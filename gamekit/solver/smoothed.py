"""A smooth stand-in for U, and Newton's method on it.

U has two kinds of kink: the hinge, and the adversary's maximum. Each is smoothed by a proximal
term, which keeps its maximiser (α, and the attack's direction v) near a centre. Only rows at the
margin then have curvature, so the Newton systems are small.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from attrs import frozen
from torch import Tensor

from gamekit.kernel import LinearLoss
from gamekit.solver.newton_system import Jacobian, NewtonSystem

#: A line search stops once the slope is within this share of where it began (strong Wolfe).
WOLFE = 0.4
#: It gives up after so many trials, or once its bracket is this narrow a share of the step.
MAX_TRIALS, MIN_BRACKET = 60, 1e-9
#: A row with less than this share of the largest curvature is left out of the Newton system.
MIN_CURVATURE = 1e-9
#: A gradient that costs the certificate less than this share of ᾱ is only rounding.
GRADIENT_NOISE = 1e-13


class Attack(NamedTuple):
    """The smoothed adversary at one model. All are (d,)."""

    target: Tensor  # v before projection
    direction: Tensor  # v
    proximal: Tensor  # (v - anchor)² / step_sizes
    radius_sum: Tensor  # Σ aᵢ radius[i]
    step_sizes: Tensor


class Point(NamedTuple):
    """A model, and the smoothed maximisers there."""

    theta: Tensor  # (d + 1,)
    base: Tensor  # (T, n), the part of the margins that is linear in θ
    alpha: Tensor  # (T, n)
    a: Tensor  # (T, n), α times the rows' mass
    attack: Attack | None
    #: (d,): the gradient in w of the penalty and of the adversary's margin drop.
    penalty_gradient: Tensor


@frozen(eq=False)
class Smoothed:
    """U with the proximal terms (α - centre)² / 2σ and (v - anchor)² / 2 step_sizes."""

    problem: LinearLoss
    mass: Tensor
    centre: Tensor
    sigma: float
    anchor: Tensor
    step_sizes: Tensor | None  # None without an adversary

    def at(self, theta: Tensor, base: Tensor) -> Point:
        problem, threat, w = self.problem, self.problem.threat, theta[:-1]
        if self.step_sizes is None:
            alpha = problem.loss.smooth(base, self.centre, self.sigma)
            return Point(theta, base, alpha, alpha * self.mass, None, w * problem.lam)
        target = torch.addcmul(self.anchor, self.step_sizes, w)
        direction = threat.norm.project(target)
        proximal = (direction - self.anchor).square_().div_(self.step_sizes)
        margins = base - threat.radius_dot((direction * w).sub_(proximal, alpha=0.5))
        alpha = problem.loss.smooth(margins, self.centre, self.sigma)
        a = alpha * self.mass
        radius_sum = threat.radius_sum(a[0])
        penalty_gradient = (radius_sum * direction).add_(w, alpha=problem.lam)
        attack = Attack(target, direction, proximal, radius_sum, self.step_sizes)
        return Point(theta, base, alpha, a, attack, penalty_gradient)

    def progress(self, point: Point) -> tuple[float, float]:
        """What moving each centre to this point gains: that of α, and that of v."""
        rows = features = 0.0
        if self.problem.loss.kinked:
            rows = float((point.alpha - self.centre).square_().mul_(self.mass).sum()) / self.sigma
        if point.attack is not None:
            features = float(point.attack.proximal @ point.attack.radius_sum)
        return rows, features

    def minimise(
        self, theta: Tensor, base: Tensor, system: NewtonSystem, budget: int
    ) -> tuple[Point, int, bool]:
        """Newton steps, until they gain less than moving the centres would.

        Returns the point, the steps taken, and whether the budget was enough.
        """
        point = self.at(theta, base)
        descent = self._negative_gradient(point)
        for steps in range(1, budget + 1):
            guess = steps == 1 < budget and point.attack is None and self.problem.loss.kinked
            basis = self._with_active_set(point) if guess else (point, descent)
            step = self._newton_step(*basis, system)
            rate = float(step @ descent)
            if not rate > 0:
                if guess:
                    continue
                return point, steps, rate == 0
            point, length = self._line_search(point, step, rate)
            gain = sum(self.progress(point))
            if not guess and (length == 0 or (length > 0.5 and rate <= gain / 10)):
                return point, steps, True
            descent = self._negative_gradient(point)
            # This is what the gradient costs the certificate.
            cost = descent[:-1] @ descent[:-1] / self.problem.lam + descent[-1].abs() / 10
            if cost <= max(gain, GRADIENT_NOISE * float(point.a.sum())):
                return point, steps, True
        return point, budget, False

    def model(self, point: Point) -> Tensor:
        """θ with the smoothing taken out: a weight is exactly zero where v is inside its ball."""
        if point.attack is None:
            return point.theta
        theta, (target, direction, _, radius_sum, step_sizes) = point.theta.clone(), point.attack
        moved = (direction - self.anchor).div_(step_sizes)
        theta[:-1] -= torch.where(direction == target, theta[:-1], moved) * (radius_sum > 0)
        return theta

    def _with_active_set(self, point: Point) -> tuple[Point, Tensor]:
        """The point and its negative gradient, were the centre's curved rows to stay curved.

        Just after recentring, α overshoots and many of them fall off the kink. Most belong on it,
        and plain steps would win them back only a few at a time.
        """
        unclamped = torch.sub(self.centre, point.base - 1, alpha=self.sigma)
        a = torch.where(self.centre.frac() > 0, unclamped, point.alpha).mul_(self.mass)
        held = point._replace(alpha=self.centre, a=a)
        return held, self._negative_gradient(held)

    def _negative_gradient(self, point: Point) -> Tensor:
        """The negative gradient, (d + 1,)."""
        problem, descent = self.problem, torch.zeros_like(point.theta)
        torch.sub(problem.row_sum(point.a), point.penalty_gradient, out=descent[:-1])
        if problem.intercept:
            descent[-1] = (point.a @ problem.y).sum()
        return descent

    def _newton_step(self, point: Point, descent: Tensor, system: NewtonSystem) -> Tensor:
        problem, attack = self.problem, point.attack
        g, g_b = descent[:-1], descent[-1:]
        curvature = problem.loss.curvature(point.alpha, self.sigma).mul_(self.mass).view(-1)
        curved = curvature if problem.loss.kinked else curvature > MIN_CURVATURE * curvature.max()
        (pairs,) = curved.nonzero(as_tuple=True)
        root = curvature[pairs].sqrt_()
        jacobian = Jacobian(problem, None if attack is None else attack.direction, pairs, root)
        diagonal, kappa = torch.full_like(g, problem.lam), None
        if attack is not None:
            slopes, normal = problem.threat.norm.jacobian(attack.target)
            weight = attack.radius_sum * attack.step_sizes
            diagonal.addcmul_(weight, slopes)
            kappa = None if normal is None else weight.sqrt() * normal
        if not problem.intercept:
            return torch.cat([system.solve(jacobian, None, diagonal, kappa, g), g_b])
        if not len(pairs):
            # With no curvature in b, any long step will do: the line search cuts it back.
            step_b = g_b.sign() * (point.base.abs().max() + 1 + 1 / self.sigma)
            return torch.cat([system.solve(jacobian, None, diagonal, kappa, g), step_b])
        level = root * problem.y[pairs % len(problem.y)]
        length = torch.linalg.vector_norm(level)
        mean = jacobian.rmatvec(level.div_(length)) / length
        step = system.solve(jacobian, level, diagonal, kappa, g - mean * g_b)
        return torch.cat([step, g_b / length**2 - mean @ step])

    def _line_search(self, start: Point, step: Tensor, rate: float) -> tuple[Point, float]:
        """A point near the minimum along the step, and its step length.

        It looks at slopes only: near the solution, differences of values are lost to rounding.
        """
        problem, along = self.problem, step[:-1]
        change = problem.margins_of_shifts(step)
        best, low, high, t = start, 0.0, 1.0, 1.0
        for _ in range(MAX_TRIALS):
            point = self.at(start.theta.add(step, alpha=t), start.base.add(change, alpha=t))
            gained = float(point.a.view(-1) @ change.view(-1))
            slope = float(point.penalty_gradient @ along) - gained
            if slope <= WOLFE * rate and (t == 1 or slope >= -WOLFE * rate):
                return point, t
            if slope < 0:
                best, low = point, t
            else:
                high = t
            if high - low < MIN_BRACKET * high:
                break
            t -= slope / max(self._second_derivative(point, along, change), 1e-300)
            edge = (high - low) / 1e4
            if not low + edge * (low > 0) < t < high - edge:
                t = math.sqrt(low * high) if low > 0 else high / 8
        return best, low

    def _second_derivative(self, point: Point, along: Tensor, change: Tensor) -> float:
        """The second derivative along a step."""
        problem, attack = self.problem, point.attack
        second = problem.lam * float(along @ along)
        if attack is not None:
            change = change - problem.threat.radius_dot(attack.direction * along)
            slopes, normal = problem.threat.norm.jacobian(attack.target)
            scaled = (attack.radius_sum * attack.step_sizes).sqrt_().mul_(along)
            across = 0 if normal is None else (normal @ scaled) ** 2
            second += float(scaled.square() @ slopes - across)
        curvature = problem.loss.curvature(point.alpha, self.sigma).mul_(self.mass)
        return second + float(curvature.view(-1) @ change.square().view(-1))
