"""The one linear classifier: its scores, its answers, and how far a row is from another answer."""

from __future__ import annotations

from itertools import permutations
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import torch
from attrs import frozen
from scipy import sparse, special
from torch import Tensor

from gamekit.kernel import Dense
from gamekit.kernel.matrices import BLOCK
from games.arguments import alignment, inputs
from games.budget import Region

if TYPE_CHECKING:
    import pandas as pd

Rows: TypeAlias = np.ndarray | Tensor | sparse.csr_array


def read_rows(X: Any, names: alignment.Names = None, what: str = "X") -> Rows:
    """A user's rows, with the features in the order of `names`."""
    if sparse.issparse(X) and X.ndim == 2 and X.dtype.kind != "c" and np.isfinite(X.sum()):
        return sparse.csr_array(X)
    data = inputs.features(alignment.columns(X, names, what))
    inputs.require_finite(data, "X")
    if data.is_sparse:
        return sparse.csr_array((data.values().cpu(), tuple(data.indices().cpu())), data.shape)
    # NumPy would copy all of float32 rows to multiply them in float64.
    return data if data.is_cuda or data.dtype == torch.float32 else data.numpy()


@frozen(eq=False)
class Classifier:
    """The highest of the scores Wx + b wins. With one row of weights, the first class scores 0."""

    weights: np.ndarray  # (k, d), float64
    intercepts: np.ndarray  # (k,)
    classes: np.ndarray

    def scores(self, rows: Rows) -> np.ndarray:
        """(n,) for one row of weights, and otherwise (n, k)."""
        if rows.shape[1] != (d := self.weights.shape[1]):
            raise ValueError(f"X has {rows.shape[1]} features, the model {d}")
        if isinstance(rows, Tensor):
            weights = torch.tensor(self.weights, device=rows.device)
            scores = Dense(rows).matvec(weights).T.numpy(force=True) + self.intercepts
        else:
            scores = rows @ self.weights.T + self.intercepts
        return scores[:, 0] if len(self.weights) == 1 else scores

    def labels(self, scores: np.ndarray) -> np.ndarray:
        """The answer that each row's scores give. A tie goes to the earlier class."""
        return self.classes[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """(n, K): the chance of each class, if the model was fitted to the logistic loss."""
        return special.softmax(self._of_each_class(scores), axis=1)

    def radii(
        self,
        rows: Rows,
        budget: Region,
        y: np.ndarray | None = None,
        scores: np.ndarray | None = None,
    ) -> np.ndarray:
        """(n,): the least multiple of the budget at which another class ties with a row's own.

        Its own class is its label in `y`, or else the predicted one. The radius is 0 for a wrong
        answer, and inf where no move is enough. Bounds stay as they are at every multiple.
        Known `scores` save a pass over the rows.
        """
        scores, W = self.scores(rows) if scores is None else scores, self.weights
        y = self.labels(scores) if y is None else y
        scores, W = self._of_each_class(scores), np.vstack([0 * W, W]) if len(W) == 1 else W
        down, up = (x.numpy(force=True) for x in budget.limits(tuple(self.classes.tolist())))
        members = [np.flatnonzero(y == label) for label in self.classes]
        radii = np.zeros(len(scores))
        radii[np.concatenate(members)] = np.inf
        for own, rival in permutations(range(len(W)), 2):
            part = members[own]
            margins = scores[part, own] - scores[part, rival]
            w = W[own] - W[rival]
            slopes = np.maximum(w * down[own], -w * up[own])
            found = _radii(rows, part, w, slopes, margins, budget)
            radii[part] = np.minimum(radii[part], found)
        return radii

    @staticmethod
    def _of_each_class(scores: np.ndarray) -> np.ndarray:
        return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores


def class_report(
    classes: inputs.Classes,
    numbers: np.ndarray,
    correct: np.ndarray,
    robust: np.ndarray,
    weights: np.ndarray | None = None,
) -> pd.DataFrame:
    """For each class, the share of its rows that are correct, and that stay so under any attack.

    `numbers` has each row's place among the classes. A class without rows has NaN.
    """
    import pandas as pd

    weights = np.ones(len(numbers)) if weights is None else weights
    total, right, certified = (
        pd.Series(np.bincount(numbers, weights * mask, len(classes)))
        for mask in (1, correct, robust)
    )
    rows = np.bincount(numbers, minlength=len(classes))
    table = {"rows": rows, "accuracy": right / total, "certified_recall": certified / total}
    return pd.DataFrame(table).set_axis(pd.Index(classes, name="class"))


def _radii(
    rows: Rows,
    part: np.ndarray,
    w: np.ndarray,
    slopes: np.ndarray,
    margins: np.ndarray,
    budget: Region,
) -> np.ndarray:
    """The least multiple of the budget that brings each margin w·x + b of rows[part] to zero.

    `slopes`, (d,), is what each feature's whole budget takes from a margin.
    """
    (used,), radii = slopes.nonzero(), np.where(margins > 0, np.inf, 0.0)
    if not len(used):
        return radii
    if budget.bounds is None:
        top = slopes.max()  # The squares could underflow.
        return margins.clip(min=0) / (top * np.linalg.norm(slopes / top, budget.norm.dual_order))
    low, high = (bound.numpy(force=True) for bound in budget.bounds)
    limits, (right,) = np.where(w > 0, low, high)[used], (margins > 0).nonzero()
    for some in np.array_split(right, 1 + len(right) * len(used) // BLOCK["cpu"]):
        block = rows[part[some]][:, used]
        block = block.numpy(force=True) if isinstance(block, Tensor) else block
        x = block if isinstance(block, np.ndarray) else block.toarray()
        # A value that is already past a bound cannot be moved further past it.
        caps = (w[used] * (x - limits)).clip(min=0)
        radii[some] = _within_bounds(margins[some], caps, slopes[used])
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
