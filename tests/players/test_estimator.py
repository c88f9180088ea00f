import itertools
import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from games import Budget, LinearGame
from players.trainers.estimator import RobustClassifier, robust_scorer
from tests import threats

X, Y = make_blobs(200, 3, centers=4, cluster_std=3, random_state=0)
X = (X / 10).clip(-1, 1)


@parametrize_with_checks([RobustClassifier(), RobustClassifier(norm=2, loss="logistic")])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_without_a_budget_it_is_libsvm():
    y = np.where(Y % 2, "odd", "even")
    ours = RobustClassifier(eps=0, lam=0.02, tol=1e-10).fit(X, y)
    theirs = SVC(kernel="linear", C=1 / (0.02 * len(y)), tol=1e-9).fit(X, y)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("options", [{}, {"bounds": (-1, 1)}, {"norm": 1}], ids=str)
@pytest.mark.parametrize("eps", [0.05, 0.3])
def test_the_certificate_is_what_trying_every_corner_gives(classes, options, eps):
    """The region of a class is convex, so a row is robust if the corners of its ball are in it."""
    y = Y % classes
    model = RobustClassifier(0.02, **options).fit(X, y)
    corners = np.array(list(itertools.product([-1, 1], repeat=3)))
    if "norm" in options:
        corners = np.vstack([np.eye(3), -np.eye(3)])
    bounds = options.get("bounds", (-9, 9))
    robust = np.all([model.predict((X + eps * v).clip(*bounds)) == y for v in corners], axis=0)
    assert 0 < robust.mean() < model.score(X, y)
    assert np.array_equal(model.certified_radius(X, y) > eps, robust)
    assert model.robust_score(scipy.sparse.csr_array(X), y, eps=eps) == robust.mean()


def test_scores_follow_the_fitted_budget_and_the_weights():
    model = RobustClassifier(0.05).fit(X, Y)
    robust = model.certified_radius(X, Y) > 0.05
    assert model.robust_score(X, Y) == robust.mean() < 1
    assert model.robust_score(X, Y, sample_weight=robust) == 1
    assert model.robust_score(X, Y, eps=0) == model.score(X, Y)
    assert (model.gap_ <= 1e-6 * model.value_).all()


def test_a_grid_search_prefers_training_for_the_attack():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), RobustClassifier()),
        {"robustclassifier__eps": [0, 0.4]},
        scoring=partial(robust_scorer, eps=0.4),
        cv=2,
        error_score="raise",
    )
    assert search.fit(*load_wine(return_X_y=True)).best_params_ == {"robustclassifier__eps": 0.4}


def test_a_class_without_weight_is_left_out():
    X, y = load_iris(return_X_y=True)
    weighted = RobustClassifier().fit(X, y, sample_weight=y > 0)
    assert list(weighted.classes_) == [1, 2]
    assert weighted.value_ == pytest.approx(RobustClassifier().fit(X[50:], y[50:]).value_)


def test_labels_of_another_type_are_refused_and_not_scored_as_wrong():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="string and number"):
        RobustClassifier().fit(X, y).robust_score(X, y.astype(str))


@pytest.mark.parametrize("classes", [2, 4])
def test_chances_are_those_of_logistic_regression(classes):
    y, options = Y % classes, {"class_weight": "balanced", "tol": 1e-10}
    ours = RobustClassifier(0, 0.01, loss="logistic", **options).fit(X[:150], y[:150])
    theirs = LogisticRegression(C=1 / (1.5 if classes == 2 else 3), **options).fit(X[:150], y[:150])
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-4)
    assert not hasattr(RobustClassifier(), "predict_proba")


def test_many_classes_are_one_game_under_the_stated_threat():
    budget = Budget(down=[0.1, 0, 0], up=[0, 0.2, 0.05], classes=[1, 3])
    model = clone(RobustClassifier(budget)).fit(X, Y)
    assert model.value_ == pytest.approx([threats.minimum(X, Y, eps=budget, lam=0.01)])
    corners = itertools.product([-0.1, 0], [0, 0.2], [0, 0.05])
    robust = np.all([model.predict(X + np.outer(Y % 2, v)) == Y for v in corners], axis=0)
    report = model.class_report(X, Y)
    assert report["certified_recall"].tolist() == [robust[c == Y].mean() for c in range(4)]
    assert report["accuracy"].tolist() == recall_score(Y, model.predict(X), average=None).tolist()
    assert robust_scorer(model, X, Y, eps=budget, norm="inf") == robust.mean()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", ["rows", "columns", "float32", "map"])
def test_the_data_is_not_copied(form, classes, tmp_path):
    rows, y = threats.blobs(20_000, 100, classes)
    np.save(tmp_path / "X.npy", rows)
    rows = {
        "rows": lambda: rows,
        "columns": lambda: np.asfortranarray(rows),
        "float32": lambda: rows.astype("float32"),
        "map": lambda: np.load(tmp_path / "X.npy", mmap_mode="r"),
    }[form]()
    model = RobustClassifier(device="cpu")
    fit = partial(LinearGame, eps=0.1, device="cpu") if form == "map" else model.fit
    fit(rows, y)  # Compiling takes memory too.
    tracemalloc.start()  # It sees NumPy's arrays, as which the game makes its copy.
    fit(rows, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2


def test_a_game_keeps_a_copy_of_a_map_that_can_change(tmp_path):
    np.save(tmp_path / "X.npy", X)
    writable = np.load(tmp_path / "X.npy", mmap_mode="r+")
    view = writable.view()
    view.flags.writeable = False
    game = LinearGame(view, Y, 0.05)
    writable[:] = 0
    assert game.solve().value == LinearGame(X, Y, 0.05).solve().value


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", [0, 9])
def test_logistic_classes_of_very_unequal_weight(seed, classes):
    X, y = make_blobs(50, centers=classes, cluster_std=20, random_state=seed)
    weights = {0: 1e3, 1: 1e-4, 2: 1e-4}
    weights = {label: weights[label] for label in range(classes)}
    ours = RobustClassifier(0, loss="logistic", class_weight=weights).fit(X, y)
    assert ours.gap_ <= 1e-6 * ours.value_
    # The best constant scores each class by the logarithm of its share of the weight.
    shares = np.bincount(y, [weights[label] for label in y])
    assert ours.value_ <= entropy(shares) * (1 + 1e-6)
