"""AdaptiveShift, the Nash adversary and the baselines."""

import numpy as np
import pytest

from gamekit import AlternatingBestResponse, Mixture, play, respond, stream
from games import LinearGame, LinearModel, datasets
from players import AdaptiveShift, ExactSVM, Nash, NoAttack, RandomShift

DYNAMICS = AlternatingBestResponse()
Y = np.resize([1, -1, 1], 90)
X = np.random.default_rng(0).normal(size=(90, 5)) + np.outer(Y, [1, 0.3, 0.1, 0, 0])
X = X.clip(-1.5, 1.5)
UNEVEN = [0.3, 0.2, 0, 0.1, 0.3]
VARIANTS = [
    {},
    {"intercept": False},
    {"norm": 2},
    {"norm": 1},
    {"loss": "logistic"},
    {"bounds": (-1.5, 1.5)},
    {"eps": UNEVEN},
    {"eps": UNEVEN, "norm": 2},
    {"eps": UNEVEN, "norm": 1, "loss": "logistic"},
    {"eps": 0, "norm": 2},
    {"eps": 3},
]


def variant(options):
    return LinearGame(X, Y, **{"eps": 0.25, "lam": 0.05} | options)


def final_gap(game, adversary, rounds):
    return play(game, adversary, ExactSVM(), DYNAMICS, rounds=rounds, measure_every=rounds).last.gap


@pytest.mark.parametrize("momentum", [True, False])
def test_it_converges_on_the_synthetic_game_within_20_rounds(momentum):
    game = datasets.synthetic(1000, d=200, mu=0.05, sigma=0.05).game(eps=0.1, intercept=False)
    assert final_gap(game, AdaptiveShift(momentum), 20) < 1e-3


def test_it_converges_on_mnist_within_300_rounds(shared_data):
    game = datasets.mnist(shared_data / "mnist", rows=1000).game(eps=64 / 255, intercept=False)
    assert final_gap(game, AdaptiveShift(), 300) < 1e-3


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_it_converges_and_nash_is_exact_in_every_kind_of_game(options):
    game = variant(options)
    assert final_gap(game, AdaptiveShift(), 50) < 1e-3
    assert final_gap(game, Nash(), 1) < 1e-3


def test_one_step_by_hand_against_a_model_with_no_dual():
    # Only the second row is inside the margin, so ᾱ = 1/2 and the step is λw/ᾱ = 0.2.
    game = LinearGame([[2.0], [-0.5]], [1, -1], eps=0.5, lam=0.1, intercept=False)
    for shown in LinearModel([1.0]), Mixture([[0.5], [1.5]], [1, 1]):
        assert float(respond(game, AdaptiveShift(), shown).u) == pytest.approx(0.2)
    # No row is, so nothing holds the shift back.
    assert float(respond(game, AdaptiveShift(), LinearModel([9.0])).u) == 0.5


def test_no_attack_is_plain_training():
    result = play(variant({}), NoAttack(), ExactSVM(), DYNAMICS, rounds=2)
    np.testing.assert_array_equal(result.last.adversary.apply(X, Y), X)
    assert result.rows[-1]["utility"] == pytest.approx(variant({"eps": 0}).solve().value, rel=1e-5)


@pytest.mark.parametrize("per_row", [False, True])
@pytest.mark.parametrize("norm", [np.inf, 2, 1])
def test_random_shifts_fill_the_ball_evenly(norm, per_row):
    game, rounds = variant({"norm": norm}), 5 if per_row else 450
    played = stream(game, RandomShift(per_row), Nash(), DYNAMICS, rounds=rounds, measure_every=999)
    shifts = np.vstack([latest.adversary.u.cpu() for latest in played]) / 0.25
    volumes = np.linalg.norm(shifts, norm, axis=1) ** 5  # Uniform on [0, 1] if the shifts are.
    assert len(volumes) == 450 and volumes.max() <= 1
    assert volumes.mean() == pytest.approx(0.5, abs=0.05)
    assert np.abs(shifts.mean(0)).max() < 0.1


def test_nash_solves_as_finely_as_it_is_asked():
    game = LinearGame([[1.0], [-1.0]], [1, -1], eps=0.25, lam=1, intercept=False)
    nash = Nash(tolerance=1e-12)
    result = play(game, nash, nash, AlternatingBestResponse(), rounds=1)
    assert game.worst_case_loss(result.last.defender) == pytest.approx(0.71875, abs=1e-12)
