"""Who sees what, and the textbook results that follow."""

import numpy as np
import pytest

from gamekit import (
    ADVERSARY,
    DEFENDER,
    AlternatingBestResponse,
    Dynamics,
    FictitiousPlay,
    Mixture,
    NoRegret,
    Player,
    play,
    stream,
)
from games import MatrixGame, prisoners_dilemma, random_zero_sum, rock_paper_scissors, shapley
from players import BestResponse, Fixed, Hedge, OptimisticHedge

BEST = BestResponse()


def shown_in_round_three(dynamics):
    """Each side plays action t - 1 in round t."""
    shown = {}

    class Counter(Player):
        def move(self, view):
            shown[view.role] = view.opponent
            return view.round - 1

    play(MatrixGame(np.eye(3)), Counter(), Counter(), dynamics, rounds=3)
    return shown[ADVERSARY], shown[DEFENDER]


@pytest.mark.parametrize(
    ("dynamics", "adversary", "defender"),
    [
        (AlternatingBestResponse(), [0, 1, 0], [0, 0, 1]),
        (NoRegret(), [0, 1, 0], [0, 1, 0]),
        (NoRegret(second="adversary"), [0, 0, 1], [0, 1, 0]),
        (FictitiousPlay(), [1 / 2, 1 / 2, 0], [1 / 3, 1 / 3, 1 / 3]),
        (FictitiousPlay(second=None, recency=1), [1 / 3, 2 / 3, 0], [1 / 3, 2 / 3, 0]),
    ],
)
def test_who_sees_what(dynamics, adversary, defender):
    np.testing.assert_allclose(shown_in_round_three(dynamics), [adversary, defender])


def test_mixture_beliefs_show_every_move():
    _, shown = shown_in_round_three(FictitiousPlay(belief="mixture", recency=1))
    assert isinstance(shown, Mixture)
    np.testing.assert_array_equal(shown.moves, np.eye(3))
    np.testing.assert_allclose(shown.weights, [1 / 6, 2 / 6, 3 / 6])


def test_fictitious_play_matches_a_plain_loop_ties_included():
    A = np.random.default_rng(0).integers(-3, 4, (6, 5))
    rows, columns = np.zeros(6, int), np.zeros(5, int)
    for latest in stream(MatrixGame(A), BEST, BEST, FictitiousPlay(), rounds=500):
        rows[i := (A @ (columns if columns.any() else np.ones(5))).argmax()] += 1
        columns[j := (rows @ A).argmin()] += 1
        assert (latest.adversary.argmax(), latest.defender.argmax()) == (i, j)


@pytest.mark.parametrize("seed", range(3))
def test_fictitious_play_converges_in_zero_sum_games(seed):
    game = random_zero_sum(6, 8, seed)
    result = play(game, BEST, BEST, FictitiousPlay(), rounds=20_000, stop_at_gap=5e-3)
    assert result.verdict.kind == "converged"
    value = game.utility(result.average.adversary, result.average.defender)
    assert value == pytest.approx(game.solve().value, abs=5e-3)


@pytest.mark.parametrize("second", [None, "defender"])
def test_fictitious_play_does_not_converge_in_shapleys_game(second):
    class Leaning(BestResponse):
        def start(self, view):
            return int(view.role)  # Simultaneous play would never leave the diagonal.

    result = play(shapley(), Leaning(), Leaning(), FictitiousPlay(second=second), rounds=10_000)
    assert result.to_frame()["gap"][100:].min() > 0.1
    assert result.verdict.kind == "oscillating"


def test_hedge_converges_on_average_while_its_last_move_circles():
    hedge, moves = Hedge(opening=[0.6, 0.3, 0.1]), []
    result = play(
        rock_paper_scissors(), hedge, Hedge(), NoRegret(), rounds=5000, callbacks=[moves.append]
    )
    assert result.average.gap < 0.03
    path = np.array([(latest.adversary, latest.defender) for latest in moves])
    divergence = -np.log(3 * path).mean(2).sum(1)  # From the equilibrium: it never draws nearer.
    assert divergence[-1000:].min() > divergence[0]
    assert set(path[-1000:, 0].argmax(1)) == {0, 1, 2}


def test_optimistic_hedge_converges_in_its_last_move():
    players = OptimisticHedge(opening=[0.6, 0.3, 0.1]), OptimisticHedge()
    result = play(rock_paper_scissors(), *players, NoRegret(outcome="last"), rounds=1000)
    np.testing.assert_allclose([result.last.adversary, result.last.defender], 1 / 3, atol=1e-6)
    assert result.verdict.kind == "converged"


def test_best_responses_cycle_or_settle():
    verdict = play(rock_paper_scissors(), BEST, BEST, AlternatingBestResponse()).verdict
    assert (verdict.kind, verdict.period) == ("cycle", 3)
    result = play(prisoners_dilemma(), BEST, BEST, AlternatingBestResponse())
    assert result.verdict.kind == "converged"
    assert list(result.last.adversary) == list(result.last.defender) == [0, 1]


def test_a_side_without_a_turn_stands_by_its_move():
    class Slow(Dynamics):
        outcome = "average"

        def turns(self, round):
            return ((DEFENDER,),) if round < 4 else ((ADVERSARY, DEFENDER),)

    result = play(rock_paper_scissors(), BEST, Fixed("rock"), Slow(), rounds=4)
    np.testing.assert_allclose(result.average.adversary, [0.25, 0.5, 0.25])
    assert result.rows[-1]["adversary_regret"] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("method", "value", "message"),
    [("weight", 0, "must be positive"), ("turns", ((DEFENDER,), (DEFENDER,)), "two turns")],
)
def test_faulty_dynamics_are_refused(method, value, message):
    faulty = type("Faulty", (Dynamics,), {method: lambda self, round: value})
    with pytest.raises(ValueError, match=message):
        play(shapley(), BEST, BEST, faulty())


@pytest.mark.parametrize("name", ["belief", "second", "outcome", "recency"])
def test_bad_options_are_named(name):
    with pytest.raises(ValueError, match=name):
        FictitiousPlay(**{name: "other"})


def test_a_recency_that_would_overflow_is_refused():
    with pytest.raises(ValueError, match="recency is 400; the limit is 30"):
        NoRegret(recency=400)
