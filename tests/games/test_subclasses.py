"""No shortcut of a built-in game skips a method that a subclass overrides."""

import numpy as np
import pytest
import torch

from gamekit import ADVERSARY, AlternatingBestResponse, FictitiousPlay, NoRegret, Unsupported, play
from games import LinearGame, MatrixGame, NeuralGame, random_zero_sum
from players import PGD, SGD, BestResponse, Fixed, Hedge, OnlineGradientDescent

A = random_zero_sum(3, 4).A
Y = np.resize([0, 1], 12)
X = np.random.default_rng(0).normal(size=(12, 3)) + Y[:, None]
SHARED = ["opening", "admit", "utility", "gap", "metrics", "blend", "signature", "scale"]
GAMES = {
    MatrixGame: (
        (A,),
        BestResponse(),
        Hedge(),
        [*SHARED, "loss", "gains", "best_response", "gradient", "space"],
    ),
    LinearGame: (
        (X, Y, 0.1),
        BestResponse(),
        OnlineGradientDescent(),
        [
            *SHARED,
            "loss",
            "best_response",
            "gradient",
            "space",
            "evaluate",
            "worst_case_loss",
            "objective",
        ],
    ),
    NeuralGame: (
        (torch.nn.Linear(3, 2), X, Y, 0.1),
        PGD(2),
        SGD(),
        [*SHARED, "evaluate", "objective"],
    ),
}


@pytest.mark.parametrize(
    ("base", "method"), [(base, method) for base, (*_, names) in GAMES.items() for method in names]
)
def test_an_overridden_method_is_called_and_the_numbers_stay(base, method):
    arguments, *players, _ = GAMES[base]
    calls = []

    def counted(self, *given):
        calls.append(given)
        return getattr(base, method)(self, *given)

    own = play(type("Own", (base,), {method: counted})(*arguments), *players, NoRegret(), rounds=4)
    assert calls
    plain = play(base(*arguments), *players, NoRegret(), rounds=4)
    assert own.rows[-1]["utility"] == pytest.approx(plain.rows[-1]["utility"], rel=1e-6)


def test_a_noisy_gradient_moves_the_learner_and_not_the_measurements():
    class Noisy(MatrixGame):
        def gradient(self, role, move, opponent):
            return super().gradient(role, move, opponent) + 100 * (np.arange(len(move)) > 0)

    result = play(Noisy(A), Hedge(rate=1), Hedge(rate=1), NoRegret(), rounds=5)
    assert result.last.adversary[0] == result.last.defender[0] == pytest.approx(1)
    x, y = result.average.adversary, result.average.defender
    assert result.verdict.gap == pytest.approx((A @ y).max() - (x @ A).min())


@pytest.mark.parametrize("method", ["utility", "loss"])
@pytest.mark.parametrize("player", [BestResponse(), Hedge()], ids=repr)
def test_redefined_payoffs_are_the_ones_played_measured_and_solved(method, player):
    def reversed_(self, *given):
        return -getattr(MatrixGame, method)(self, *given)

    own, plain = type("Reversed", (MatrixGame,), {method: reversed_})(A), MatrixGame(-A)
    found, wanted = (play(g, player, player, FictitiousPlay(), rounds=9) for g in (own, plain))
    del wanted.rows[-1]["defender_excess"]  # Only a certified game has it.
    assert found.rows[-1] == pytest.approx(wanted.rows[-1])
    assert own.solve().value == pytest.approx(plain.solve().value)
    assert not found.verdict.certified


def test_a_linear_game_with_another_utility_claims_no_certificate():
    class Taxed(LinearGame):
        def utility(self, adversary, defender):
            return super().utility(adversary, defender) + float(defender.weights.abs().sum())

    found, game = LinearGame(X, Y, 0.1).solve(), Taxed(X, Y, 0.1)
    result = play(game, Fixed(found.adversary), Fixed(found.defender), AlternatingBestResponse())
    assert result.rows[-1]["utility"] > found.value + 0.1
    assert not result.verdict.certified


def test_extra_columns_of_a_subclass_appear():
    class Described(MatrixGame):
        def metrics(self, adversary, defender):
            return {"first": adversary[0]}

    assert play(Described(A), Fixed(0), Hedge(), NoRegret(), rounds=2).rows[-1]["first"] == 1


def test_a_dynamics_that_judges_otherwise_keeps_the_last_moves_apart():
    class Odd(AlternatingBestResponse):
        def judge(self, ledger):
            return ledger.certify(0, 0)

    result = play(MatrixGame(A), Fixed(1), Fixed(1), Odd(), rounds=2)
    assert result.last.adversary[1] == 1 and result.outcome.adversary == ADVERSARY


def test_payoffs_that_are_not_linear_in_the_probabilities_are_not_read_from_pure_actions():
    class Penalised(MatrixGame):
        def utility(self, adversary, defender):
            return super().utility(adversary, defender) + float(defender @ defender)

    with pytest.raises(Unsupported, match="linear in each side's probabilities"):
        Penalised(A).solve()
    with pytest.raises(Unsupported, match="gradient"):
        play(Penalised(A), Fixed(0), Hedge(), NoRegret())


def test_a_linear_game_with_its_own_payoff_is_not_solved_as_the_built_in_one():
    class Penalised(LinearGame):
        def utility(self, adversary, defender):
            return super().utility(adversary, defender) + float(defender.weights.square().sum())

    with pytest.raises(Unsupported, match="Penalised has its own"):
        Penalised(X, Y, 0.1).solve()
    assert np.isnan(Penalised(X, Y, 0.1).minimax_value)
