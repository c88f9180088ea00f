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

from gamekit.kernel import LinearLoss
from gamekit.solver.certificate import Solution, upper_bound
from gamekit.solver.conditioning import Centred, extreme
from gamekit.solver.problems import Problem, by_class, data, host, levels

#: Sums that differ by less than this share are equal but for rounding.
TIE = 1e-13
#: A weight may be residue if it moves the scores by less than this share of what the largest do.
NEGLIGIBLE = 1e-6
#: That is judged on about this many rows.
SAMPLE = 256


@torch.inference_mode()
def without_residue(problem: Problem, found: Solution, tolerance: float) -> Solution:
    """The best constant, if the model does not beat it, and else the model less its residue.

    The lower bound does not depend on the model, so the gap is true of the one returned.
    """
    if constant := _best_constant(problem, found):
        return constant
    if (pruned := _pruned(problem, found)) is None:
        return found
    return pruned if pruned.upper <= found.upper or pruned.within(tolerance) else found


def _best_constant(problem: Problem, found: Solution) -> Solution | None:
    """The best model without weights, unless the model that was found beats it."""
    shares = np.bincount(np.maximum(host(problem.y), 0).astype(int), host(problem.p))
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


def _pruned(problem: Problem, found: Solution) -> Solution | None:
    """The model without its negligible weights, and with the same mean scores, if it has any."""
    sizes, huge = np.abs(host(by_class(problem, found.theta))[:, :-1]).max(0), extreme(problem)
    suspects = (sizes > 0) & (huge | (sizes < NEGLIGIBLE * sizes.max()))
    if not suspects.any():
        return None
    centred = Centred.of(problem)
    rows, theta = centred.problem, centred.to_centred(found.theta)
    # The pruned model is judged on all the rows, so a sample can tell what to try.
    some = slice(None, None, 1 if huge else max(1, len(rows.p) // SAMPLE))
    used = np.flatnonzero(suspects | (sizes > sizes.max() / 2))
    model, columns = by_class(rows, theta), torch.from_numpy(used).to(theta.device)
    z, p = data(rows).rows(some).columns(columns), rows.p[some] / rows.p[some].sum()
    means = z.rmatvec(p * levels(rows)[some]) * rows.intercept
    effects = sizes[used] * np.sqrt(host(z.column_squares(p) - means.square()).clip(min=0))
    if not (drop := suspects[used] & (effects <= NEGLIGIBLE * effects.max())).any():
        return None
    dropped, change = model[:, columns] * torch.from_numpy(drop).to(model), torch.zeros_like(model)
    change[:, columns], change[:, -1] = dropped, -dropped @ means
    change = change.view(-1)
    scores = None if huge else found.scores - problem.scores(change)
    return _with_model(problem, found, centred.from_centred(theta - change), scores)


def _with_model(
    problem: Problem, found: Solution, theta: Tensor, scores: Tensor | None = None
) -> Solution:
    scores = problem.scores(theta) if scores is None else scores
    upper, error = upper_bound(
        problem, theta, float(problem.value(theta, problem.margins(theta, scores)))
    )
    return evolve(
        found, theta=theta, scores=scores, upper=upper, lower=min(found.lower, upper - error)
    )
