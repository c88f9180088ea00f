"""What a user with a card does, under several of torch's defaults, against plain CPU work."""

import functools
import json
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from torch import nn

import players
from gamekit import (
    AlternatingBestResponse,
    BrokenPlayer,
    DoubleOracle,
    FictitiousPlay,
    NoRegret,
    Player,
    Role,
    Unsupported,
    check_player,
    load,
    play,
    plots,
    resume,
)
from games import LinearGame, NeuralGame, RiskGame, RobustModel, eps_path, rock_paper_scissors
from games.datasets import Dataset
from players import OAT, PGD, SGD, ExactSVM, Hedge, NoAttack, RobustClassifier, WorstCase
from scenarios import Scenario, compare, tournament
from scenarios.builtin import EXPERIMENTS
from scenarios.cli import main

pytestmark = pytest.mark.cuda
Y = np.resize([0, 1], 16)
X = np.tanh(np.random.default_rng(0).normal(size=(16, 2)) + Y[:, None])
NET = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1)).double()
nn.utils.vector_to_parameters(torch.linspace(-1, 1, 13).double(), NET.parameters())
QUICK = {"attack_steps": 2, "fit_steps": 1}
GAMES = {
    "linear": lambda device: LinearGame(X, Y, 0.1, test=(X, Y), device=device),
    "bounded": lambda device: LinearGame(
        X.astype("f4"), Y, [0.1, 0.2], bounds=(-1, 1), sample_weight=Y + 1, device=device
    ),
    "sparse": lambda device: LinearGame(scipy.sparse.csr_array(X), Y, 0.1, norm=2, device=device),
    "neural": lambda device: NeuralGame(NET, X, Y, 0.1, test=(X, Y), **QUICK, device=device),
    "risk": lambda device: RiskGame(NET, X, Y, 0.1, base=NET, **QUICK, device=device),
    "matrix": lambda device: rock_paper_scissors(),
}
MATCHES = {
    "linear": (WorstCase(), ExactSVM(), DoubleOracle()),
    "bounded": (PGD(2, random_start=False), SGD(steps=2), FictitiousPlay()),
    "sparse": (WorstCase(), players.OnlineGradientDescent(), NoRegret(second="adversary")),
    "neural": (PGD(2, random_start=False), SGD(steps=2), FictitiousPlay()),
    "risk": (PGD(2, random_start=False), SGD(steps=2), AlternatingBestResponse()),
    "matrix": (Hedge(), Hedge(), NoRegret()),
}
#: The device that the user asks for, and torch's default device and dtype.
SETTINGS = {
    "auto": ("auto", None, torch.float32),
    "auto under other defaults": ("auto", "cuda", torch.float64),
    "cpu under other defaults": ("cpu", "cuda", torch.float16),
}


@contextmanager
def defaults(device, dtype):
    torch.set_default_device(device)
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_device(None)
        torch.set_default_dtype(torch.float32)


@pytest.fixture(params=SETTINGS)
def device(request, card):
    asked, *others = SETTINGS[request.param]
    with defaults(*others):
        yield asked


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_as_on_the_cpu(work, device):
    """`work` gives a list of arrays or of numbers."""
    found = work(device)
    with defaults(None, torch.float32):
        expected = work("cpu")
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def every_player():
    kinds = [getattr(players, name) for name in players.__all__]
    kinds = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Player)]
    brief = {SGD: [SGD(steps=2, batch_size=5, init="uniform")], PGD: [PGD(2, restarts=2)]}
    brief |= {OAT: [OAT(), OAT(SGD(steps=2))], players.Fixed: []}
    brief[players.ExternalAttack] = [players.ExternalAttack(lambda model, x, y: x)]
    return [player for kind in kinds for player in (brief[kind] if kind in brief else [kind()])]


@pytest.mark.parametrize("name", ["linear", "neural"])
def test_every_player(name, device):
    game, checked = GAMES[name](device), 0
    assert game.device.type == {"auto": "cuda", "cpu": "cpu"}[device]
    for player in every_player():
        for role in Role:
            try:
                check_player(player, game, role=role, dynamics=[FictitiousPlay()], rounds=2)
                checked += 1
            except Unsupported:
                pass
    assert checked >= 4


def test_a_player_may_not_draw_from_the_cards_global_generator():
    class Careless(Player):
        def move(self, view):
            return 0.1 * torch.rand(2, device="cuda")

    with pytest.raises(BrokenPlayer, match="global random state"):
        check_player(Careless(), GAMES["linear"]("auto"), role=Role.ADVERSARY)


@pytest.mark.parametrize("name", GAMES)
def test_every_game(name, device):
    def work(device):
        result = play(GAMES[name](device), *MATCHES[name], rounds=3)
        assert result.summary() and repr(result.last)
        return [result.to_frame().utility]

    assert_as_on_the_cpu(work, device)


@pytest.mark.parametrize("name", GAMES)
@pytest.mark.parametrize("step", [1, -1], ids=["there", "back"])
def test_a_run_goes_on_on_another_device(name, step, device):
    first, second = ("cpu", "cuda")[::step]
    whole = play(GAMES[name](device), *MATCHES[name], rounds=3)
    play(GAMES[name](first), *MATCHES[name], rounds=2).save("run.zip")
    resumed = resume(load("run.zip", GAMES[name](second)), rounds=1)
    np.testing.assert_allclose(resumed.to_frame().utility, whole.to_frame().utility, rtol=1e-4)


class Opaque(nn.Module):
    """It gives chances, and no gradient."""

    def __init__(self, ending):
        super().__init__()
        self.net, self.ending = NET, ending

    def forward(self, x):
        return self.ending(self.net(x).detach().sigmoid())


@pytest.mark.parametrize("ending", [torch.clone, lambda p: p.numpy(force=True)])
def test_a_network_without_a_gradient(ending, device):
    def work(device):
        module = Opaque(ending)
        found = NeuralGame(module, X, Y, 0.1, **QUICK, device=device).evaluate(module)
        return [found["accuracy"], found["estimated_robust_accuracy"]]

    assert_as_on_the_cpu(work, device)


def test_data_that_is_on_the_card_already(device):
    def work(device):
        rows, labels = torch.tensor(X, device="cuda"), torch.tensor(Y, device="cuda")
        eps, ends = rows.std(0) / 4, rows.aminmax(dim=0)
        options = {"bounds": tuple(ends), "test": (rows, labels), "device": device}
        data = Dataset(rows, labels, sample_weight=labels + 1)
        game, network = data.game(eps, **options), NeuralGame(NET, rows, labels, eps, **options)
        found = game.solve()
        assert "16" in data.describe()
        return [
            found.value,
            game.worst_case_loss(found.defender.vector.cuda()),
            found.defender.predict(rows).tolist(),
            found.adversary.apply(rows, labels).tolist(),
            network.evaluate(NET)["accuracy"],
        ]

    assert_as_on_the_cpu(work, device)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_the_estimator(form, device):
    def work(device):
        rows, labels = form(X), np.arange(16) % 3
        model = RobustClassifier(device=device).fit(rows, labels)
        scores = model.robust_score(rows, labels), players.robust_scorer(model, rows, labels)
        return [model.value_, model.coef_, model.certified_radius(rows), *scores]

    assert_as_on_the_cpu(work, device)


def test_a_path_and_a_saved_model(device):
    def work(device):
        game = GAMES["linear"](device)
        path = eps_path(game, points=3)
        assert plots.png(path.plot(), dpi=10) and len(path.dropouts())
        RobustModel.of(game, game.solve().defender).save("model.json")
        model = RobustModel.load("model.json")
        return [path.to_frame().value, model.predict(X), model.radius(X)]

    assert_as_on_the_cpu(work, device)


def test_figures_of_a_trace(device):
    def work(device):
        trace = plots.Trace(outcome=True)
        sides = WorstCase(), SGD(steps=2), FictitiousPlay()
        result = play(GAMES["linear"](device), *sides, rounds=3, callbacks=[trace])
        _, (axes,) = plots.panels(1, 3)
        plots.weights(axes[0], trace)
        plots.weight_images(axes[1], trace, (1, 2))
        plots.boundary(axes[2], trace, *(torch.tensor(a, device="cuda") for a in (X, Y)))
        lines = [line for ax in (*axes, *result.plot().axes) for line in ax.lines]
        assert lines
        return [line.get_ydata() for line in lines]

    assert_as_on_the_cpu(work, device)


def test_the_solve_command(device, capsys):
    pd.DataFrame(X, columns=["a", "b"]).assign(label=Y).to_csv("t.csv", index=False)

    def work(device):
        command = "solve t.csv --eps=0.1 --standardize --split=0.25 --path-points=2 --json --out=o"
        assert main([*command.split(), "--bounds", "-1", "1", "--device", device]) == 0
        return [json.loads(capsys.readouterr().out)["value"]]

    assert_as_on_the_cpu(work, device)


def test_a_tournament(device):
    def work(device):
        sides = {"adversary": [WorstCase(), NoAttack()], "defender": [ExactSVM(), SGD(steps=2)]}
        scenario = Scenario(data=(X, Y), game={"eps": 0.1}, **sides, rounds=2)
        return [tournament(scenario, device=device).cross_play]

    assert_as_on_the_cpu(work, device)


@pytest.fixture
def devices_used(monkeypatch):
    """The kinds of device that the games of a command choose."""
    used = set()

    def spy(kind):
        def build(self, *args, __init__=kind.__init__, **options):
            __init__(self, *args, **options)
            used.add(self.device.type)

        monkeypatch.setattr(kind, "__init__", functools.wraps(kind.__init__)(build))

    spy(LinearGame), spy(NeuralGame)
    return used


def test_a_scenario_and_its_report(device, devices_used):
    assert main(["run", "boundary", "--set=rounds=2", "--out=out", "--device", device]) == 0
    assert devices_used == {{"auto": "cuda", "cpu": "cpu"}[device]}
    assert Path("out/report.html").is_file()


def test_a_device_outranks_the_scenario_and_does_not_change_the_work(devices_used):
    game = {"name": RiskGame, "module": NET, "base": NET, "eps": 0.1, "device": "cuda", **QUICK}
    scenario = Scenario(data=(X, Y), game=game, adversary=NoAttack(), defender=SGD(), rounds=1)
    sweep = compare(scenario, device="cpu")
    assert (devices_used, sweep.failures) == ({"cpu"}, {})
    assert compare(scenario).plan.work == sweep.plan.work


def test_a_device_that_cannot_be_used_is_not_passed_over():
    sides = {"adversary": "BestResponse", "defender": "BestResponse", "rounds": 1}
    with pytest.warns(UserWarning, match="cuda is not used"):
        compare(Scenario(game="shapley", **sides), device="cuda")
    with pytest.raises(ValueError, match="built on cuda:0, and cannot move"):
        compare(Scenario(game=GAMES["linear"]("auto"), **sides), device="cpu")
    with pytest.raises(ValueError, match="device must be"):
        compare(Scenario(game="shapley", **sides), device="gpu")


TINY = {
    "balcan-geometry": "rows=20 rounds=2",
    "balcan-synthetic": "rows=20 d=3 rounds=2 seeds=1",
    "balcan-mnist": "rows=20 levels=64 rounds=2 seeds=1",
    "balcan-steps": "rows=20 steps=1 rounds=2 seeds=1",
    "balcan-correlation": "correlations=0.5",
    "suggala-training": "weights=1 rows=20 steps=1 seeds=1",
    "suggala-subspace": "d=3 rows=20 rounds=1 seeds=1",
    "suggala-width": "widths=2 steps=1 seeds=1",
    "neural-stability": "rows=20 width=2 steps=1 rounds=2 seeds=1",
}


@pytest.mark.parametrize("name", TINY)
def test_the_papers_experiments(name, device, devices_used, monkeypatch):
    images = Dataset(X.repeat(392, 1) / 2 + 0.5, Y, test=(X.repeat(392, 1) / 2 + 0.5, Y))
    monkeypatch.setattr("games.datasets.mnist", lambda **options: images)
    monkeypatch.setattr("scenarios.comparing.publish", lambda *args, **options: None)
    changes = [f"--set={change}" for change in TINY[name].split()]
    assert main(["run", name, *changes, "--device", device]) == 0
    assert ("cuda" in devices_used) == (device == "auto")


def test_only_the_checks_of_theorems_keep_to_the_cpu(monkeypatch, capsys):
    assert EXPERIMENTS.keys() - TINY.keys() == {"balcan-theorems", "suggala-theorems"}
    monkeypatch.setattr("scenarios.comparing.publish", lambda *args, **options: None)
    assert (
        main(["run", "suggala-theorems", "--set=side=9", "--set=weights=1", "--device=cuda"]) == 0
    )
    assert "cuda is not used" in capsys.readouterr().err
