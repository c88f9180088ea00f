"""Nash and correlated equilibria of general-sum games, against brute force and closed forms."""

import subprocess
import sys
from itertools import combinations, product

import cvxpy as cp
import numpy as np
import pytest

from gamekit import ConvergenceWarning, NoRegret, Unsupported, play
from games import MatrixGame, prisoners_dilemma, read_nfg, shapley
from players import Nash

CHICKEN = MatrixGame([[6, 2], [7, 0]], [[6, 7], [2, 0]])


def vertices(payoffs):
    """Each strategy at which a square system of indifferences holds, with its best responses."""
    n, m = payoffs.shape
    found = {}
    for size in range(1, min(m, n) + 1):
        for own, other in product(combinations(range(m), size), combinations(range(n), size)):
            system = payoffs[np.ix_(other, own)] - payoffs.min() + 1
            if np.linalg.matrix_rank(system) == size:
                z = np.zeros(m)
                z[list(own)] = np.linalg.solve(system, np.ones(size))
                if z.min() > -1e-12 and ((payoffs - payoffs.min() + 1) @ z).max() < 1 + 1e-12:
                    found[tuple((z / z.sum()).round(8) + 0)] = z / z.sum()
    return found.values()


def brute_force(A, B):
    slack = 1e-12 * (np.ptp(A) + np.ptp(B) + 1)
    firsts = [(x, x @ B < (x @ B).max() - slack) for x in vertices(B.T)]
    seconds = [(y, A @ y < (A @ y).max() - slack) for y in vertices(A)]
    pairs = product(firsts, seconds)
    return [np.r_[x, y] for (x, bad_y), (y, bad_x) in pairs if x @ bad_x + y @ bad_y < 1e-12]


def assert_same(equilibria, wanted):
    found = np.array([np.r_[e.adversary, e.defender] for e in equilibria])
    matches = np.abs(found[:, None] - np.array(wanted)).max(2) < 1e-7
    assert (matches.sum(0) == 1).all() and (matches.sum(1) == 1).all()


@pytest.mark.parametrize("levels", [1, 2, 3, 10, 10**9])
def test_equilibria_are_those_of_brute_force_however_many_payoffs_tie(levels):
    rng = np.random.default_rng(levels)
    for shape in rng.integers(1, 6, (25, 2)):
        A, B = rng.integers(levels, size=(2, *shape)) / levels
        found = MatrixGame(A, B).equilibria()
        assert_same(found, brute_force(A, B))
        assert max(e.gap for e in found) < 1e-14


@pytest.mark.parametrize(
    ("unit", "offset"), [(0.1, 0.7), (1 / 3, 0), (np.pi, 1), (1e-30, 0), (1, 1e12)]
)
def test_ties_outlast_a_change_of_units(unit, offset):
    for A, B in np.random.default_rng(0).integers(4, size=(15, 2, 4, 4)):
        found = MatrixGame(unit * A + offset, unit * B - offset).equilibria()
        assert_same(found, brute_force(A, B))


@pytest.mark.parametrize("demand", [1, 0.7, np.pi])
@pytest.mark.parametrize("steps", [3, 6, 9])
def test_ties_outlast_the_rounding_of_a_formula(demand, steps):
    def cournot(q):
        price = q[-1] - q[:, None] - q
        return q[:, None] * price, q * price

    found = MatrixGame(*cournot(np.linspace(0, demand, steps + 1))).equilibria()
    whole = MatrixGame(*cournot(np.arange(steps + 1))).equilibria()
    assert len(found) == 3
    assert_same(found, [np.r_[e.adversary, e.defender] for e in whole])


def test_ties_outlast_what_only_the_opponent_decides():
    rng = np.random.default_rng(0)
    for A, B in rng.integers(4, size=(30, 2, 4, 4)):
        game = MatrixGame(A / 10 + rng.normal(size=4), B / 10 + rng.normal(size=(4, 1)))
        assert_same(game.equilibria(), brute_force(A, B))


@pytest.mark.parametrize("shape", [(6, 7), (3, 19)])
def test_random_games_have_the_equilibria_of_brute_force(shape):
    for A, B in np.random.default_rng(0).random((3, 2, *shape)):
        assert_same(MatrixGame(A, B).equilibria(), brute_force(A, B))


def test_a_coordination_game_has_an_equilibrium_on_each_set_of_actions():
    stakes = 10.0 ** np.array([-9, -3, 0, 1, 6, 12])
    found = MatrixGame(np.diag(stakes), np.diag(stakes)).equilibria()
    assert len(found) == 2**6 - 1
    assert [e.adversary.argmax() for e in found[:6]] == list(range(6))
    for e in found:
        assert e.value == pytest.approx(1 / (1 / stakes[e.defender > 0]).sum(), rel=1e-9)


def test_gambits_own_files(shared_data):
    paths = [path for path in (shared_data / "nfg").glob("*.nfg") if "2x2x2" not in path.stem]
    counts = {}
    for path in paths:
        game = read_nfg(path)
        found, one = game.equilibria(), game.solve()
        assert max(e.gap for e in [*found, one]) <= 1e-12 * np.abs([game.A, game.B]).max()
        if game.A.size < 64:
            assert_same(found, brute_force(game.A, game.B))
        counts[path.stem] = len(found)
    assert (len(counts), counts["6x6_game_with_75_eq"], counts["8x8"]) == (16, 75, 5)


def test_a_large_game_is_refused_unless_dominance_makes_it_small():
    A, B = np.random.default_rng(0).random((2, 17, 17))
    with pytest.raises(Unsupported, match=r"17 × 17 is too large.*solve\(\)"):
        MatrixGame(A, B).equilibria()
    q = np.arange(61.0)
    profit = q[:, None] * (60 - q[:, None] - q)  # Cournot's duopoly, in whole units.
    found = MatrixGame(profit, profit.T).equilibria()
    assert [(q @ e.adversary, q @ e.defender) for e in found[:3]] == [(19, 21), (20, 20), (21, 19)]


@pytest.mark.parametrize("shape", [(3, 4), (20, 20), (90, 70), (2, 300)])
@pytest.mark.parametrize("levels", [3, 10**9])
def test_solve_leaves_no_action_that_gains(shape, levels):
    A, noise = np.random.default_rng(1).integers(levels, size=(2, *shape)) / levels
    B = 3 * noise - A
    found = MatrixGame(A, B).solve()
    x, y = found.adversary, found.defender
    assert (A @ y).max() - x @ A @ y + (x @ B).max() - x @ B @ y < 1e-12
    assert found.converged and found.value == pytest.approx(x @ A @ y)


def test_nash_players_meet_in_an_equilibrium():
    assert prisoners_dilemma().solve().defender.tolist() == [0, 1]
    for game in shapley(), CHICKEN:
        assert play(game, Nash(), Nash(), NoRegret(), rounds=3).verdict.kind == "converged"


def test_aumanns_game_of_chicken():
    best = CHICKEN.correlated_equilibrium()
    assert best.joint == pytest.approx(np.array([[0.5, 0.25], [0.25, 0]]))
    assert (*best.payoffs, best.gap) == pytest.approx((5.25, 5.25, 0))
    assert CHICKEN.correlated_equilibrium(CHICKEN.A).payoffs == pytest.approx((7, 2))
    assert CHICKEN.swap_gap([[1, 0], [0, 0]]) == 2
    with pytest.raises(ValueError, match=r"maximise must have the game's shape \(2, 2\)"):
        CHICKEN.correlated_equilibrium(np.eye(3))


@pytest.mark.parametrize("coarse", [False, True])
def test_correlated_equilibria_agree_with_cvxpy_in_any_units(coarse):
    for A, B, C in np.random.default_rng(0).normal(size=(3, 3, 4, 5)):
        p = cp.Variable(A.shape, nonneg=True)
        rules = [cp.sum(p) == 1]
        for earned in p @ A.T, p.T @ B:
            told = cp.diag(earned)
            rules.append(cp.sum(earned, 0) <= cp.sum(told) if coarse else cp.max(earned, 1) <= told)
        value = cp.Problem(cp.Maximize(cp.sum(cp.multiply(p, C))), rules).solve(cp.CLARABEL)
        for unit, offset in (1, 0), (1e-12, 0), (1e12, 0), (1, 1e6):
            found = MatrixGame(unit * A + offset, B).correlated_equilibrium(unit * C, coarse=coarse)
            assert (found.joint * C).sum() == pytest.approx(value, abs=1e-6)
            assert found.gap < 1e-9 * max(unit, 1)


def chicken_with_forbidden_actions(count, penalty):
    A, B = (np.pad(x, (0, count), constant_values=-penalty) for x in (CHICKEN.A, CHICKEN.B))
    A[:2, 2:] = B[2:, :2] = 0
    return MatrixGame(A, B)


@pytest.mark.parametrize(("count", "penalty"), [(1, 1e7), (1, 1e20), (8, 1e7), (8, 1e12)])
@pytest.mark.parametrize("coarse", [False, True])
def test_forbidden_actions_hide_no_correlated_equilibrium(count, penalty, coarse):
    best = chicken_with_forbidden_actions(count, penalty).correlated_equilibrium(coarse=coarse)
    assert (*best.payoffs, best.gap) == pytest.approx((5.25, 5.25, 0))


def test_a_programme_that_misses_says_so():
    with pytest.warns(ConvergenceWarning, match="the gap is 2"):
        chicken_with_forbidden_actions(8, 1e20).correlated_equilibrium(coarse=True)


def test_matrix_games_import_neither_numba_nor_torch():
    code = (
        "import sys, gamekit, games, players; g = games.shapley(); g.solve(); g.equilibria(); "
        "gamekit.round_robin(g, [players.Hedge()]); "
        "g.correlated_equilibrium(); assert not {'numba', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
