"""Compiled code: its cache, its threads, and the programs that must never wait for it."""

import multiprocessing
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

from gamekit.base import threads

ROOT = str(Path(__file__).parents[2])
CALLEE = """
from gamekit.base.compiled import compiled

@compiled(inner=True)
def scaled(x):
    return {} * x
"""
CALLER = """
from callee import scaled
from gamekit.base.compiled import compiled

@compiled
def plus_one(x):
    return scaled(x) + 1

print(plus_one(10))
"""


def python(*arguments, **variables):
    paths = {"PYTHONPATH": ROOT, "PYTHONDONTWRITEBYTECODE": "1"}
    line, env = [sys.executable, *map(str, arguments)], os.environ | paths | variables
    done = subprocess.run(line, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), "compiling" in done.stderr


@pytest.fixture
def program(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    (tmp_path / "caller.py").write_text(CALLER)
    return tmp_path / "caller.py"


def test_an_install_that_cannot_be_written_compiles_once_for_each_change(program, tmp_path):
    (tmp_path / "__pycache__").touch()  # Unlike a permission, this stops root too.
    cache = str(tmp_path / "cache")
    assert python(program, NUMBA_CACHE_DIR=cache) == ("21", True)
    assert python(program, NUMBA_CACHE_DIR=cache) == ("21", False)
    (tmp_path / "callee.py").write_text(CALLEE.format(3))
    assert python(program, NUMBA_CACHE_DIR=cache) == ("31", True)
    for entry in Path(cache).rglob("*.nbc"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert python(program, NUMBA_CACHE_DIR=cache) == ("31", True)


def test_without_a_home_the_cache_is_beside_the_source(program):
    nowhere = str(program / "cache")
    assert python(program, NUMBA_CACHE_DIR=nowhere) == ("21", True)
    assert python(program, NUMBA_CACHE_DIR=nowhere) == ("21", False)


def test_help_the_listing_and_matrix_games_do_without_numba():
    script = """
import contextlib, sys
from gamekit import NoRegret, play
from games import MatrixGame
from players import Hedge
from scenarios.cli import main
for line in "--help", "list":
    with contextlib.suppress(SystemExit):
        main([line])
game = MatrixGame([[1, -1], [-1, 1]])
play(game, Hedge(), Hedge(), NoRegret(), rounds=3), game.solve()
assert "numba" not in sys.modules
"""
    assert "paper-synthetic" in python("-c", script)[0]


def test_a_fresh_machine_compiles_in_a_second_process_that_ends_with_the_command(tmp_path):
    script = """
import loky, psutil, time
from gamekit.base.compiled import cache_folder
from scenarios.cli.compiling import compiling_ahead
loky.cpu_count, children = lambda: 2, psutil.Process().children
with compiling_ahead():
    (helper,) = children()
    while not any(cache_folder().glob("*.nbc")):
        assert helper.status() != psutil.STATUS_ZOMBIE
        time.sleep(0.05)
assert not children()
with compiling_ahead():
    print(children())
"""
    assert python("-c", script, NUMBA_CACHE_DIR=str(tmp_path)) == ("[]", False)


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def meet(parties):
    """Each part waits until that many are under way. It returns the threads that took part."""
    barrier = threading.Barrier(parties, timeout=20)
    found = threads.in_parallel(lambda k: (barrier.wait(), k, threading.get_ident()), range(6))
    assert [k for _, k, _ in found] == list(range(6))
    return len({thread for *_, thread in found})


def test_the_pool_follows_torch_even_while_torch_is_held_to_one_thread(three_threads):
    with pytest.raises(KeyboardInterrupt), threads.serially():
        assert (torch.get_num_threads(), meet(3)) == (1, 3)
        with threads.serially(threads.LONG):
            assert torch.get_num_threads() == 3
        raise KeyboardInterrupt
    assert torch.get_num_threads() == 3
    torch.set_num_threads(1)
    assert meet(1) == 1


def test_an_error_on_any_thread_reaches_the_caller(three_threads):
    with pytest.raises(ZeroDivisionError):
        threads.in_parallel(lambda k: 1 / (k - 4), range(9))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_gets_threads_of_its_own(three_threads):
    assert meet(3) == 3
    child = multiprocessing.get_context("fork").Process(target=meet, args=(3,))
    child.start()
    child.join()
    assert child.exitcode == 0
