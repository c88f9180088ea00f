"""The equilibrium of the linear game as a scikit-learn classifier."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from gamekit.solver import MAX_STEPS
from games.analysis.foreign import certifiable, linear_rule
from games.arguments import alignment, inputs
from games.budget import Budget, Region
from games.linear import LinearGame, exact
from games.linear.classifier import Rows, class_report

if TYPE_CHECKING:
    import pandas as pd

#: Rows keep their precision, which says how far rounding may have put them past a bound.
FLOATS = [np.float64, np.float32, np.float16]
CPU = torch.device("cpu")


class RobustClassifier(ClassifierMixin, BaseEstimator):
    """The linear classifier with the least worst-case loss when each row may be moved by `eps`.

    `eps`, `lam`, `norm`, `loss`, `bounds`, `class_weight` and `device` are LinearGame's. `tol` is
    the relative duality gap to reach. All classes are fitted in one game, without a copy of X.

    After `fit`: `classes_`, `coef_` (k, d) and `intercept_` (k,), where k is 1 for two classes,
    and the game's `value_` and `gap_`, each (1,). For many classes under the logistic loss, those
    two are of an upper bound on the worst-case loss.
    """

    #: Unlike `feature_names_in_`, it also holds names that are not text.
    _names: alignment.Names = None

    def __init__(
        self,
        eps: Any = 0.1,
        lam: float = 0.01,
        *,
        norm: str | float = "inf",
        loss: str = "hinge",
        fit_intercept: bool = True,
        bounds: Any = None,
        class_weight: Any = None,
        tol: float = 1e-6,
        device: str = "auto",
    ) -> None:
        self.eps = eps
        self.lam = lam
        self.norm = norm
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.bounds = bounds
        self.class_weight = class_weight
        self.tol = tol
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._names, y = alignment.names_of(X), alignment.per_row(y, X, "y")
        sample_weight = alignment.per_row(sample_weight, X, "sample_weight")
        X, y = _checked(self, X, y)
        weights = alignment.weights(sample_weight, X, len(y))
        game = LinearGame(
            X,
            _without_empty_classes(y, weights),
            self.eps,
            self.lam,
            norm=self.norm,
            loss=self.loss,
            intercept=self.fit_intercept,
            bounds=self.bounds,
            sample_weight=weights,
            class_weight=self.class_weight,
            feature_names=self._names,
            device=self.device,
            copy=False,
        )
        # `solve` would also build the adversary's side, which bounds make as large as the data.
        found = exact.minimise(game.robust, None, self.tol, MAX_STEPS, game.small)
        theta = found.theta.numpy(force=True).reshape(-1, game.shape[1] + 1)
        self.classes_, self._budget = np.array(game.classes, y.dtype), game.budget.cpu()
        self.coef_, self.intercept_ = theta[:, :-1].copy(), theta[:, -1].copy()
        self.value_, self.gap_ = np.array([found.upper]), np.array([found.gap])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """(n,) scores of the later class for two classes, and otherwise (n, k)."""
        rows = _rows(self, X, self._names)
        return linear_rule(self).scores(rows)

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return linear_rule(self).labels(scores)

    @available_if(lambda self: self.loss == "logistic")
    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, K): the chance of each class. Only the logistic loss gives chances."""
        scores = self.decision_function(X)
        return linear_rule(self).probabilities(scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on clean rows."""
        weights = alignment.per_row(sample_weight, X, "sample_weight")
        return super().score(X, alignment.per_row(y, X, "y"), weights)

    def certified_radius(self, X: Any, y: Any = None) -> np.ndarray:
        """Each row's least move, in the units of `eps`, that lets another class tie with its own.

        Its own class is the predicted one, or `y` if that is given: a wrong answer has radius 0.
        The radius is inf for a class that the budget does not move.
        """
        rows = _rows(self, X, self._names)
        labels = None if y is None else _labels(self, y, X, rows)
        return certifiable(self, rows, __name__).radii(rows, self._budget.proportions()[1], labels)

    def robust_score(self, X: Any, y: Any, sample_weight: Any = None, eps: Any = None) -> float:
        """Certified robust accuracy: the share of rows that no move within `eps` gets wrong.

        `eps` replaces the fitted budget: one number for every feature, one for each, or a Budget.
        """
        robust = self._judged(X, y, eps)[2]
        weights = alignment.per_row(sample_weight, X, "sample_weight")
        return float(np.average(robust, weights=weights))

    def class_report(
        self, X: Any, y: Any, sample_weight: Any = None, eps: Any = None
    ) -> pd.DataFrame:
        """For each class, its `rows`, and their `accuracy` and `certified_recall`."""
        labels, correct, robust = self._judged(X, y, eps)
        classes, weights = (
            tuple(self.classes_.tolist()),
            alignment.weights(sample_weight, X, len(labels)),
        )
        numbers = inputs.class_numbers(labels, classes)
        return class_report(
            classes,
            numbers,
            correct,
            robust,
            None if weights is None else weights.numpy(force=True),
        )

    def _judged(self, X: Any, y: Any, eps: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The labels, and which rows are right without an attack and under the worst one."""
        rows = _rows(self, X, self._names)
        budget = self._budget if eps is None else self._budget.resized(eps, self._names)
        size, unit = budget.proportions()
        labels = _labels(self, y, X, rows)
        radii = certifiable(self, rows, __name__).radii(rows, unit, labels)
        return labels, radii > 0, radii > size

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.bounds is None
        return tags


def robust_scorer(
    estimator: Any, X: Any, y: Any, *, eps: Any = None, norm: str | float | None = None
) -> float:
    """Certified robust accuracy as a `scoring=`, for any linear classifier or Pipeline of one.

    `eps` and `norm` replace a RobustClassifier's own. Any other classifier needs `eps`, and its
    norm is "inf" by default. In a Pipeline the budget applies to the rows that reach the last step.
    """
    y, named = np.asarray(alignment.per_row(y, X, "y")), _by_name(eps)
    classifier, X, names = _last_step(estimator, X, named)
    linear_rule(classifier)  # It refuses any other kind of classifier.
    own = isinstance(classifier, RobustClassifier)
    fitted = classifier._names if own else getattr(classifier, "feature_names_in_", None)
    names = names if fitted is None else tuple(fitted)
    if named:  # A pipeline may know names that its last step never saw.
        eps = Region.of(eps, "inf", None, classifier.n_features_in_, CPU, names).times(1)
    if own and norm is None:
        return classifier.robust_score(X, y, eps=eps)
    if eps is None:
        raise ValueError(
            f"to score a {type(classifier).__name__} under the norm {norm or 'inf'!r}, give a "
            "budget, as in functools.partial(robust_scorer, eps=0.1)"
        )
    rows, bounds = _rows(classifier, X, names), classifier.bounds if own else None
    size, unit = Region.of(eps, norm or "inf", bounds, rows.shape[1], CPU, names).proportions()
    radii = certifiable(classifier, rows, __name__).radii(
        rows, unit, _labels(classifier, y, X, rows)
    )
    return float(np.mean(radii > size))


def _by_name(eps: Any) -> bool:
    parts = (eps.eps, eps.down, eps.up) if isinstance(eps, Budget) else (eps,)
    return any(alignment.names_of(part) is not None for part in parts)


def _last_step(estimator: Any, X: Any, named: bool) -> tuple[Any, Any, alignment.Names]:
    """The classifier inside searches and pipelines, its rows and, if `named`, their names."""
    names = alignment.names_of(X)
    while hasattr(estimator := getattr(estimator, "best_estimator_", estimator), "steps"):
        if len(estimator) > 1:
            X = estimator[:-1].transform(X)
            known = named and all(map(_names_its_output, estimator[:-1]))
            carried = tuple(estimator[:-1].get_feature_names_out()) if known else None
            names = alignment.names_of(X) or carried
        estimator = estimator[-1]
    return estimator, X, names


def _names_its_output(step: Any) -> bool:
    return step in (None, "passthrough") or hasattr(step, "get_feature_names_out")


def _checked(estimator: RobustClassifier, X: Any, y: Any) -> tuple[Any, np.ndarray]:
    """X and y as scikit-learn accepts them. The game itself looks for NaN and infinity in X.

    The checks take longer than to fit a small table, so arrays that would pass are spared them.
    """
    table = type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size and X.dtype in FLOATS
    if table and type(y) is np.ndarray and y.shape == X.shape[:1] and _are_labels(y):
        estimator.__dict__.pop("feature_names_in_", None)
        estimator.n_features_in_ = X.shape[1]
        return X, y
    X, y = validate_data(
        estimator, X, y, accept_sparse="csr", dtype=FLOATS, ensure_all_finite=False
    )
    check_classification_targets(y)
    return X, y


def _are_labels(y: np.ndarray) -> bool:
    if y.dtype.kind == "f":
        return bool(np.isfinite(y).all() and (y == y.round()).all())
    return y.dtype.kind in "biuU"


def _without_empty_classes(y: np.ndarray, weights: Any) -> np.ndarray:
    """A class without weight is as good as absent, so its rows are given another's label."""
    if weights is None:
        return y
    kept = np.unique(y[weights.numpy(force=True) != 0])
    return y if len(kept) < 2 else np.where(np.isin(y, kept), y, kept[:1])


def _rows(fitted: Any, X: Any, names: alignment.Names) -> Rows:
    check_is_fitted(fitted, "classes_")
    return validate_data(fitted, alignment.columns(X, names), accept_sparse="csr", reset=False)


def _labels(fitted: Any, y: Any, X: Any, rows: Rows) -> np.ndarray:
    labels = inputs.labels(alignment.per_row(y, X, "y"), rows.shape[0])
    unique_labels(labels.tolist(), fitted.classes_)  # It refuses text where labels are numbers.
    return labels
