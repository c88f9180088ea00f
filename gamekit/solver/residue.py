"""Removes the weights that are only what a search left behind on its way to zero.

They hardly change the loss, but they count as features, and they make a constant model seem to
have a decision boundary some 1e13 away.
"""

from __future__ import annotations

import math

import numpy as np
import torch
from attrs import evolve
from torch import Tensor

from gamekit.kernel import LinearLoss
from gamekit.solver.certificate import Solution, upper_bound
from gamekit.solver.conditioning import Centred, extreme
from gamekit.solver.problems import Problem, by_class, data, host, levels

#: Sums that differ by less than this share are equal but for rounding.
TIE = 1e-13
#: A weight may be residue if it moves the scores by less than this share of what another does.
NEGLIGIBLE = 1e-6


@torch.inference_mode()
def without_residue(problem: Problem, found: Solution, tolerance: float) -> Solution:
    """The best constant, if the model does not beat it, and else the model less its residue.

    The lower bound does not depend on the model, so the gap is true of the one returned.
    """
    if isinstance(problem, LinearLoss) and (constant := _best_constant(problem, found)):
        return constant
    if (theta := _pruned(problem, found.theta)) is None:
        return found
    pruned = _with_model(problem, found, theta)
    return pruned if pruned.upper <= found.upper or pruned.within(tolerance) else found


def _best_constant(problem: LinearLoss, found: Solution) -> Solution | None:
    """The best model without weights, unless the model that was found beats it."""
    # A constant loses at least ℓ(0) on the smaller class, and as much again. Most models do better.
    imbalance = float(problem.p @ problem.y)
    if found.upper < (1 - abs(imbalance)) * (1 if problem.loss.kinked else math.log(2)) - TIE:
        return None
    constant = _with_model(problem, found, _constant(problem, imbalance))
    lead = 1 - found.upper / constant.upper
    better = lead < -TIE or (lead <= TIE and not _descends(problem, constant.theta, found.theta))
    return constant if better else None


def _constant(problem: LinearLoss, imbalance: float) -> Tensor:
    """θ of the best model without weights, given Σ pᵢyᵢ."""
    theta = problem.p.new_zeros(problem.z.shape[1] + 1)
    if problem.intercept and abs(imbalance) > TIE:
        plus, minus = (problem.p @ (problem.y == sign).to(problem.p) for sign in (1, -1))
        theta[-1] = math.copysign(1, imbalance) if problem.loss.kinked else (plus / minus).log()
    return theta


def _descends(problem: LinearLoss, constant: Tensor, theta: Tensor) -> bool:
    """Whether the loss falls from the constant towards θ's weights.

    On features of tiny size a true model gains too little to show in U, but it shows in U's slope.
    """
    if problem.loss.kinked and constant[-1] != 0:
        return False  # The larger class sits on the kink, and such a model answers it everywhere.
    direction = torch.nn.functional.pad(theta[:-1], (0, 1))
    gains = problem.margins(direction) * problem.mass * problem.loss.dual(problem.y * constant[-1])
    return bool(gains.sum() > TIE * gains.abs().sum())


def _pruned(problem: Problem, theta: Tensor) -> Tensor | None:
    """θ without its negligible weights, and with the same mean scores. None if it has none."""
    sizes = np.abs(host(by_class(problem, theta))[:, :-1]).max(0)
    # Unless some weight is tiny by itself, no column's spread is worth a look.
    if not (extreme(problem) or ((sizes > 0) & (sizes < NEGLIGIBLE * sizes.max())).any()):
        return None
    centred = Centred.of(problem)
    rows, theta = centred.problem, centred.to_centred(theta)
    model, z, signed = by_class(rows, theta), data(rows), rows.p * levels(rows)
    spreads = z.column_squares(rows.p)
    means = z.rmatvec(signed) * rows.intercept
    effects = model[:, :-1].abs().amax(0) * spreads.sub_(means.square()).clamp_(min=0).sqrt_()
    dropped = model[:, :-1] * (effects < NEGLIGIBLE * effects.max())
    if not dropped.any():
        return None
    return centred.from_centred(theta - torch.cat([dropped, -dropped @ means[:, None]], 1).view(-1))


def _with_model(problem: Problem, found: Solution, theta: Tensor) -> Solution:
    scores = problem.scores(theta)
    upper, error = upper_bound(
        problem, theta, float(problem.value(theta, problem.margins(theta, scores)))
    )
    return evolve(
        found, theta=theta, scores=scores, upper=upper, lower=min(found.lower, upper - error)
    )
