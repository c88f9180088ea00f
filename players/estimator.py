"""The equilibrium of the linear game as a scikit-learn classifier."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from gamekit import validate
from games import inputs
from games.analysis import Ball
from games.linear import LinearGame


class RobustClassifier(ClassifierMixin, BaseEstimator):
    """The linear classifier with the least worst-case loss when each row may be moved by `eps`.

    `eps`, `lam`, `norm`, `loss`, `bounds` and `device` are LinearGame's. `tol` is the relative
    duality gap to reach. More than two classes are fitted one against the rest.

    After `fit`: `classes_`, `coef_` (k, d), `intercept_` (k,), and the `value_` and `gap_` (k,)
    of each game, where k is 1 for two classes.
    """

    def __init__(
        self,
        eps: Any = 0.1,
        lam: float = 0.01,
        *,
        norm: str | float = "inf",
        loss: str = "hinge",
        fit_intercept: bool = True,
        bounds: tuple[Any, Any] | None = None,
        tol: float = 1e-6,
        device: str = "auto",
    ) -> None:
        self.eps = eps
        self.lam = lam
        self.norm = norm
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.bounds = bounds
        self.tol = tol
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32])
        check_classification_targets(y)
        classes = np.unique(y)
        if sample_weight is not None and len(classes) > 2:
            # A class without weight is as good as absent.
            weights = inputs.vector(sample_weight, len(y), "sample_weight", "row")
            weighted = np.unique(y[weights.numpy(force=True) != 0])
            classes = weighted if len(weighted) else classes
        if len(classes) < 2:
            raise ValueError(f"y must have two or more classes, but has only one class: {y[0]}")
        solved = []
        for label in classes[1:] if len(classes) == 2 else classes:
            game = LinearGame(
                X,
                y == label,
                self.eps,
                self.lam,
                norm=self.norm,
                loss=self.loss,
                intercept=self.fit_intercept,
                bounds=self.bounds,
                sample_weight=sample_weight,
                device=self.device,
            )
            found = game.solve(tolerance=self.tol)
            solved.append([*found.defender.vector.tolist(), found.value, found.gap])
        table = np.array(solved)
        self.classes_, self.coef_, self.ball_ = classes, table[:, :-3], Ball.of(game.budget)
        self.intercept_, self.value_, self.gap_ = table[:, -3:].T
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """(n,) scores of the later class for two classes, and otherwise (n, k)."""
        scores = self._rows(X) @ self.coef_.T + self.intercept_
        return scores.ravel() if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def certified_radius(self, X: Any, y: Any = None) -> np.ndarray:
        """Each row's least move, in the units of `eps`, that lets another class tie with its own.

        Its own class is the predicted one, or `y` if that is given: a wrong answer has radius 0.
        Each rival class is attacked along the difference of the two classes' weights, so the
        radius is exact. The one-against-the-rest margins alone would not give it.
        """
        rows = self._rows(X)
        own = self.predict(X) if y is None else inputs.labels(y, rows.shape[0])
        unique_labels(own.tolist(), self.classes_)  # It refuses text where labels are numbers.
        W, b = self.coef_, self.intercept_
        if len(self.classes_) == 2:
            W, b = np.vstack([0 * W, W]), np.append(0, b)
        radii = np.zeros(len(own))
        for c, label in enumerate(self.classes_):
            part = rows[own == label]
            rivals = [(W[c] - W[k], b[c] - b[k]) for k in range(len(W)) if k != c]
            each = [self.ball_.radii(part, w, part @ w + lead) for w, lead in rivals]
            radii[own == label] = np.min(each, axis=0)
        return radii

    def robust_score(self, X: Any, y: Any, sample_weight: Any = None, eps: Any = None) -> float:
        """Certified robust accuracy: the share of rows that no move within `eps` gets wrong.

        By default `eps` is the budget that was fitted.
        """
        radii = self.certified_radius(X, y)
        size = self.ball_.eps if eps is None else eps
        validate.non_negative("eps", size)
        return float(np.average(radii > size, weights=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.bounds is None
        return tags

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self, "coef_")
        return validate_data(self, X, accept_sparse="csr", reset=False)


def robust_scorer(estimator: Any, X: Any, y: Any, *, eps: float | None = None) -> float:
    """`robust_score` as a `scoring=` for a RobustClassifier, or a Pipeline that ends in one.

    In a Pipeline the budget applies to the rows as they reach the last step.
    """
    while hasattr(estimator, "steps"):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    return estimator.robust_score(X, y, eps=eps)
