"""Two-sided bounds on min U. They hold for any model and any α, however these were found.

The shapes are those of two classes. With K, θ is (K (d + 1),), scores, margins and α have a last
axis of K, the residual is (K, d), and there is a direction for each pair of classes, (K, K, d).
"""

from __future__ import annotations

import math

import numpy as np
import torch
from attrs import evolve, frozen
from torch import Tensor

from gamekit.base.schema import stored
from gamekit.kernel import JointLoss, LinearLoss
from gamekit.kernel.joint_loss import spread_pairs
from gamekit.solver.balance import circulation
from gamekit.solver.conditioning import Centred, needs_repair
from gamekit.solver.inner import directions
from gamekit.solver.inner.subproblem import inner
from gamekit.solver.problems import Problem, data, host
from gamekit.solver.repair import repaired

ROUNDOFF = torch.finfo(torch.float64).eps
#: Below this value of U the data may be separable, so that a stretched model clears the hinge.
SEPARABLE = 1e-3
#: A stretched model's least margin passes 1 by this much, far more than the scores' rounding.
CLEARANCE = 1e-10
#: An allowance below this share of the value shows in no tolerance, so it need not be tight.
NEGLIGIBLE = 1e-11
#: An α of exactly 1 cannot be repaired. This much less can, and costs the bound only as much.
ROOM = 1e-10
#: Beyond this margin the slope of the logistic loss is below float64's rounding.
SATURATED = 40


@frozen(eq=False)
class Primal:
    """A model. Its value, U, bounds min U from above."""

    theta: Tensor  # (d + 1,)
    scores: Tensor  # (n,)
    margins: Tensor  # (T, n)
    value: float


@frozen(eq=False)
class Dual:
    """A feasible α. Its value, Σ pᵢc(αᵢ) - ‖residual‖² / 2λ, bounds min U from below."""

    alpha: Tensor  # (T, n)
    #: (d,): ᾱ(m - Π(m)), with m the α-weighted mean row. It is λ times the weights α implies.
    residual: Tensor
    #: (d,): the attack Π(m), as a point of the threat's unit ball.
    direction: Tensor | None
    value: float


@frozen(eq=False)
class Start:
    """A guess at the solution. A poor one costs time, never correctness."""

    theta: Tensor  # (d + 1,)
    dual: Tensor | None = None  # (n,) or (T, n)
    scores: Tensor | None = None  # (n,): exactly `problem.scores(theta)`, if already known
    direction: Tensor | None = None  # (d,)


@stored("solution", "theta", "scores", "upper", "dual", "direction", "lower")
@frozen(eq=False)
class Solution:
    """A model with U = `upper`, and an α and an attack which prove that min U ≥ `lower`."""

    theta: Tensor
    scores: Tensor
    upper: float
    dual: Tensor
    direction: Tensor | None
    lower: float

    @classmethod
    def of(cls, primal: Primal, dual: Dual) -> Solution:
        return cls(
            primal.theta, primal.scores, primal.value, dual.alpha, dual.direction, dual.value
        )

    @property
    def gap(self) -> float:
        return max(self.upper - self.lower, 0.0)

    def within(self, tolerance: float) -> bool:
        """Whether the gap is at most this share of the value."""
        return self.gap <= tolerance * self.upper

    def improved(self, primal: Primal | None, dual: Dual) -> Solution:
        """The better bound on each side."""
        best = self
        if primal is not None and primal.value <= best.upper:
            best = evolve(best, theta=primal.theta, scores=primal.scores, upper=primal.value)
        if dual.value >= best.lower:
            best = evolve(best, dual=dual.alpha, direction=dual.direction, lower=dual.value)
        return best


def primal_point(problem: Problem, theta: Tensor, scores: Tensor | None = None) -> Primal:
    """θ with its value, or θ stretched to clear every margin where that is better.

    On separable data U can be so small that rounding in the hinge outweighs it.
    """
    scores = problem.scores(theta) if scores is None else scores
    margins = problem.margins(theta, scores)
    value = float(problem.value(theta, margins))
    if value < SEPARABLE and problem.loss.kinked:
        least = float(margins[problem.mass > 0].min())
        stretch = (1 + CLEARANCE) / max(least, 0.5)
        cleared = float(problem.penalty(theta)) * stretch**2
        if least > 0.5 and stretch > 1 + CLEARANCE / 2 and cleared < value * (1 + 10 * CLEARANCE):
            return Primal(theta * stretch, scores * stretch, margins * stretch, cleared)
    return Primal(theta, scores, margins, value)


def dual_point(problem: Problem, alpha: Tensor, hint: Tensor | None = None) -> Dual:
    """Any α in [0, 1], made feasible, with its value. `hint` is a guess at the attack."""
    if isinstance(problem, JointLoss):
        return _joint_dual(problem, alpha, hint)
    return _binary_dual(problem, alpha, hint)


def _joint_dual(problem: JointLoss, alpha: Tensor, direction: Tensor | None) -> Dual:
    """Any directions in the ball give a bound, so those that are given are improved first."""
    mass, own = problem.mass, problem.y[:, None].expand(len(alpha), -1, 1)
    alpha = alpha.clamp(min=0).scatter_(-1, own, 0)
    alpha /= alpha.sum(-1, keepdim=True).clamp_(min=1)
    if problem.intercept:
        alpha *= circulation(problem.pair_sums(alpha * mass[..., None]))[problem.y]
    a = alpha * mass[..., None]
    residual = problem.row_sum(a)[:, :-1]
    if problem.threat.radius is None:
        direction = None
    else:
        radius_sum, norm = problem.radius_sum(a), problem.threat.norm
        direction = radius_sum * 0 if direction is None else norm.project(direction)
        left = residual - spread_pairs(radius_sum * direction)
        arrays = host(direction), host(left), host(radius_sum)
        better = directions.improved(*arrays, float(norm.order), 4 * problem.lam * float(a.sum()))
        direction = norm.project(torch.from_numpy(better).to(a))
        residual = residual - spread_pairs(radius_sum * direction)
    value = (problem.dual_term(alpha) * mass).sum() - residual.square().sum() / (4 * problem.lam)
    return Dual(alpha, residual, direction, float(value))


def _binary_dual(problem: LinearLoss, alpha: Tensor, hint: Tensor | None) -> Dual:
    """Where the budget is a stretched ball, scaling and projecting only approximates Π, so the
    direction `hint` is tried as well.
    """
    threat, mass = problem.threat, problem.mass
    if problem.intercept:
        alpha = _balanced(problem, alpha)
    a = alpha * mass
    residual, direction = problem.row_sum(a), None
    if threat.radius is not None:
        radius_sum = threat.radius_sum(a[0])
        movable = radius_sum > 0
        target = torch.where(movable, residual / radius_sum, 0).nan_to_num_()
        direction = threat.norm.project(target)
        left = torch.addcmul(residual, radius_sum, direction, value=-1)
        left.masked_fill_((direction == target) & movable, 0)
        if hint is not None and not threat.norm.separable:
            other = residual - radius_sum * hint
            left, direction = (other, hint) if other.norm() < left.norm() else (left, direction)
        residual = left
    plain = _valued(problem, alpha, residual, direction)
    aim = direction if hint is None or direction is None else hint
    if needs_repair(problem) and (
        near := repaired(problem, alpha, aim) or repaired(problem, alpha * (1 - ROOM), aim)
    ):
        exact = _valued(problem, near.alpha, near.residual, near.direction)
        if exact.value - near.error > plain.value:
            return evolve(exact, value=exact.value - near.error)
    return plain


def upper_bound(problem: Problem, theta: Tensor, value: float) -> tuple[float, float]:
    """U at θ, and the allowance for its rounding, given the `value` computed on the given rows."""
    centred = Centred.of(problem)
    if centred.centre is not None:
        theta = centred.to_centred(theta)
        value = float(centred.problem.value(theta))
    return value, rounding(centred.problem, theta, value)


def rounding(problem: Problem, theta: Tensor, value: float) -> float:
    """An allowance for what float64 loses in a bound of this value, computed at θ.

    It matters only where a margin is a small difference of huge terms, as when a feature's mean
    is 1e8 times its spread. Only rows with α > 0 pass an error on, and ᾱ is at most twice min U.
    """
    rows, alpha_bar = data(problem), min(1.0, 2 * value)
    model = np.abs(host(theta)).reshape(-1, rows.shape[1] + 1)
    # With many classes a margin is the difference of two scores.
    unit, sizes = ROUNDOFF * min(len(model), 2), model[0] if len(model) == 1 else model.max(0)
    w, b = sizes[:-1], float(sizes[-1])
    crude = unit * (rows.longest * math.sqrt(inner(w, w)) + b) * alpha_bar
    if crude <= NEGLIGIBLE * value:
        return crude
    errors, margins = rows.absolute(theta.new_tensor(w)).add_(b).mul_(unit), problem.margins(theta)
    near = (margins if len(model) == 1 else margins.amin(-1)) - errors < SATURATED
    return float(((near * problem.mass) @ errors).sum()) * alpha_bar


def _valued(problem: LinearLoss, alpha: Tensor, residual: Tensor, direction: Tensor | None) -> Dual:
    dual_term = float(problem.loss.dual_term(alpha).flatten().dot(problem.mass.flatten()))
    cost = float(residual.dot(residual)) / (2 * problem.lam)
    return Dual(alpha, residual, direction, dual_term - cost)


def _balanced(problem: LinearLoss, alpha: Tensor) -> Tensor:
    """An intercept asks for Σ pᵢαᵢyᵢ = 0, so the heavier class is scaled down."""
    given, positive = host(alpha), host(problem.y) > 0
    weights = given * host(problem.mass)
    plus, minus = float((weights * positive).sum()), float((weights * ~positive).sum())
    if plus == minus:
        return alpha
    heavier, share = positive == (plus > minus), min(plus, minus) / max(plus, minus)
    return torch.from_numpy(np.where(heavier, given * share, given)).to(alpha.device)
