"""Features as they come: huge, offset, or too weak to be worth a weight."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_breast_cancer

from gamekit import AlternatingBestResponse, NoRegret, load, play, resume
from games import LinearGame, RobustModel, eps_path, read_dataset
from players import (
    OAT,
    SGD,
    AdaptiveShift,
    ExactSVM,
    FollowRegularisedLeader,
    NoAttack,
    OnlineGradientDescent,
    OptimisticGradientDescent,
    RobustClassifier,
    WorstCase,
)
from tests import reference
from tests.reference import DUAL_NORM, LOSS, blobs

UNIT, Y = blobs(80, 3, 1)
#: Each column's scale and offset.
COLUMNS = {
    "nanoseconds": ([1e16, 1, 1], [1.7e18, 0, 0]),
    "two clocks": ([1e16, 1e13, 1], [1.7e18, 1.7e18, 0]),
    "far apart": ([1e-8, 1e7, 1e14], [0, 0, 0]),
    "all huge": ([1e12] * 3, [0, 0, 0]),
}
LEARNERS = [OnlineGradientDescent, OptimisticGradientDescent, FollowRegularisedLeader]


def raw(kind):
    scale, offset = COLUMNS[kind]
    return UNIT * scale + offset


def least(X, eps, norm="inf", loss="hinge", intercept=True):
    """The game's value by CVXPY, in variables that are all of about unit size."""
    X = X - X[0] * intercept
    size = abs(X).max(0).clip(min=1)
    v, b = cp.Variable(X.shape[1]), cp.Variable() if intercept else 0
    margins = cp.multiply(Y, X / size @ v + b) - cp.norm(
        cp.multiply(eps / size, v), DUAL_NORM[norm]
    )
    risk = cp.mean(LOSS[loss](margins)) + cp.sum_squares(cp.multiply(1 / size, v)) / 200
    return cp.Problem(cp.Minimize(risk)).solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-9)


def worst(X, model, eps, norm="inf", loss="hinge", **_):
    """A model's worst-case loss, from scores in exact arithmetic."""
    w = model.weights.numpy(force=True)
    exact = np.vectorize(Fraction, [object])
    scores = (exact(X) @ exact(w) + Fraction(model.intercept)).astype(float)
    margins = Y * scores - np.linalg.norm(eps * w, DUAL_NORM[norm])
    return LOSS[loss](margins).value.mean() + w @ w / 200


def assert_solved(game, X, eps, **rules):
    found, value = game.solve(), least(X, eps, **rules)
    assert found.converged
    assert found.value == pytest.approx(worst(X, found.defender, eps, **rules), rel=1e-9)
    assert found.value - found.gap - 2e-8 <= value <= found.value + 2e-8
    return found


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize(
    "rules", [{}, {"intercept": False}, {"norm": 2, "loss": "logistic"}, {"norm": 1}], ids=str
)
def test_extreme_columns_are_solved(kind, relative, rules):
    X = raw(kind)
    eps = 0.1 * X.std(0) if relative else 0.1
    game = LinearGame(X, Y, eps, **rules)
    found = assert_solved(game, X, eps, **rules)
    assert game.gap(found.adversary, found.defender) < 1e-5


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, np.float32, np.int64])
def test_timestamps_in_any_form(form, device):
    X = form(raw("nanoseconds") * [1, 5, 5])
    held = X.toarray() if scipy.sparse.issparse(X) else X.astype(float)
    assert_solved(LinearGame(X, Y, 0.1, device=device), held, 0.1)


def test_timestamps_within_bounds():
    X = raw("nanoseconds")
    bounds = X.min(0) - 1, X.max(0) + 1e4  # Too far to stop any move.
    assert_solved(LinearGame(X, Y, 0.1, bounds=bounds), X, 0.1)


def test_a_column_that_is_the_sum_of_two_others():
    X = raw("nanoseconds")
    X[:, 1] = np.round(X[:, 1] * 1e9) * 1024
    found = LinearGame(np.c_[X, X[:, 0] + X[:, 1]], Y, 0).solve()
    assert found.converged and found.value == pytest.approx(least(X, 0), rel=1e-6)


@pytest.mark.filterwarnings("ignore::gamekit.ConvergenceWarning")
@pytest.mark.parametrize("loss", LOSS)
@pytest.mark.parametrize("duration", [1e3, 1e5, 1e8, 1e11])
def test_a_signal_in_the_last_digits_is_never_certified_away(duration, loss):
    start = 1.7e18 + 1e16 * np.random.default_rng(0).normal(size=len(Y))
    end = start + duration * UNIT[:, 0]
    found = LinearGame(np.c_[start, end], Y, 0, loss=loss).solve(max_steps=100)
    assert found.value - found.gap <= least(np.c_[start, end - start], 0, loss=loss) + 2e-8


@pytest.mark.parametrize("X", [raw("nanoseconds"), UNIT + 1e9], ids=["timestamps", "offsets"])
def test_a_match_converges_and_its_gap_is_true(X):
    game = LinearGame(X, Y, 0.1)
    last = play(game, AdaptiveShift(), ExactSVM(), AlternatingBestResponse(), rounds=30).last
    assert worst(X, last.defender, 0.1) - least(X, 0.1) - 2e-8 <= last.gap < 1e-4


def rare_positives(seed=0):
    rng = np.random.default_rng(seed)
    y = np.where(np.arange(300) < 18, 1.0, -1.0)
    return rng.normal(size=(300, 6)) + 0.2 * y[:, None], y


@pytest.mark.parametrize("norm", DUAL_NORM)
@pytest.mark.parametrize(("loss", "eps"), [("hinge", 0), ("hinge", 0.2), ("logistic", 2)])
def test_the_best_model_may_be_a_constant(norm, loss, eps):
    X, y = rare_positives()
    rules = {"norm": norm, "loss": loss}
    game = LinearGame(X, y, eps, **rules)
    found = game.solve()
    assert found.value == pytest.approx(reference.minimum(X, y, eps=eps, lam=0.01, **rules))
    assert found.value == pytest.approx(game.worst_case_loss(found.defender), rel=1e-13)
    assert found.defender.intercept == pytest.approx(-1 if loss == "hinge" else np.log(18 / 282))
    model = RobustModel.of(game, found.defender)
    assert not model.kept and np.isinf(model.radius(X)).all()
    assert not RobustClassifier(eps, **rules).fit(X, y).coef_.any()
    assert not eps_path(game, [eps, eps + 0.1]).weights.any()
    if loss == "hinge":
        assert not game.fit(found.adversary).weights.any()


@pytest.mark.parametrize("norm", DUAL_NORM)
def test_residue_beside_a_true_weight_is_dropped(norm):
    X, y = rare_positives()
    X[:, 0] = 3 * (np.arange(300) < 9)
    X[:, 1:] = 0.2 * (X[:, 1:] - 0.2 * y[:, None])
    found = LinearGame(X, y, 0.01, norm=norm).solve()
    assert found.defender.weights.nonzero().tolist() == [[0]]
    assert reference.true_gap(X, y, found, eps=0.01, lam=0.01, norm=norm) <= found.gap + 1e-9


@pytest.mark.parametrize("loss", LOSS)
@pytest.mark.parametrize("scale", [1e-5, 1e-12])
def test_a_true_model_of_tiny_features_is_not_residue(scale, loss):
    w = LinearGame(UNIT * scale, Y, 0, loss=loss, intercept=False).solve().defender.weights
    mean = Y @ UNIT
    assert w.numpy(force=True) / float(w.norm()) == pytest.approx(
        mean / np.linalg.norm(mean), rel=1e-3
    )


def assert_falls(game, learner):
    losses = [
        game.worst_case_loss(
            play(
                game,
                WorstCase(),
                learner(),
                NoRegret(second="adversary"),
                rounds=n,
                measure_every=n,
            ).outcome.defender
        )
        for n in (30, 150)
    ]
    assert 1 > losses[0] > losses[1]
    assert losses[1] < (game.worst_case_loss(np.zeros(game.shape[1])) + game.solve().value) / 2


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("intercept", [True, False])
def test_default_steps_suit_raw_features(learner, intercept):
    X, y = load_breast_cancer(return_X_y=True)
    assert_falls(LinearGame(X, y, 0.1, intercept=intercept, loss="logistic"), learner)
    assert_falls(LinearGame(raw("two clocks"), Y, 0.1, intercept=intercept), learner)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("name", ["wdbc", "spambase"])
def test_default_steps_suit_real_files(learner, name, shared_data):
    assert_falls(read_dataset(shared_data / "csv" / f"{name}.csv").game(0.1), learner)


def test_a_rate_is_a_step_in_the_units_of_the_weights():
    X = UNIT * [100, 1, 0.1] + 5
    learner = OnlineGradientDescent(rate=1e-3)
    result = play(LinearGame(X, Y, 0), NoAttack(), learner, NoRegret(), rounds=2)
    assert result.last.defender.weights.tolist() == pytest.approx(1e-3 * Y @ X / len(Y))


def trained(game, trainer, rounds=100):
    result = play(game, WorstCase(), trainer, NoRegret(), rounds=rounds, measure_every=rounds)
    return result.last.defender


@pytest.mark.parametrize(
    "trainer", [SGD(), OAT(SGD()), SGD(batch_size=16, init="uniform")], ids=repr
)
@pytest.mark.parametrize(
    "X",
    [
        raw("two clocks"),
        raw("nanoseconds").astype("float32"),
        scipy.sparse.csr_array(raw("nanoseconds")),
        UNIT + 1e9,
        np.column_stack([UNIT, np.full(len(Y), 1.7e18)]),
    ],
    ids=["timestamps", "float32", "sparse", "offsets", "constant"],
)
def test_default_training_suits_raw_features(X, trainer):
    game = LinearGame(X, Y, 0.1)
    assert game.worst_case_loss(trained(game, trainer)) < game.solve().value + 0.1


@pytest.mark.parametrize("intercept", [True, False])
def test_plain_steps_descend_on_raw_features(intercept, device):
    game = LinearGame(*load_breast_cancer(return_X_y=True), 0.1, intercept=intercept, device=device)
    early, late = (trained(game, SGD("sgd", decay=0.5), rounds) for rounds in (5, 30))
    assert 1 > game.worst_case_loss(early) > game.worst_case_loss(late)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_steps_on_raw_features_are_those_on_standardised_ones(optimizer):
    unit = (UNIT - UNIT.mean(0)) / UNIT.std(0)
    rows = unit, unit * [1, 1e5, 40] + [0, 1.7e9, -7]
    games = [LinearGame(X, Y, 0, lam=1e-12, loss="logistic") for X in rows]
    first, second = (trained(game, SGD(optimizer), 10) for game in games)
    wanted = first.decision_function(rows[0])
    assert second.decision_function(rows[1]) == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize(("X", "standardize"), [(UNIT, True), (UNIT * [100, 1, 0.1] + 5, False)])
def test_unit_features_and_the_option_take_steps_in_raw_units(X, standardize):
    trainer = SGD("sgd", lr=1e-3, steps=1, standardize=standardize)
    model = trained(LinearGame(X, Y, 0), trainer, 1)
    assert model.weights.tolist() == pytest.approx(1e-3 * Y @ X / len(Y))


def test_standardised_training_resumes_from_a_file(tmp_path):
    game = LinearGame(raw("nanoseconds"), Y, 0.1)
    play(game, WorstCase(), SGD(), NoRegret(), rounds=2).save(file := tmp_path / "run.zip")
    assert resume(load(file, game), rounds=2).last.defender.weights.equal(
        trained(game, SGD(), 4).weights
    )
