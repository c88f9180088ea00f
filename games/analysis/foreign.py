"""The linear rule of a fitted scikit-learn classifier, where it can be shown to have one."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB

from games.linear.classifier import Classifier, Rows

#: The most rows, and the most entries, at whose nearest boundary an unknown classifier is tried.
PROBES, PROBE_ENTRIES = 50, 2**21


def linear_rule(fitted: Any) -> Classifier:
    """The rule that the highest of the scores Wx + b wins, or an error that says why not."""
    kind = type(fitted).__name__
    if isinstance(fitted, MultinomialNB) and hasattr(fitted, "classes_"):
        W, b = fitted.feature_log_prob_, fitted.class_log_prior_
        if len(W) == 2:
            W, b = np.diff(W, axis=0), np.diff(b)
        return Classifier(W, b, fitted.classes_)
    if isinstance(fitted, OneVsRestClassifier) and not getattr(fitted, "multilabel_", True):
        rules = [linear_rule(part) for part in fitted.estimators_]
        W, b = np.vstack([r.weights for r in rules]), np.hstack([r.intercepts for r in rules])
        return Classifier(W, b, fitted.classes_)
    if not all(hasattr(fitted, name) for name in ("coef_", "intercept_", "classes_")):
        raise ValueError(
            "robust accuracy can be certified only for a fitted linear classifier, with coef_, "
            f"intercept_ and classes_, and this {kind} is not one"
        )
    # Its weights cannot tell: three classes make three pairs.
    if hasattr(fitted, "decision_function_shape") and len(fitted.classes_) > 2:
        raise ValueError(
            f"this {kind} lets pairs of classes vote, which has no certificate: use LinearSVC"
        )
    W = np.atleast_2d(fitted.coef_.toarray() if sparse.issparse(fitted.coef_) else fitted.coef_)
    b = np.broadcast_to(fitted.intercept_, len(W))
    return Classifier(W.astype(float, copy=False), b.astype(float), fitted.classes_)


def certifiable(fitted: Any, rows: Rows, *trusted: str) -> Classifier:
    """Its linear rule. Code from outside scikit-learn and the `trusted` modules must show that it
    changes its answer where that rule does.
    """
    rule = linear_rule(fitted)
    for part in fitted.estimators_ if isinstance(fitted, OneVsRestClassifier) else ():
        certifiable(part, rows, *trusted)
    methods = [getattr(fitted, name, None) for name in ("predict", "decision_function")]
    if all(m is None or m.__module__.startswith(("sklearn.", *trusted)) for m in methods):
        return rule
    probes = _astride_the_boundary(rule, rows[: np.clip(PROBE_ENTRIES // rows.shape[1], 1, PROBES)])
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
