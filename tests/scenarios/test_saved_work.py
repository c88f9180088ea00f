"""What a folder keeps, and what is played again."""

import json
import random
import shutil
import sys
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
from attrs import evolve, frozen, make_class

from gamekit import NoRegret, Player, play, resume
from gamekit.storage import Saved
from games import LinearGame, NeuralGame, shapley
from players import SGD, Hedge, NoAttack
from scenarios import Scenario, compare, tournament
from scenarios.comparing import FailedRuns
from scenarios.run import playing
from scenarios.spec.identity import identity
from scenarios.spec.plan import Plan

BASE = Scenario(
    game="shapley", adversary="Hedge", defender="Hedge", dynamics="NoRegret", rounds=20, seeds=2
)
X, Y = np.random.default_rng(0).normal(size=(12, 2)), np.arange(12) % 2
KNOBS = {}


@pytest.fixture(autouse=True)
def plain(monkeypatch):
    monkeypatch.setattr("scenarios.report.sweep.Sweep.findings", None)
    monkeypatch.setattr("scenarios.comparing.publish", lambda *args: None)
    KNOBS.update(action=0, since=1, stop=None, activation=torch.relu)


@pytest.fixture
def pausing(monkeypatch):
    monkeypatch.setattr(playing, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(playing, "OVERHEAD", np.inf)


def numbers(sweep):
    return sweep.rounds().drop(columns="seconds")


def kept(before, after):
    """A run that is played again takes another time."""
    return (before.seconds == after.seconds).tolist()


class Steered(Player):
    def move(self, view):
        if view.round == KNOBS["stop"]:
            KNOBS["stops"] -= 1
            if not KNOBS["stops"]:
                raise KeyboardInterrupt
        return KNOBS["action"] if view.round >= KNOBS["since"] else 0


class Network(torch.nn.Linear):
    def forward(self, x):
        return super().forward(KNOBS["activation"](x))


def test_a_finished_sweep_plays_the_users_code_again_and_keeps_the_rest(tmp_path):
    scenario = evolve(BASE, methods={"own": {"adversary": Steered}, "built in": {}})
    before = compare(scenario, out=tmp_path).runs
    KNOBS.update(action=1, since=15)
    after = compare(scenario, out=tmp_path)
    assert kept(before, after.runs) == [False, False, True, True]
    assert (
        after.runs.gap[0] == play(shapley(), Steered(), Hedge(), NoRegret(), rounds=20).verdict.gap
    )
    assert after.runs.gap[0] != before.gap[0]


@pytest.mark.parametrize("ready", [False, True])
def test_a_changed_forward_gives_new_numbers(ready, tmp_path):
    options = {"module": Network(2, 1), "eps": 0.1, "fit_steps": 0}
    game = {"game": NeuralGame(X=X, y=Y, **options)}
    parts = game if ready else {"game": {"name": "NeuralGame", **options}, "data": (X, Y)}
    scenario = Scenario(**parts, adversary=NoAttack(), defender=SGD(), rounds=1)
    before = compare(scenario, out=tmp_path).runs
    KNOBS["activation"] = torch.sigmoid
    assert compare(scenario, out=tmp_path).runs.utility[0] != before.utility[0]


def test_an_edited_package_behind_a_plug_in_gives_new_numbers(tmp_path, monkeypatch):
    (tmp_path / "choices").mkdir()
    (tmp_path / "choices" / "__init__.py").write_text("ACTION = 0")
    (tmp_path / "mine.py").write_text(
        "import gamekit\nclass Mine(gamekit.Player):\n"
        " def move(self, view): return __import__('choices').ACTION"
    )
    scenario = evolve(BASE, adversary="mine.py:Mine", folder=tmp_path)
    before = compare(scenario, out=tmp_path / "out").runs
    monkeypatch.setattr(sys.modules.pop("choices"), "ACTION", None)
    (tmp_path / "choices" / "__init__.py").write_text("ACTION = [0.5, 0.5, 0]")
    assert (compare(scenario, out=tmp_path / "out").runs.gap != before.gap).all()


@pytest.mark.parametrize("every", [1, 5, 50])
@pytest.mark.parametrize("action", [0, [0.5, 0.5, 0]])
def test_an_interrupted_sweep_resumes_only_if_it_replays(action, every, tmp_path, pausing):
    scenario = evolve(BASE, adversary=Steered, measure_every=every)
    KNOBS.update(stop=12, stops=2)  # In the second run.
    with pytest.raises(KeyboardInterrupt):
        compare(scenario, out=tmp_path)
    first = (tmp_path / "runs" / "00000.zip").read_bytes()
    assert Saved.read(tmp_path / "runs" / "00001.zip").record["rounds"] == 11
    KNOBS["action"] = action
    resumed = compare(scenario, out=tmp_path)
    assert ((tmp_path / "runs" / "00000.zip").read_bytes() == first) == (action == 0)
    pd.testing.assert_frame_equal(numbers(resumed), numbers(compare(scenario)), check_exact=True)


def test_an_edit_that_shows_only_in_later_rounds_is_noticed(tmp_path, monkeypatch):
    scenario = evolve(BASE, adversary=Steered)
    compare(scenario, out=tmp_path)
    (tmp_path / "runs" / "00001.zip").unlink()
    monkeypatch.setattr(Steered, "move", lambda self, view: int(view.round > 15))
    assert compare(scenario, out=tmp_path).runs.gap.nunique() == 1


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        entries = {entry: archive.read(entry) for entry in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for entry, content in entries.items():
            archive.writestr(entry, change(content) if entry == name else content)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[content.index(b"arrays.bin") + 100] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-99]),
    "empty": lambda path: path.write_bytes(b""),
    "a flipped bit": flip_a_byte,
    "another run": lambda path: shutil.copy(path.with_name("00000.zip"), path),
    "no run of a sweep": lambda path: play(shapley(), Hedge(), Hedge(), NoRegret()).save(path),
    "a later format": lambda path: rewrite(
        path, "run.json", lambda text: json.dumps(json.loads(text) | {"format": 99})
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("manifest", [False, True])
def test_one_bad_file_is_played_again(damage, manifest, tmp_path):
    scenario = evolve(BASE, adversary="FollowPerturbedLeader")
    first = compare(scenario, out=tmp_path)
    before, rows = first.runs, numbers(first)
    DAMAGE[damage](tmp_path / "runs" / "00001.zip")
    if manifest:
        (tmp_path / "work.json").write_text("")
    after = compare(scenario, out=tmp_path)
    assert kept(before, after.runs) == [True, False]
    pd.testing.assert_frame_equal(numbers(after), rows, check_exact=True)


@pytest.mark.parametrize("content", [b'{"format": 2, "wo', b"[]", b"{}", b"\xff\x00", None])
def test_a_damaged_manifest_loses_no_run_and_admits_no_other_work(content, tmp_path):
    scenario = Scenario(data=(X, Y), game={"eps": 0.1}, adversary=NoAttack, defender=SGD, rounds=1)
    before, manifest = compare(scenario, out=tmp_path).runs, tmp_path / "work.json"
    whole = manifest.read_bytes()
    manifest.unlink() if content is None else manifest.write_bytes(content)
    for change in {"seeds": 2}, {"game.eps": 0.2}, {"data": (X + 1e-9, Y)}:
        with pytest.raises(ValueError, match=r"different work|other files"):
            compare(scenario.override(change), out=tmp_path)
    assert kept(before, compare(scenario, out=tmp_path).runs) == [True]
    assert manifest.read_bytes() == whole


class Trained(Player):
    def start(self, view):
        layer = view.state["layer"] = torch.nn.Linear(1, 3, bias=False)
        torch.nn.init.zeros_(layer.weight)
        view.state["adam"] = torch.optim.Adam(layer.parameters(), 0.1)

    def move(self, view):
        chances = view.state["layer"](torch.ones(1)).double().softmax(0)
        view.state["adam"].zero_grad()
        chances.backward(torch.as_tensor(view.gradient(chances.detach().numpy())))
        view.state["adam"].step()
        return chances.detach().numpy()


class Generating(Player):
    def move(self, view):
        return next(view.state.setdefault("actions", (n * n % 3 for n in range(99))))


class Closing(Player):
    def move(self, view):
        seen = view.state.setdefault("seen", [])
        view.state.setdefault("note", lambda: seen.append(0))()
        return len(seen) % 3


class Remembering(Player):
    def move(self, view):
        view.state["loss"] = 2 * torch.ones(1, requires_grad=True)
        return view.round % 3


class Borrowing(Player):
    def move(self, view):
        view.state["count"] = make_class("Count", ["n"])(view.round)
        return view.round % 3


class Counting(Player):
    calls = 0

    def move(self, view):
        self.calls += 1
        return self.calls % 3


class Drawing(Player):
    def __init__(self):
        self.dice = random.Random(0)

    def move(self, view):
        return self.dice.randrange(3)


class Locking(Player):
    def __init__(self):
        self.lock = threading.Lock()

    def move(self, view):
        return view.round % 3


@pytest.mark.parametrize("pauses", [False, True])
@pytest.mark.parametrize(
    "kind", [Trained, Generating, Closing, Remembering, Borrowing, Counting, Drawing, Locking]
)
def test_what_works_in_play_works_in_compare(kind, pauses, request):
    if pauses:
        request.getfixturevalue("pausing")
    sweep = compare(evolve(BASE, adversary=kind, rounds=5))
    for seed in range(2):
        played = play(shapley(), kind(), Hedge(), NoRegret(), rounds=5, seed=seed)
        assert sweep.rounds([seed]).gap.tolist() == played.to_frame().gap.tolist()
        assert sweep.result(seed).rows == played.rows


def test_a_module_and_its_optimiser_are_saved_and_go_on():
    sweep = compare(evolve(BASE, adversary=Trained, rounds=3))
    assert Saved.read(sweep.folder / "runs" / "00000.zip").resumable
    longer = play(shapley(), Trained(), Hedge(), NoRegret(), rounds=5)
    assert resume(sweep.result(0), rounds=2).rows == longer.rows


def test_a_run_that_cannot_be_saved_is_drawn_and_cross_played(tmp_path, monkeypatch):
    monkeypatch.undo()
    scenario = evolve(BASE, adversary=[Counting, Generating], rounds=5, seeds=1)
    found = tournament(scenario, out=tmp_path)
    played = play(shapley(), Counting(), Hedge(), NoRegret(), rounds=5).to_frame()
    assert found.cross_play.iloc[0, 0] == pytest.approx(played.utility.mean())
    assert (tmp_path / "adversary-strategy.png").is_file()


def test_a_replay_that_differs_from_the_tables_says_so():
    class Unsteady(Counting):
        def move(self, view):
            return (super().move(view) + KNOBS["action"]) % 3

    sweep = compare(evolve(BASE, adversary=Unsteady, seeds=1))
    KNOBS["action"] = 1
    with pytest.warns(UserWarning, match="differs from its tables"):
        sweep.result(0)


def test_mending_a_failure_plays_all_of_the_users_runs_again(tmp_path):
    scenario = evolve(BASE, game="random_zero_sum", adversary=Steered, seeds=1)
    scenario = scenario.override({"grid.game.rows": [3, 2]})
    KNOBS.update(action=2, since=15)
    with pytest.warns(FailedRuns):
        before = compare(scenario, out=tmp_path).runs
    KNOBS["action"] = 1
    assert kept(before, compare(scenario, out=tmp_path).runs) == [False, False]


def test_the_work_is_the_same_on_any_threads_and_after_a_new_option():
    rng, before, works = np.random.default_rng(0), torch.get_num_threads(), set()
    rows = rng.normal(size=(100_000, 1)), rng.integers(2, size=100_000), 0.1
    weights = rng.random(100_000)
    for threads in 1, 2:
        torch.set_num_threads(threads)
        game = LinearGame(*rows, sample_weight=weights)
        works.add(Plan(Scenario(game=game, adversary=NoAttack, defender=SGD, threads=threads)).work)
    torch.set_num_threads(before)
    assert len(works) == 1

    @frozen
    class Learner:
        rate: float = 1.0

    older = Learner

    @frozen
    class Learner:
        rate: float = 1.0
        momentum: float = 0.0

    assert identity(older(2.0)) == identity(Learner(2.0)) != identity(Learner(2.0, 0.5))
