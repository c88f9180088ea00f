import json
import random

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

from gamekit.plots import png
from games import LinearGame
from games.analysis import RobustModel, eps_path
from games.files import read_dataset

RNG = np.random.default_rng(0)
Y = RNG.choice([-1, 1], 120)
X = (Y[:, None] * [0.5, -0.3, 0.15, 0.02] + 0.4 * RNG.normal(size=(120, 4))).clip(-1, 1)
NAMES = ["strong", "fair", r"$\weak$", "noise"]
THREATS = [
    {"eps": 0.1},
    {"eps": 0.0},
    {"eps": 0.2, "norm": 2},
    {"eps": 0.3, "norm": 1, "loss": "logistic"},
    {"eps": [0.2, 0, 0.1, 0.05]},
    {"eps": [0.2, 0, 0.1, 0.05], "norm": 2},
    {"eps": 0.1, "bounds": (-1, 1)},
    {"eps": [0.2, 0, 0.1, 0.05], "bounds": (-1, [1, 1, np.inf, 1])},
]


def solved(**options):
    game = LinearGame(X, Y, **options)
    defender = game.solve().defender
    return game, defender, RobustModel.of(game, defender)


@pytest.mark.parametrize("threat", THREATS, ids=str)
def test_a_radius_is_the_size_of_the_least_attack(threat):
    game, defender, model = solved(**threat)
    eps = np.broadcast_to(threat["eps"], 4)
    unit = eps / eps.max() if eps.any() else np.ones(4)
    radii = model.radius(X, Y)
    for x, y, radius in zip(X[:12], Y, radii, strict=False):
        moved = x + cp.multiply(unit, v := cp.Variable(4))
        rules = [y * (model.weights @ moved + model.intercept) <= 0]
        if bounds := threat.get("bounds"):
            rules += [moved >= bounds[0], moved <= np.minimum(bounds[1], 1e3)]
        least = cp.Problem(cp.Minimize(cp.norm(v, threat.get("norm", "inf"))), rules).solve()
        assert radius == pytest.approx(least, abs=1e-6)
    assert (radii > eps.max()).mean() == pytest.approx(game.evaluate(defender)["robust_accuracy"])
    for rows in scipy.sparse.coo_matrix(X), torch.tensor(X), torch.tensor(X).to_sparse():
        assert model.radius(rows, Y) == pytest.approx(radii)
    right = model.predict(X) == Y
    assert model.radius(X)[right] == pytest.approx(radii[right])
    assert model.radius(X).all()


def test_a_constant_answer_cannot_be_changed():
    *_, model = solved(eps=5)
    assert model.kept == []
    assert np.isinf(model.radius(X)).all()


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("eps", [0.05, 0.2, 0.35])
def test_the_features_kept_are_those_of_cvxpy(eps, loss):
    w, b = cp.Variable(4), cp.Variable()
    margins = cp.multiply(Y, X @ w + b) - eps * cp.norm1(w)
    losses = cp.pos(1 - margins) if loss == "hinge" else cp.logistic(-margins)
    cp.Problem(cp.Minimize(cp.mean(losses) + 0.005 * cp.sum_squares(w))).solve(cp.CLARABEL)
    expected = [f"column {j + 1}" for j in np.flatnonzero(abs(w.value) > 1e-5)]
    assert solved(eps=eps, loss=loss)[2].kept == expected


@pytest.mark.parametrize("options", [{}, {"norm": 2}, {"bounds": (-900, 1100)}], ids=str)
def test_a_saved_model_takes_raw_rows(tmp_path, options):
    raw = pd.DataFrame(X * [1000, 1, 0.01, 5] + 100, columns=NAMES)
    frame = raw.assign(id=range(120), label=np.where(Y > 0, "up", "down"))
    frame.to_csv(file := tmp_path / "rows.csv", index=False)
    data = read_dataset(file, standardize=True)
    game = data.game(0.2, **options)
    defender = game.solve().defender
    RobustModel.of(game, defender, data.scaling).save(tmp_path / "model.json")
    model = RobustModel.load(tmp_path / "model.json")
    radii = RobustModel.of(game, defender).radius(data.X, data.y)
    for rows in file, frame.iloc[:, ::-1], raw.to_numpy():
        assert model.decision_function(rows) == pytest.approx(defender.decision_function(data.X))
        assert model.predict(rows).tolist() == defender.predict(data.X).tolist()
        assert model.radius(rows, frame["label"]) == pytest.approx(radii)
    with pytest.raises(ValueError, match="no column 'fair'"):
        model.predict(frame.drop(columns="fair"))
    with pytest.raises(ValueError, match="3 features"):
        model.radius(X[:, :3])


def test_a_mangled_model_is_refused_or_works(tmp_path):
    text, rng = solved(eps=0.1, bounds=(-1, 1))[2].to_json(), random.Random(0)
    record = json.loads(text)
    junk = [None, "x", -1, [], {}, [[1]], [1, 2], [None] * 4, ["a"] * 4, [{}, {}], 10**400]
    contents = ["", "[]", "[" * 100_000, *(text[: rng.randrange(len(text))] for _ in range(9))]
    contents += [json.dumps({**record, key: value}) for key in record for value in junk]
    for content in contents:
        (path := tmp_path / "model.json").write_text(content)
        try:
            model = RobustModel.load(path)
        except ValueError as error:
            assert "is not a saved model" in str(error)
        else:
            assert (model.radius(X) >= 0).all()
            assert len(model.predict(X)) == len(X)


@pytest.mark.parametrize("threat", THREATS, ids=str)
def test_a_path_is_its_separate_solves(threat, device):
    path = eps_path(LinearGame(X, Y, **threat, device=device), [0.3, 0, 0.1])
    unit = np.array(threat["eps"]) / np.max(threat["eps"]) if np.any(threat["eps"]) else 1
    for row, w in zip(path.to_frame().itertuples(), path.weights, strict=True):
        cold = LinearGame(X, Y, **threat | {"eps": row.eps * unit}).solve()
        assert row.value == pytest.approx(cold.value, rel=2e-6)
        assert w == pytest.approx(cold.defender.weights.tolist(), abs=0.02)
    assert path.eps.tolist() == [0, 0.1, 0.3]


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"loss": "logistic"}], ids=str)
def test_weak_features_drop_out_first(options):
    game = LinearGame(pd.DataFrame(X, columns=NAMES), Y, 0.1, **options)
    path = eps_path(game)
    frame, dropouts = path.to_frame(), path.dropouts()
    assert dropouts["feature"].tolist()[2:] == ["fair", "strong"]
    for name, *sizes in dropouts.head(3).itertuples(index=False):
        before, after = (game.replace(eps=eps).solve().defender.weights for eps in sizes)
        assert before[NAMES.index(name)] != 0 == after[NAMES.index(name)]
    assert frame["features"].iloc[0] == 4
    assert abs(path.weights[-1]).max() < 1e-2 < abs(path.weights[-4]).max()
    assert (frame["robust_accuracy"] <= frame["accuracy"]).all()
    assert frame["plain_robust_accuracy"].is_monotonic_decreasing


def test_the_figure_shows_names_as_they_are():
    figure = eps_path(LinearGame(pd.DataFrame(X, columns=NAMES), Y, 0.1), points=4).plot()
    assert png(figure).startswith(b"\x89PNG")
    assert r"\$\weak\$" in [label.get_text() for label in figure.axes[1].get_yticklabels()]
    assert png(eps_path(LinearGame(X, Y, 0.1), [8, 9]).plot())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": 10**9}, "limit"),
        ({"points": 1}, "at least 2"),
        ({"eps": [0, -1]}, "non-negative"),
        ({"eps": [0, np.nan]}, "finite"),
        ({"largest": 0}, "positive"),
    ],
)
def test_path_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        eps_path(LinearGame(X, Y, 0.1), **options)
