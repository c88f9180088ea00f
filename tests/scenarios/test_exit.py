"""What the `gamekit` command leaves behind when its process ends."""

import subprocess
import sys

PLAYER = """
from players import Hedge

LOG = open("rounds.log", "w")


class Logged(Hedge):
    def move(self, view):
        print(view.round, file=LOG)
        return super().move(view)
"""


def test_a_file_that_a_plug_in_left_open_is_flushed(tmp_path):
    (tmp_path / "mine.py").write_text(PLAYER)
    (tmp_path / "s.toml").write_text('game = "shapley"\nplayer = "mine.py:Logged"\nrounds = 20\n')
    (tmp_path / "gamekit").write_text("from scenarios.cli import main\nmain()\n")
    subprocess.run([sys.executable, "gamekit", "run", "s.toml"], cwd=tmp_path, check=True)
    assert len((tmp_path / "rounds.log").read_text().split()) == 40
