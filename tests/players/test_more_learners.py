"""Bandit learners, swap regret, the newer regret matchers and the replicator."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import softmax

import players as p
from gamekit import Decay, NoRegret, OnePopulation, Player, Unsupported, play, play_many
from games import MatrixGame, rock_paper_scissors

A = np.random.default_rng(1).random((4, 3))
BANDIT = NoRegret(feedback="bandit")
#: Shapley's game, in which regret alone does not lead to a correlated equilibrium.
SHAPLEY = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0.0]])
START = [0.6, 0.3, 0.1]


def paths(game, first, second, dynamics, rounds):
    result = play(game, first, second, dynamics, rounds=rounds, record=True)
    return result.trajectory("adversary"), result.trajectory("defender")


def tsallis(losses, t):
    def chances(z):
        return 4 / (2 / np.sqrt(t) * (losses - z)) ** 2

    return chances(brentq(lambda z: chances(z).sum() - 1, -1e4, losses.min() - 1e-6, xtol=1e-13))


@pytest.mark.parametrize(
    ("kind", "options", "formula"),
    [
        (p.Exp3, {"rate": 0.1}, lambda losses, t: softmax(-0.1 * losses)),
        (p.Exp3, {"rate": 0.1, "exploration": 0.2}, lambda L, t: 0.8 * softmax(-0.1 * L) + 0.05),
        (p.TsallisINF, {"rate": Decay(2)}, tsallis),
    ],
)
def test_bandit_learners_follow_their_papers(kind, options, formula):
    losses = np.zeros(4)

    class Checked(kind):
        def move(self, view):
            move = super().move(view)
            if view.round > 1:
                losses[view.action] += (1 - view.payoff) / view.last[view.action]
                np.testing.assert_allclose(move, formula(losses, view.round - 1))
            return move

    play(MatrixGame(A), Checked(best_payoff=1, **options), p.Fixed(START), BANDIT, rounds=60)
    assert losses.all()


@pytest.mark.parametrize("learner", [p.Exp3(), p.TsallisINF()], ids=repr)
def test_bandit_learners_keep_their_bound_in_any_units(learner):
    many = play_many(
        MatrixGame(A), learner, learner, BANDIT, rounds=1500, seeds=range(12), measure_every=1500
    )
    assert many.column("adversary_regret").mean() < np.ptp(A) * np.sqrt(4 * np.log(4) / 1500)
    small, large = (paths(MatrixGame(t), learner, learner, BANDIT, 50) for t in (A, 1e4 * A - 7e4))
    np.testing.assert_allclose(small[0], large[0], atol=1e-8)


def swap_regret(x, payoffs):
    joint = x.T @ payoffs
    return (joint.max(1) - joint.diagonal()).sum() / len(x)


class OwnHedge(Player):
    def move(self, view):
        if view.round > 1:
            view.state["sum"] = view.state.get("sum", 0) + view.gradient(view.last)
        return softmax(np.log(START) - 0.3 * view.state.get("sum", 0))


@pytest.mark.parametrize("learner", [p.Hedge(rate=0.3, opening=START), OwnHedge()])
def test_swap_regret_is_blum_and_mansours(learner):
    x, y = paths(MatrixGame(A[:3]), p.SwapRegret(learner), p.RegretMatching(), NoRegret(), 30)
    gains = np.zeros((3, 3))
    for t in range(30):
        values, vectors = np.linalg.eig(softmax(np.log(START) + 0.3 * gains, 1).T)
        fixed = vectors[:, values.real.argmax()].real
        np.testing.assert_allclose(x[t], fixed / fixed.sum(), atol=1e-9)
        gains += np.outer(x[t], A[:3] @ y[t])


@pytest.mark.parametrize(
    ("kind", "dynamics", "most"),
    [
        (p.Hedge, NoRegret(), 0.03),
        (p.RegretMatching, NoRegret(), 0.03),
        (p.OnlineGradientDescent, NoRegret(), 0.03),
        (p.Exp3, BANDIT, 0.08),
    ],
)
def test_swap_regret_vanishes_in_shapleys_game(kind, dynamics, most):
    first, second = p.SwapRegret(kind(opening=START)), p.SwapRegret(kind())
    x, y = paths(MatrixGame(SHAPLEY, SHAPLEY.T), first, second, dynamics, 1000)
    assert swap_regret(x, y @ SHAPLEY.T) < most


def test_swap_regret_needs_a_player():
    with pytest.raises(TypeError, match="such as Hedge"):
        p.SwapRegret("Hedge")


@pytest.mark.parametrize(
    "learner", [p.PredictiveRegretMatchingPlus(), p.DiscountedRegretMatching()]
)
def test_regret_matchers_follow_their_papers(learner):
    x, y = paths(MatrixGame(A), learner, p.Hedge(), NoRegret(), 40)
    regrets = np.zeros(4)
    for t in range(1, 40):
        latest = A @ y[t - 1] - x[t - 1] @ A @ y[t - 1]
        regrets += latest
        if isinstance(learner, p.DiscountedRegretMatching):
            regrets *= np.where(regrets > 0, t**1.5 / (t**1.5 + 1), 0.5)
            weights = regrets.clip(0)
        else:
            regrets = regrets.clip(0)
            weights = (regrets + latest).clip(0)
        np.testing.assert_allclose(x[t], weights / weights.sum(), atol=1e-12)


def test_the_replicator_follows_its_equation_to_second_order():
    a, b = A[:3], A[1:]

    def field(_, z):
        x, y = z[:3], z[3:]
        return np.r_[x * (a @ y - x @ a @ y), y * (x @ b - x @ b @ y)]

    exact = solve_ivp(field, (0, 5), [*START, *START], rtol=1e-11, atol=1e-12).y[:, -1]
    errors = []
    for rate, rounds in (0.1, 51), (0.05, 101):
        player = p.Replicator(rate, opening=START)
        x, y = paths(MatrixGame(a, b), player, player, NoRegret(), rounds)
        errors.append(abs(np.r_[x[-1], y[-1]] - exact).max())
    assert errors[1] < min(errors[0] / 3, 1e-4)


def test_one_population_circles_in_rock_paper_scissors():
    player = p.Replicator(opening=START)
    x, y = paths(rock_paper_scissors(), player, player, OnePopulation(), 600)
    assert (x == y).all()
    assert np.ptp(x[:, 0]) > 0.4
    np.testing.assert_allclose(x.prod(1), np.prod(START), rtol=0.01)


def test_one_population_of_hawks_and_doves_mixes_where_two_part():
    table = np.array([[-2, 2], [0, 1.0]])
    game = MatrixGame(table, table.T)
    players = p.Replicator(0.2, opening=[0.6, 0.4]), p.Replicator(0.2, opening=[0.5, 0.5])
    one = play(game, *players, OnePopulation(), rounds=300)
    two = play(game, *players, NoRegret(outcome="last"), rounds=300)
    assert one.verdict.kind == two.verdict.kind == "converged"
    np.testing.assert_allclose([one.last.adversary[0], two.last.adversary[0]], [1 / 3, 1], 1e-6)
    with pytest.raises(Unsupported, match="symmetric game"):
        play(MatrixGame(table), *players, OnePopulation())
    with pytest.raises(Unsupported, match="symmetric game"):
        play(MatrixGame(table + 1e9, 1e9 - table), *players, OnePopulation())
    far = play(MatrixGame(table + 1e9, table.T + 1e9), *players, OnePopulation(), rounds=300)
    assert far.last.adversary[0] == pytest.approx(1 / 3, 1e-4)
