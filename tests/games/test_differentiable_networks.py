"""The general learners on a NeuralGame."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import TensorDataset

from gamekit import DEFENDER, Extragradient, NoRegret, Unsupported, load, play, resume
from games import NeuralGame
from players import Fixed, NoAttack, OptimisticGradientDescent
from players import OnlineGradientDescent as GD

Y = torch.arange(12) % 3
X = torch.tensor(np.random.default_rng(0).uniform(size=(12, 4)))
LAST = NoRegret(outcome="last")


def network(*layers):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(4, 5), *layers, nn.Linear(5, 3)).double()


def test_descent_ascent_is_a_torch_loop(device):
    module, weights, eps = network(nn.Tanh()), torch.arange(1.0, 13).double(), 0.2
    options = {"sample_weight": weights, "bounds": (0, 1), "batch_size": 5, "device": device}
    game = NeuralGame(module, X, Y, eps, **options)
    last = play(game, GD(500), GD(0.3), LAST, rounds=6, measure_every=6).last
    x = X.clone().requires_grad_()
    for _ in range(5):
        loss = cross_entropy(module(x), Y, reduction="none") @ weights / weights.sum()
        up, *downs = torch.autograd.grad(loss, [x, *module.parameters()])
        x.data = (x + 500 * eps**2 * up).clamp(X - eps, X + eps).clamp(0, 1)
        for parameter, down in zip(module.parameters(), downs, strict=True):
            parameter.data -= 0.3 * down
    torch.testing.assert_close(last.adversary.apply(X), x.detach())
    torch.testing.assert_close(game.module(last.defender).cpu().state_dict(), module.state_dict())


@pytest.mark.parametrize("norm", ["inf", 2, 1])
def test_default_steps_find_the_worst_case_of_a_linear_model(norm):
    module = nn.Linear(4, 1, bias=False).double()
    module.weight.data = w = torch.tensor([[1.0, -2, 0.5, 1]]).double()
    game = NeuralGame(module, X, Y % 2, 0.1, norm=norm)
    result = play(game, GD(), Fixed(game.opening(DEFENDER)), LAST, rounds=60, measure_every=60)
    margins = (2 * (Y % 2) - 1) * (X @ w[0]) - 0.1 * w.norm({"inf": 1, 2: 2, 1: np.inf}[norm])
    assert result.rows[-1]["utility"] == pytest.approx(
        nn.functional.softplus(-margins).mean().item(), 2e-3
    )


def test_default_steps_train_and_resume(tmp_path):
    game = NeuralGame(network(nn.ReLU()).float(), X.float(), Y, 0.01)
    match = game, GD(), OptimisticGradientDescent(), Extragradient()
    play(*match, rounds=10, measure_every=10).save(tmp_path / "run.zip")
    resumed = resume(load(tmp_path / "run.zip", game), rounds=20)
    assert resumed.rows == play(*match, rounds=30, measure_every=10).rows
    assert resumed.rows[-1]["utility"] < np.log(3) - 0.1


def test_on_a_stream_only_the_defender_may_be_a_learner():
    held, streamed = (NeuralGame(network(), *d, eps=0.1) for d in ((X, Y), [TensorDataset(X, Y)]))
    ours, theirs = (play(g, NoAttack(), GD(), LAST, rounds=2).last for g in (held, streamed))
    torch.testing.assert_close(ours.defender.vector, theirs.defender.vector)
    with pytest.raises(Unsupported, match="does not offer the adversary"):
        play(streamed, GD(), GD(), LAST)
