"""How far a row can be moved before a linear model changes its answer."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
import torch
from attrs import evolve, field, frozen

from gamekit import validate
from gamekit.kernel import NORMS
from games.arguments import alignment
from games.budget import Budget


def floats(values: Any) -> np.ndarray:
    return np.array(values, dtype=float)


@frozen(eq=False)
class Ball:
    """A budget as a size and a shape: the δ with ‖δ / unit‖ ≤ eps that stay within the bounds.

    A radius is the size at which such a ball first reaches the decision boundary, so a row is
    robust when it is classified correctly and its radius is above `eps`.
    """

    eps: float = field(validator=validate.rule(validate.non_negative))
    norm: str = field(validator=validate.rule(validate.one_of, *NORMS))
    unit: np.ndarray = field(converter=floats)  # (d,); zero fixes a feature
    low: np.ndarray = field(converter=floats)  # (d,); -inf where there is no bound
    high: np.ndarray = field(converter=floats)

    @classmethod
    def of(cls, budget: Budget) -> Ball:
        """`eps` is the largest budget of any feature, and the others are in proportion to it."""
        eps = budget.eps.numpy(force=True)
        unit = eps / eps.max() if eps.any() else np.ones_like(eps)
        low, high = np.full_like(eps, -np.inf), np.full_like(eps, np.inf)
        if budget.bounds is not None:
            low, high = (bound.numpy(force=True) for bound in budget.bounds)
        return cls(float(eps.max()), budget.norm.name, unit, low, high)

    def resized(self, eps: Any, names: alignment.Names) -> Ball:
        """This norm and these bounds with another budget: one number, or one for each feature."""
        sized = Ball.of(Budget.of(eps, self.norm, None, len(self.unit), torch.device("cpu"), names))
        return evolve(sized, low=self.low, high=self.high)

    def radii(self, X: Any, w: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """(n,): the least size at which a ball around each row holds a point of margin zero.

        `margins` are w·x + b. The radius is 0 where that is not positive, and inf where no move
        is enough. A value that is already past a bound cannot be moved further past it.
        """
        (used,) = (w * self.unit).nonzero()
        radii = np.where(margins > 0, np.inf, 0.0)
        if not len(used):
            return radii
        w, unit = w[used], self.unit[used]
        walls, slopes = np.where(w > 0, self.low[used], self.high[used]), np.abs(w) * unit
        if np.isinf(walls).all():
            top = slopes.max()  # The squares could underflow.
            size = top * np.linalg.norm(slopes / top, NORMS[self.norm].dual_order)
            return margins.clip(min=0) / size
        (right,) = (margins > 0).nonzero()
        for rows in np.array_split(right, 1 + len(right) * len(used) // 2**20):
            block = X[rows][:, used]
            block = block.toarray() if scipy.sparse.issparse(block) else block
            radii[rows] = _within_bounds(margins[rows], (w * (block - walls)).clip(min=0), slopes)
        return radii


def _within_bounds(margins: np.ndarray, caps: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The least r with Σⱼ min(r slopeⱼ, capᵢⱼ) ≥ marginᵢ: (n,), (n, k), (k,) -> (n,).

    The sum is concave in r. It is the lowest of k lines, each with one more feature at its
    bound, so r is the largest of their k solutions.
    """
    order = (caps / slopes).argsort(1)
    spent = np.take_along_axis(caps, order, 1).cumsum(1)
    before = np.pad(spent[:, :-1], ((0, 0), (1, 0)))
    moving = slopes[order][:, ::-1].cumsum(1)[:, ::-1]
    return np.where(spent[:, -1] < margins, np.inf, ((margins[:, None] - before) / moving).max(1))
