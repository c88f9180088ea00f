import copy
import random
import re
import tomllib
from importlib import import_module

import numpy as np
import pytest
import tomli_w

from gamekit import Dynamics, FictitiousPlay, Player
from players import OAT, SGD, WorstCase
from scenarios import Scenario, ScenarioError
from scenarios.builtin import FILES
from scenarios.cli import listing
from scenarios.spec.plan import Plan
from scenarios.spec.settings import unfold

KEYS = {
    "rounds": 3,
    "data": {"name": "synthetic", "rows": 20, "test_rows": 5, "d": 3},
    "game": {"eps": 0.1},
    "adversary": "WorstCase",
    "defender": {"name": "OAT", "trainer": {"name": "SGD", "lr": 0.5}},
    "dynamics": {"name": "FictitiousPlay", "second": "none"},
    "grid": {"game.lam": [0.1, 1.0]},
}
METHODS = {"a": {"defender": "SGD"}, "b": {"defender": {"name": "SGD", "lr": 1}, "rounds": 9}}


def read(tmp_path, text):
    (tmp_path / "mine.toml").write_bytes(text.encode())
    return Scenario.read(tmp_path / "mine.toml")


def test_objects_and_a_file_mean_the_same_work(tmp_path):
    objects = {
        "adversary": WorstCase,
        "defender": OAT(SGD(lr=0.5)),
        "dynamics": FictitiousPlay(second=None),
        "grid": {"game.lam": np.array([0.1, 1.0])},
    }
    python = Scenario(**KEYS | objects)
    assert Plan(python).work == Plan(read(tmp_path, tomli_w.dumps(KEYS))).work
    assert Plan(python).work == Plan(read(tmp_path, python.to_toml())).work
    assert Plan(python).runs[0].sides["defender"] == OAT(SGD(lr=0.5))


@pytest.mark.parametrize("name", FILES)
def test_a_built_in_survives_printing_and_a_windows_editor(name, tmp_path):
    scenario = Scenario.read(name)
    assert read(tmp_path, "\ufeff" + scenario.to_toml().replace("\n", "\r\n")) == scenario


def test_unquoted_grid_keys_and_lists_of_players_are_axes(tmp_path):
    scenario = read(tmp_path, 'defender = ["SGD", "OAT"]\n[grid]\ngame.eps = [1, 2, 3]')
    points = [(s.keys["game"]["eps"], s.keys["defender"]["name"]) for s in unfold(scenario)]
    assert points == [(eps, name) for eps in (1, 2, 3) for name in ("SGD", "OAT")]


def test_a_plain_plug_in_object_survives_a_list_and_an_override():
    class Plain(Player):
        def move(self, view):
            return view.last

    for adversary in [WorstCase(), Plain()], Plain():
        scenario = Scenario(**KEYS | {"adversary": adversary}).override({"rounds": 2})
        assert isinstance(Plan(scenario).runs[-1].sides["adversary"], Plain)


def test_plain_plug_in_objects_are_labelled_by_their_attributes():
    class Paced(Player):
        def __init__(self, pace):
            self.pace = pace

        def move(self, view):
            return view.last

    settings = unfold(Scenario(adversary=[Paced(1), Paced(2)]))
    assert [s.labels["adversary"] for s in settings] == ["Paced(pace=1)", "Paced(pace=2)"]


def test_a_path_stands_for_its_file(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,label\n1,yes\n-1,no\n")
    forms = {"file": str(path)}, str(path), path
    assert len({Plan(Scenario(**KEYS | {"data": data})).work for data in forms}) == 1


def test_none_is_text_where_an_option_cannot_be_none():
    def player(reduction: str = "mean", limit: "int | None" = 3):
        assert (reduction, limit) == ("none", None)
        return WorstCase()

    adversary = {"name": player, "reduction": "none", "limit": "none"}
    assert (
        Plan(Scenario(**KEYS | {"adversary": adversary})).runs[0].sides["dynamics"].second is None
    )


def test_a_grid_over_one_method_does_not_repeat_the_others():
    keys = {"methods": METHODS, "grid": {"methods.a.defender.lr": [2, 3]}, "equilibrium": True}
    runs = Plan(Scenario(**KEYS | keys, seeds=2)).runs
    assert [getattr(run.sides["defender"], "lr", None) for run in runs] == [2, 2, 3, 3, 1, 1, None]


def test_an_override_outranks_methods_and_the_grid():
    changes = {"rounds": 4, "defender.lr": 7, "game.lam": 3, "methods.a.defender.steps": 1}
    runs = Plan(Scenario(**KEYS, methods=METHODS).override(changes)).runs
    assert [(run.rounds, run.sides["defender"], run.game.options["lam"]) for run in runs] == [
        (4, SGD(lr=7, steps=1), 3),
        (4, SGD(lr=7), 3),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ronuds": 1}, "unknown key 'ronuds'; did you mean 'rounds'?"),
        (
            {"adversary": "worstcase"},
            "adversary: unknown name 'worstcase'; did you mean 'WorstCase'",
        ),
        ({"defender.trainer.step": 1}, "defender: trainer: unknown option 'step'; did you mean"),
        ({"game.esp": 1}, "unknown option 'esp'; did you mean 'eps'?"),
        ({"data.name": "digit"}, "data: unknown name 'digit'; did you mean 'digits'?"),
        ({"dynamics": "NoRegrets"}, "did you mean 'NoRegret'?"),
        ({"methods": {"x": {"defendr": "SGD"}}}, "methods.x: unknown key 'defendr'"),
        ({"methods": {"x": {"defender": "SDG"}}}, "methods.x.defender: unknown name 'SDG'"),
        ({"grid.gam.eps": [1]}, "grid: unknown key 'gam'; did you mean 'game'?"),
        ({"grid.game.eps": [0.1, -1]}, "grid.game.eps): eps must be finite and non-negative"),
        ({"grid.game.eps": [0.1, 0.1]}, "two of its values are the same"),
        ({"grid.game.eps": 0.1}, "must be a list"),
        ({"grid.rounds": [1, 10**12]}, "grid.rounds: the limit is"),
        ({"adversary": "SGD"}, "adversary: SGD cannot be the adversary"),
        ({"adversary": "missing.py:Mine"}, "adversary: there is no file"),
        ({"game": "shapley", "grid": {}}, "takes no data"),
        ({"data.file": "t.csv"}, 'synthetic reads no file: write data = "t.csv" alone'),
        ({"adversary": "Zzz"}, "Name your own as module:Class or file.py:Class"),
        ({"eps": 1}, "as in game.eps"),
        ({"data": np.eye(2)}, "is not a Dataset: give a Dataset, a tuple (X, y)"),
        ({"data": "digits", "resample": True}, "`resample` adds a seed): unknown option 'seed'"),
        ({"seeds": [1, 1]}, "a seed twice"),
        ({"seeds": 10**30}, "limit of 100,000 runs"),
        ({"seeds": 60_000}, "120,000 runs; the limit"),
    ],
)
def test_an_error_gets_its_place_and_the_nearest_name(changes, message):
    with pytest.raises(ScenarioError, match=re.escape(message)):
        Plan(Scenario(**KEYS).override(changes))


@pytest.mark.parametrize(("heading", "home"), [("Players", "players"), ("Dynamics", "gamekit")])
def test_the_list_holds_exactly_what_can_be_played(heading, home):
    kind, module = (Player if home == "players" else Dynamics), import_module(home)
    classes = [getattr(module, name) for name in module.__all__]
    playable = {c.__name__ for c in classes if kind in getattr(c, "__mro__", ())[1:]}
    assert set(listing.parts()[heading]) == playable


def test_bad_syntax_gets_its_file_and_line(tmp_path):
    with pytest.raises(ScenarioError, match=r"mine\.toml.*line 2"):
        read(tmp_path, "rounds = 1\nseeds = = 2")


def test_any_file_gives_a_plan_or_a_clear_error(tmp_path):
    chance, refused = random.Random(0), 0
    values = [
        -1,
        0,
        2,
        0.5,
        float("nan"),
        True,
        "",
        "SGD",
        "x:y",
        [],
        [[1]],
        ["a"],
        {},
        {"name": 1},
    ]
    values += [{"a": {"b": 1}}, [{}], tomllib.loads("day = 2020-01-01")["day"]]
    columns = {"c": {"metric": "gap", "at": 1}}
    base = Scenario(**KEYS, methods=METHODS, columns=columns, stop_at_gap=0.1).to_toml()
    for _ in range(500):
        table = keys = tomllib.loads(base)
        key = chance.choice(list(table))
        while isinstance(table[key], dict) and chance.random() < 0.7:
            table = table[key]
            key = chance.choice(list(table))
        table[chance.choice([key, key, "name", "file"])] = copy.deepcopy(chance.choice(values))
        try:
            assert Plan(read(tmp_path, tomli_w.dumps(keys))).runs
        except ScenarioError:
            refused += 1
    assert 250 < refused < 500
