"""Matrix games take names wherever they take strategies, and payoffs of any precision and size."""

import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
import torch

from gamekit import NoRegret, load, play, stream
from games import MatrixGame, prisoners_dilemma, rock_paper_scissors
from players import Fixed, Hedge, OnlineGradientDescent, RegretMatching, SmoothedBestResponse

P = np.array([[0.7, 0.1], [0.2, 0.6]])
FORMS = {
    "name": ("paper", [0, 1, 0]),
    "number": (2, [0, 0, 1]),
    "numpy number": (np.int64(2), [0, 0, 1]),
    "dict": ({"scissors": 0.75, "rock": 0.25}, [0.25, 0, 0.75]),
    "series": (pd.Series({"scissors": 0.5, "paper": 0.25, "rock": 0.25}), [0.25, 0.25, 0.5]),
    "plain series": (pd.Series([0.5, 0.25, 0.25]), [0.5, 0.25, 0.25]),
    "tensor": (torch.tensor([0.5, 0.25, 0.25], requires_grad=True), [0.5, 0.25, 0.25]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "kind", [RegretMatching, Hedge, OnlineGradientDescent, SmoothedBestResponse]
)
def test_any_form_of_a_strategy_opens(kind, form, tmp_path):
    (given, wanted), game = FORMS[form], rock_paper_scissors()
    first = next(stream(game, kind(opening=given), Fixed(given), NoRegret()))
    assert list(first.adversary) == list(first.defender) == wanted
    play(game, kind(opening=given), Hedge(), NoRegret(), rounds=2).save(tmp_path / "run")
    assert load(tmp_path / "run", game).match.players[0] == kind(opening=given)


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="no action is named 'lizard'"):
        play(rock_paper_scissors(), Hedge(opening={"lizard": 1}), Hedge(), NoRegret())


def test_tables_with_labels_are_matched_by_them():
    game = prisoners_dilemma()
    A, B = (pd.DataFrame(table, game.rows, game.columns) for table in (game.A, game.B))
    np.testing.assert_array_equal(MatrixGame(A, B.iloc[::-1, ::-1]).B, game.B)
    both_defect = pd.DataFrame([[1, 0], [0, 0]], game.rows[::-1], game.columns[::-1])
    assert game.correlated_gap(both_defect) == 0
    with pytest.raises(ValueError, match="B has the labels"):
        MatrixGame(A, B.rename(columns={"defect": "cheat"}))


@pytest.mark.parametrize(
    ("short", "error"),
    [
        (P.astype("float32"), 1e-7),
        (pd.DataFrame(P.astype("float32")), 1e-7),
        (torch.tensor(P, dtype=torch.float32, requires_grad=True), 1e-7),
        (P.astype("float16"), 1e-3),
        (torch.tensor(P, dtype=torch.bfloat16), 1e-2),
    ],
    ids=lambda value: str(getattr(value, "dtype", "")),
)
def test_a_sum_is_constant_at_the_precision_of_the_payoffs(short, error):
    found = MatrixGame(short, 1 - short).solve()
    assert found.converged and found.value == pytest.approx(0.4, abs=error)


@pytest.mark.parametrize(
    ("dtype", "offset"), [("float32", 1e7), ("float64", 4e15), ("float16", 2000)]
)
def test_a_huge_offset_does_not_make_a_dilemma_zero_sum(dtype, offset):
    A = (prisoners_dilemma().A + offset).astype(dtype)
    assert not MatrixGame(A, A.T).zero_sum


def test_one_huge_payoff_does_not_make_a_dilemma_zero_sum():
    A, B = np.pad(prisoners_dilemma().A, (0, 1)), np.pad(prisoners_dilemma().B, (0, 1))
    A[2, 2], B[2, 2] = 1e30, -1e30
    assert not MatrixGame(A, B).zero_sum


@pytest.mark.parametrize("powers", [[-12, 0, 12], [0, 9, 18, 27], [-100, 0, 100]], ids=str)
def test_a_diagonal_of_hugely_different_payoffs_has_its_harmonic_value(powers):
    sizes = 10.0 ** np.array(powers)
    found, value = MatrixGame(np.diag(sizes)).solve(), 1 / (1 / sizes).sum()
    assert found.converged and found.value == pytest.approx(value, rel=1e-9, abs=0)
    np.testing.assert_allclose([found.adversary, found.defender], [value / sizes] * 2, rtol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_payoffs_that_span_twenty_powers_of_ten_are_solved(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 12, 2)
    A = rng.normal(size=shape) * 10 ** rng.uniform(-10, 10, shape)
    found = MatrixGame(A).solve()
    x, y = found.adversary, found.defender
    # No action gains more than the rounding of its own payoff.
    assert (A @ y - found.value <= 1e-8 * (abs(A) @ y + x @ abs(A) @ y)).all()
    assert (found.value - x @ A <= 1e-8 * (x @ abs(A) + x @ abs(A) @ y)).all()


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_a_long_solve_stops_at_ctrl_c_and_leaves_no_process():
    # With such heavy tails the actions in play cannot be guessed, so the whole programme is solved.
    table = "numpy.random.default_rng(0).standard_cauchy((1500, 1500))"
    # A shell's background job starts with SIGINT ignored.
    listen = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    code = f"import games, numpy, signal; {listen}; games.MatrixGame({table}).solve()"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as script:
        try:
            parent, busy = psutil.Process(script.pid), []
            while script.poll() is None and not busy:
                time.sleep(0.1)
                busy = [p for p in parent.children() if p.cpu_times().user > 2]
            script.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in script.communicate(timeout=60)[1]
        finally:
            script.kill()
    assert not busy[0].is_running()
