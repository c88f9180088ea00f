"""The ε path under every kind of threat, against CVXPY."""

import numpy as np
import pytest

from games import Budget, LinearGame, eps_path
from tests import threats


def threat(size):
    return Budget(down=size * np.array([1, 0, 0.5]), up=size * np.array([0, 0.2, 0.5]), classes=[1])


@pytest.mark.parametrize("count", [2, 3])
def test_a_one_sided_threat_grows_in_proportion(count, device):
    X, y = threats.blobs(30, 3, count)
    path = eps_path(LinearGame(X, y, threat(0.1), 0.05, device=device), points=4, largest=1.5)
    expected = [threats.minimum(X, y, eps=threat(size), lam=0.05) for size in path.eps]
    assert path.to_frame()["value"].tolist() == pytest.approx(expected, rel=1e-5)
    last = LinearGame(X, y, threat(1.5), 0.05).solve().defender
    assert path.weights[-1] == pytest.approx(last.weights.numpy(force=True), abs=1e-2)
    assert path.to_frame()["features"][0] == len(path.dropouts()) == 3


@pytest.mark.parametrize("norm", ["inf", 2])
def test_it_ends_where_the_means_of_any_two_classes_meet(norm):
    X, y = threats.blobs(30, 3, 3)
    means = np.array([X[y == k].mean(0) for k in range(3)])
    apart = np.linalg.norm(means[:, None] - means, float(norm), axis=2)
    path = eps_path(LinearGame(X, y, 0.1, norm=norm), points=3)
    assert path.eps[-1] == pytest.approx(apart.max() / 2)
    assert path.to_frame()["value"].iloc[-1] == pytest.approx(1)
    alone = eps_path(LinearGame(X, y, Budget(0.1, classes=[0]), norm=norm), points=2)
    assert alone.eps[-1] == pytest.approx(apart[0].max())


@pytest.mark.parametrize("count", [2, 3])
def test_it_ends_where_a_class_that_only_falls_meets_the_others(count):
    X, y = np.array([[0.0], [5], [7]])[:count].repeat(2, 0), np.arange(count).repeat(2)
    assert eps_path(LinearGame(X, y, Budget(down=1, classes=[1])), points=2).eps[-1] == 5


def test_nothing_changes_if_no_feature_can_move():
    game = LinearGame(np.eye(4), [0, 1, 0, 1], 0.1, fixed=[True] * 4)
    assert eps_path(game, points=3).to_frame()["value"].tolist() == pytest.approx([0.02] * 3)
