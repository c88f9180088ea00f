"""A saved run knows its game by what the game was given and by what it does."""

import json
import zipfile
from collections import deque
from datetime import date
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import games
import players
from gamekit import (
    AlternatingBestResponse,
    Game,
    NoRegret,
    Player,
    check_player,
    load,
    play,
    resume,
)
from gamekit.base import schema
from games import LinearGame, MatrixGame, NeuralGame, rock_paper_scissors
from players import PGD, SGD, Fixed, Hedge, NoAttack

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20, 3))
Y = X[:, 0] > 0


def test_weighted_rows_saved_on_one_thread_load_on_two(tmp_path):
    rows, weights = RNG.normal(size=(100_000, 2)), RNG.random(100_000)
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        game = LinearGame(rows, rows[:, 0] > 0, 0.1, sample_weight=weights)
        play(game, NoAttack(), SGD(), NoRegret(), rounds=1).save(tmp_path / "run")
        torch.set_num_threads(2)
        game = LinearGame(rows, rows[:, 0] > 0, 0.1, sample_weight=weights)
        assert load(tmp_path / "run", game).rounds == 1
    finally:
        torch.set_num_threads(before)
    with pytest.raises(ValueError, match="its `sample_weight` differs"):
        load(tmp_path / "run", LinearGame(rows, rows[:, 0] > 0, 0.1, sample_weight=1 + weights))


class Net(nn.Module):
    def __init__(self, dropout=0.1):
        super().__init__()
        self.first, self.drop, self.second = nn.Linear(3, 4), nn.Dropout(dropout), nn.Linear(4, 2)
        with torch.no_grad():
            for p in self.parameters():
                p.copy_(torch.arange(p.numel()).view_as(p).cos())

    def forward(self, x):
        return self.second(self.drop(self.first(x).relu()))


@pytest.fixture
def neural_run(tmp_path):
    game = NeuralGame(Net(), X, Y, 0.1)
    play(game, PGD(2), SGD(), AlternatingBestResponse(), rounds=2).save(tmp_path / "run")
    return tmp_path / "run"


def test_attributes_that_torch_adds_and_the_size_of_batches_define_no_game(neural_run):
    module = Net()
    for layer in module.modules():
        layer._added, layer.added = {}, 1
    assert load(neural_run, NeuralGame(module, X, Y, 0.1, batch_size=7)).rounds == 2


def test_another_forward_option_or_budget_is_refused(neural_run, monkeypatch):
    for game, cause in [
        (NeuralGame(Net(0.5), X, Y, 0.1), "drop.p"),
        (NeuralGame(Net(), X, Y, 0.2), "eps"),
        (NeuralGame(Net(), X, Y, 0.1, lam=1), "lam"),
    ]:
        with pytest.raises(ValueError, match=f"another game: its `.*{cause}` differs"):
            load(neural_run, game)
    monkeypatch.setattr(Net, "forward", lambda self, x: self.second(self.first(x).sigmoid()))
    with pytest.raises(ValueError, match="another game: the utility of its last round"):
        load(neural_run, NeuralGame(Net(), X, Y, 0.1))


def test_a_change_that_shows_only_in_training_is_refused(neural_run, monkeypatch):
    def forward(self, x):
        return self.second(nn.functional.dropout(self.first(x).relu(), rate, self.training))

    monkeypatch.setattr(Net, "forward", forward)
    rate = 0.1
    assert load(neural_run, NeuralGame(Net(), X, Y, 0.1)).rounds == 2
    rate = 0.7
    with pytest.raises(ValueError, match="another game: its module in training mode"):
        load(neural_run, NeuralGame(Net(), X, Y, 0.1))


class Taxed(MatrixGame):
    def __init__(self, tax):
        super().__init__(np.eye(2))
        self.tax = tax


class Own(Game):
    def __init__(self, tax):
        self._tax = tax

    def opening(self, role):
        return 0.0

    def admit(self, role, move):
        return float(move)

    def utility(self, adversary, defender):
        return adversary - defender


class Slotted:
    __slots__ = ("rate",)

    def __init__(self, rate):
        self.rate = rate


@pytest.mark.parametrize("kind", [Taxed, Own])
@pytest.mark.parametrize(
    "make",
    [
        float,
        np.float32,
        torch.tensor,
        Decimal,
        Slotted,
        lambda n: [n],
        lambda n: {"a": (n,)},
        lambda n: deque([n]),
        lambda n: Fraction(1, n),
        lambda n: date(2020, 1, n),
        lambda n: pd.Series([1, 2], index=[n, 3 - n]),
        lambda n: pd.DataFrame({n: ["a"]}),
        lambda n: lambda x: n * x,
    ],
)
def test_a_plug_in_game_is_known_by_its_own_attributes(kind, make, tmp_path):
    play(kind(make(1)), Fixed(0), Fixed(1), NoRegret(), rounds=2).save(tmp_path / "run")
    assert load(tmp_path / "run", kind(make(1))).rounds == 2
    with pytest.raises(ValueError, match="tax` differs"):
        load(tmp_path / "run", kind(make(2)))


def test_what_a_built_in_game_computes_does_not_define_its_subclass(tmp_path):
    class Mine(NeuralGame):
        pass

    play(Mine(Net(), X, Y, 0.1), PGD(1), SGD(), NoRegret(), rounds=1).save(tmp_path / "run")
    assert load(tmp_path / "run", Mine(Net(), X, Y, 0.1, batch_size=7)).rounds == 1


class Neural(Player):
    """Keeps a module, a loose parameter, their optimiser and its scheduler, from round `made`."""

    def __init__(self, made):
        self.made = made

    def start(self, view):
        if view.round == self.made:
            layer, bias = nn.utils.skip_init(nn.Linear, 3, 3), torch.zeros(3, requires_grad=True)
            nn.init.eye_(layer.weight), nn.init.zeros_(layer.bias)
            adam = torch.optim.Adam([*layer.parameters(), bias], lr=0.1)
            steps = torch.optim.lr_scheduler.MultiStepLR(adam, [2, 5])
            view.state.update(layer=layer, bias=bias, training=[adam, steps])

    def move(self, view):
        self.start(view)
        if not view.state:
            return view.last
        logits = view.state["layer"](torch.tensor(view.opponent).float()) + view.state["bias"]
        (logits.softmax(0) @ torch.tensor(view.gradient(view.last)).float()).backward()
        for part in view.state["training"]:
            part.step()
        return logits.softmax(0)


@pytest.mark.parametrize("made", [0, 1])
def test_a_module_and_an_optimiser_in_a_state_are_saved_and_resumed(made, tmp_path):
    game, player = rock_paper_scissors(), Neural(made)
    setup = game, player, Hedge(opening=[0.5, 0.3, 0.2]), NoRegret()
    half, whole = play(*setup, rounds=4), play(*setup, rounds=8)
    half.save(tmp_path / "run")
    assert resume(load(tmp_path / "run", game, adversary=player), rounds=4).rows == whole.rows
    check_player(player, game, rounds=2)


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    result = play(rock_paper_scissors(), Neural(3), Hedge(), NoRegret(), rounds=4)
    with pytest.raises(ValueError, match="not made by the end of round one"):
        result.save(tmp_path / "run")


def test_a_file_names_no_module_of_gamekit(neural_run):
    with zipfile.ZipFile(neural_run) as archive:
        nodes = json.loads(archive.read("state.json"))["nodes"]
        record = json.loads(archive.read("run.json"))
    assert [node for node in nodes if "class" in node] == []
    names = [record[part]["class"] for part in ("game", "adversary", "defender", "dynamics")]
    assert names == [
        "games.NeuralGame",
        "players.PGD",
        "players.SGD",
        "gamekit.AlternatingBestResponse",
    ]


def test_every_saved_attribute_exists():
    """A renamed attribute must keep its name in files, which `stored` allows."""
    for package in games, players:
        [getattr(package, name) for name in package.__all__]
    for name, kind in schema.CLASSES.items():
        missing = [a for a in kind._saved.values() if not hasattr(kind, a)]
        assert (name, missing) == (name, [])
