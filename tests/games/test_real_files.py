"""The values of games on public files, as CVXPY and Clarabel give them to seven digits."""

import pytest

from games.datasets import mnist
from games.files import read_dataset

HEART = "libsvm/heart_scale"


@pytest.mark.parametrize(
    ("file", "eps", "lam", "options", "value"),
    [
        (HEART, 0.1, 0.01, {"intercept": False}, 0.527614),
        (HEART, 0.1, 0.01, {}, 0.5254322),
        (HEART, 0, 0.01, {}, 0.35452),
        (HEART, 0.3, 0.01, {"norm": 2}, 0.5535167),
        (HEART, 0.5, 0.01, {"norm": 1}, 0.4906906),
        (HEART, 0.1, 0.01, {"loss": "logistic"}, 0.5082655),
        (HEART, 0.2, 0.01, {"bounds": (-1, 1)}, 0.551331),
        ("libsvm/a1a", 0.05, 0.001, {}, 0.485579),
        ("csv/sonar.csv", 0.02, 0.001, {}, 0.7214583),
        ("csv/ionosphere.csv", 0.1, 0.01, {}, 0.5530631),
        ("csv/banknote_authentication.csv", 0.5, 0.01, {}, 0.1651235),
        ("csv/wdbc.csv", 0.05, 0.01, {}, 0.1087737),
        ("csv/spambase.csv", 0.05, 0.01, {}, 0.4140177),
        (2000, 0.25, 0.01, {"intercept": False}, 0.2526582),
        (2000, 0.25, 0.01, {"bounds": (0, 1)}, 0.1181724),
        (8000, 64 / 255, 0.01, {"intercept": False}, 0.2858773),
    ],
)
def test_value(shared_data, device, file, eps, lam, options, value):
    if isinstance(file, int):
        data = mnist(shared_data / "mnist", rows=file)
    else:
        data = read_dataset(shared_data / file)
    found = data.game(eps, lam, device=device, **options).solve()
    assert found.value == pytest.approx(value, abs=1e-6)
    rounding = 5e-8
    assert found.value - found.gap - rounding <= value <= found.value + rounding


@pytest.mark.parametrize(
    ("file", "test", "shape", "stated"),
    [
        ("csv/sonar.csv", None, (208, 60), "'M' (111 rows) is -1, 'R' (97 rows) is +1"),
        ("csv/ionosphere.csv", None, (351, 34), "label: column 35"),
        ("csv/banknote_authentication.csv", None, (1372, 4), "no header"),
        ("csv/wdbc.csv", None, (569, 30), "left out as an ID: column 1 ('ID number')"),
        ("csv/spambase.csv", None, (4601, 57), "header on line 1"),
        ("libsvm/a1a", "libsvm/a1a.t", (1605, 119), "less 4 features"),
        ("libsvm/sofia_demo.train", "libsvm/sofia_demo.test", (1000, 47697), "1,000 test rows"),
    ],
)
def test_a_file_needs_no_options(shared_data, file, test, shape, stated):
    data = read_dataset(shared_data / file, test=test and shared_data / test)
    assert data.X.shape == shape
    assert stated in data.describe()
    game = data.game(0.01)
    assert game.evaluate(game.solve().defender)["accuracy"] > 0.75
