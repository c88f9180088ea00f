"""Robust scores against attacks that are written out by hand."""

from functools import partial

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from players import RobustClassifier, robust_scorer

RAW, Y = load_breast_cancer(return_X_y=True, as_frame=True)
X = (RAW - RAW.mean()) / RAW.std()
UNEVEN = X.std() * np.linspace(0.05, 0.6, 30)


def attacked(model, rows, eps):
    """The accuracy that the worst L∞ attack leaves."""
    moved = rows - np.outer(2 * Y - 1, np.sign(model.coef_).ravel() * np.asarray(eps))
    return pytest.approx(np.mean(model.predict(moved) == Y))


def test_a_budget_and_rows_by_name():
    eps = 0.3 * RAW.std()
    model = RobustClassifier(eps=eps.sort_index()).fit(RAW, Y)
    assert model.coef_ == pytest.approx(RobustClassifier(eps=eps.to_numpy()).fit(RAW, Y).coef_)
    assert model.robust_score(RAW.iloc[:, ::-1], Y) == attacked(model, RAW, eps)


def test_a_scoring_budget_replaces_the_fitted_one():
    model = RobustClassifier(eps=[1] + [0.01] * 29).fit(X, Y)
    for given, eps in (0.5, 0.5), ([0.5] * 30, 0.5), (dict(UNEVEN.sort_index()), UNEVEN):
        assert model.robust_score(X, Y, eps=given) == attacked(model, X, eps)
        assert robust_scorer(model, X, Y, eps=given) == attacked(model, X, eps)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_search_scores_by_name_through_steps_that_reorder(output):
    order = list(X.columns[::-1])
    step = make_column_transformer((StandardScaler(), order), verbose_feature_names_out=False)
    pipeline = make_pipeline(step, RobustClassifier()).set_output(transform=output)
    scoring = partial(robust_scorer, eps=UNEVEN)
    grid = {"robustclassifier__eps": [0, 0.3]}
    search = GridSearchCV(pipeline, grid, scoring=scoring, cv=2, error_score="raise").fit(RAW, Y)
    best = search.best_estimator_
    assert search.best_params_ == {"robustclassifier__eps": 0.3}
    assert scoring(search, RAW, Y) == attacked(best[-1], best[0].transform(RAW), UNEVEN[order])


def test_a_fit_refuses_names_that_a_pipeline_has_lost():
    pipeline = make_pipeline(StandardScaler(), RobustClassifier(UNEVEN.sort_index()))
    with pytest.raises(ValueError, match="set_output"):
        pipeline.fit(RAW, Y)
    pipeline.set_output(transform="pandas").fit(RAW, Y)
    rows = pipeline[0].transform(RAW)
    assert robust_scorer(pipeline, RAW, Y) == attacked(pipeline[-1], rows, UNEVEN)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LinearSVC(fit_intercept=False),
        RidgeClassifier(),
        SVC(kernel="linear"),
        LinearDiscriminantAnalysis(),
    ],
)
def test_any_linear_classifier_is_scored(model):
    score = robust_scorer(model.fit(X, Y), X.iloc[:, ::-1], Y, eps=UNEVEN.sort_index() / 4)
    assert score == attacked(model, X, UNEVEN / 4)
    w = model.coef_.ravel()
    assert robust_scorer(model, X, Y, eps=0.3, norm=2) == attacked(
        model, X, 0.3 * abs(w) / np.linalg.norm(w)
    )


@pytest.mark.parametrize(
    ("model", "eps", "cause"),
    [
        (DecisionTreeClassifier(), 0.1, "DecisionTreeClassifier is not one"),
        (SVC(), 0.1, "SVC is not one"),
        (SVC(kernel="linear"), 0.1, "pairs of classes vote"),
        (RidgeClassifier(), None, "give a budget"),
    ],
)
def test_what_cannot_be_certified_is_refused(model, eps, cause):
    rows, y = load_wine(return_X_y=True)
    with pytest.raises(ValueError, match=cause):
        robust_scorer(model.fit(rows, y), rows, y, eps=eps)


@pytest.mark.parametrize("base", [RobustClassifier, LogisticRegression])
@pytest.mark.parametrize("data", [(X, Y), load_wine(return_X_y=True)])
def test_a_subclass_is_certified_only_if_it_predicts_by_its_weights(base, data):
    class Moved(base):
        shift = 0.0

        def decision_function(self, X):
            scores = super().decision_function(X)
            return scores - self.shift * (np.arange(3) if scores.ndim > 1 else 1)

    rows, y = (data[0] - data[0].mean(axis=0)) / data[0].std(axis=0), data[1]
    fitted, score = Moved().fit(rows, y), partial(robust_scorer, X=rows, y=y, eps=0.1)
    assert score(fitted) == score(base().fit(rows, y))
    fitted.shift = 0.05
    with pytest.raises(ValueError, match="does not predict by coef_"):
        score(fitted)
