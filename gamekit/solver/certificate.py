"""Two-sided bounds on min U. They hold for any model and any α, however these were found."""

from __future__ import annotations

import torch
from attrs import evolve, frozen
from torch import Tensor

from gamekit.base.schema import stored
from gamekit.kernel import LinearLoss
from gamekit.solver.conditioning import Centred, needs_repair
from gamekit.solver.repair import repaired

ROUNDOFF = torch.finfo(torch.float64).eps
#: Below this value of U the data may be separable, so that a stretched model clears the hinge.
SEPARABLE = 1e-3
#: A stretched model's least margin passes 1 by this much, far more than the scores' rounding.
CLEARANCE = 1e-10
#: An allowance below this share of the value shows in no tolerance, so it need not be tight.
NEGLIGIBLE = 1e-11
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


def primal_point(problem: LinearLoss, theta: Tensor, scores: Tensor | None = None) -> Primal:
    """θ with its value, or θ stretched to clear every margin where that is better.

    On separable data U can be so small that rounding in the hinge outweighs it.
    """
    scores = problem.scores(theta) if scores is None else scores
    margins = problem.margins(theta, scores)
    value = float(problem.value(theta, margins))
    if value < SEPARABLE and problem.loss.kinked:
        least = float(margins.masked_fill(problem.mass == 0, 2).min())
        stretch = (1 + CLEARANCE) / max(least, 0.5)
        cleared = float(problem.penalty(theta)) * stretch**2
        if least > 0.5 and stretch > 1 + CLEARANCE / 2 and cleared < value * (1 + 10 * CLEARANCE):
            return Primal(theta * stretch, scores * stretch, margins * stretch, cleared)
    return Primal(theta, scores, margins, value)


def dual_point(
    problem: LinearLoss, alpha: Tensor, hint: Tensor | None = None, whole: LinearLoss | None = None
) -> Dual:
    """Any α in [0, 1], made feasible, with its value.

    Where the budget is a stretched ball, scaling and projecting only approximates Π, so the
    direction `hint` is tried as well. If the rows are part of a `whole` problem, that tells
    whether α may need repair, which saves a pass over them.
    """
    threat, mass = problem.threat, problem.mass
    if problem.intercept:
        alpha = _balanced(problem, alpha)
    a = alpha * mass
    residual, direction = problem.row_sum(a), None
    if threat.radius is not None:
        radius_sum = threat.radius_sum(a[0])
        target = torch.where(radius_sum > 0, residual / radius_sum, 0).nan_to_num_()
        direction = threat.norm.project(target)
        left = (residual - radius_sum * direction).masked_fill_(
            (direction == target) & (radius_sum > 0), 0
        )
        if hint is not None and (other := residual - radius_sum * hint).norm() < left.norm():
            left, direction = other, hint
        residual = left
    plain = _valued(problem, alpha, residual, direction)
    aim = direction if hint is None or direction is None else hint
    if needs_repair(whole or problem) and (near := repaired(problem, alpha, aim)):
        exact = _valued(problem, near.alpha, near.residual, near.direction)
        if exact.value - near.error > plain.value:
            return evolve(exact, value=exact.value - near.error)
    return plain


def upper_bound(problem: LinearLoss, theta: Tensor, value: float) -> tuple[float, float]:
    """U at θ, and the allowance for its rounding, given the `value` computed on the given rows."""
    centred = Centred.of(problem)
    if centred.centre is not None:
        theta = centred.to_centred(theta)
        value = float(centred.problem.value(theta))
    return value, rounding(centred.problem, theta, value)


def rounding(problem: LinearLoss, theta: Tensor, value: float) -> float:
    """An allowance for what float64 loses in a bound of this value, computed at θ.

    It matters only where a margin is a small difference of huge terms, as when a feature's mean
    is 1e8 times its spread. Only rows with α > 0 pass an error on, and ᾱ is at most twice min U.
    """
    w, b, alpha_bar = theta[:-1], abs(float(theta[-1])), min(1.0, 2 * value)
    crude = ROUNDOFF * (problem.z.longest * float(w.norm()) + b) * alpha_bar
    if crude <= NEGLIGIBLE * value:
        return crude
    errors = problem.z.absolute(w).add_(b).mul_(ROUNDOFF)
    near = problem.margins(theta) - errors < SATURATED
    return float(((near * problem.mass) @ errors).sum()) * alpha_bar


def _valued(problem: LinearLoss, alpha: Tensor, residual: Tensor, direction: Tensor | None) -> Dual:
    dual_term = problem.loss.dual_term(alpha).flatten() @ problem.mass.flatten()
    return Dual(
        alpha, residual, direction, float(dual_term - residual @ residual / (2 * problem.lam))
    )


def _balanced(problem: LinearLoss, alpha: Tensor) -> Tensor:
    """An intercept asks for Σ pᵢαᵢyᵢ = 0, so the heavier class is scaled down."""
    weights, positive = (alpha * problem.mass).sum(0), problem.y > 0
    plus, minus = (weights * positive).sum(), (weights * ~positive).sum()
    own = torch.where(positive, plus, minus).clamp_(min=1e-300)
    return alpha * (torch.minimum(plus, minus) / own)
