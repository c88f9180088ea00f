"""The gap by side, and how far the defender is from the game's value."""

import cvxpy as cp
import numpy as np
import pytest
import torch

from gamekit import (
    AlternatingBestResponse,
    Decay,
    FictitiousPlay,
    NoRegret,
    play,
    play_many,
    stream,
)
from games import LinearGame, MatrixGame, NeuralGame, rock_paper_scissors, shapley
from players import (
    OAT,
    PGD,
    SGD,
    BestResponse,
    ExactSVM,
    Fixed,
    Hedge,
    OnlineGradientDescent,
    WorstCase,
)
from tests.stored_matches import Saddle

RNG = np.random.default_rng(0)
Y = np.resize([0, 1], 30)
X = RNG.normal(size=(30, 3)) + Y[:, None]


@pytest.mark.parametrize(
    "match",
    [
        (MatrixGame(RNG.normal(size=(3, 4))), Hedge(), Hedge()),
        (shapley(), Hedge(opening=0), Hedge()),
        (Saddle(0.5), OnlineGradientDescent(), OnlineGradientDescent()),
        (LinearGame(X, Y, 0.2), WorstCase(), SGD()),
        (NeuralGame(torch.nn.Linear(3, 2), X, Y, 0.2), PGD(2), SGD()),
    ],
    ids=lambda match: type(match[0]).__name__,
)
@pytest.mark.parametrize("dynamics", [AlternatingBestResponse(), NoRegret()], ids=repr)
def test_the_gains_sum_to_the_gap(match, dynamics):
    frame = play(*match, dynamics, rounds=4).to_frame()
    assert (frame[["adversary_gain", "defender_gain"]] >= 0).all(axis=None)
    np.testing.assert_allclose(frame.adversary_gain + frame.defender_gain, frame.gap)


def test_a_best_responder_gains_nothing_and_the_equilibrium_model_has_no_excess():
    game = LinearGame([[0.25], [-0.25]], [1, -1], 0.5, 1, intercept=False)  # Its value is 1.
    row = play(game, WorstCase(), ExactSVM(), AlternatingBestResponse(), rounds=3).rows[-1]
    # At w = 0.75 the worst case has a hinge of 1 + 0.25 w, and the penalty is w² / 2.
    assert row["defender_excess"] == pytest.approx(0.25 * 0.75 + 0.75**2 / 2)
    assert (row["adversary_gain"], row["defender_gain"]) == pytest.approx((0.75, 0), abs=1e-6)
    for other in game, game.replace(eps=0.1):
        row = play(other, WorstCase(), OAT(), AlternatingBestResponse(), rounds=2).rows[-1]
        assert row["defender_excess"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("shape", [(2, 2), (3, 7), (12, 9)])
def test_the_excess_in_matrix_games_agrees_with_cvxpy(shape):
    tables = RNG.normal(size=(10, *shape))
    tables[:4] = tables[:4].round()  # Whole numbers make the programme degenerate.
    tables[4] *= 10.0 ** RNG.integers(-3, 4, shape)
    tables[5] += 1000
    results = play_many(map(MatrixGame, tables), Fixed(0), Fixed(1), NoRegret(), rounds=1)
    for A, excess in zip(tables, results.column("defender_excess")[:, 0], strict=True):
        y = cp.Variable(shape[1], nonneg=True)
        value = cp.Problem(cp.Minimize(cp.max(A @ y)), [cp.sum(y) == 1]).solve(cp.HIGHS)
        alone = play(MatrixGame(A), Fixed(0), Fixed(1), NoRegret(), rounds=1).rows[0]
        assert [excess, alone["defender_excess"]] == pytest.approx(
            [A[:, 1].max() - value] * 2, abs=1e-7
        )


def test_a_game_without_a_value_has_no_excess():
    assert "defender_excess" not in play(shapley(), Hedge(), Hedge(), NoRegret(), rounds=1).rows[0]


@pytest.mark.parametrize("dynamics", [FictitiousPlay(), FictitiousPlay(second=None)], ids=repr)
def test_best_response_plays_its_opening_and_then_answers(dynamics):
    rounds = stream(
        rock_paper_scissors(), BestResponse(opening="scissors"), Fixed("rock"), dynamics
    )
    assert [next(rounds).adversary.argmax() for _ in range(2)] == [2, 1]


def test_step_sizes_follow_a_schedule():
    game = MatrixGame([[0, 0.1]])
    for rate in Decay(1, power=1), lambda t: 1 / t:
        descent = play(game, Fixed(0), OnlineGradientDescent(rate), NoRegret(), rounds=4)
        assert descent.last.defender[0] == pytest.approx(0.5 + 0.05 * (1 + 1 / 2 + 1 / 3))
        hedge = play(game, Fixed(0), Hedge(rate), NoRegret(), rounds=4)
        assert hedge.last.defender[0] == pytest.approx(1 / (1 + np.exp(-0.1)))
    linear = LinearGame(X, Y, 0.2)
    scheduled, decayed = (
        play(linear, WorstCase(), sgd, NoRegret(), rounds=3).rows
        for sgd in (SGD("sgd", lr=Decay(0.1)), SGD("sgd", lr=0.1, decay=0.5))
    )
    assert scheduled == decayed
    with pytest.raises(ValueError, match="the schedule's size for step 1"):
        play(game, Fixed(0), Hedge(lambda t: -1), NoRegret())
