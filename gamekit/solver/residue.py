"""Removes the weights that are only what a search left behind on its way to zero.

They hardly change the loss, but they count as features, and they make a constant model seem to
have a decision boundary some 1e13 away.
"""

from __future__ import annotations

import math

import torch
from attrs import evolve
from torch import Tensor

from gamekit.kernel import LinearLoss
from gamekit.solver.certificate import Solution, upper_bound
from gamekit.solver.conditioning import Centred, extreme

#: Sums that differ by less than this share are equal but for rounding.
TIE = 1e-13
#: A weight may be residue if it moves the scores by less than this share of what another does.
NEGLIGIBLE = 1e-6


@torch.inference_mode()
def without_residue(problem: LinearLoss, found: Solution, tolerance: float) -> Solution:
    """The best constant, if the model does not beat it, and else the model less its residue.

    The lower bound does not depend on the model, so the gap is true of the one returned.
    """
    # A constant loses at least ℓ(0) on the smaller class, and as much again. Most models do better.
    imbalance = float(problem.p @ problem.y)
    if found.upper >= (1 - abs(imbalance)) * (1 if problem.loss.kinked else math.log(2)) - TIE:
        constant = _with_model(problem, found, _constant(problem, imbalance))
        lead = 1 - found.upper / constant.upper
        if lead < -TIE or (lead <= TIE and not _descends(problem, constant.theta, found.theta)):
            return constant
    if (theta := _pruned(problem, found.theta)) is None:
        return found
    pruned = _with_model(problem, found, theta)
    return pruned if pruned.upper <= found.upper or pruned.within(tolerance) else found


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


def _pruned(problem: LinearLoss, theta: Tensor) -> Tensor | None:
    """θ without its negligible weights, and with the same mean score. None if it has none."""
    sizes = theta[:-1].abs()
    least, most = sizes.masked_fill(sizes == 0, math.inf).min(), sizes.max()
    # Unless some weight is tiny by itself, the passes over the data below are not worth making.
    if not (extreme(problem) or float(least) < NEGLIGIBLE * float(most)):
        return None
    centred = Centred.of(problem)
    rows, theta = centred.problem, centred.to_centred(theta)
    effects = sizes * rows.spreads().sqrt()
    dropped = theta[:-1] * (effects < NEGLIGIBLE * effects.max())
    if not dropped.any():
        return None
    mean = rows.z.matvec(dropped) @ (rows.p * rows.y) * rows.intercept
    return centred.from_centred(theta - torch.cat([dropped, -mean[None]]))


def _with_model(problem: LinearLoss, found: Solution, theta: Tensor) -> Solution:
    scores = problem.scores(theta)
    upper, error = upper_bound(
        problem, theta, float(problem.value(theta, problem.margins(theta, scores)))
    )
    return evolve(
        found, theta=theta, scores=scores, upper=upper, lower=min(found.lower, upper - error)
    )
