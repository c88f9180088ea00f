"""The method of multipliers, with semismooth Newton steps.

U has two kinds of kink: the hinge, and the adversary's maximum. Each is smoothed by charging its
maximiser (α, and the attack's direction v) for leaving a centre. Newton's method minimises the
smooth loss, the centres move to the new maximisers, and the charges fall. Only rows at the margin
have curvature, so the linear systems are small.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from attrs import frozen
from torch import Tensor

from gamekit.kernel import LinearLoss
from gamekit.solver.newton_system import NewtonSystem, Slopes

import os
P = lambda k, v: float(os.environ.get(k, v))
KAPPA, INNER, LAMK, CAP = P("KAPPA", 1), P("INNER", .1), P("LAMK", 10), P("CAP", 25)
G1, G2, G3 = P("G1", 30), P("G2", 8), P("G3", 3)
LOG = []


class Point(NamedTuple):
    """A model, and the smoothed maximisers there."""

    theta: Tensor  # (d + 1,)
    base: Tensor  # (T, n), the part of the margins that is linear in θ
    margins: Tensor  # (T, n)
    dual: Tensor  # (T, n), α
    a: Tensor  # (T, n), α times the rows' mass
    target: Tensor | None  # (d,), v before projection
    direction: Tensor | None  # (d,), v
    room: Tensor | None  # (d,), Σ aᵢ reach[i]


@frozen(eq=False)
class Smoothed:
    """The smooth loss of one stage. Large σ and `stiffness` bring it close to U."""

    problem: LinearLoss
    mass: Tensor
    centre: Tensor
    sigma: float
    anchor: Tensor | None
    stiffness: Tensor | None

    def at(self, theta: Tensor, base: Tensor) -> Point:
        threat, margins = self.problem.threat, base
        target = direction = room = None
        if self.anchor is not None and self.stiffness is not None:
            w = theta[:-1]
            target = torch.addcmul(self.anchor, self.stiffness, w)
            direction = threat.norm.project(target)
            moved = direction - self.anchor
            charge = (moved * moved).div_(self.stiffness)
            margins = base - threat.spend(torch.sub(direction * w, charge, alpha=0.5))
        dual = self.problem.loss.smooth(margins, self.centre, self.sigma)
        a = dual * self.mass
        if direction is not None:
            room = threat.room(a[0])
        return Point(theta, base, margins, dual, a, target, direction, room)

    def outer_gradient(self, point: Point) -> Tensor:
        """The gradient in w of all but the term -Σ aᵢ baseᵢ."""
        gradient = point.theta[:-1] * self.problem.lam
        if point.room is not None and point.direction is not None:
            gradient.addcmul_(point.room, point.direction)
        return gradient

    def progress(self, point: Point) -> float:
        """What moving the centres to this point is worth."""
        worth = 0.0
        if self.problem.loss.kinked:
            moved = (point.dual - self.centre).square_()
            worth += float(moved.view(-1) @ self.mass.view(-1)) / self.sigma
        if point.direction is not None and point.room is not None:
            worth += float((point.direction - self.anchor).square_() / self.stiffness @ point.room)
        return worth

    def newton_step(self, point: Point, system: NewtonSystem) -> tuple[Tensor, float]:
        """The step in θ, and the rate at which the loss falls along it."""
        problem = self.problem
        g = problem.pull(point.a) - self.outer_gradient(point)
        curvature = problem.loss.curvature(point.dual, self.sigma).mul_(self.mass).view(-1)
        floor = 0 if problem.loss.kinked else 1e-9 * curvature.max()
        (pairs,) = (curvature > floor).nonzero(as_tuple=True)
        slopes = Slopes(problem, point.direction, pairs, curvature[pairs].sqrt_())
        diagonal, kappa = torch.full_like(g, problem.lam), None
        if point.target is not None and point.room is not None:
            flat, bend = problem.threat.norm.jacobian(point.target)
            give = point.room * self.stiffness
            diagonal.addcmul_(give, flat)
            kappa = None if bend is None else give.sqrt() * bend
        LOG.append((len(pairs), len(g)))
        g_b = point.a.sum(0) @ problem.y if problem.intercept else g.new_zeros(())
        if problem.intercept and len(pairs):
            level = slopes.root * problem.y[pairs % len(problem.y)]
            length = level.norm()
            level /= length
            mean = slopes.rmatvec(level) / length
            step = system.solve(slopes, level, diagonal, kappa, g - mean * g_b)
            step_b = g_b / length**2 - mean @ step
        else:
            step = system.solve(slopes, None, diagonal, kappa, g)
            # With no curvature in b, any long step will do: the line search cuts it back.
            step_b = g_b.sign() * point.margins.abs().max().add(1 + 1 / self.sigma) if problem.intercept else g_b
        return torch.cat([step, step_b[None]]), float(g @ step + g_b * step_b)

    def line_search(self, start: Point, step: Tensor, rate: float) -> tuple[Point, float]:
        """A point near the minimum along the step, and its step length.

        It looks at slopes only: near the solution, differences of values are lost to rounding.
        """
        problem, along = self.problem, step[:-1]
        change = problem.scores(step) - problem.threat.known_toll(along)
        flat = change.view(-1)

        best, low, high, t = start, 0.0, 1.0, 1.0
        for _ in range(60):
            point = self.at(start.theta.add(step, alpha=t), start.base.add(change, alpha=t))
            PROBES[0] += 1
            slope = float(self.outer_gradient(point) @ along - point.a.view(-1) @ flat)
            if slope <= LS * rate and (t == 1 or slope >= -LS * rate):
                return point, t
            if slope < 0:
                best, low = point, t
            else:
                high = t
            if high - low < 1e-9 * high:
                break
            t -= slope / max(self._bend(point, along, change), 1e-300)
            margin = (high - low) / 1e4
            if not low + margin * (low > 0) < t < high - margin:
                t = math.sqrt(low * high) if low > 0 else high / 8
        return best, low

    def _bend(self, point: Point, along: Tensor, change: Tensor) -> float:
        """The second derivative along a step."""
        problem = self.problem
        bend = problem.lam * (along @ along)
        if point.target is not None and point.direction is not None:
            change = change - problem.threat.spend(point.direction * along)
            flat, kappa = problem.threat.norm.jacobian(point.target)
            scaled = along * (point.room * self.stiffness).sqrt_()
            bend = bend + scaled.square() @ flat - (0 if kappa is None else (kappa @ scaled) ** 2)
        curvature = problem.loss.curvature(point.dual, self.sigma).mul_(self.mass)
        return float(bend + curvature.view(-1) @ change.square().view(-1))


LS = P("LS", .2)
PROBES = [0]


def stages(
    problem: LinearLoss, theta: Tensor, dual: Tensor, direction: Tensor | None, sigma: float
) -> Iterator[tuple[Tensor, Tensor, Tensor | None, float, int]]:
    """Ever better (θ, α, v), each with the σ to go on from and the Newton steps that it took."""
    threat, mass, system = problem.threat, problem.mass, NewtonSystem()
    base = problem.scores(theta) - threat.known_toll(theta[:-1])
    spread = None if direction is None else _spread(problem, dual)
    while True:
        stiffness = None
        if spread is not None:
            room = threat.room((dual * mass)[0] + 1e-3 * min(sigma, 1) * problem.p)
            if threat.norm.separable:
                stiffness = (KAPPA * sigma * spread + LAMK * problem.lam) / room
            else:
                stiffness = room * ((KAPPA * sigma * spread + LAMK * problem.lam).sum() / room.square().sum())
            # A feature that cannot be moved needs no smoothing; any finite value serves.
            stiffness = torch.where(room > 0, stiffness, 1e-100)
        smoothed = Smoothed(problem, mass, dual, sigma, direction, stiffness)
        point = smoothed.at(theta, base)
        settled, steps = False, 0
        while not settled and steps < CAP:
            step, rate = smoothed.newton_step(point, system)
            steps += 1
            if not rate > 0:
                settled = rate == 0
                break
            point, length = smoothed.line_search(point, step, rate)
            settled = length == 0 or (
                length > 0.5 and rate <= INNER * smoothed.progress(point) or _small(smoothed, point)
            )
        theta, base = point.theta, point.base
        if not settled:
            sigma /= 10
            yield theta, dual, direction, sigma, steps
            continue
        model = theta
        if point.direction is not None and stiffness is not None:
            # Where the attack has budget to spare, the weight is exactly zero.
            w = theta[:-1] - (point.direction - direction) / stiffness
            spare = (point.direction == point.target) & (stiffness > 1e-100)
            model = torch.cat([torch.where(spare, 0, torch.where(stiffness > 1e-100, w, theta[:-1])), theta[-1:]])
        dual, direction = point.dual, point.direction
        sigma = min(sigma * (G1 if steps <= 2 else G2 if steps <= 4 else G3 if steps <= 10 else 1.5), 1e8)
        yield model, dual, direction, sigma, steps


def _small(smoothed: Smoothed, point: Point) -> bool:
    problem = smoothed.problem
    g = problem.pull(point.a) - smoothed.outer_gradient(point)
    size = float(g @ g) / problem.lam
    if problem.intercept:
        size += abs(float(point.a.sum(0) @ problem.y)) * 0.1
    return size <= max(smoothed.progress(point), 1e-13 * float(point.a.sum()))


def _spread(problem: LinearLoss, dual: Tensor) -> Tensor:
    """The size of the data's curvature along each feature, per unit of σ."""
    weights = problem.p * (dual[0] > 0) if dual.any() else problem.p
    total = weights.sum()
    squares = problem.z.column_squares(weights)
    if problem.intercept:
        squares = (squares - problem.z.rmatvec(weights * problem.y).square() / total).clamp(min=0)
    return squares + problem.threat.room(weights).square() / total
