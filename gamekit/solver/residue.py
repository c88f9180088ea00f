"""Removes the weights that are only what a search left behind on its way to zero.

They hardly change the loss, but they count as features, and they make a constant model seem to
have a decision boundary some 1e13 away.
"""

from __future__ import annotations

import numpy as np
import torch
from attrs import evolve
from scipy.special import entr
from torch import Tensor

from gamekit.base.threads import serially
from gamekit.kernel import LinearLoss
from gamekit.solver.certificate import Solution, upper_bound
from gamekit.solver.conditioning import Centred, extreme
from gamekit.solver.problems import Problem, by_class, data, host, levels

#: Sums that differ by less than this share are equal but for rounding.
TIE = 1e-13
#: A weight may be residue if it moves the scores by less than this share of what another does.
NEGLIGIBLE = 1e-6


@torch.inference_mode()
@serially()
def without_residue(problem: Problem, found: Solution, tolerance: float) -> Solution:
    """The best constant, if the model does not beat it, and else the model less its residue.

    The lower bound does not depend on the model, so the gap is true of the one returned.
    """
    if constant := _best_constant(problem, found):
        return constant
    if (theta := _pruned(problem, found.theta)) is None:
        return found
    pruned = _with_model(problem, found, theta)
    return pruned if pruned.upper <= found.upper or pruned.within(tolerance) else found


def _best_constant(problem: Problem, found: Solution) -> Solution | None:
    """The best model without weights, unless the model that was found beats it."""
    weights = host(problem.p)
    shares = np.bincount(host(problem.y).clip(min=0).astype(int), weights)
    least = min(1, 2 - 2 * shares.max()) if problem.loss.kinked else entr(shares).sum()
    if found.upper < least - TIE:  # Most models do better than any constant can.
        return None
    constant = _with_model(problem, found, _constant(problem, found.theta, shares))
    lead = 1 - found.upper / constant.upper
    better = lead < -TIE or (lead <= TIE and not _descends(problem, constant.theta, found.theta))
    return constant if better else None


def _constant(problem: Problem, like: Tensor, shares: np.ndarray) -> Tensor:
    """θ of the best model without weights, given each class's share of the rows."""
    theta = torch.zeros_like(like)
    if problem.intercept and np.ptp(shares) > TIE:
        b = 1.0 * (shares > (1 + TIE) / 2) if problem.loss.kinked else np.log(shares)
        b = np.diff(b) if isinstance(problem, LinearLoss) else b - b.mean()
        by_class(problem, theta)[:, -1] = theta.new_tensor(b)
    return theta


def _descends(problem: Problem, constant: Tensor, theta: Tensor) -> bool:
    """Whether the loss falls from the constant towards θ's weights.

    On features of tiny size a true model gains too little to show in U, but it shows in U's slope.
    """
    if problem.loss.kinked and constant.any():
        return False  # The largest class sits on the kink, and such a model answers it everywhere.
    direction = theta.clone()
    by_class(problem, direction)[:, -1] = 0
    change = problem.margins(direction).view(*problem.mass.shape, -1)
    if problem.loss.kinked:
        gains = change.amin(-1) * problem.mass
    else:
        alpha = problem.alpha(problem.margins(constant)).view(change.shape)
        gains = (alpha * change.nan_to_num(posinf=0)).sum(-1) * problem.mass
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
