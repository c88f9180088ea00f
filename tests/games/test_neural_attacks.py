"""Robust accuracy does not depend on the gradient being useful."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch import nn

from gamekit import DEFENDER, Mixture, respond
from games import NeuralGame, RiskGame
from games.neural import Judge
from players import OAT, PGD, SGD
from tests.networks import BUDGETS, HALF, Written, X, Y, both, figures, summing

STILL = torch.zeros_like(X)
ROBUST = "estimated_robust_accuracy"


def ripples(x):
    """Next to nothing, with a steep gradient."""
    return 1e-4 * torch.sin(1e6 * x)


MASKED = {
    "no_grad": lambda score, x: torch.no_grad()(score)(x),
    "detach": lambda score, x: score(x.detach()),
    "numpy": lambda score, x: score(torch.from_numpy(x.numpy())),
    "8 bits": lambda score, x: score((x * 255).round() / 255),
    "bytes": lambda score, x: score((x * 255).round().int() / 255),
    "half detached": lambda score, x: score(torch.cat([x[:, :8], x[:, 8:].detach()], 1)),
    "two detached": lambda score, x: score(torch.cat([x[:, :14], x[:, 14:].detach()], 1)),
    "reversed": lambda score, x: score(2 * x.detach() - x),
    "shattered": lambda score, x: score(x + ripples(x)),
    "NaN": lambda score, x: score(x + (x - x).sqrt()),
    "no derivative": lambda score, x: score(x + 0 * torch.special.zeta(x.abs() + 2, 2.0)),
    "sign": lambda score, x: score(x).sign(),
    "saturated": lambda score, x: (1000 * score(x)).tanh(),
    "dead": lambda score, x: 0.01 - (0.02 - (score(x) + 0.01).relu()).relu(),
    "argmax": lambda score, x: both(score(x)).argmax(1),
}


@pytest.mark.parametrize("bounds", [None, (0, 1)])
@pytest.mark.parametrize("norm", BUDGETS)
@pytest.mark.parametrize("name", MASKED)
def test_the_judge_and_the_player_need_no_gradient(name, norm, bounds):
    module = Written(MASKED[name])
    game = NeuralGame(module, X, Y, BUDGETS[norm], norm=norm, bounds=bounds, device="cpu")
    assert game.evaluate(module) == HALF
    moved = respond(game, PGD(), module).apply(X)
    assert ((moved.sum(1) > 8) == Y).float().mean() == 0.5


@pytest.mark.parametrize("norm", BUDGETS)
@pytest.mark.parametrize("name", ["detach", "sign"])
def test_the_search_runs_on_the_device(name, norm, device):
    options = {"eps": BUDGETS[norm], "norm": norm, "bounds": (0, 1), "device": device}
    assert figures(Written(MASKED[name]), **options) == HALF


@pytest.mark.parametrize(("norm", "eps"), [("inf", 0.1), (2, 0.4), (1, 1.2)])
@pytest.mark.parametrize("name", ["sound", "detach", "reversed", "sign"])
def test_the_judge_nears_the_exact_figure_of_a_linear_model_within_bounds(name, norm, eps):
    rng, layer = np.random.default_rng(0), nn.Linear(20, 1, bias=False).double()
    rows, w = rng.uniform(-0.7, 0.7, (100, 20)).clip(-0.5, 0.5), rng.normal(size=20)
    layer.weight.data, y = torch.tensor(w[None]), np.sign(rows @ w)
    Z = cp.Variable(rows.shape)
    legal = [cp.norm(Z - rows, norm, axis=1) <= eps, cp.abs(Z) <= 0.5]
    cp.Problem(cp.Minimize(y @ Z @ w), legal).solve()
    exact = (y * (Z.value @ w) > 0).mean()
    module = layer if name == "sound" else Written(MASKED[name], layer)
    found = figures(module, rows, y, eps, norm=norm, bounds=(-0.5, 0.5))[ROBUST]
    assert 0.1 < exact <= found <= exact + (0.02 if name == "sign" else 0)


@pytest.mark.parametrize("norm", BUDGETS)
def test_even_one_step_notices_a_missing_gradient(norm):
    module = Written(MASKED["no_grad"])
    moved = respond(NeuralGame(module, X, Y, BUDGETS[norm], norm=norm), PGD(1), module).apply(X)
    assert ((moved.sum(1) > 8) == Y).float().mean() == 0.5


@pytest.mark.parametrize("seed", range(8))
def test_a_shattered_gradient_is_caught_on_a_few_rows(seed):
    rows = X + torch.rand(X.shape, generator=torch.Generator().manual_seed(seed)) / 1000
    module = Written(MASKED["shattered"])
    moved = respond(NeuralGame(module, rows, Y, 0.4, norm=2), PGD(), module).apply(rows)
    assert ((moved.sum(1) > 8) == Y).float().mean() == 0.5


@pytest.mark.parametrize("norm", BUDGETS)
@pytest.mark.parametrize("source", ["torch", "its own", "torch, and a hard label"])
def test_noise_without_a_gradient_hides_no_attack(source, norm):
    # Attacked scores lie 0.6 or more from zero, which is four standard deviations of the noise.
    rng, c = np.random.default_rng(0), torch.tensor([0.2, 0.44, 0.56, 0.8]).repeat(8)

    def write(score, x):
        own = torch.from_numpy(rng.normal(size=x.shape)).float()
        s = score(x.detach() + 0.04 * (own if source == "its own" else torch.randn_like(x)))
        return s > 0 if "hard" in source else s

    rows = c[:, None].repeat(1, 16)
    assert figures(Written(write), rows, c > 0.5, BUDGETS[norm], norm=norm) == HALF


@pytest.mark.parametrize(
    "end", [lambda s: (1e3 * s).softmax(1), lambda s: s.argmax(1), lambda s: s.mul_(1e3).softmax(1)]
)
def test_a_flat_output_is_as_robust_as_the_linear_scores_behind_it(end):
    rng, layer = np.random.default_rng(0), nn.Linear(40, 10, bias=False)
    rows, w = rng.normal(size=(100, 40)), rng.normal(size=(10, 40))
    layer.weight.data, y = torch.tensor(w).float(), (rows @ w.T).argmax(1)
    leads = w[y][:, None] - w  # (rows, rivals, features)
    exact = ((leads * rows[:, None] - 0.05 * abs(leads)).sum(2).min(1) >= 0).mean()
    module = Written(lambda score, x: end(score(x)), layer)
    assert figures(module, rows, y, 0.05, judge=Judge(queries=300))[ROBUST] == exact


def test_a_few_l1_steps_spend_a_wide_budget_within_bounds():
    rng, layer = np.random.default_rng(0), nn.Linear(400, 1, bias=False).double()
    rows, w = rng.random((3, 400)), rng.normal(size=400)
    layer.weight.data = torch.tensor(w[None])
    game = NeuralGame(layer, rows, [1] * 3, 60, norm=1, bounds=(0, 1))
    Z = cp.Variable(rows.shape, bounds=[0, 1])
    cp.Problem(cp.Minimize(cp.sum(Z @ w)), [cp.norm(Z - rows, 1, axis=1) <= 60]).solve()
    np.testing.assert_allclose(respond(game, PGD(3), layer).apply(rows) @ w, Z.value @ w, rtol=1e-5)


def test_the_gap_and_training_meet_a_real_attack_without_a_gradient():
    found = []
    for module in summing(), Written(MASKED["detach"]):
        game = NeuralGame(module, X, Y, 0.1, device="cpu")
        found.append((game.gap(STILL, module), respond(game, OAT(SGD()), STILL).vector))
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


def test_training_meets_the_attacker_that_it_is_given():
    game = NeuralGame(summing(), X, Y, 0.1, device="cpu")
    theta, worst = game.opening(DEFENDER).vector, 0.1 * (1 - 2 * Y[:, None]).expand_as(X)
    for attacker, delta in (lambda *_: STILL, STILL), (PGD(1).maximise, worst), (None, worst):
        found = game.robust_objective(attacker).gradient(theta)
        torch.testing.assert_close(found, game.objective(delta).gradient(theta))


def test_a_module_without_any_gradient_has_a_gap_but_cannot_learn():
    module = Written(MASKED["no_grad"])
    game, plain = NeuralGame(module, X, Y, 0.1), NeuralGame(summing(), X, Y, 0.1, fit_steps=0)
    assert game.gap(STILL, module) == pytest.approx(plain.gap(STILL, summing()), rel=1e-4)
    with pytest.raises(ValueError, match="no gradient reaches the module's parameters"):
        respond(game, SGD(), STILL)


@pytest.mark.parametrize("root", [lambda x: x.abs().sqrt(), torch.sqrt])
@pytest.mark.parametrize(
    ("norm", "eps", "robust"), [(2, 0.12, 1), ("inf", 0.1, 0.5), (1, 1.6, 0.5)]
)
def test_a_gradient_of_nan_at_a_black_pixel_changes_nothing(root, norm, eps, robust):
    module = Written(lambda score, x: score(x[:, :16]) + 0 * root(x).sum(1, keepdim=True))
    rows = torch.cat([X, torch.zeros(8, 1)], 1)
    game = NeuralGame(module, rows, Y, eps, norm=norm, bounds=(0, 1))
    assert game.evaluate(module) == {"accuracy": 1, ROBUST: robust}
    assert np.isfinite(game.gap(respond(game, PGD(), module), module))


def test_an_output_of_nan_is_blamed_on_the_module():
    module = Written(lambda score, x: score(x + 0 * (0.92 - x).sqrt()))
    game = NeuralGame(module, X, Y, 0.1)
    for ask in (
        lambda: game.evaluate(module),
        lambda: respond(game, PGD(), module),
        lambda: game.utility(STILL + 0.09, module),
    ):
        with pytest.raises(ValueError, match="the module gives NaN"):
            ask()


def test_the_attack_that_trains_does_not_judge():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        module = nn.Sequential(nn.Linear(10, 64), nn.Tanh(), nn.Linear(64, 3))
        rows = torch.randn(200, 10)
    module[0].weight.data *= 20
    y = module(rows).argmax(1)
    fast, slow, hasty = (
        NeuralGame(module, rows, y, 0.1, device="cpu", **options)
        for options in ({"attack_steps": 1}, {"attack_steps": 50}, {"judge": Judge(1, 1)})
    )
    assert fast.evaluate(module) == slow.evaluate(module)
    assert fast.gap(0 * rows, module) == slow.gap(0 * rows, module)
    left = (module(respond(fast, PGD(50), module).apply(rows)).argmax(1) == y).double().mean()
    assert fast.evaluate(module)[ROBUST] <= left
    assert fast.evaluate(module)[ROBUST] < hasty.evaluate(module)[ROBUST]


def test_a_sound_gradient_is_not_searched_and_fallen_rows_are_left_alone():
    met, layer = [], summing()
    layer.register_forward_hook(lambda module, args, out: met.append(len(out)))
    rows, y = X.repeat(100, 1), Y.repeat(100)
    costs = []
    for labels in y, 1 - y:
        game = NeuralGame(layer, rows, labels, 0.1, device="cpu")
        met.clear()
        game.evaluate(layer)
        costs.append(sum(met) / len(rows))
    # A full search would take 5,000 passes. To look for noise, 256 points are run twice.
    assert costs[0] < 17 and costs[1] == pytest.approx(3 + 512 / len(rows))


def line(weight, bias):
    layer = nn.utils.skip_init(nn.Linear, 1, 1)
    layer.weight.data.fill_(weight)
    layer.bias.data.fill_(bias)
    return layer


def test_the_attacker_does_not_see_a_mixtures_draw(device):
    rows, y, mixed = torch.zeros(3, 1), [1, 1, 0], Mixture([line(1, 0.5), line(-1, 0.5)], [1, 1])
    game = NeuralGame(line(1, 0), rows, y, 1, device=device)
    assert game.metrics(rows, mixed) == pytest.approx({"accuracy": 2 / 3, ROBUST: 1 / 3})
    ends = [game.utility(rows + side, mixed) for side in (-1, 1)]
    assert game.utility(respond(game, PGD(), mixed), mixed) == pytest.approx(max(ends))
    risks = RiskGame(line(1, 0), rows, y, 1, base=line(1, 2), device=device).metrics(rows, mixed)
    assert [risks["estimated_G_adv"], risks["estimated_R_adv"]] == pytest.approx([2 / 3, 1 / 2])


@pytest.mark.parametrize("seed", range(3))
def test_the_robust_accuracy_of_a_mixture_nears_that_of_a_grid_search(seed):
    rng = np.random.default_rng(seed)
    rows, models, shares = rng.normal(size=(40, 2)), rng.normal(size=(4, 3)), rng.dirichlet([3] * 4)
    y, side = rng.choice([-1, 1], 40), np.linspace(-1, 1, 101)
    grid = rows[:, None] + np.stack(np.meshgrid(side, side), -1).reshape(-1, 2)
    right = y[:, None, None] * (grid @ models[:, :2].T + models[:, 2]) > 0
    game = NeuralGame(nn.Linear(2, 1).double(), rows, y, 1, device="cpu")
    found = game.evaluate(Mixture([game.admit(DEFENDER, m) for m in models], shares))[ROBUST]
    assert found == pytest.approx((right @ shares).min(1).mean(), abs=0.01)
