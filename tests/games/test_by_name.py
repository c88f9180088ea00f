"""Whatever carries names is matched by them, and gives what the same values give in order."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from gamekit import AlternatingBestResponse, play
from games import LinearGame, LinearModel, MatrixGame, RobustModel, Shift, eps_path
from games.datasets import Dataset
from players import ExactSVM, MeanShift
from tests.reference import blobs, minimum

ROWS, Y = blobs(40, 3)
ROWS = ROWS.clip(-2, 2) * [1, 2, 3]
EPS, LOW, HIGH = np.array([0.05, 0.4, 0.2]), np.array([-2, -4, -6.1]), np.array([2, 4.1, 6])
NAMES = [["c", "a", "b"], [2, 0, 1], [0, 1, 2], [7, 1.5, "x"], [("a", 1), ("b", 0), ("a", 0)]]
FRAME = pd.DataFrame(ROWS, columns=NAMES[0])


def backwards(values, frame=FRAME):
    return pd.Series(values, frame.columns).iloc[::-1]


@pytest.mark.parametrize("form", [pd.Series, dict])
@pytest.mark.parametrize("names", NAMES)
def test_a_game_and_its_moves(names, form):
    frame = pd.DataFrame(ROWS, columns=names)
    turned = frame.iloc[:, [1, 2, 0]]

    def named(values):
        return form(backwards(values, frame))

    options = {"bounds": (named(LOW), named(HIGH)), "nonrobust": named([1, 0, 0])}
    game = LinearGame(frame, Y, named(EPS), test=(turned, Y), **options)
    plain = LinearGame(ROWS, Y, EPS, bounds=(LOW, HIGH), nonrobust=[1, 0, 0])
    found, expected = game.solve(), plain.solve()
    assert found.value == pytest.approx(minimum(ROWS, Y, eps=EPS, lam=0.01, bounds=(LOW, HIGH)))
    assert game.replace(eps=1).replace(eps=named(EPS)).solve().value == pytest.approx(found.value)
    assert game.evaluate(found.defender) == pytest.approx(plain.evaluate(expected.defender))
    assert eps_path(game, points=3).weights == pytest.approx(eps_path(plain, points=3).weights)

    scores = expected.defender.decision_function(ROWS)
    assert found.defender.decision_function(turned) == pytest.approx(scores)
    assert RobustModel.of(game, found.defender).decision_function(turned) == pytest.approx(scores)
    moved = found.adversary.apply(turned, Y)
    assert moved.to_numpy() == pytest.approx(expected.adversary.apply(ROWS, Y)[:, [1, 2, 0]])

    w = [1, -2, 3]
    for attack, model in (named(EPS), named(w)), (Shift(named(EPS)), LinearModel(named(w))):
        assert game.utility(attack, model) == pytest.approx(plain.utility(EPS, w))
    result = play(game, MeanShift(named(EPS / 2)), ExactSVM(), AlternatingBestResponse(), rounds=2)
    assert result.last.adversary.u.tolist() == pytest.approx(EPS / 2)
    for model in result.last.defender, result.average.defender:
        assert model.decision_function(turned) == pytest.approx(model.decision_function(ROWS))


def test_moves_pass_between_games_whose_columns_differ_in_order():
    found = LinearGame(FRAME, Y, EPS).solve()
    other = LinearGame(FRAME.iloc[:, ::-1], Y, EPS[::-1])
    assert other.gap(found.adversary, found.defender) < 1e-6


def test_other_tables():
    model = LinearGame(FRAME, Y, EPS).solve().defender
    arrow = pa.Table.from_pandas(FRAME.iloc[:, ::-1])
    for rows in arrow, FRAME.assign(label="x").iloc[:, ::-1], pd.DataFrame(ROWS):
        assert model.decision_function(rows) == pytest.approx(model.decision_function(ROWS))


@pytest.mark.parametrize("form", [dict, pd.DataFrame])
def test_a_pair_of_bounds_for_each_feature(form):
    bounds = form({"a": (-4, 4), "b": (-6, 6), "c": (-2, 2)})
    low, high = LinearGame(FRAME, Y, 0.1, bounds=bounds).budget.bounds
    assert [low.tolist(), high.tolist()] == [[-2, -4, -6], [2, 4, 6]]


def test_a_dataset_matches_by_its_own_names():
    data = Dataset(ROWS / 2, Y, feature_names=tuple("cab"), scaling=(np.zeros(3), np.full(3, 2)))
    game = data.game(backwards(EPS), bounds=(dict(backwards(LOW)), 9))
    assert game.budget.eps.tolist() == EPS.tolist()
    assert game.budget.bounds[0].tolist() == (LOW / 2).tolist()


@pytest.mark.parametrize(
    ("X", "eps", "cause"),
    [
        (FRAME, {"a": 1, "b": 1}, "no value for 'c'"),
        (FRAME, {"a": 1, "b": 1, "cc": 1}, "unknown feature 'cc'; did you mean 'c'"),
        (ROWS, backwards(EPS), "columns of X have no names"),
        (pd.DataFrame(ROWS), backwards(EPS), "columns of X have no names"),
        (ROWS, {1: 1, 2: 1, 3: 1}, "numbered from 0 to 2"),
        (FRAME.set_axis(list("aab"), axis=1), pd.Series(EPS, list("baa")), "more than once"),
    ],
)
def test_names_that_cannot_be_matched(X, eps, cause):
    with pytest.raises(ValueError, match=cause):
        LinearGame(X, Y, eps)


def test_repeated_names_in_order_and_a_series_without_names_go_by_position():
    twins = FRAME.set_axis(list("aab"), axis=1)
    for X, eps in (twins, pd.Series(EPS, twins.columns)), (FRAME, pd.Series(EPS)):
        assert LinearGame(X, Y, eps).budget.eps.tolist() == EPS.tolist()


def test_rows_are_matched_by_their_index_unless_it_may_have_been_reset():
    X, weights = FRAME.set_axis(np.arange(40) + 100), np.arange(40.0)
    y, shuffled = (pd.Series(values, X.index).iloc[::-1] for values in (Y, weights))
    value = LinearGame(X, y, EPS, sample_weight=shuffled).solve().value
    assert value == pytest.approx(minimum(ROWS, Y, eps=EPS, lam=0.01, sample_weight=weights))
    assert Dataset(X, y).y.tolist() == Y.tolist()
    assert LinearGame(X, pd.Series(Y), EPS).clean.y.tolist() == Y.tolist()
    with pytest.raises(ValueError, match="index of X in another order"):
        LinearGame(FRAME, pd.Series(Y).iloc[::-1], EPS)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_bounds_allow_for_rounding_and_the_certificate_holds(dtype):
    pixels = torch.tensor(ROWS / 4 + 0.5).clamp(0, 1).to(dtype)
    X, bounds = (pixels - 0.1307) / 0.3081, (-0.1307 / 0.3081, (1 - 0.1307) / 0.3081)
    exact = X.double().numpy()
    widest = np.minimum(bounds[0], exact), np.maximum(bounds[1], exact)
    found = LinearGame(X, Y, 0.3, bounds=bounds, test=(X, Y)).solve()
    assert found.value == pytest.approx(minimum(exact, Y, eps=0.3, lam=0.01, bounds=widest))
    with pytest.raises(ValueError, match="outside the bounds"):
        LinearGame(X, Y, 0.3, bounds=(bounds[0], bounds[1] * (1 - 8 * torch.finfo(dtype).eps)))


def test_a_scikit_learn_model_is_a_model():
    fitted = LogisticRegression().fit(FRAME.iloc[:, ::-1], Y)
    scores = fitted.decision_function(FRAME.iloc[:, ::-1])
    bare = LinearModel(fitted.coef_, fitted.intercept_)
    assert bare.decision_function(ROWS[:, ::-1]) == pytest.approx(scores)
    assert LinearModel.of(fitted).decision_function(FRAME) == pytest.approx(scores)
    assert LinearGame(FRAME, Y, 0).evaluate(fitted)["accuracy"] == pytest.approx(
        np.mean(scores * Y > 0)
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: LinearModel(np.ones((3, 4)), np.ones(2)), "one per class"),
        (lambda: LinearModel(np.ones(4), np.ones(3)), "intercept must be one number"),
        (lambda: LinearModel.of(LogisticRegression()), "not a fitted linear classifier"),
        (lambda: eps_path(MatrixGame(np.eye(2))), "needs a LinearGame.*not a MatrixGame"),
        (lambda: eps_path(LinearGame(FRAME, Y, 1), backwards(EPS)), "lists its sizes"),
        (lambda: RobustModel.of(MatrixGame(np.eye(2)), [1, 0]), "needs a LinearGame"),
        (lambda: RobustModel.of(LinearGame(FRAME, Y, 1), Shift(EPS)), "not a Shift"),
    ],
)
def test_mistaken_arguments(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


class WithoutFloat64(torch.Tensor):
    """Stands in for a tensor on Apple's MPS."""

    def double(self):
        raise TypeError("Cannot convert a MPS Tensor to float64 dtype")

    def cpu(self):
        return self.as_subclass(torch.Tensor)


def test_tensors_leave_a_device_that_lacks_float64():
    given = [torch.tensor(values).half() for values in (ROWS, Y, EPS)]
    game = LinearGame(*(values.as_subclass(WithoutFloat64) for values in given))
    assert game.solve().value == LinearGame(*given).solve().value
