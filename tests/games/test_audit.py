"""Audits of linear models, against attacks that the audited model itself judges."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC

from games import Budget, LinearGame, RobustModel, audit, read_dataset
from games.analysis.linear_audit import _central
from players import RobustClassifier

X, Y = load_iris(return_X_y=True)
X = X + np.random.default_rng(0).uniform(0, 0.01, X.shape)
FRAME = pd.DataFrame(X, columns=[*"abcd"])
SIZES = [0, 0.05, 0.2, 0.4]


def survivors(model, rows, y, down, up, moves=True, columns=slice(None)):
    """Which rows are right at every corner of their box. A linear rule is then right inside."""
    right = np.ones(len(y), bool)
    for corner in itertools.product(*zip(-np.ones(4) * down, np.ones(4) * up, strict=True)):
        moved = rows.copy()
        moved[columns] = rows[columns] + np.outer(np.ones(len(y)) * moves, corner)
        right &= model.predict(moved) == y
    return right


MODELS = [
    LogisticRegression(max_iter=999),
    LinearSVC(),
    RidgeClassifier(),
    LinearDiscriminantAnalysis(),
    OneVsRestClassifier(LinearSVC()),
    make_pipeline(StandardScaler(), LogisticRegression()),
    make_pipeline(
        SimpleImputer(), MinMaxScaler(), SelectKBest(k=3), PCA(2, whiten=True), LinearSVC()
    ),
    GridSearchCV(make_pipeline(MaxAbsScaler(), LinearSVC()), {"linearsvc__C": [1, 9]}),
    make_pipeline(
        make_column_transformer((StandardScaler(), [2]), remainder="passthrough"), LinearSVC()
    ),
]


@pytest.mark.parametrize("y", [Y, np.where(Y == 2, "virginica", "other")], ids=["three", "two"])
@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_robust_accuracy_is_what_every_corner_leaves(model, y):
    found = audit(model.fit(X, y), X, y, eps=SIZES, best=False)
    expected = [survivors(model, X, y, eps, eps) for eps in SIZES]
    assert found["robust_accuracy"].tolist() == pytest.approx(np.mean(expected, 1))
    assert found["accuracy"].tolist() == pytest.approx([model.score(X, y)] * 4)
    assert np.array_equal(found.rows["radius"] > 0.2, expected[2])
    assert found.rows["prediction"].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("y", [Y, Y == 2], ids=["three", "two"])
def test_naive_bayes_is_linear(y):
    model = MultinomialNB().fit(X + 1, y)
    found = audit(model, X + 1, y, eps=0.1, best=False)
    assert found["robust_accuracy"][0] == survivors(model, X + 1, y, 0.1, 0.1).mean()


def test_sparse_rows_and_columns_in_another_order():
    model = make_pipeline(MaxAbsScaler(), LinearSVC()).fit(X, Y == 2)
    dense = audit(model, X, Y == 2, eps=SIZES)
    sparse = audit(model, scipy.sparse.csr_matrix(X), Y == 2, eps=SIZES)
    named = audit(model.fit(FRAME, Y == 2), FRAME.iloc[:, ::-1].assign(e=1), Y == 2, eps=SIZES)
    for other in sparse, named:
        assert other.to_numpy() == pytest.approx(dense.to_numpy(), abs=1e-5)


def test_a_threat_that_moves_one_class_one_way():
    model = make_pipeline(StandardScaler(), LinearSVC()).fit(FRAME, Y)
    threat = Budget(down={"c": 2, "d": 1}, classes=[2])
    found = audit(model, FRAME, Y, eps=[0.1, 0.3], budget=threat, best=False)
    right = survivors(model, FRAME, Y, np.array([0, 0, 0.6, 0.3]), 0, Y == 2, [*"abcd"])
    assert found["robust_accuracy"][1] == right.mean()
    recall = found.by_class.query("eps == 0.3")["certified_recall"]
    assert recall.tolist() == pytest.approx([right[k == Y].mean() for k in range(3)])

    listed = [Budget(down={"c": 2 * e, "d": e}, classes=[2]) for e in (0.1, 0.3)]
    same = audit(model, FRAME, Y, eps=listed, best=False)
    assert same["robust_accuracy"].tolist() == found["robust_accuracy"].tolist()
    with pytest.raises(ValueError, match="multiples of each other"):
        audit(model, FRAME, Y, eps=[threat, Budget(1)])


@pytest.mark.parametrize(("norm", "dual"), [(2, 2), (1, np.inf)])
def test_radii_in_other_norms_are_distances_in_raw_units(norm, dual):
    model = make_pipeline(StandardScaler(), LinearSVC()).fit(X, y := Y == 2)
    w = model[1].coef_[0] / model[0].scale_
    expected = (model.decision_function(X) * (2 * y - 1)).clip(min=0) / np.linalg.norm(w, dual)
    found = audit(model, X, y, eps=0.1, norm=norm, best=False)
    assert found.rows["radius"].tolist() == pytest.approx(expected)


def test_encoded_columns_of_a_pipeline_stay_as_they_are():
    rows, y = FRAME.assign(site=["n", "s", "s"] * 50, ward=(Y + np.arange(150) // 9) % 2), Y == 2
    coder = make_column_transformer(
        (OneHotEncoder(), ["site", "ward"]), (StandardScaler(), [*"abcd"])
    )
    model = make_pipeline(coder, LogisticRegression()).fit(rows, y)
    found = audit(model, rows, y, eps=SIZES)
    expected = [survivors(model, rows, y, eps, eps, True, [*"abcd"]).mean() for eps in SIZES]
    assert found["robust_accuracy"].tolist() == pytest.approx(expected)


def test_a_pipeline_that_fills_cells_and_leaves_columns_out():
    gaps = FRAME.assign(b=FRAME.b.mask(FRAME.index % 7 == 0), site=["n", None, "s"] * 50)
    rows, y = gaps.assign(name=[f"flower {i}" for i in range(150)], cabin=np.nan), Y == 2
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder())
    coder = make_column_transformer((numbers, slice("a", "d")), (words, slice("site", "site")))
    model = make_pipeline(coder, LogisticRegression()).fit(rows, y)
    found, filled = audit(model, rows, y, eps=SIZES), rows.fillna({"b": rows.b.median()})
    expected = [survivors(model, filled, y, eps, eps, True, [*"abcd"]).mean() for eps in SIZES]
    assert found["robust_accuracy"].tolist() == pytest.approx(expected)

    bare = gaps[[*"abcd"]].to_numpy()
    model = make_pipeline(SimpleImputer(), LinearSVC()).fit(bare, y)
    assert audit(model, bare, y, eps=0, best=False)["accuracy"][0] == model.score(bare, y)
    model.set_params(simpleimputer__add_indicator=True).fit(bare, y)
    with pytest.raises(ValueError, match="missing cell"):
        audit(model, bare, y, eps=0.1)


def behind_an_encoder(*steps):
    return make_pipeline(make_column_transformer((make_pipeline(*steps), [0, 1])), LinearSVC())


class Cautious(LinearSVC):
    def decision_function(self, X):
        return super().decision_function(X) - 0.5


class Shifted(Pipeline):
    def predict(self, X):
        return super().predict(X + 1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (behind_an_encoder(KBinsDiscretizer(2, encode="ordinal"), OneHotEncoder()), "KBins"),
        (behind_an_encoder(OneHotEncoder(max_categories=2), PolynomialFeatures()), "Polynomial"),
        (OneVsRestClassifier(Cautious()), "does not predict by coef_"),
        (Shifted([("svm", LinearSVC())]), "linear classifier"),
        (RandomForestClassifier(2), "linear classifier"),
        (SVC(kernel="linear"), "pairs of classes vote"),
        (make_pipeline(Normalizer(), LinearSVC()), "Normalizer.*not known to be linear"),
        (make_pipeline(MinMaxScaler(clip=True), LinearSVC()), "not known to be linear"),
        (make_pipeline(SimpleImputer(missing_values=0), LinearSVC()), "not known to be linear"),
    ],
    ids=range(9),
)
def test_what_is_not_linear_gets_no_certificate(model, message):
    with pytest.raises(ValueError, match=message):
        audit(model.fit(X, Y), X, Y, eps=0.1)


@pytest.mark.parametrize("y", [Y, Y == 2], ids=["three", "two"])
def test_the_distance_from_the_best_model(y):
    plain = LinearSVC().fit(X, y)
    found = audit(plain, X, y, eps=[0.05, 0.3])
    best = LinearGame(X, y, 0.3).solve()
    assert found["best_loss"][1] == pytest.approx(best.value, rel=1e-5)
    assert found["excess_loss"][1] > 0.01
    # A multiple of a model gives the same answers, so it is as far from the best.
    larger = audit((50 * plain.coef_, 50 * plain.intercept_), X, y, eps=[0.05, 0.3])
    assert larger.to_numpy() == pytest.approx(found.to_numpy(), abs=1e-6)
    for own in best, RobustClassifier(0.3, lam=0.1).fit(X, y):
        assert 0 <= audit(own, X, y, eps=0.3)["excess_loss"][0] < 1e-5


def test_class_weights_count_in_the_loss_and_not_in_the_accuracy():
    model = RobustClassifier(0.3, class_weight={True: 9}).fit(X, y := Y == 1)
    found = audit(model, X, y, eps=0.3, class_weight={True: 9}).iloc[0]
    assert found["excess_loss"] < 1e-5
    assert found["best_robust_accuracy"] == pytest.approx(model.robust_score(X, y))


def test_a_saved_model_is_the_best_for_its_own_threat(tmp_path):
    rows = FRAME.assign(site=["n", "s", "s"] * 50, label=Y == 2)
    data = read_dataset(rows, standardize=True)
    game = data.game(Budget(down=0.3, classes=[True]), lam=0.1, loss="logistic")
    RobustModel.of(game, found := game.solve(), data).save(path := tmp_path / "model.json")
    result = audit(path, rows, rows.label, eps=[0.5, 1], budget=RobustModel.load(path).budget)
    assert result["excess_loss"][0] > 1e-3 > 1e-5 > result["excess_loss"][1]
    assert result["best_loss"][1] == pytest.approx(found.value, rel=1e-5)
    assert result["robust_accuracy"][1] == pytest.approx(
        game.evaluate(found.defender)["robust_accuracy"]
    )


def test_rows_of_one_class_have_no_best_model():
    found = audit(LinearSVC().fit(X, Y), X[:50], Y[:50], eps=SIZES)
    assert list(found) == ["eps", "accuracy", "robust_accuracy"]
    assert pickle.loads(pickle.dumps(found)).rows.equals(found.rows)
    assert found.figure().axes[0].lines[0].get_ydata().tolist() == found["robust_accuracy"].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "needs the budgets"), ({"eps": [-1]}, "eps"), ({"eps": 1, "y": Y + 1}, "label 3")],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        audit(LinearSVC().fit(X, Y), X, **{"y": Y} | options)


@pytest.mark.parametrize("seed", range(4))
def test_the_best_model_takes_the_middle_of_its_best_intercepts(seed):
    weights = np.random.default_rng(seed).integers(1, seed + 2, len(X))
    game = LinearGame(X, Y == 2, 0.4, 0.1, sample_weight=weights)
    w = (model := game.solve().defender).weights.numpy()
    grid = float(model.intercept) + np.linspace(-1, 1, 4001)
    margins = np.where(Y == 2, 1, -1) * (X @ w + grid[:, None]) - 0.4 * np.abs(w).sum()
    losses = np.maximum(1 - margins, 0) @ weights
    middle = grid[losses <= losses.min() + 1e-9].mean()
    assert float(_central(game, model).intercept) == pytest.approx(middle, abs=1e-3)
