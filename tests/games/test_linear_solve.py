"""The exact solver, through `LinearGame.solve` and `fit`."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.svm import LinearSVC

from gamekit import ConvergenceWarning, Mixture, NoRegret, play
from gamekit.solver import goal
from gamekit.solver.inner import newton_system
from games import LinearGame, LinearModel, Shift
from players import OAT, WorstCase
from tests import reference
from tests.reference import blobs
from tests.routes import ROUTES, take_route

T = {"X": [[1], [-1]], "y": [1, -1], "eps": 0.25, "lam": 1, "intercept": False}
C = {**T, "X": [[0.25], [-0.25]], "eps": 0.5}


def weights(model):
    return model.weights.tolist()


def test_tiny_equilibria(device):
    t, c = LinearGame(**T, device=device).solve(), LinearGame(**C, device=device).solve()
    assert (*weights(t.defender), t.value) == pytest.approx((0.75, 0.71875))
    assert (*weights(c.defender), c.adversary.u.item(), c.value) == pytest.approx((0, 0.25, 1))


@pytest.mark.parametrize("y", [[1, -1], [1, 0], [True, False], ["yes", "no"], [[1], [-1]]])
def test_any_two_labels(y):
    found = LinearGame(**{**T, "y": y, "eps": 0}).solve()
    assert (*weights(found.defender), found.value) == pytest.approx((1, 0.5))
    assert found.defender.predict(T["X"]).tolist() == np.ravel(y).tolist()


@pytest.mark.parametrize("copies", [1, 2])
def test_the_loss_is_a_mean(copies):
    game = LinearGame(T["X"] * copies, T["y"] * copies, eps=0, lam=4, intercept=False)
    assert weights(game.solve().defender) == pytest.approx([0.25])


def test_a_mixture_is_not_its_mean():
    game = LinearGame(**T)
    assert weights(game.fit(Mixture([Shift([0.25]), Shift([-0.25])], [3, 1]))) == pytest.approx(
        [0.8]
    )
    assert weights(game.fit(Shift([0.125]))) == pytest.approx([0.875])


def test_gap_of_given_moves():
    assert LinearGame(**T).gap(Shift([0.0]), LinearModel([1.0])) == pytest.approx(0.25)


def test_all_zero_data():
    found = LinearGame(np.zeros((2, 3)), [1, -1], eps=0, lam=1, intercept=False).solve()
    assert (weights(found.defender), found.value, found.gap) == ([0, 0, 0], 1, 0)


def test_two_rows_on_the_margin():
    found = LinearGame([[2, 1], [-1, -2]], [1, -1], eps=0, lam=0.01, intercept=False).solve()
    assert (*weights(found.defender), found.value) == pytest.approx((1 / 3, 1 / 3, 1 / 900))


@pytest.mark.parametrize("steps", [0, 1, 2])
def test_cut_short_it_says_so_and_its_gap_is_true(steps):
    X, y = blobs(200, 10)
    options = {"eps": 0.1, "lam": 0.001}
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        found = LinearGame(X, y, **options).solve(max_steps=steps)
    assert not found.converged
    assert found.gap >= reference.true_gap(X, y, found, **options) > 1e-6


def assert_equilibrium(X, y, options, device="cpu"):
    found = LinearGame(X, y, **options, device=device).solve()
    X = X.toarray() if scipy.sparse.issparse(X) else X
    value = reference.minimum(X, y, **options)
    close = pytest.approx(value, rel=1e-6, abs=1e-9)
    assert found.converged
    assert found.value == close
    assert reference.worst_case(X, y, found.defender, **options) == pytest.approx(found.value, 1e-9)
    assert reference.best_response(X, y, found.adversary, **options) == close
    assert found.value - found.gap <= value + 1e-8


@pytest.mark.parametrize("seed", range(80))
def test_random_games_agree_with_cvxpy(seed, device):
    assert_equilibrium(*reference.random_game(seed), device)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_for_large_data_agrees_with_cvxpy(route, seed, monkeypatch, device):
    take_route(route, monkeypatch)
    _, _, options = reference.random_game(seed)
    X, y = blobs(250, 60, seed=seed)
    options = {**options, "eps": np.mean(options["eps"]) / 4, "sample_weight": None}
    assert_equilibrium(X.clip(-1, 1.5), y, options, device)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("route", ROUTES[:2])
def test_mixtures_agree_with_stacked_rows(seed, route, monkeypatch, device):
    take_route(route, monkeypatch)
    rng, (X, y) = np.random.default_rng(seed), blobs(60, 8, seed=seed)
    shifts = [Shift(rng.uniform(-0.5, 0.5, (60, 8) if seed % 3 == t else 8)) for t in range(1, 5)]
    mixture, options = Mixture(shifts, [1, 2, 3, 4]), {"lam": 0.01, "intercept": seed % 2 == 0}
    game = LinearGame(X, y, 0.5, **options, device=device)
    stacked = np.vstack([shift.apply(X, y) for shift in shifts])
    value = reference.minimum(
        stacked, np.tile(y, 4), sample_weight=mixture.weights.repeat(60), **options
    )
    assert game.utility(mixture, game.fit(mixture)) == pytest.approx(value, rel=1e-6)


def awkward(kind, seed):
    rng = np.random.default_rng(seed)
    X, y = blobs(*((15, 400) if kind == "wide" else (300, 12)), 1 + 4 * (seed % 2), seed)
    if kind == "imbalanced":
        y = np.where(np.arange(300) < 2, 1.0, -1.0)
    if kind == "duplicated":
        X, y = np.tile(X[:40].round(), (7, 2)), np.tile(y[:40], 7)
    scale = {"badly scaled": 10 ** rng.uniform(-5, 5, 12), "huge": 1e7, "minute": 1e-7}.get(kind, 1)
    return (X + 1e4 * (kind == "off centre")) * scale, y, np.median(scale)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "kind", ["badly scaled", "huge", "minute", "off centre", "wide", "duplicated", "imbalanced"]
)
def test_awkward_data_reaches_the_tolerance(kind, seed):
    X, y, scale = awkward(kind, seed)
    for eps in (0, 0.1 * scale):
        options = {"eps": eps, "lam": 0.01, "intercept": seed < 2}
        found = LinearGame(X, y, **options).solve()
        assert found.gap <= 1e-6 * found.value
        upper = reference.worst_case(X, y, found.defender, **options)
        assert upper == pytest.approx(found.value, rel=1e-8, abs=0)


@pytest.mark.parametrize("shape", [(50, 300), (1500, 250)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("eps", [0, 0.05])
def test_a_column_of_timestamps(shape, intercept, eps):
    X, y = blobs(*shape)
    X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
    found = LinearGame(X, y, eps, intercept=intercept).solve()
    assert found.gap <= 1e-6 * found.value


def exact_worst_case(X, y, model, eps):
    """In rational arithmetic, with λ = 0.01."""
    X, y, w = map(np.vectorize(Fraction, [object]), (X, y, model.weights.numpy()))
    margins = y * (X @ w + Fraction(model.intercept)) - Fraction(eps) * abs(w).sum()
    return float(np.maximum(1 - margins, 0).mean() + w @ w / 200)


@pytest.mark.filterwarnings("ignore::gamekit.ConvergenceWarning")
@pytest.mark.parametrize("offset", [1e7, 1e9, 1e12])
@pytest.mark.parametrize("seed", [0, 2])
def test_rounding_never_makes_a_gap_too_small(offset, seed):
    X, y = blobs(60, 3, 1, seed)
    X += offset
    game, centred = LinearGame(X, y, 0.1), X - offset
    found = game.solve()
    assert found.converged or offset == 1e12
    last = play(game, WorstCase(), OAT(), NoRegret(), rounds=1).last
    pairs = (found, found.gap), (found, game.gap(found.adversary, found.defender)), (last, last.gap)
    for profile, gap in pairs:
        least = reference.best_response(centred, y, profile.adversary, lam=0.01)
        assert gap >= exact_worst_case(X, y, profile.defender, 0.1) - least - 1e-9


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_an_intercept_that_runs_out_of_digits_counts_but_a_distant_row_does_not(form):
    X, y = blobs(200, 4)
    with pytest.warns(ConvergenceWarning):
        assert LinearGame(form(X + np.eye(4)[1] * 1e15), y, 0.1).solve().gap > 1e-6
    X[0] = 1e12 * (y @ X) * y[0]
    assert LinearGame(form(X), y, 0.1).solve().converged


def test_a_plateau_is_not_taken_for_a_stall(monkeypatch):
    monkeypatch.setattr(goal, "STALL", 1)
    assert_equilibrium(*blobs(200, 10), {"eps": 0.1, "lam": 1e-5})


def spy(monkeypatch, owner, name):
    """The list of what a method returns, call by call."""
    results, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: results.append(method(*args)) or results[-1])
    return results


def test_it_gives_up_early_when_rounding_stops_its_progress(monkeypatch):
    X, y = blobs(60, 3, 1)
    steps = spy(monkeypatch, newton_system.NewtonSystem, "solve")
    with pytest.warns(ConvergenceWarning, match="too few digits"):
        LinearGame(X + 1e12, y, 0.0, intercept=False).solve(max_steps=10**6)
    assert len(steps) < 1000


def test_many_rows_on_the_margin(device):
    X, y = blobs(1000, 450, 2)
    found = LinearGame(X, y, 0, 0.05, intercept=False, device=device).solve()
    peer = LinearSVC(loss="hinge", fit_intercept=False, C=0.02, tol=1e-8, max_iter=10**6).fit(X, y)
    value = reference.worst_case(X, y, LinearModel(peer.coef_[0]), lam=0.05)
    assert found.converged and found.value == pytest.approx(value, rel=1e-6)


def test_agrees_with_linear_svc():
    X, y = blobs(400, 20)
    peer = LinearSVC(
        loss="hinge", fit_intercept=False, C=1 / (0.01 * 400), tol=1e-10, max_iter=10**6
    )
    found = LinearGame(X, y, eps=0, lam=0.01, intercept=False).solve(tolerance=1e-10)
    assert weights(found.defender) == pytest.approx(peer.fit(X, y).coef_[0], abs=1e-5)


def test_non_robust_weights_are_exactly_zero():
    X, y = blobs(500, 40)
    X[:, 0] += y
    w = LinearGame(X, y, eps=0.7).solve().defender.weights
    assert w[0] > 0
    assert not w[1:].any()


def test_a_warm_start_saves_the_work_and_a_wrong_one_does_no_harm():
    X, y = blobs(200, 10)
    game = LinearGame(X, y, eps=0.1)
    cold = game.solve()
    assert game.solve(start=cold, max_steps=0).converged
    other = game.replace(eps=0.4, lam=1.0)
    expected = reference.minimum(X, y, eps=0.4, lam=1.0)
    assert other.solve(start=cold).value == pytest.approx(expected, rel=1e-6)
    assert game.solve(start=other.solve()).value == pytest.approx(cold.value, rel=1e-6)


def test_float32_data_is_certified_in_float64(device):
    X, y = blobs(200, 10)
    X = X.astype(np.float32)
    game = LinearGame(X, y, eps=0.1, device=device)
    assert game.dtype == torch.float32
    expected = reference.minimum(X.astype(float), y, eps=0.1, lam=0.01)
    assert game.solve().value == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("route", ["working sets", "iterative"])
def test_sparse_data_agrees_with_cvxpy(seed, route, monkeypatch, device):
    take_route(route, monkeypatch)
    X, y, options = reference.random_game(seed)
    form = [scipy.sparse.csr_array, scipy.sparse.csc_matrix, scipy.sparse.coo_array][seed % 3]
    assert_equilibrium(form(X * (abs(X) > 0.8)), y, {**options, "bounds": None}, device)


@pytest.mark.parametrize("norm", ["inf", 2, 1])
def test_empty_columns_count_only_where_an_attack_fills_them(norm, device):
    X, y = blobs(40, 30, 6)
    X[:, 5:] = 0
    options = {"eps": 0.2, "lam": 0.01, "norm": norm}
    assert_equilibrium(scipy.sparse.csr_array(X), y, options, device)
    game, shift = LinearGame(scipy.sparse.csr_array(X), y, **options), Shift(np.eye(30)[20] / 5)
    assert game.solve(start=LinearModel(np.ones(30))).value == pytest.approx(game.solve().value)
    model, least = game.fit(shift), reference.best_response(X, y, shift, **options)
    assert model.weights[20] < 0
    assert game.utility(shift, model) == pytest.approx(least, rel=1e-6)


@pytest.mark.filterwarnings("ignore:Sparse CSR")
def test_sparse_data_too_large_to_be_dense():
    """Dense, this would take 32 GB. Only 300 of the columns hold anything."""
    rng = np.random.default_rng(0)
    used = scipy.sparse.random_array((20_000, 300), density=0.02, random_state=rng, format="csr")
    y = used @ rng.normal(size=300) > 0
    X = torch.sparse_csr_tensor(
        used.indptr, used.indices * 600, used.data, (20_000, 200_000), check_invariants=True
    )
    expected = LinearGame(used.toarray(), y, eps=0.001, lam=1e-3).solve().value
    assert LinearGame(X, y, eps=0.001, lam=1e-3).solve().value == pytest.approx(expected, rel=2e-6)
