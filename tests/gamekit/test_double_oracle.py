import numpy as np
import pytest

from gamekit import DoubleOracle, Unsupported, play
from games import LinearGame, MatrixGame, random_zero_sum, shapley
from players import BestResponse, ExactSVM, OptimisticGradientDescent, RegretMatching, WorstCase
from tests import reference

BEST = BestResponse()


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (12, 7), (30, 30)])
def test_it_solves_matrix_games_within_their_number_of_actions(shape):
    game = random_zero_sum(*shape)
    result = play(game, BEST, BEST, DoubleOracle(), rounds=sum(shape), stop_at_gap=1e-10)
    x, y = result.outcome.adversary, result.outcome.defender
    assert result.verdict.kind == "converged"
    assert (game.A @ y).max() - (x @ game.A).min() < 1e-9


def test_it_converges_where_best_responses_cycle():
    game = LinearGame([[0.25], [-0.25]], [1, -1], eps=0.5, lam=1, intercept=False)
    result = play(game, WorstCase(), ExactSVM(), DoubleOracle(), rounds=30, stop_at_gap=1e-4)
    assert result.verdict.kind == "converged"
    assert float(result.outcome.defender.weights) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"norm": 2}, {"loss": "logistic"}, {"bounds": (-2, 2)}])
def test_it_finds_the_value_of_linear_games(options):
    rng = np.random.default_rng(0)
    y = np.resize([1, -1], 40)
    X = (rng.normal(size=(40, 3)) + np.outer(y, [1, 0.1, 0])).clip(-2, 2)
    game = LinearGame(X, y, eps=0.3, lam=0.1, **options)
    result = play(game, BEST, BEST, DoubleOracle(), rounds=80, stop_at_gap=1e-3)
    assert result.verdict.kind == "converged"
    excess = game.worst_case_loss(result.outcome.defender) - game.solve().value
    assert -1e-6 <= excess <= result.outcome.gap + 1e-6


def test_general_sum_games_are_refused():
    with pytest.raises(Unsupported, match="zero-sum"):
        play(shapley(), BEST, BEST, DoubleOracle())


@pytest.mark.parametrize("scale", [1, 1e149])
@pytest.mark.parametrize("oracle", [OptimisticGradientDescent(), RegretMatching()])
def test_it_survives_moves_that_all_but_repeat(oracle, scale):
    game = MatrixGame(scale * np.array([[3, -1, 2], [-2, 1, 2]]))
    assert play(game, oracle, oracle, DoubleOracle(), rounds=100).outcome.gap < 1e-6 * scale


@pytest.mark.parametrize("small", [True, False])
def test_its_gap_in_a_linear_game_is_the_true_one(small, monkeypatch):
    monkeypatch.setattr(LinearGame, "small", small)
    (X, y), rounds = reference.blobs(30, 6), []
    result = play(
        LinearGame(X, y, 0.3), BEST, BEST, DoubleOracle(), rounds=5, callbacks=[rounds.append]
    )
    for outcome, slack in (rounds[3].outcome, 1e-5 if small else 0.03), (result.outcome, 1e-5):
        attacks = outcome.adversary
        stacked = np.vstack([attack.apply(X, y) for attack in attacks.moves])
        weights = {"sample_weight": attacks.weights.repeat(len(y)), "lam": 0.01}
        least = reference.minimum(stacked, np.tile(y, len(attacks.moves)), **weights)
        true = reference.worst_case(X, y, outcome.defender, eps=0.3, lam=0.01) - least
        assert true - 1e-8 <= outcome.gap <= true * (1 + slack)
