"""Bounds on the two halves of a gap that cost at most one pass, in the data's own dtype."""

from __future__ import annotations

from functools import cached_property

import torch
from attrs import frozen
from torch import Tensor

from gamekit.base.threads import serially
from gamekit.kernel import LinearLoss
from gamekit.solver.starts import rescaled


def balance(rows: LinearLoss, masses: Tensor) -> Tensor:
    """(2,): how far to scale each class's α down so that the intercept drops out."""
    return masses.min() / masses.clamp(min=1e-300) if rows.intercept else torch.ones_like(masses)


def least(dual_term: Tensor, row_sum: Tensor, lam: float) -> Tensor:
    """A lower bound on a loss of at least s (dual_term - row_sum·w) + λ/2 ‖w‖², 0 ≤ s ≤ 1."""
    curvature = row_sum @ row_sum / lam
    s = (dual_term / curvature).nan_to_num(0).clamp(max=1)
    return s * dual_term - s * s * curvature / 2


@frozen(eq=False)
class Probe:
    """What can be said of min U against an attack without the solver."""

    problem: LinearLoss
    lower: float
    theta: Tensor
    #: θ's scores, if another pass over the data has brought them along.
    scores: Tensor | None = None

    def bracket(self) -> tuple[float, float]:
        """Bounds on min U. The upper one is exact only to the data's dtype."""
        problem, scores = self.problem, self.scores
        if scores is None:
            scores = problem.scores(self.theta.to(problem.z.dtype)).double()
        return self.lower, rescaled(problem, self.theta, scores).value


@frozen(eq=False, slots=False)
class Moments:
    """What a game's rows look like on average. No attack changes it."""

    rows: LinearLoss
    classes: Tensor  # (2, n), as `LinearLoss.by_class`
    sums: Tensor  # (2, d): Σ pᵢzᵢ within each class

    @classmethod
    @serially()
    def of(cls, rows: LinearLoss) -> Moments:
        return cls(rows, classes := rows.by_class, rows.z.rmatvec(classes))

    @cached_property
    @serially()
    def squares(self) -> Tensor:
        """(d,): each feature's mean square."""
        return self.rows.z.column_squares(self.rows.p.to(self.rows.z.dtype)).double()

    @cached_property
    def variance(self) -> Tensor:
        """(d,), of z."""
        return (self.squares - self.sums.sum(0).square()).clamp_(min=0)

    @cached_property
    def size(self) -> float:
        """The root mean square of ‖zᵢ‖."""
        return float(self.squares.sum().sqrt())

    def rounding(self, theta: Tensor, dtype: torch.dtype) -> float:
        """The most that computing θ's scores in this dtype can take off its mean loss."""
        score = self.size * float(theta[:-1].norm()) + abs(float(theta[-1]))
        return (len(theta) + 2) * torch.finfo(dtype).eps * score

    def probe(self, problem: LinearLoss) -> Probe:
        """Against one attack: the bound of an even α, and a naive Bayes model."""
        alpha = self.classes.new_full((), 1.0 if problem.loss.kinked else 0.5)
        scale = balance(problem, self.classes.sum(1))
        a = scale @ self.classes
        row_sum = alpha * (scale @ self.sums - problem.threat.shift_sum(a[None]))
        lower = least(problem.loss.dual_term(alpha) * a.sum(), row_sum, problem.lam)
        w = row_sum / (self.variance + self.variance.mean() + 1e-300)
        w *= (a.sum() / (w @ row_sum)).nan_to_num(0, 0)  # A typical margin of about 1.
        theta = torch.nn.functional.pad(w, (0, 1))
        if problem.intercept:  # Halfway between the class means.
            negative, positive = self.sums @ w / self.classes.sum(1)
            theta[-1] = (negative - positive) / 2
        return Probe(problem, float(lower), theta)
