"""The equilibrium of the linear game as a scikit-learn classifier."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from games.arguments import alignment, inputs
from games.budget import Region
from games.linear import LinearGame
from games.linear.classifier import Classifier, Rows

#: Rows keep their precision, which says how far rounding may have put them past a bound.
FLOATS = [np.float64, np.float32, np.float16]
CPU = torch.device("cpu")
#: How many rows are used to check that a plug-in predicts by its weights.
PROBES = 50


class RobustClassifier(ClassifierMixin, BaseEstimator):
    """The linear classifier with the least worst-case loss when each row may be moved by `eps`.

    `eps`, `lam`, `norm`, `loss`, `bounds` and `device` are LinearGame's. `tol` is the relative
    duality gap to reach. More than two classes are fitted one against the rest.

    After `fit`: `classes_`, `coef_` (k, d), `intercept_` (k,), and the `value_` and `gap_` (k,)
    of each game, where k is 1 for two classes.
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
        self._names, y = alignment.names_of(X), alignment.per_row(y, X, "y")
        sample_weight = alignment.per_row(sample_weight, X, "sample_weight")
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=FLOATS)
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
                feature_names=self._names,
                device=self.device,
            )
            found = game.solve(tolerance=self.tol)
            solved.append([*found.defender.vector.tolist(), found.value, found.gap])
        table = np.array(solved)
        self.classes_, self.coef_ = classes, table[:, :-3]
        self._budget = game.budget.proportions()
        self.intercept_, self.value_, self.gap_ = table[:, -3:].T
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """(n,) scores of the later class for two classes, and otherwise (n, k)."""
        rows = _rows(self, X, self._names)
        return _classifier(self).scores(rows)

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return _classifier(self).labels(scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on clean rows."""
        weights = alignment.per_row(sample_weight, X, "sample_weight")
        return super().score(X, alignment.per_row(y, X, "y"), weights)

    def certified_radius(self, X: Any, y: Any = None) -> np.ndarray:
        """Each row's least move, in the units of `eps`, that lets another class tie with its own.

        Its own class is the predicted one, or `y` if that is given: a wrong answer has radius 0.
        Each rival class is attacked along the difference of the two classes' weights, so the
        radius is exact. The one-against-the-rest margins alone would not give it.
        """
        rows = _rows(self, X, self._names)
        labels = None if y is None else _labels(self, y, X, rows)
        return _certifiable(self, rows).radii(rows, self._budget[1], labels)

    def robust_score(self, X: Any, y: Any, sample_weight: Any = None, eps: Any = None) -> float:
        """Certified robust accuracy: the share of rows that no move within `eps` gets wrong.

        `eps` replaces the fitted budget: one number for every feature, or one for each.
        """
        rows, (size, unit) = _rows(self, X, self._names), self._budget
        if eps is not None:
            size, unit = unit.resized(eps, self._names).proportions()
        robust = _certifiable(self, rows).radii(rows, unit, _labels(self, y, X, rows)) > size
        weights = alignment.per_row(sample_weight, X, "sample_weight")
        return float(np.average(robust, weights=weights))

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
    y, named = np.asarray(alignment.per_row(y, X, "y")), alignment.names_of(eps) is not None
    classifier, X, names = _last_step(estimator, X, named)
    _require_linear(classifier)
    own = isinstance(classifier, RobustClassifier)
    fitted = classifier._names if own else getattr(classifier, "feature_names_in_", None)
    names = names if fitted is None else tuple(fitted)
    if named:
        eps = alignment.per_feature(eps, names, classifier.n_features_in_, "eps")
    if own and norm is None:
        return classifier.robust_score(X, y, eps=eps)
    if eps is None:
        raise ValueError(
            f"to score a {type(classifier).__name__} under the norm {norm or 'inf'!r}, give a "
            "budget, as in functools.partial(robust_scorer, eps=0.1)"
        )
    rows, bounds = _rows(classifier, X, names), classifier.bounds if own else None
    size, unit = Region.of(eps, norm or "inf", bounds, rows.shape[1], CPU, names).proportions()
    radii = _certifiable(classifier, rows).radii(rows, unit, _labels(classifier, y, X, rows))
    return float(np.mean(radii > size))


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


def _classifier(fitted: Any) -> Classifier:
    W = fitted.coef_
    W = np.atleast_2d(W.toarray() if scipy.sparse.issparse(W) else np.asarray(W))
    return Classifier(
        W.astype(float, copy=False), np.broadcast_to(fitted.intercept_, len(W)), fitted.classes_
    )


def _certifiable(fitted: Any, rows: Rows) -> Classifier:
    """Its linear rule. Code from elsewhere must show that it changes its answer where that does."""
    rule = _classifier(fitted)
    methods = [getattr(fitted, name, None) for name in ("predict", "decision_function")]
    if all(m is None or m.__module__.startswith(("sklearn.", __name__)) for m in methods):
        return rule
    probes = _astride_the_boundary(rule, rows[:PROBES])
    names = getattr(fitted, "feature_names_in_", None)
    given = probes if names is None else pd.DataFrame(probes, columns=names)
    if not np.array_equal(fitted.predict(given), rule.labels(rule.scores(probes))):
        raise ValueError(
            f"this {type(fitted).__name__} does not predict by coef_ and intercept_ alone, so "
            "they certify nothing about it: put a moved threshold into intercept_"
        )
    return rule


def _astride_the_boundary(rule: Classifier, rows: Rows) -> np.ndarray:
    """The rows, and each moved to just before and just past a tie of its two likeliest classes."""
    x = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, float)
    W, scores = rule.weights, rule.scores(x)
    if scores.ndim == 1:
        W, scores = np.vstack([0 * W, W]), np.column_stack([0 * scores, scores])
    second, first = np.argsort(scores)[:, -2:].T
    margins, normals = np.diff(np.sort(scores)[:, -2:]), W[first] - W[second]
    steps = margins * normals / np.square(normals).sum(1, keepdims=True).clip(min=1e-300)
    return np.vstack([x - share * steps for share in (0, 0.999, 1.001)])


def _rows(fitted: Any, X: Any, names: alignment.Names) -> Rows:
    check_is_fitted(fitted, "coef_")
    return validate_data(fitted, alignment.columns(X, names), accept_sparse="csr", reset=False)


def _labels(fitted: Any, y: Any, X: Any, rows: Rows) -> np.ndarray:
    labels = inputs.labels(alignment.per_row(y, X, "y"), rows.shape[0])
    unique_labels(labels.tolist(), fitted.classes_)  # It refuses text where labels are numbers.
    return labels


def _require_linear(classifier: Any) -> None:
    """The certificate is for the rule that the highest of the scores Wx + b wins."""
    kind = type(classifier).__name__
    if not all(hasattr(classifier, name) for name in ("coef_", "intercept_", "classes_")):
        raise ValueError(
            "robust accuracy can be certified only for a fitted linear classifier, with coef_, "
            f"intercept_ and classes_, and this {kind} is not one"
        )
    # Its weights cannot tell: three classes make three pairs.
    if hasattr(classifier, "decision_function_shape") and len(classifier.classes_) > 2:
        raise ValueError(
            f"this {kind} lets pairs of classes vote, which has no certificate: use LinearSVC"
        )
