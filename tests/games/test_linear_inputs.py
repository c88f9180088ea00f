"""What LinearGame accepts, what it refuses, and that it changes nothing it is given."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

from gamekit import ADVERSARY, DEFENDER, respond
from games import LinearGame, LinearModel, Shift
from players import PGD
from tests.reference import blobs

X, Y = blobs(12, 3)
X = (4 * X).round()


def holed(value):
    spoiled = X.astype(object if isinstance(value, str) else float)
    spoiled[4, 2] = value
    return spoiled


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        pd.DataFrame,
        scipy.sparse.csr_matrix,
        lambda a: a.astype(np.int8),
        lambda a: a.astype(">f8"),
        lambda a: a[::-1].copy()[::-1],
        lambda a: pd.DataFrame(a).astype("Int64"),
        lambda a: torch.tensor(a, requires_grad=True),
        lambda a: torch.tensor(a).bfloat16(),
        lambda a: torch.tensor(a).to_sparse(),
    ],
)
@pytest.mark.filterwarnings("error")
def test_every_form_of_x_gives_the_same_game(form, device):
    expected = LinearGame(X, Y, eps=0.5).solve().value
    found = LinearGame(form(X), pd.Series(Y).astype("category"), eps=0.5, device=device).solve()
    assert found.value == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"X": holed(np.nan)}, "NaN at row 4, column 2"),
        ({"X": holed(-np.inf)}, "-inf at row 4, column 2"),
        ({"X": holed("n/a")}, "'n/a' at row 4, column 2"),
        ({"X": np.ma.masked_invalid(holed(np.nan))}, "NaN at row 4, column 2"),
        ({"X": scipy.sparse.csr_array(holed(np.nan))}, "NaN at row 4, column 2"),
        ({"X": holed(1e300), "dtype": "float32"}, "too large"),
        ({"X": holed(1e200)}, "too large"),
        ({"X": X[:, 0]}, "rows by features"),
        ({"X": X[:, :0]}, "at least one"),
        ({"X": X * 1j}, "real numbers"),
        ({"X": [[1, 2], [3]]}, "equal length"),
        ({"y": np.ones(12)}, "only one class"),
        ({"y": np.arange(12) / 8}, "looks like a measurement"),
        ({"y": Y[1:]}, "each of the 12 rows"),
        ({"y": np.where(np.arange(12) == 5, np.nan, Y)}, "missing label .* row 5"),
        ({"y": [None, *"ab" * 5, "a"]}, "missing label .* row 0"),
        ({"eps": -0.1}, "eps must be finite and non-negative"),
        ({"eps": np.nan}, "eps must be finite"),
        ({"eps": [1, 2]}, "one per feature"),
        ({"lam": 0}, "lam must be a positive"),
        ({"norm": 3}, "norm must be"),
        ({"loss": "square"}, "loss must be one of 'hinge', 'logistic'"),
        ({"intercept": "no"}, "intercept must be True or False"),
        ({"device": "tpu"}, "device must be"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"bounds": (0, 1)}, "outside the bounds"),
        ({"bounds": (1, 0)}, "low ≤ high"),
        ({"bounds": 1}, "pair"),
        ({"bounds": (-99, 99), "norm": 2}, "could not be certified"),
        ({"bounds": (-99, 99), "X": scipy.sparse.csr_array(X)}, "sparse"),
        ({"sample_weight": -np.ones(12)}, "negative"),
        ({"sample_weight": Y > 0}, "whole class"),
        ({"test": X}, "pair"),
        ({"test": (X[:, :2], Y)}, "2 features"),
        ({"test": (X, Y * 2)}, "but the classes are"),
        ({"test": (holed(np.nan), Y)}, "test X has NaN at row 4"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        LinearGame(**{"X": X, "y": Y, "eps": 0.1, **change})


def test_an_unknown_option_is_refused():
    with pytest.raises(TypeError, match="epsilon"):
        LinearGame(X, Y, eps=0.1, epsilon=0.1)


@pytest.mark.parametrize(
    ("options", "role", "move", "cause"),
    [
        ({}, ADVERSARY, [0, 0.11, 0], "leaves the ball: feature 1"),
        ({}, ADVERSARY, holed(np.nan) * 0, "NaN at row 4, column 2"),
        ({}, ADVERSARY, [0, 0], "shape"),
        ({}, ADVERSARY, LinearModel([0, 0, 0]), "plays a Shift"),
        ({"norm": 2}, ADVERSARY, [0.1, 0.1, 0], "L2 norm is 1.41"),
        ({"eps": [1, 0, 1]}, ADVERSARY, [0, 1e-9, 0], "feature 1"),
        ({}, DEFENDER, [0, np.nan, 0], "NaN at position 1"),
        ({}, DEFENDER, [0, 0, 0, np.inf], "intercept is inf"),
        ({}, DEFENDER, [0, 0], "3 weights"),
        ({"intercept": False}, DEFENDER, LinearModel([0, 0, 0], 1), "has none"),
    ],
)
def test_illegal_moves(options, role, move, cause):
    with pytest.raises(ValueError, match=cause):
        LinearGame(X, Y, **{"eps": 0.1, **options}).admit(role, move)


def test_a_smaller_budget_checks_old_moves_again():
    game = LinearGame(X, Y, eps=1.0)
    found = game.solve()
    with pytest.raises(ValueError, match="leaves the ball"):
        game.replace(eps=0.01).gap(found.adversary, found.defender)


@pytest.mark.parametrize("form", [np.copy, torch.tensor])
def test_the_game_and_the_callers_arrays_leave_each_other_alone(form):
    rows, labels = form(X), form(Y)
    game = LinearGame(rows, labels, eps=0.5, bounds=(-99, 99))
    found = game.solve()
    found.adversary.apply(rows, labels)
    assert np.array_equal(rows, X)
    assert np.array_equal(labels, Y)
    rows[:], labels[:] = 0, 1
    assert game.solve().value == found.value


def test_nothing_is_clipped_without_bounds():
    rows = np.array([[-3.0, 5.0], [7.0, -2.0]])
    attack = LinearGame(rows, [1, 0], eps=0).solve().adversary
    assert np.array_equal(attack.apply(rows, [1, 0]), rows)


@pytest.mark.parametrize(
    ("dtype", "x"), [(torch.bfloat16, 1.0), (torch.float16, 100.0), (torch.float32, 100.0)]
)
def test_short_floats_neither_lose_the_move_nor_leave_the_ball(dtype, x):
    rows = torch.tensor([[x], [x]], dtype=dtype)
    delta = Shift([0.02]).apply(rows, [1, -1]).double() - x
    assert delta.abs().max() <= 0.02
    assert delta.ravel().tolist() == pytest.approx([-0.02, 0.02], abs=1e-5)


def test_apply_keeps_the_kind_of_table_and_the_bounds():
    frame = pd.DataFrame({"a": [0.0, 0.9], "b": [0.5, 0.5]}, index=["p", "q"])
    game = LinearGame(frame, ["yes", "no"], eps=0.25, bounds=(0, 1))
    moved = game.admit(ADVERSARY, [0.25, -0.25]).apply(frame, ["yes", "no"])
    expected = pd.DataFrame({"a": [0.0, 1.0], "b": [0.75, 0.25]}, index=["p", "q"])
    pd.testing.assert_frame_equal(moved, expected)


def test_accuracies_are_on_the_test_rows_and_a_zero_margin_is_not_robust():
    test = [[0.5, 0], [0.25, 0], [0.1, 0], [-1, 0]], [1, 1, 1, 1]
    game = LinearGame([[1, 0], [-1, 0]], [1, -1], eps=[0.25, 0], test=test)
    expected = {"accuracy": 0.75, "robust_accuracy": 0.25, "nonrobust_weight": 0.2}
    assert game.evaluate([2, 1]) == pytest.approx(expected)


def test_dates_are_labels_and_a_masked_label_is_missing():
    rows, dates = [[1.0], [-1.0]], np.array(["2021-01-01", "2020-01-01"], "M8[ns]")
    assert LinearGame(rows, dates, 0, 1).solve().defender.weights.item() == pytest.approx(1)
    with pytest.raises(ValueError, match=r"missing label.*row 1"):
        LinearGame(rows, np.ma.masked_array([1, 0], [False, True]), 0)


def test_huge_sample_weights_are_only_proportions():
    game = LinearGame([[1.0], [-1.0]], [1, 0], 0.25, 1, sample_weight=1e308, intercept=False)
    assert game.solve().value == pytest.approx(0.71875)


def test_an_accuracy_is_a_count_over_the_rows():
    y = np.resize([1, -1], 40)
    game = LinearGame(np.r_[y[:31], -y[31:]][:, None], y, 0)
    assert game.evaluate([1.0])["accuracy"] == 31 / 40


def test_a_shift_neither_follows_its_array_nor_moves_a_row_back_within_bounds():
    shift = Shift(u := np.full((2, 1), 0.25))
    u[:] = 9
    shift = LinearGame([[1.0], [0.0]], [1, 0], 0.25, bounds=(0, 1)).admit(ADVERSARY, shift)
    assert shift.apply([[5.0], [5.0]], [1, 0]).tolist() == [[4.75], [5.0]]


@pytest.mark.parametrize("eps", [1e-310, 1e200])
def test_a_budget_too_extreme_to_compute_with_is_refused(eps):
    with pytest.raises(ValueError, match=r"eps must be 0, or from .* torch\.float64"):
        LinearGame([[1.0], [-1.0]], [1, -1], eps, norm=2)


@pytest.mark.parametrize("eps", [1e-39, 1e30])
def test_a_budget_beyond_float32_is_refused_by_attacks_in_float32(eps):
    game = LinearGame([[1.0], [-1.0]], [1, -1], eps, norm=2, dtype="float32")
    assert game.solve().converged
    with pytest.raises(ValueError, match=r"eps must be 0, or from .* torch\.float32"):
        respond(game, PGD(), [1.0])
