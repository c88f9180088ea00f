"""Games of Nashpy, QuantEcon and OpenSpiel, where those are installed."""

import numpy as np
import pytest

from games import MatrixGame, write_nfg
from scenarios import Scenario, compare
from tests.games.test_matrix_equilibria import assert_same

A, B = np.random.default_rng(0).normal(size=(2, 4, 5))


def assert_payoffs(game):
    np.testing.assert_array_equal([game.A, game.B], [A, B])


def test_nashpy():
    nashpy = pytest.importorskip("nashpy")
    assert_payoffs(game := MatrixGame(theirs := nashpy.Game(A, B)))
    assert_same(game.equilibria(), [np.r_[x, y] for x, y in theirs.support_enumeration()])
    assert MatrixGame(nashpy.Game(A)).zero_sum
    with pytest.raises(ValueError, match="leave out B"):
        MatrixGame(theirs, B)


def test_quantecon():
    theory = pytest.importorskip("quantecon.game_theory")
    assert_payoffs(MatrixGame(theory.NormalFormGame(np.stack([A, B], -1))))
    with pytest.raises(ValueError, match="3 players"):
        MatrixGame(theory.NormalFormGame((2, 2, 2)))


def test_open_spiel():
    pyspiel = pytest.importorskip("pyspiel")
    assert_payoffs(MatrixGame(pyspiel.create_matrix_game(A, B)))
    assert MatrixGame(pyspiel.load_game("matrix_pd")).rows == ("Cooperate", "Defect")
    with pytest.raises(ValueError, match="not a matrix game"):
        MatrixGame(pyspiel.load_game("kuhn_poker"))


def test_open_spiel_reads_a_written_game(tmp_path):
    pyspiel = pytest.importorskip("pyspiel")
    write_nfg(MatrixGame(A, B), path := tmp_path / "game.nfg")
    assert_payoffs(MatrixGame(pyspiel.load_nfg_game(path.read_text(encoding="utf-8"))))


def test_a_scenario_tells_apart_games_that_hide_their_payoffs():
    pyspiel = pytest.importorskip("pyspiel")
    games = [pyspiel.create_matrix_game([[a]], [[0]]) for a in (1, 2)]
    sweeps = [compare(Scenario(game=game, player="Nash", rounds=1)) for game in games]
    assert [sweep.table.utility[0] for sweep in sweeps] == [1, 2]
    assert sweeps[0].plan.work != sweeps[1].plan.work
