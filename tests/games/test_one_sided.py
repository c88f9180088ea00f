"""Two classes under budgets that differ by direction and by class, and weights for classes."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.svm import SVC

from gamekit import AlternatingBestResponse, FictitiousPlay, NoRegret, play
from games import Budget, LinearGame
from players import OAT, PGD, SGD, ExactSVM, MeanShift, RandomShift, WorstCase
from tests import threats

X, Y = threats.blobs(40, 3, 2, apart=0.8)
SPAM = {"eps": Budget(down=[0.4, 0, 0.1], up=[0, 0.5, 0.3], classes=[1]), "lam": 0.05}
ROUND = {"eps": Budget(down=0.4, up=0.4, classes=[0]), "lam": 0.05, "norm": 2}
BOTH = {"eps": Budget(down=[0.3, 0, 0.1], up=[0, 0.3, 0.3]), "lam": 0.05}


@pytest.mark.parametrize("seed", range(12))
def test_both_sides_of_the_equilibrium_agree_with_cvxpy(seed, device):
    X, y, options = threats.random_game(seed, 2)
    options["loss"] = "hinge" if seed % 3 else "logistic"
    sparse = seed % 2 == 0 and device == "cpu"
    found = LinearGame(
        scipy.sparse.csr_array(X) if sparse else X, y, device=device, **options
    ).solve()
    assert found.converged
    assert threats.worst_case(X, y, found.defender, **options) == pytest.approx(found.value)
    assert threats.best_response(X, y, found.adversary, **options) == pytest.approx(found.value)


@pytest.mark.parametrize("options", [SPAM, BOTH, ROUND], ids=["spam", "both", "round"])
@pytest.mark.parametrize(
    ("adversary", "defender", "dynamics"),
    [
        (WorstCase(), ExactSVM(), FictitiousPlay()),
        (WorstCase(), SGD(), NoRegret()),
        (PGD(), SGD(), FictitiousPlay()),
        (MeanShift(), OAT(SGD()), AlternatingBestResponse()),
        (RandomShift(), ExactSVM(), FictitiousPlay()),
    ],
    ids=repr,
)
def test_a_match_is_measured_under_that_threat(options, adversary, defender, dynamics):
    result = play(LinearGame(X, Y, **options), adversary, defender, dynamics, rounds=4)
    row, last = result.rows[-1], result.last
    utility = threats.utility(X, Y, last.adversary, last.defender, **options)
    assert row["utility"] == pytest.approx(utility)
    assert row["gap"] == pytest.approx(threats.true_gap(X, Y, result.outcome, **options), abs=2e-6)


def test_certified_recall_is_that_of_the_worst_attack():
    game = LinearGame(X, Y, **SPAM)
    model = game.solve().defender
    moved = game.best_response(0, model).apply(X, Y)
    assert np.array_equal(moved[Y == 0], X[Y == 0])
    report = game.class_report(model)
    for name, rows in ("accuracy", X), ("certified_recall", moved):
        right = model.predict(rows) == Y
        assert report[name].tolist() == [right[Y == 0].mean(), right[Y == 1].mean()]
    assert (
        game.evaluate(model)["robust_accuracy"] == right.mean() < game.evaluate(model)["accuracy"]
    )


@pytest.mark.parametrize("class_weight", ["balanced", {1: 4}])
def test_class_weights_are_those_of_libsvm_and_leave_accuracy_alone(class_weight):
    y = (Y == 1) & (np.arange(40) % 3 == 0)
    game = LinearGame(X, y, 0, 0.05, class_weight=class_weight)
    total = 40 if class_weight == "balanced" else 40 + 3 * y.sum()
    theirs = SVC(kernel="linear", C=1 / (0.05 * total), class_weight=class_weight, tol=1e-9).fit(
        X, y
    )
    model = game.solve(tolerance=1e-10).defender
    assert model.weights.tolist() == pytest.approx(theirs.coef_[0], abs=1e-4)
    assert game.evaluate(model)["accuracy"] == np.mean(model.predict(X) == y)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"class_weight": {2: 1}}, "has the label 2, but the classes are 0, 1"),
        ({"class_weight": {1: -1}}, "class_weight of 1 must be a positive"),
        ({"class_weight": "even"}, "'balanced' or a weight for each label"),
        ({"eps": Budget(0, classes=["1"])}, "moves the class '1'"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        LinearGame(X, Y, **{"eps": 0.1, **options})
