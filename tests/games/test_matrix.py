import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from gamekit import ADVERSARY, FictitiousPlay, Mixture, NoRegret, Player, play
from games import MatrixGame, matching_pennies, prisoners_dilemma, rock_paper_scissors, shapley
from players import BestResponse, RegretMatching


@pytest.mark.parametrize(
    ("A", "value", "rows", "columns"),
    [
        ([[3, -1, 2], [-2, 1, 2]], 1 / 7, [3 / 7, 4 / 7], [2 / 7, 5 / 7, 0]),
        ([[113, 65, 112], [141, 93, -56], [120, 73, -76]], 502 / 7, None, None),
        ([[2, -1], [-1, 1]], 0.2, [0.4, 0.6], [0.4, 0.6]),
        ([[0]], 0, [1], [1]),
        (rock_paper_scissors().A, 0, [1 / 3] * 3, [1 / 3] * 3),
        (matching_pennies().A, 0, [0.5, 0.5], [0.5, 0.5]),
        ([[2, -1, 1e9], [-1, 1, 1e9]], 0.2, [0.4, 0.6], [0.4, 0.6, 0]),
    ],
)
def test_known_solutions(A, value, rows, columns):
    found = MatrixGame(A).solve()
    assert found.value == pytest.approx(value, abs=1e-12)
    assert found.gap <= 1e-12 and found.converged
    if rows:
        assert [*found.adversary, *found.defender] == pytest.approx(rows + columns)


@pytest.mark.parametrize("seed", range(8))
def test_values_agree_with_cvxpy_at_any_scale_and_offset(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=rng.integers(1, 15, 2)).round(seed % 2 * 9)  # Whole numbers tie.
    x = cp.Variable(len(A), nonneg=True)
    value = cp.Problem(cp.Maximize(cp.min(x @ A)), [cp.sum(x) == 1]).solve(cp.CLARABEL)
    for scale, offset in (1, 0), (1e-12, 0), (1e12, 0), (1, 1e7):
        found = MatrixGame(scale * A + offset).solve()
        assert (found.value - offset) / scale == pytest.approx(value, abs=1e-6)


def test_constant_sum_is_solved():
    A = np.array([[0.7, 0.1], [0.2, 0.3]])
    assert MatrixGame(A, 1 - A).solve().value == pytest.approx(0.19 / 0.7)


def test_gains_and_the_correlated_gap():
    game = prisoners_dilemma()
    assert game.gains("cooperate", "defect") == (1, 0)
    assert game.gap(Mixture(["cooperate"], [1]), "cooperate") == 4
    assert game.correlated_gap([[1, 0], [0, 0]]) == 4
    assert shapley().correlated_gap((1 - np.eye(3)) / 6) == 0
    with pytest.raises(ValueError, match="joint must be"):
        game.correlated_gap(np.ones((2, 2)))


class Erratic(Player):
    def move(self, view):
        size = len(view.last)
        return view.rng.integers(size) if view.round % 2 else view.rng.dirichlet(np.ones(size))


@pytest.mark.parametrize(
    "dynamics", [NoRegret(recency=1.5), NoRegret(outcome="last"), FictitiousPlay(belief="mixture")]
)
def test_every_column_agrees_with_brute_force(dynamics):
    A, B = np.random.default_rng(0).normal(size=(2, 4, 6))
    rounds, joint = [], np.zeros((4, 6))
    play(MatrixGame(A, B), Erratic(), Erratic(), dynamics, rounds=30, callbacks=[rounds.append])
    for latest in rounds:
        joint += latest.number**dynamics.recency * np.outer(latest.adversary, latest.defender)
        p = joint / joint.sum()
        x, y = means = p.sum(1), p.sum(0)
        regrets = (A @ y).max() - (p * A).sum(), (x @ B).max() - (p * B).sum()
        mismatch = abs((p * A).sum() - x @ A @ y) + abs((p * B).sum() - x @ B @ y)
        x, y = means if dynamics.outcome == "average" else (latest.adversary, latest.defender)
        gains = (A @ y).max() - x @ A @ y, (x @ B).max() - x @ B @ y
        assert latest.metrics == pytest.approx(
            {
                "round": latest.number,
                "utility": latest.adversary @ A @ latest.defender,
                "defender_utility": latest.adversary @ B @ latest.defender,
                "adversary_mean_payoff": (p * A).sum(),
                "defender_mean_payoff": (p * B).sum(),
                "gap": sum(gains),
                "adversary_gain": gains[0],
                "defender_gain": gains[1],
                "adversary_regret": regrets[0],
                "defender_regret": regrets[1],
                "correlated_gap": np.maximum(regrets, 0).sum(),
            }
            | ({"payoff_mismatch": mismatch} if dynamics.outcome == "average" else {})
        )
    assert MatrixGame(A, B).correlated_gap(p) == pytest.approx(latest.metrics["correlated_gap"])


def test_no_regret_play_in_shapleys_game_is_correlated_but_not_nash():
    players = RegretMatching(opening=[1, 0, 0]), RegretMatching(opening=[0, 1, 0])
    final = play(shapley(), *players, NoRegret(), rounds=3000).rows[-1]
    assert final["correlated_gap"] < 0.01 < final["gap"]


def test_one_huge_payoff_does_not_make_a_cycle_look_converged():
    game, best = MatrixGame([[1, -1, 1e9], [-1, 1, 1e9]]), BestResponse()
    assert play(game, best, best, NoRegret(outcome="last")).verdict.kind == "cycle"


def test_the_game_copies_its_input_and_takes_labels_from_a_frame():
    frame = pd.DataFrame([[1.0, 2]], index=["up"], columns=["left", "right"])
    game = pickle.loads(pickle.dumps(MatrixGame(frame)))
    assert game.utility("up", "right") == 2
    A = np.eye(2)
    game = MatrixGame(A)
    A[0, 0] = 9
    assert game.utility(0, 0) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"A": [[1, np.nan]]}, "A has NaN at row 0, column 1"),
        ({"A": [[1]], "B": [[np.inf]]}, "B has inf"),
        ({"A": [[1, 2], [3]]}, "equal rows"),
        ({"A": [["x"]]}, "real numbers"),
        ({"A": [[1j]]}, "complex"),
        ({"A": [1, 2]}, "rows and columns"),
        ({"A": [[]]}, "rows and columns"),
        ({"A": [[1, 2]], "B": [[1], [2]]}, r"A has shape \(1, 2\) and B \(2, 1\)"),
        ({"A": [[1, 2]], "columns": "aa"}, "2 different names"),
    ],
)
def test_bad_games(options, message):
    with pytest.raises(ValueError, match=message):
        MatrixGame(**options)


@pytest.mark.parametrize(
    ("move", "message"),
    [
        ("lizard", "no action is named"),
        (3, "numbered 0 to 2"),
        (-1, "numbered 0 to 2"),
        ([0.5, 0.5], "3 probabilities"),
        ([1.5, -0.5, 0], "action 1 is -0.5"),
        ([np.inf, 0, 0], "sum to inf"),
    ],
)
def test_bad_moves(move, message):
    with pytest.raises(ValueError, match=message):
        rock_paper_scissors().admit(ADVERSARY, move)


def test_an_admitted_move_is_an_exact_read_only_copy():
    mine = np.full(3, 1 / 3, dtype=np.float32)
    move = rock_paper_scissors().admit(ADVERSARY, mine)
    assert move.sum() == pytest.approx(1, abs=1e-15)
    assert mine.flags.writeable and not move.flags.writeable


@pytest.mark.parametrize(
    ("payoffs", "message"),
    [
        ([[1, -1e308]], "row 0, column 1; the limit"),
        ([[10**400]], "too large"),
        (np.ma.masked_equal(np.eye(2), 0), "NaN at row 0, column 1"),
    ],
)
def test_payoffs_that_overflow_or_are_masked_are_refused(payoffs, message):
    with pytest.raises(ValueError, match=message):
        MatrixGame(payoffs)
