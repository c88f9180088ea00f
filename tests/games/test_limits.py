"""Work that cannot fit is refused before it is allocated."""

import pkgutil
import re
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import scipy.sparse
import torch

from gamekit import FictitiousPlay, NoRegret, Unsupported, play
from gamekit.base import memory
from games import LinearGame, MatrixGame, read_nfg
from games.linear import Shift
from games.matrix import nfg
from players import PGD, SGD, BestResponse, WorstCase
from tests.reference import blobs

X, Y = blobs(2000, 100)
N = 10**7


def huge(dtype=float, shape=(N, N)):
    return np.broadcast_to(np.zeros((), dtype), shape)


@pytest.fixture
def free(monkeypatch):
    """Makes the system report this many free bytes."""

    def free(size):
        monkeypatch.setattr(memory, "NEGLIGIBLE", 0)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=size))

    return free


@pytest.mark.parametrize(
    "work",
    [
        lambda: LinearGame(huge(), huge(shape=N), 0.1, device="cpu"),
        lambda: LinearGame(huge(np.uint8), huge(shape=N), 0.1, device="cpu"),
        lambda: LinearGame(huge(shape=(N * N, 1)), huge(shape=N * N), 0.1, device="cpu"),
        lambda: LinearGame(torch.zeros(()).half().expand(N, N), Y, 0.1, device="cpu"),
        lambda: LinearGame(scipy.sparse.csr_array((2, N * N)), [0, 1], 0.1, device="cpu"),
        lambda: LinearGame(scipy.sparse.coo_array((N * N, 2)), [0, 1], 0.1, device="cpu"),
        lambda: LinearGame(
            X[:, :1], Y, 0.1, test=(huge(shape=(N * N, 1)), huge(shape=N * N)), device="cpu"
        ),
        lambda: Shift([0.1]).apply(huge(shape=(N * N, 1)), huge(shape=N * N)),
        lambda: MatrixGame(huge()),
        lambda: MatrixGame([[0]], huge(int)),
    ],
)
def test_what_no_machine_holds_is_refused_without_allocating(work):
    tracemalloc.start()
    try:
        with pytest.raises(Unsupported, match="GB of memory"):
            work()
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_a_memory_mapped_file_is_judged_by_its_copy(tmp_path, free):
    rows = np.memmap(tmp_path / "rows", np.float32, "w+", shape=X.shape)
    free(X.nbytes)
    assert LinearGame(rows, Y, 0.1, device="cpu").shape == X.shape
    for options in {"dtype": "float64"}, {"bounds": (0, 1)}:
        with pytest.raises(Unsupported, match="2,000 rows and 100 features"):
            LinearGame(rows, Y, 0.1, device="cpu", **options)


def test_an_attack_on_each_row_needs_room_for_its_history(free):
    game = LinearGame(X, Y, 0.1, device="cpu")
    free(2 * X.nbytes)
    assert play(game, WorstCase(), SGD(), NoRegret(), rounds=2).rounds == 2
    with pytest.raises(Unsupported, match="use WorstCase"):
        play(game, PGD(), SGD(), NoRegret(), rounds=2)


@pytest.mark.parametrize(
    ("game", "sides", "rounds"),
    [
        (LinearGame(X, Y, 0.1, device="cpu"), (WorstCase(), SGD()), 10**6),
        (LinearGame(X, Y, 0.1, device="cpu"), (WorstCase(), SGD()), 10**4),
        (LinearGame(X, Y, 0.1, device="cpu"), (PGD(), SGD()), 500),
        (MatrixGame(np.eye(100)), (BestResponse(), BestResponse()), 10**6),
    ],
)
def test_a_long_mixture_is_refused_after_one_round(game, sides, rounds, free):
    free(10**9)
    played = []
    with pytest.raises(Unsupported, match="belief='mean'"):
        play(game, *sides, FictitiousPlay("mixture"), rounds=rounds, callbacks=[played.append])
    assert len(played) <= 1


def test_too_many_measured_rounds_are_refused():
    with pytest.raises(ValueError, match="measure_every"):
        play(MatrixGame(np.eye(2)), BestResponse(), BestResponse(), NoRegret(), rounds=10**8)


def test_a_linear_programme_that_would_not_fit_is_refused(free):
    game = MatrixGame(np.eye(100))
    free(10**6)
    with pytest.raises(Unsupported, match="DoubleOracle"):
        game.solve()


def test_a_huge_nfg_file_is_not_read(tmp_path):
    with (path := tmp_path / "game.nfg").open("wb") as file:
        file.truncate(nfg.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="passes the limit"):
        read_nfg(path)


SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
#: For each row of the manual's table of limits: its package, its constant, and any factor on it.
LIMITS = {
    "Rounds in one call": ("gamekit", "MAX_ROUNDS"),
    "Measured rounds": ("gamekit", "MAX_MEASURED"),
    "The `recency`": ("gamekit", "MAX_RECENCY"),
    "Numbers in a mixture": ("games", "MAX_MIXTURE"),
    "The size of a payoff": ("games", "MAX_PAYOFF"),
    "A text file": ("games.files", "MAX_BYTES"),
    "A Parquet or .npz file": ("games.files", "MAX_BYTES", 2),
    "Cells": ("games", "MAX_CELLS"),
    "Columns": ("games", "MAX_COLUMNS"),
    "An index": ("games", "MAX_INDEX"),
    "Classes": ("games", "MAX_CLASSES"),
    "Distinct values": ("games.files", "MAX_LEVELS"),
    "One of MNIST's": ("games.datasets", "MAX_BYTES"),
    "A Gambit file": ("games.matrix", "MAX_BYTES"),
    "A saved model": ("games.analysis", "MAX_BYTES"),
    "Entries in a synthetic": ("games.datasets", "MAX_ENTRIES"),
    "Entries in an exact": ("games.theory", "MAX_ENTRIES"),
    "Points on an ε path": ("games", "MAX_POINTS"),
    "Points × features": ("games", "MAX_WEIGHTS"),
    "A scenario file": ("scenarios", "MAX_FILE_BYTES"),
    "Runs": ("scenarios", "MAX_RUNS"),
    "Matches": ("scenarios", "MAX_ENTRIES"),
    "Moves in a drawing": ("gamekit", "MAX_NODES"),
}


def test_the_manual_gives_each_limit_as_the_code_has_it():
    root = Path(__file__).parents[2]

    def limit(package, name, factor=1):
        assigned = re.compile(rf"^(\w+, )*{name}(, \w+)* =", re.MULTILINE)
        files = root.joinpath(*package.split(".")).rglob("*.py")
        (file,) = (file for file in files if assigned.search(file.read_text(encoding="utf-8")))
        module = ".".join(file.relative_to(root).with_suffix("").parts)
        return factor * pkgutil.resolve_name(f"{module}:{name}")

    page = (root / "docs" / "limits.md").read_text(encoding="utf-8")
    _, _, *rows = re.findall(r"^\| (.+?) \| (.+?) \|", page.partition("## Memory")[0], re.MULTILINE)
    for (what, stated), (start, place) in zip(rows, LIMITS.items(), strict=True):
        assert what.startswith(start)
        value = limit(*place)
        spellings = [f"{value:,}", f"{value:g}".replace("+", "")]
        spellings += [f"{value / 2**20:g} MiB", f"{value / 2**30:g} GiB"]
        spellings += ["2" + f"{np.log2(value):g}".translate(SUPERSCRIPTS)]
        assert stated in spellings, what
