import io
import json
import random
import sys
import zipfile
from collections import deque

import numpy as np
import pytest
import scipy.sparse
import torch
from attrs import frozen

import players
from gamekit import (
    Adversary,
    AlternatingBestResponse,
    DoubleOracle,
    FictitiousPlay,
    NoRegret,
    load,
    play,
    resume,
)
from gamekit.storage import Saved, atomic, fingerprint, save
from games import LinearGame, MatrixGame, random_zero_sum
from players import OAT, PGD, SGD, BestResponse, ExactSVM, Hedge, WorstCase

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (30, 4))
Y = np.where(X[:, 0] + RNG.normal(0, 0.3, 30) > 0, "yes", "no")
GAMES = {
    "linear": lambda device: LinearGame(X, Y, 0.2, device=device),
    "bounded": lambda device: LinearGame(X.astype("f4"), Y, 0.2, bounds=(-1, 1), device=device),
    "sparse": lambda device: LinearGame(scipy.sparse.csr_array(X), Y, 0.2, norm=2, device=device),
    "matrix": lambda device: random_zero_sum(6, 5),
}
MATCHES = [
    ("linear", WorstCase(), ExactSVM(), AlternatingBestResponse()),
    ("linear", PGD(steps=2), SGD(batch_size=7, init="uniform"), NoRegret()),
    ("linear", players.MeanShift([0.1] * 4), OAT(SGD()), FictitiousPlay(belief="mixture")),
    ("linear", players.AdaptiveShift(), ExactSVM(), AlternatingBestResponse()),
    ("linear", BestResponse(), BestResponse(), DoubleOracle()),
    ("bounded", PGD(steps=2), SGD(), FictitiousPlay()),
    ("sparse", WorstCase(), ExactSVM(), FictitiousPlay()),
    ("matrix", BestResponse(), BestResponse(), FictitiousPlay()),
    ("matrix", BestResponse(), BestResponse(), DoubleOracle()),
    ("matrix", Hedge(opening=[0.5, 0.1, 0.1, 0.1, 0.1, 0.1]), players.Fixed(1), NoRegret()),
    ("matrix", players.FollowPerturbedLeader(), players.RegretMatchingPlus(), NoRegret()),
    ("matrix", players.OptimisticHedge(), players.OptimisticGradientDescent(), NoRegret()),
]


@frozen
class Note:
    text: str


class Hoarder(Adversary):
    def __init__(self, action=0):
        self.action = action

    def start(self, view):
        shared = np.arange(6).reshape(2, 3).T
        view.state.update(
            pair=(shared, shared),
            half=torch.tensor([1.5, -2], dtype=torch.bfloat16)[::2],
            rest=[np.float32(2), np.array(3.0), torch.empty(0, 3), {(1, "a"): {2**80}}, Note("é")],
            queue=deque([None, float("inf")], 5),
        )

    def move(self, view):
        return self.action


def pennies(adversary=None):
    game = MatrixGame([[1, -1], [-1, 1]])
    return play(game, adversary or Hedge(), Hedge(), NoRegret(), rounds=3, seed=7)


def rewritten(path, name, change, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(file, "w", compression) as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return file


@pytest.mark.parametrize("case", MATCHES, ids=lambda case: f"{case[0]}-{type(case[1]).__name__}")
def test_five_rounds_saved_and_five_more_are_ten_rounds(case, device, tmp_path):
    make, *parts = GAMES[case[0]], *case[1:]
    whole = play(make(device), *parts, rounds=10, seed=3, measure_every=2)
    half = play(make(device), *parts, rounds=5, seed=3, measure_every=2)
    half.save(tmp_path / "run.zip")
    loaded = load(tmp_path / "run.zip", make(device))
    assert (loaded.rows, loaded.verdict) == (half.rows, half.verdict)
    resumed = resume(loaded, rounds=5)
    assert (resumed.rows, resumed.verdict) == (whole.rows, whole.verdict)
    assert resumed.last.gap == whole.last.gap


def test_record_is_readable_without_the_game(tmp_path):
    result = pennies()
    result.save(tmp_path / "run.zip")
    record = json.loads(zipfile.ZipFile(tmp_path / "run.zip").read("run.json"))
    assert (record["format"], record["seed"], record["rounds"]) == (2, 7, 3)
    assert record["adversary"]["class"] == "players.Hedge"
    assert record["versions"]["numpy"] == np.__version__
    assert Saved.read(tmp_path / "run.zip").columns["gap"].tolist() == list(result.to_frame().gap)


def test_a_plug_in_must_be_handed_over_and_its_state_returns_whole(tmp_path):
    result, path = pennies(Hoarder(1)), tmp_path / "run.zip"
    result.save(path)
    game = result.match.game
    with pytest.raises(ValueError, match="'Hoarder', which is not built in"):
        load(path, game)
    with pytest.raises(ValueError, match="the saved adversary is"):
        load(path, game, adversary=Hoarder(0), classes=[Note])
    state = load(path, game, adversary=Hoarder(1), classes=[Note]).match.states[0]
    assert repr(state) == repr(result.match.states[0])
    assert state["pair"][0] is state["pair"][1]


def test_state_that_is_not_data_is_refused_and_the_old_file_kept(tmp_path):
    result, path = pennies(), tmp_path / "run.zip"
    result.save(path)
    before = path.read_bytes()
    result.match.states[0]["rule"] = lambda: 0
    with pytest.raises(ValueError, match="holds a function"):
        result.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_an_interrupted_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "table.csv") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_functions_of_one_name_are_told_apart():
    assert (
        fingerprint(lambda x: x + 1) == fingerprint(lambda x: x + 1) != fingerprint(lambda x: x + 2)
    )


def test_another_game_is_refused(tmp_path):
    game = LinearGame(X, Y, 0.2)
    before = fingerprint(game)
    play(game, WorstCase(), SGD(), NoRegret(), rounds=2).save(tmp_path / "run.zip")
    assert fingerprint(game) == before
    nudged = X.copy()
    nudged[17, 2] += 1e-12
    for other in LinearGame(nudged, Y, 0.2), game.replace(eps=0.1), game.replace(lam=1):
        with pytest.raises(ValueError, match="another game"):
            load(tmp_path / "run.zip", other)


@pytest.mark.parametrize(
    ("member", "ours"), [("run.json", b"gamekit.NoRegret"), ("state.json", b"Note")]
)
def test_a_class_that_the_file_names_is_not_imported(member, ours, tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    result = pennies(Hoarder())
    result.save(tmp_path / "run.zip")
    file = rewritten(tmp_path / "run.zip", member, lambda b: b.replace(ours, b"stranger.Thing"))
    with pytest.raises(ValueError, match="loading imports nothing"):
        load(file, result.match.game, adversary=Hoarder(), classes=[Note])
    assert "stranger" not in sys.modules


def test_newer_and_compressed_files_are_refused(tmp_path):
    pennies().save(path := tmp_path / "run.zip")
    with pytest.raises(ValueError, match="has format 3"):
        Saved.read(rewritten(path, "run.json", lambda b: b.replace(b'mat": 2', b'mat": 3')))
    with pytest.raises(ValueError, match="compressed"):
        Saved.read(rewritten(path, "", None, zipfile.ZIP_DEFLATED))


def test_damage_gives_a_result_or_a_clear_error():
    result, file, chance = pennies(), io.BytesIO(), random.Random(0)
    save(result, file)

    def damage(data):
        at = chance.randrange(len(data))
        return data[:at] + chance.choice([b"", b"9" * 15, b"-", b"[0]"]) + data[at + 1 :]

    refused = 0
    for member in ["run.json", "state.json", "arrays.bin", "rows.bin", None] * 60:
        broken = rewritten(file, member, damage) if member else io.BytesIO(damage(file.getvalue()))
        try:
            assert load(broken, result.match.game).summary()
        except ValueError:
            refused += 1
    assert refused > 150
