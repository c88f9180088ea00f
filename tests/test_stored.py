"""Files written by earlier releases still open whole. A new format adds a folder to stored/."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import torch
from torch import nn

from gamekit import AlternatingBestResponse, DoubleOracle, FictitiousPlay, NoRegret, load, resume
from gamekit.storage import Saved
from games import LinearGame, MatrixGame, NeuralGame, RiskGame, RobustModel
from players import OAT, PGD, SGD, AdaptiveShift, BestResponse, ExactSVM, Hedge, WorstCase

STORED = Path(__file__).parent / "stored"
# No random generator, so that the games' hashes hold under any NumPy and torch.
X = (np.arange(48).reshape(12, 4) ** 2 % 17 - 8) / 8
Y = np.where(X[:, 0] + X[:, 1] / 2 > 0, "yes", "no")


@torch.no_grad()
def network(*layers):
    module = nn.Sequential(*layers)
    for parameter in module.parameters():
        parameter.copy_((torch.arange(parameter.numel()).view_as(parameter) % 5 - 1) / 4)
    return module


def matches():
    """By name: a game, and the players and dynamics of its stored three rounds."""
    cpu, alternate = {"device": "cpu"}, AlternatingBestResponse()
    linear, sparse = (LinearGame(rows, Y, 0.25, **cpu) for rows in (X, scipy.sparse.csr_array(X)))
    bounded = LinearGame(X.astype("f4"), Y, 0.25, bounds=(-1, 1), test=(X, Y), **cpu)
    images = network(nn.Conv2d(1, 2, 2), nn.ReLU(), nn.Flatten(), nn.Linear(2, 2))
    neural = NeuralGame(images, X.reshape(12, 1, 2, 2), Y, 0.25, **cpu)
    risk = RiskGame(network(nn.Linear(4, 1)), X, Y, 0.25, base=network(nn.Linear(4, 1)), **cpu)
    return {
        "exact": (linear, AdaptiveShift(), ExactSVM(), alternate),
        "sparse": (sparse, WorstCase(), ExactSVM(), FictitiousPlay("mixture")),
        "bounded": (bounded, PGD(2), SGD(batch_size=5), NoRegret()),
        "oracle": (linear, BestResponse(), BestResponse(), DoubleOracle()),
        "matrix": (MatrixGame(X), Hedge(), BestResponse(), NoRegret()),
        "neural": (neural, PGD(2), SGD(), alternate),
        "risk": (risk, PGD(2), OAT(SGD(steps=1)), alternate),
    }


@pytest.mark.parametrize("file", sorted(STORED.glob("*/*.zip")), ids=lambda file: file.stem)
def test_a_stored_run_loads_and_goes_on(file):
    game, *sides = matches()[file.stem]
    result, columns = load(file, game), Saved.read(file).columns
    assert [*result.match.players, result.match.dynamics] == sides
    last = result.last.adversary, result.last.defender
    assert game.utility(*last) == pytest.approx(columns["utility"][-1], rel=1e-5)
    frame = resume(result, rounds=2).to_frame()
    assert frame["round"].tolist() == [1, 2, 3, 4, 5] and np.isfinite(frame.to_numpy()).all()
    np.testing.assert_array_equal(frame["gap"][:3], columns["gap"])


@pytest.mark.parametrize("file", sorted(STORED.glob("*/model.json")), ids=lambda f: f.parent.name)
def test_a_stored_model_loads(file):
    model = RobustModel.load(file)
    assert model.feature_names == ("height", "weight")
    assert model.predict([[1, 0], [0, 1]]).tolist() == ["yes", "no"]
    assert model.decision_function([[1, 1]]) == pytest.approx([1.5])
    assert (model.ball.eps, *model.ball.unit, *model.ball.low) == (0.25, 1, 0.5, 0, -np.inf)
