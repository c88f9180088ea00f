"""A script finds the files beside it before gamekit's packages of the same name."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import gamekit


@pytest.fixture
def run(tmp_path):
    def run(own, script):
        (tmp_path / f"{own}.py").write_text("MINE = 1")
        (tmp_path / "script.py").write_text(script)
        environment = os.environ | {"PYTHONPATH": str(Path(gamekit.__file__).parents[1])}
        command = [sys.executable, tmp_path / "script.py"]
        return subprocess.run(command, capture_output=True, text=True, env=environment).stderr

    return run


@pytest.mark.parametrize("own", ["players", "games"])
def test_a_built_in_name_that_is_hidden_blames_the_file(run, own):
    script = f"import {own}, gamekit.plugins; gamekit.plugins.find('BestResponse', builtins={own})"
    assert f"{own}.py hides gamekit's package '{own}': rename" in run(own, script)


def test_a_script_that_needs_nothing_hidden_works(run):
    script = "from players import MINE; import games; games.rock_paper_scissors().solve()"
    assert run("players", script) == ""


@pytest.mark.parametrize("script", ["from scenarios import compare", "from players import PGD"])
def test_an_import_that_needs_a_hidden_package_blames_the_file(run, script):
    assert "games.py hides gamekit's package 'games'" in run("games", script).splitlines()[-1]
