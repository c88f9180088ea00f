"""A smooth stand-in for U, and Newton's method on it.

U has two kinds of kink: the hinge, and the adversary's maximum. Each is smoothed by charging its
maximiser (α, and the attack's direction v) for leaving a centre. Only rows at the margin then have
curvature, so the Newton systems are small.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from attrs import frozen
from torch import Tensor

from gamekit.kernel import LinearLoss
from gamekit.solver.newton_system import NewtonSystem, Slopes

#: A line search stops once the slope is within this share of where it began.
FLAT = 0.4


class Attack(NamedTuple):
    """The smoothed adversary at one model. All are (d,)."""

    target: Tensor  # v before projection
    direction: Tensor  # v
    charge: Tensor  # (v - anchor)² / stiffness
    room: Tensor  # Σ aᵢ reach[i]
    stiffness: Tensor


class Point(NamedTuple):
    """A model, and the smoothed maximisers there."""

    theta: Tensor  # (d + 1,)
    base: Tensor  # (T, n), the part of the margins that is linear in θ
    alpha: Tensor  # (T, n)
    a: Tensor  # (T, n), α times the rows' mass
    attack: Attack | None
    #: (d,): the gradient in w of the penalty and of the adversary's toll.
    drag: Tensor


@frozen(eq=False)
class Smoothed:
    """α pays (α - centre)² / 2σ, and v pays (v - anchor)² / 2 stiffness."""

    problem: LinearLoss
    mass: Tensor
    centre: Tensor
    sigma: float
    anchor: Tensor
    stiffness: Tensor | None  # None without an adversary

    def at(self, theta: Tensor, base: Tensor) -> Point:
        problem, threat, w = self.problem, self.problem.threat, theta[:-1]
        if self.stiffness is None:
            alpha = problem.loss.smooth(base, self.centre, self.sigma)
            return Point(theta, base, alpha, alpha * self.mass, None, w * problem.lam)
        target = torch.addcmul(self.anchor, self.stiffness, w)
        direction = threat.norm.project(target)
        charge = (direction - self.anchor).square_().div_(self.stiffness)
        margins = base - threat.spend((direction * w).sub_(charge, alpha=0.5))
        alpha = problem.loss.smooth(margins, self.centre, self.sigma)
        a = alpha * self.mass
        room = threat.room(a[0])
        drag = (room * direction).add_(w, alpha=problem.lam)
        return Point(
            theta, base, alpha, a, Attack(target, direction, charge, room, self.stiffness), drag
        )

    def progress(self, point: Point) -> tuple[float, float]:
        """What moving each centre to this point is worth: that of α, and that of v."""
        rows = features = 0.0
        if self.problem.loss.kinked:
            rows = float((point.alpha - self.centre).square_().mul_(self.mass).sum()) / self.sigma
        if point.attack is not None:
            features = float(point.attack.charge @ point.attack.room)
        return rows, features

    def minimise(
        self, theta: Tensor, base: Tensor, system: NewtonSystem, budget: int
    ) -> tuple[Point, int, bool]:
        """Newton steps, until they gain less than moving the centres would.

        Returns the point, the steps taken, and whether the budget was enough.
        """
        point = self.at(theta, base)
        downhill = self._downhill(point)
        for steps in range(1, budget + 1):
            guess = steps == 1 < budget and point.attack is None and self.problem.loss.kinked
            basis = self._held(point) if guess else (point, downhill)
            step = self._newton_step(*basis, system)
            rate = float(step @ downhill)
            if not rate > 0:
                if guess:
                    continue
                return point, steps, rate == 0
            point, length = self._line_search(point, step, rate)
            worth = sum(self.progress(point))
            if not guess and (length == 0 or (length > 0.5 and rate <= worth / 10)):
                return point, steps, True
            downhill = self._downhill(point)
            # This is what the gradient costs the certificate.
            cost = downhill[:-1] @ downhill[:-1] / self.problem.lam + downhill[-1].abs() / 10
            if cost <= max(worth, 1e-13 * float(point.a.sum())):
                return point, steps, True
        return point, budget, False

    def model(self, point: Point) -> Tensor:
        """θ with the smoothing taken out: a weight is exactly zero where v has room to spare."""
        if point.attack is None:
            return point.theta
        theta, (target, direction, _, room, stiffness) = point.theta.clone(), point.attack
        moved = (direction - self.anchor).div_(stiffness)
        theta[:-1] -= torch.where(direction == target, theta[:-1], moved) * (room > 0)
        return theta

    def _held(self, point: Point) -> tuple[Point, Tensor]:
        """The point and its negative gradient, were the centre's curved rows to stay curved.

        Just after recentring, α overshoots and many of them fall off the kink. Most belong on it,
        and plain steps would win them back only a few at a time.
        """
        unclamped = torch.sub(self.centre, point.base - 1, alpha=self.sigma)
        a = torch.where(self.centre.frac() > 0, unclamped, point.alpha).mul_(self.mass)
        held = point._replace(alpha=self.centre, a=a)
        return held, self._downhill(held)

    def _downhill(self, point: Point) -> Tensor:
        """The negative gradient, (d + 1,)."""
        problem, downhill = self.problem, torch.zeros_like(point.theta)
        torch.sub(problem.pull(point.a), point.drag, out=downhill[:-1])
        if problem.intercept:
            downhill[-1] = (point.a @ problem.y).sum()
        return downhill

    def _newton_step(self, point: Point, downhill: Tensor, system: NewtonSystem) -> Tensor:
        problem, attack = self.problem, point.attack
        g, g_b = downhill[:-1], downhill[-1:]
        curvature = problem.loss.curvature(point.alpha, self.sigma).mul_(self.mass).view(-1)
        curved = curvature if problem.loss.kinked else curvature > 1e-9 * curvature.max()
        (pairs,) = curved.nonzero(as_tuple=True)
        root = curvature[pairs].sqrt_()
        slopes = Slopes(problem, None if attack is None else attack.direction, pairs, root)
        diagonal, kappa = torch.full_like(g, problem.lam), None
        if attack is not None:
            flat, bend = problem.threat.norm.jacobian(attack.target)
            give = attack.room * attack.stiffness
            diagonal.addcmul_(give, flat)
            kappa = None if bend is None else give.sqrt() * bend
        if not problem.intercept:
            return torch.cat([system.solve(slopes, None, diagonal, kappa, g), g_b])
        if not len(pairs):
            # With no curvature in b, any long step will do: the line search cuts it back.
            leap = g_b.sign() * (point.base.abs().max() + 1 + 1 / self.sigma)
            return torch.cat([system.solve(slopes, None, diagonal, kappa, g), leap])
        level = root * problem.y[pairs % len(problem.y)]
        length = level.norm()
        mean = slopes.rmatvec(level.div_(length)) / length
        step = system.solve(slopes, level, diagonal, kappa, g - mean * g_b)
        return torch.cat([step, g_b / length**2 - mean @ step])

    def _line_search(self, start: Point, step: Tensor, rate: float) -> tuple[Point, float]:
        """A point near the minimum along the step, and its step length.

        It looks at slopes only: near the solution, differences of values are lost to rounding.
        """
        problem, along = self.problem, step[:-1]
        change = problem.margins_of_shifts(step)
        best, low, high, t = start, 0.0, 1.0, 1.0
        for _ in range(60):
            point = self.at(start.theta.add(step, alpha=t), start.base.add(change, alpha=t))
            slope = float(point.drag @ along) - float(point.a.view(-1) @ change.view(-1))
            if slope <= FLAT * rate and (t == 1 or slope >= -FLAT * rate):
                return point, t
            if slope < 0:
                best, low = point, t
            else:
                high = t
            if high - low < 1e-9 * high:
                break
            t -= slope / max(self._bend(point, along, change), 1e-300)
            edge = (high - low) / 1e4
            if not low + edge * (low > 0) < t < high - edge:
                t = math.sqrt(low * high) if low > 0 else high / 8
        return best, low

    def _bend(self, point: Point, along: Tensor, change: Tensor) -> float:
        """The second derivative along a step."""
        problem, attack = self.problem, point.attack
        bend = problem.lam * float(along @ along)
        if attack is not None:
            change = change - problem.threat.spend(attack.direction * along)
            flat, kappa = problem.threat.norm.jacobian(attack.target)
            scaled = (attack.room * attack.stiffness).sqrt_().mul_(along)
            bend += float(scaled.square() @ flat - (0 if kappa is None else (kappa @ scaled) ** 2))
        curvature = problem.loss.curvature(point.alpha, self.sigma).mul_(self.mass)
        return bend + float(curvature.view(-1) @ change.square().view(-1))
