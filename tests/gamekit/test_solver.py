"""The solver on games with many classes and uneven budgets, by each of its routes."""

import numpy as np
import pytest
import scipy.sparse
import torch

from gamekit import ConvergenceWarning, solver
from games import Budget, LinearGame
from tests import threats
from tests.routes import ROUTES, take_route


def assert_equilibrium(X, y, options, device="cpu", form=np.array):
    game = LinearGame(form(X), y, **options, device=device)
    found, close = game.solve(), pytest.approx(threats.minimum(X, y, **options), rel=1e-6, abs=1e-9)
    assert found.converged and found.value == close
    assert threats.worst_case(X, y, found.defender, **options) == pytest.approx(found.value, 1e-9)
    assert threats.best_response(X, y, found.adversary, **options) == close
    assert game.utility(found.adversary, game.fit(found.adversary)) == close


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_agrees_with_cvxpy_on_both_sides(route, seed, monkeypatch, device):
    take_route(route, monkeypatch)
    seed += 8 * ROUTES.index(route)
    X, y, options = threats.random_game(seed, 2 + seed % 3)
    form = np.array if "bounds" in options or seed % 8 < 4 else scipy.sparse.csr_array
    assert_equilibrium(X, y, options, device, form)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("route", ["factorised", "iterative"])
def test_softmax_agrees_with_cvxpy(route, seed, monkeypatch):
    take_route(route, monkeypatch)
    X, y, options = threats.random_game(seed, 3)
    options["loss"] = "logistic"
    found = solver.solve(LinearGame(X, y, **options).robust)
    assert found.within(1e-6)
    assert found.upper == pytest.approx(threats.minimum(X, y, **options), rel=1e-6)


@pytest.mark.parametrize("steps", [0, 1, 2])
def test_cut_short_its_gap_is_true(steps):
    X, y = threats.blobs(60, 5, 4, apart=0.7)
    options = {"eps": 0.1, "lam": 1e-4}
    with pytest.warns(ConvergenceWarning):
        found = LinearGame(X, y, **options).solve(max_steps=steps)
    assert found.gap >= threats.true_gap(X, y, found, **options) - 1e-9


@pytest.mark.parametrize(("scale", "offset"), [([1e-4, 1, 1e4], 0), (1, 1e4), (1, 1e9)])
def test_raw_columns(scale, offset):
    X, y = threats.blobs(90, 3, 3)
    X = X * scale + offset
    found = LinearGame(X, y, 0.1).solve()
    assert found.converged
    assert found.value == pytest.approx(threats.minimum(X - offset, y, eps=0.1, lam=0.01), rel=1e-6)


def test_features_that_the_adversary_cancels_have_no_weight():
    X, y = threats.blobs(300, 8, 3, apart=0)
    X[:, :2] += 3 * np.eye(3)[y, :2]
    W = LinearGame(X, y, 0.6).solve().defender.weights
    assert W[:, :2].any(0).all() and not W[:, 2:].any()


@pytest.mark.parametrize("seed", range(20))
def test_a_circulation_is_balanced_and_loses_little(seed):
    rng = np.random.default_rng(seed)
    links = 10 ** rng.uniform(-12, 0, (6, 6)) * (rng.random((6, 6)) < 0.3)
    flows = (links + links.T + 1e-6 * rng.random((6, 6))) * (1 - np.eye(6))
    factors = solver.circulation(torch.tensor(flows)).numpy()
    left = flows * factors
    assert factors.min() >= 0 and factors.max() <= 1
    assert left.sum(0) == pytest.approx(left.sum(1), abs=1e-14)
    assert (flows - left).sum() <= 6 * abs(flows.sum(0) - flows.sum(1)).sum()


def test_it_repeats_exactly():
    X, y = threats.blobs(400, 10, 4, apart=0.5)
    first, second = (LinearGame(X, y, 0.1).solve().defender.vector for _ in range(2))
    assert first.equal(second)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_the_best_model_of_many_classes_may_be_a_constant(loss):
    X, y = threats.blobs(100, 4, 3, apart=0.3)
    y[:45] = 0
    found = LinearGame(X, y, 3, loss=loss).solve()
    assert not found.defender.weights.any()
    assert found.value == pytest.approx(threats.minimum(X, y, eps=3, lam=0.01, loss=loss))


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_a_shift_that_both_classes_share_only_moves_the_intercept(form, device):
    X, y = threats.blobs(40, 5, 2)
    options = {"eps": Budget(down=0.1, up=np.arange(5) / 5), "lam": 0.01}
    assert_equilibrium(X, y, options, device, form)
    game = LinearGame(form(X), y, **options, device=device)
    assert game.solve(start=game.solve(), max_steps=0).converged


def test_offset_noise_whose_best_model_is_a_constant():
    X, y = threats.blobs(1000, 8, 5, apart=0)
    assert LinearGame(X + 300, y, 0.01, 0.1).solve(max_steps=200).converged


def test_many_classes_under_an_offset_that_rounding_does_not_show():
    X, y = threats.blobs(300, 100, 5, apart=0.1)
    found, plain = (LinearGame(Z, y, 0.17, 3e-4, norm=2).solve() for Z in (X + 1e4, X))
    assert found.converged and found.value == pytest.approx(plain.value, rel=2e-6)
