import itertools
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from torch import nn

from gamekit import ADVERSARY, AlternatingBestResponse, play, respond
from games.risk import FiniteDomain, RiskGame
from players import OAT, PGD, SGD


def layer(weights, bias=0.0):
    module = nn.Linear(len(weights), 1).double()
    module.weight.data = torch.tensor(np.array([weights], float))
    module.bias.data.fill_(bias)
    return module


def linear_pair(seed, rows=25, width=6):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, width))
    v = rng.choice([-1, 1], width) * rng.uniform(0.5, 1.5, width)
    return X, v * rng.uniform(-0.3, 2, width), v, np.sign(X @ v + 0.1)


@pytest.mark.parametrize("bounds", [None, (-1, 1)])
@pytest.mark.parametrize("steps", [1, 10])
@pytest.mark.parametrize("seed", range(3))
def test_the_attack_on_a_linear_pair_solves_the_linear_program(seed, steps, bounds, device):
    X, w, v, g = linear_pair(seed)
    eps = np.array([0.5, 0.5, 0.2, 0, 0.7, 0.4])
    game = RiskGame(layer(w), X, g, eps, base=layer(v, 0.1), bounds=bounds, device=device)
    moved = respond(game, PGD(steps), layer(w)).apply(X)
    assert (np.sign(moved @ v + 0.1) == g).all()
    binding = 0
    for x, sign, ours in zip(X, g, moved, strict=True):
        box = np.stack([x - eps, x + eps], 1).clip(*(bounds or (-9, 9)))
        best = linprog(sign * w, A_ub=[-sign * v], b_ub=[sign * 0.1], bounds=box)
        assert sign * w @ ours == pytest.approx(best.fun, abs=1e-7)
        binding += best.slack[0] < 1e-9
    assert binding > 3


@pytest.mark.parametrize("edge", [1, np.inf])
@pytest.mark.parametrize("norm", [1, 2])
def test_it_is_exact_in_round_balls_too(norm, edge):
    X, w, v, g = linear_pair(3, rows=12)
    game = RiskGame(layer(w), X, g, 0.8, base=layer(v, 0.1), norm=norm, bounds=(-edge, edge))
    moved = respond(game, PGD(1), layer(w)).apply(X)
    Z = cp.Variable(X.shape)
    legal = [cp.norm(Z - X, norm, axis=1) <= 0.8, cp.multiply(g, Z @ v + 0.1) >= 0]
    cp.Problem(cp.Minimize(g @ Z @ w), [*legal, cp.abs(Z) <= min(edge, 9)]).solve()
    np.testing.assert_allclose(g * (moved @ w), g * (Z.value @ w), atol=1e-5)


def circle(x):
    return 0.5 - x.square().sum(1)


def test_constrained_pgd_nearly_matches_a_grid_search(device):
    X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    g, w = np.sign(circle(torch.tensor(X)).numpy()), np.array([1.0, 0.4])
    game = RiskGame(layer(w), X, g, 0.2, base=circle, device=device)
    moved = respond(game, PGD(20, restarts=3), layer(w)).apply(X)
    assert (np.sign(0.5 - (moved**2).sum(1)) == g).all()
    grid = X[:, None] + np.array(list(itertools.product(np.linspace(-0.2, 0.2, 81), repeat=2)))
    legal = np.sign(0.5 - (grid**2).sum(2)) == g[:, None]
    shortfall = g * (moved @ w) - np.where(legal, g[:, None] * (grid @ w), np.inf).min(1)
    assert shortfall.mean() < 1e-3 and (shortfall < 0.01).mean() > 0.97


def test_a_base_without_a_gradient_is_still_respected():
    X, y = np.array([[-0.1], [0.1], [0.9]]), [0, 1, 1]
    game = RiskGame(layer([1]), X, y, 0.5, base=lambda x: torch.where(x > 0, 1.0, -1.0))
    np.testing.assert_allclose(
        respond(game, PGD(), layer([1])).apply(X)[:, 0], [0, 0, 0.4], atol=1e-3
    )


@pytest.mark.parametrize("risk", ["R_adv", "G_adv"])
def test_risks_and_utility_by_hand(risk):
    # g is sign(x) and f is sign(x - 0.25). The last label is noise.
    X, y, f = [[-0.1], [0.1], [0.5], [2.0], [3.0]], [0, 1, 1, 1, 0], layer([1], -0.25)
    game = RiskGame(f, X, y, 0.4, base=layer([1]), risk=risk, weight=2, loss="hinge")
    figures = game.evaluate(f)
    found = [figures[name] for name in ("R", "estimated_G_adv", "estimated_R_adv")]
    assert found == pytest.approx([2 / 5, 4 / 5, 1 / 5])
    standard = 0.65 + 1.15 + 0.75 + 0 + 3.75
    attacked = {"R_adv": 0.1 + 0.1 + 0.4, "G_adv": 1.05 + 1.55 + 1.15 + 0 + 4.15}[risk]
    assert game.utility(respond(game, PGD(), f), f) == pytest.approx((standard + 2 * attacked) / 5)


def test_only_the_usual_risk_costs_accuracy(device):
    # A heavy class beside a light one, with no margin between them.
    X = np.concatenate([np.linspace(-1, -0.01, 160), np.linspace(0.01, 1, 40)])[:, None]
    errors = {}
    for risk in ("R_adv", "G_adv"):
        options = {"risk": risk, "attack_steps": 1, "fit_steps": 0, "device": device}
        game = RiskGame(layer([1]), X, X[:, 0] > 0, 0.3, base=layer([1]), loss="hinge", **options)
        result = play(
            game, PGD(1), OAT(SGD(lr=1.0, steps=150)), AlternatingBestResponse(), rounds=1
        )
        errors[risk] = result.to_frame().R.iloc[-1]
    assert errors["R_adv"] + 0.01 < errors["G_adv"]


def test_changing_the_base_and_a_base_that_is_no_logit_are_refused():
    X, y = [[-0.1], [0.9]], [0, 1]
    with pytest.raises(ValueError, match="changes the base classifier's answer at row 0"):
        RiskGame(layer([1]), X, y, 0.5, base=layer([1])).admit(ADVERSARY, [[0.2], [0.2]])
    with pytest.raises(ValueError, match=r"^base .*never negative"):
        RiskGame(layer([1]), X, y, 0.5, base=torch.exp)


SPIKE = FiniteDomain(range(7), [1] * 7, [0, 0, 0, 1, 0, 0, 0], 1)
APART = FiniteDomain(range(7), [1, 0, 0, 1, 0, 0, 1], [0, 0, 1, 1, 1, 0, 0], 1)


@pytest.mark.parametrize(
    ("domain", "risk", "weight", "value", "standard"),
    [
        (SPIKE, "G_adv", 0.25, Fraction(3, 28), 0),
        (SPIKE, "G_adv", 1, Fraction(2, 7), Fraction(1, 7)),
        (SPIKE, "R_adv", 1, 0, 0),
        (APART, "G_adv", 1, 0, 0),
    ],
)
def test_seven_points_in_a_row(domain, risk, weight, value, standard):
    found = domain.minimise(risk, weight)
    assert (found.value, found.standard_risk, found.trade_off) == (value, standard, standard > 0)
    assert domain.has_margin == (domain is APART)


@pytest.mark.parametrize("seed", range(30))
def test_minimum_cuts_match_brute_force_and_the_theorems_hold(seed):
    rng, n = np.random.default_rng(seed), 7
    points, mass = rng.integers(0, 5, (n, 2)), rng.integers(0, 4, n) + (np.arange(n) == 0)
    chance, mass = rng.choice([0, 0.25, 0.5, 0.75, 1], n), mass / 1
    base = rng.choice([-1, 1], n) if seed % 2 else np.where(chance > 0.5, 1, -1)
    domain, p = FiniteDomain(points, mass, chance, 1, base=base), mass / mass.sum()
    near = np.abs(points[:, None] - points).max(2) <= 1
    F = np.array(list(itertools.product([-1, 1], repeat=n)))
    meets = {label: ((F[:, None] == label) & near).any(2) for label in (-1, 1)}
    fooled = ((F[:, None] != base[:, None]) & near & (base[:, None] == base)).any(2)
    R = np.where(F > 0, 1 - chance, chance) @ p
    risks = {
        "G_adv": (meets[-1] * chance + meets[1] * (1 - chance)) @ p,
        "R_adv": (fooled & (base == F)) @ p,
    }
    steady = ~(meets[-1] & meets[1] & (p > 0)).any(1)
    assert domain.has_margin == np.isclose(R[steady].min(), R.min())
    for (risk, values), weight in itertools.product(risks.items(), [0, 0.5, 1, 8]):
        total, found = R + weight * values, domain.minimise(risk, weight)
        assert float(found.value) == pytest.approx(total.min())
        assert float(found.standard_risk) == pytest.approx(R[np.isclose(total, total.min())].max())
        if domain.has_margin if risk == "G_adv" else seed % 2 == 0:
            assert not found.trade_off


def test_no_margin_need_not_mean_a_trade_off():
    domain = FiniteDomain(range(3), [1, 0, 1], [0, 0, 1], 1)
    assert not domain.has_margin
    assert not any(domain.minimise("G_adv", weight).trade_off for weight in (0.1, 1, 10**6))


@pytest.mark.parametrize(
    ("mass", "positive", "message"),
    [
        ([1], [0, 1], "1 entries for 2"),
        ([1, -1], [0, 1], "non-negative"),
        ([1, 1], [0, 2], "at most 1"),
    ],
)
def test_a_bad_distribution_is_named(mass, positive, message):
    with pytest.raises(ValueError, match=message):
        FiniteDomain([0, 1], mass, positive, 1)
