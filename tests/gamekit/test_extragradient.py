"""The look-ahead against the papers' formulas, written out as loops."""

import numpy as np
import pytest
from scipy.special import softmax

from gamekit import Box, Decay, Extragradient, Game, NoRegret, Player, play
from games import LinearGame, MatrixGame
from players import Hedge, OnlineGradientDescent

A = np.random.default_rng(0).normal(size=(3, 4))


class Saddle(Game):
    """xy - cx²/2 + cy²/2, in a box too wide to matter."""

    def __init__(self, c=0.0):
        self.c = c

    def opening(self, role):
        return np.ones(1)

    def admit(self, role, move):
        return np.asarray(move, float)

    def utility(self, x, y):
        return float((x * y + self.c * (y * y - x * x) / 2)[0])

    def gradient(self, role, move, opponent):
        return self.c * move + (opponent if role else -opponent)

    def space(self, role):
        return Box([-1e6], [1e6])


class Descent(Player):
    def start(self, view):
        return view.last

    def move(self, view):
        return view.last - 0.3 * view.gradient(view.last)


def ends(profile):
    return np.r_[profile.adversary, profile.defender]


@pytest.mark.parametrize("player", [OnlineGradientDescent(rate=0.3), Descent()])
@pytest.mark.parametrize("c", [0.0, 0.5])
def test_the_moves_are_korpelevichs_and_the_average_is_of_the_look_aheads(player, c):
    F, z, ahead = np.array([[c, -1], [1, c]]), np.ones(2), []
    for _ in range(12):
        last = z
        ahead.append(z - 0.3 * F @ z)
        z = z - 0.3 * F @ ahead[-1]
    result = play(Saddle(c), player, player, Extragradient(), rounds=12)
    np.testing.assert_allclose(ends(result.last), last)
    np.testing.assert_allclose(ends(result.average), np.mean(ahead, 0))
    assert result.rows[-1]["utility"] == pytest.approx(Saddle(c).utility(last[:1], last[1:]))


@pytest.mark.parametrize("rate", [0.3, Decay(0.5)])
def test_with_hedge_it_is_mirror_prox(rate):
    x, y, ahead = np.array([0.6, 0.3, 0.1]), np.full(4, 0.25), []
    players = Hedge(rate=rate, opening=x), Hedge(rate=rate)
    result = play(MatrixGame(A), *players, Extragradient(outcome="average"), rounds=40)
    prior, gains, losses = np.log(x), np.zeros(3), np.zeros(4)
    for t in range(1, 41):
        eta, last = rate(t) if callable(rate) else rate, np.r_[x, y]
        u, v = softmax(prior + eta * (gains + A @ y)), softmax(-eta * (losses + x @ A))
        gains, losses = gains + A @ v, losses + u @ A
        x, y = softmax(prior + eta * gains), softmax(-eta * losses)
        ahead.append(np.r_[u, v])
    mean, row = np.mean(ahead, 0), result.rows[-1]
    np.testing.assert_allclose(ends(result.last), last)
    np.testing.assert_allclose(ends(result.outcome), mean)
    assert row["gap"] == pytest.approx((A @ mean[3:]).max() - (mean[:3] @ A).min())
    assert row["gap"] == pytest.approx(row["adversary_regret"] + row["defender_regret"])
    assert result.last.gap == pytest.approx((A @ last[3:]).max() - (last[:3] @ A).min())


def test_mirror_prox_meets_nemirovskis_bound():
    hedge = Hedge(rate=1 / abs(A).max())
    result = play(MatrixGame(A), hedge, hedge, Extragradient(outcome="average"), rounds=300)
    frame = result.to_frame()
    assert (frame["gap"] <= abs(A).max() * np.log(12) / frame["round"]).all()


def test_descent_ascent_spirals_out_alternation_circles_and_the_look_ahead_spirals_in():
    step = OnlineGradientDescent(rate=0.3)
    out, around, inward = (
        ends(play(Saddle(), step, step, dynamics, rounds=61).last)
        for dynamics in (NoRegret(), NoRegret(second="defender"), Extragradient())
    )
    assert out @ out == pytest.approx(2 * (1 + 0.3**2) ** 60)
    assert around @ around + 0.3 * around.prod() == pytest.approx(2.3)
    assert inward @ inward == pytest.approx(2 * (1 - 0.3**2 + 0.3**4) ** 60)


@pytest.mark.parametrize("outcome", ["last", "average"])
def test_the_linear_games_certificate_holds(outcome):
    y = np.resize([0, 1], 30)
    game = LinearGame(np.random.default_rng(0).normal(size=(30, 3)) + y[:, None], y, eps=0.2)
    step = OnlineGradientDescent()
    result = play(game, step, step, Extragradient(outcome=outcome), rounds=60)
    gaps, value = result.to_frame()["gap"], game.solve().value
    excess = game.utility(game.best_response(0, result.outcome.defender), result.outcome.defender)
    assert excess - value <= gaps.iloc[-1] + 1e-6 < gaps.iloc[0] / 3
