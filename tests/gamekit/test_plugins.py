import pickle
import sys

import pytest

import players
from gamekit import Dynamics, NoRegret, play
from gamekit.plugins import find, installed
from games import rock_paper_scissors

SOURCE = """
from attrs import frozen
from gamekit import Player

@frozen
class Stubborn(Player):
    action: int = {}

    def move(self, view):
        return self.action
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE.format(1))
    yield tmp_path
    sys.modules.pop("mine", None)


def test_a_file_is_loaded_once_and_its_player_plays(folder):
    found = find(f"{folder / 'mine.py'}:Stubborn")
    assert found is find("mine.py:Stubborn", folder=folder) is find("mine:Stubborn", folder=folder)
    player = pickle.loads(pickle.dumps(found()))
    result = play(rock_paper_scissors(), player, player, NoRegret())
    assert list(result.last.adversary) == [0, 1, 0]


def test_files_of_one_name_shadow_neither_each_other_nor_a_module(folder):
    (folder / "other").mkdir()
    for action, place in enumerate(["json.py", "other/json.py"]):
        (folder / place).write_text(SOURCE.format(action))
        assert find(f"{place}:Stubborn", folder=folder)().action == action
    assert hasattr(sys.modules["json"], "loads")


def test_modules_and_builtins():
    assert find("players:Hedge") is find("Hedge", builtins=players) is players.Hedge
    assert find("gamekit:NoRegret", Dynamics) is NoRegret


def test_an_installed_package_declares_a_player(folder, monkeypatch):
    (info := folder / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[gamekit.players]\nmule = mine:Stubborn\n")
    monkeypatch.syspath_prepend(folder)
    assert "mule" in installed() and "mule" not in installed(Dynamics)
    assert "mine" not in sys.modules
    assert find("mule")().action == 1


def test_a_file_that_failed_is_run_again_once_mended(folder):
    (folder / "draft.py").write_text("1 / 0")
    with pytest.raises(ZeroDivisionError):
        find("draft.py:Stubborn", folder=folder)
    (folder / "draft.py").write_text(SOURCE.format(2))
    assert find("draft.py:Stubborn", folder=folder)().action == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hedge", "did you mean 'Hedge'"),
        ("mine.py:Stuborn", "did you mean 'Stubborn'"),
        ("mine.py", "file.py:Class"),
        ("absent.py:X", "there is no file"),
        ("absent:X", "cannot import absent"),
        (":X", "neither a module"),
        ("json:loads", "not a subclass of gamekit.Player"),
    ],
)
def test_wrong_names(folder, name, message):
    with pytest.raises(ValueError, match=message):
        find(name, builtins=players, folder=folder)


def test_a_file_that_is_edited_is_read_again(tmp_path):
    text = "from gamekit import Player\nclass Mine(Player):\n    action = {}\n"
    for action in 1, 2:
        (tmp_path / "mine.py").write_text(text.format(action))
        assert find("mine.py:Mine", folder=tmp_path).action == action
