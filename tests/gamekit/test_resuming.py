"""A match that is resumed, from memory or from a file, is the match that was never stopped."""

import numpy as np
import pytest
import torch
from torch import nn

from gamekit import NoRegret, Player, load, play, resume
from games import LinearGame, rock_paper_scissors
from players import Fixed, Hedge, WorstCase

RPS = rock_paper_scissors()


def assert_resumes(path, game, adversary, defender, /, **passed):
    setup = game, adversary, defender, NoRegret()
    half, whole = play(*setup, rounds=4), play(*setup, rounds=8)
    half.save(path / "run")
    for start in half, half, load(path / "run", game, **passed):
        assert resume(start, rounds=4).rows == whole.rows


class Sharing(Player):
    def __init__(self, whole, part):
        self.whole, self.part = whole, part

    def start(self, view):
        whole = self.whole(6)
        view.state.update(part=self.part(whole), whole=whole)

    def move(self, view):
        view.state["whole"][view.round % 6] += view.round
        weights = np.array(view.state["part"].tolist())
        return weights / weights.sum()


@pytest.mark.parametrize(
    ("whole", "part"),
    [
        (np.ones, lambda w: w[:3]),
        (np.ones, lambda w: w[::-2]),
        (np.ones, lambda w: w.reshape(3, 2).T[1]),
        (np.ones, lambda w: torch.from_numpy(w)[1:4]),
        (lambda n: np.ones(n + 3)[3:], lambda w: w.base[2:5]),
        (torch.ones, lambda w: w[3:]),
        (torch.ones, lambda w: w.numpy()[::2]),
    ],
)
def test_arrays_that_share_memory_go_on_sharing_it(whole, part, tmp_path):
    player = Sharing(whole, part)
    assert_resumes(tmp_path, RPS, player, Fixed(0), adversary=player)


class Learning(Player):
    """Trains a module, to which it does `change` in round three."""

    def __init__(self, change, optimiser=torch.optim.Adam):
        self.change, self.optimiser = change, optimiser

    def start(self, view):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            module = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 3))
        module.temperature, module.last = 1.0, lambda x: x / module.temperature
        module.register_buffer("shift", torch.zeros(3), persistent=False)
        optimiser = self.optimiser(module.parameters(), lr=0.01)
        steps = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.9)
        view.state.update(parts=(module, optimiser, steps), bias=module[3].bias.detach()[:2])

    def move(self, view):
        module, optimiser, steps = view.state["parts"]
        if view.round == 3:
            self.change(module)
        view.state["bias"] *= 0.9

        def strategy():
            logits = module(torch.eye(3))[0] / module.temperature + module.shift
            return logits.double().softmax(0)

        def loss():
            optimiser.zero_grad()
            (value := strategy() @ torch.tensor(view.gradient(view.last))).backward()
            return value.detach()

        optimiser.step(loss)
        steps.step()
        return strategy().detach().numpy()


@pytest.mark.parametrize(
    "player",
    [
        Learning(lambda m: setattr(m, "temperature", 2.0)),
        Learning(lambda m: m[0].requires_grad_(False)),
        Learning(lambda m: m[1].eval()),
        Learning(lambda m: m.shift[0].add_(1)),
        Learning(lambda m: None, lambda *p, lr: torch.optim.LBFGS(*p, lr=lr, max_iter=2)),
    ],
    ids=["attribute", "frozen", "mode", "buffer", "L-BFGS"],
)
def test_all_that_changes_in_a_module_or_optimiser_is_kept(player, tmp_path):
    assert_resumes(tmp_path, RPS, player, Hedge(opening=[0.6, 0.3, 0.1]), adversary=player)


@pytest.mark.parametrize(
    "change", [lambda m: setattr(m, "2", nn.ReLU()), lambda m: setattr(m, "last", torch.relu)]
)
def test_code_that_changed_in_play_is_not_saved(change, tmp_path):
    result = play(RPS, Learning(change), Hedge(), NoRegret(), rounds=4)
    with pytest.raises(ValueError, match="has changed in play"):
        result.save(tmp_path / "run")


@pytest.mark.parametrize("form", [np.array, torch.tensor])
def test_a_built_in_player_that_holds_an_array_need_not_be_passed(form, tmp_path):
    assert_resumes(tmp_path, RPS, Fixed(form([0.5, 0.5, 0])), Hedge())
    with pytest.raises(ValueError, match="the saved adversary is"):
        load(tmp_path / "run", RPS, adversary=Fixed(form([0.5, 0, 0.5])))


def test_nor_need_one_that_holds_a_model(tmp_path):
    X = np.random.default_rng(0).normal(size=(20, 3))
    game = LinearGame(X, X[:, 0] > 0, 0.1)
    assert_resumes(tmp_path, game, WorstCase(), Fixed(game.solve().defender))
