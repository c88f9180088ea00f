"""A verdict describes the play: not the opening, the marginals, or a gap that is not there."""

import math

import numpy as np
import pytest

from gamekit import (
    ADVERSARY,
    AlternatingBestResponse,
    Box,
    DoubleOracle,
    FictitiousPlay,
    Game,
    NoRegret,
    Player,
    Unsupported,
    play,
    stream,
)
from games import MatrixGame, prisoners_dilemma
from players import BestResponse, Fixed, Hedge, OnlineGradientDescent

BEST, ALTERNATE = BestResponse(), AlternatingBestResponse()


class TitForTat(Player):
    def start(self, view):
        return "cooperate"

    def move(self, view):
        return view.opponent


@pytest.mark.parametrize("dynamics", [NoRegret(), FictitiousPlay(second=None)], ids=repr)
def test_in_simultaneous_play_an_opening_is_the_first_move(dynamics):
    rows = play(prisoners_dilemma(), TitForTat(), Fixed("defect"), dynamics, rounds=3).rows
    assert [row["utility"] for row in rows] == [0, 1, 1]
    rows = play(prisoners_dilemma(), Fixed("defect"), TitForTat(), dynamics, rounds=3).rows
    assert [row["defender_utility"] for row in rows] == [0, 1, 1]


@pytest.mark.parametrize("dynamics", [NoRegret(), FictitiousPlay(second=None), DoubleOracle()])
@pytest.mark.parametrize("action", range(3))
def test_nobody_answers_an_opening_that_is_not_yet_played(dynamics, action):
    game = MatrixGame(np.diag([1, 1, 2]))
    assert next(stream(game, BEST, Fixed(action), dynamics)).adversary.argmax() == 2
    assert next(stream(game, Fixed(action), BEST, dynamics)).defender.argmax() == 0


def test_in_turns_an_opening_stands_before_round_one():
    assert next(stream(MatrixGame(np.eye(3)), BEST, Fixed(1), ALTERNATE)).adversary.argmax() == 1


@pytest.mark.parametrize("rounds", [100, 101, 1000, 1001])
@pytest.mark.parametrize("stop_at_gap", [None, 0.01])
def test_players_who_miss_each_other_for_ever_are_in_a_cycle(rounds, stop_at_gap):
    sides = (OnlineGradientDescent(rate=2, opening=opening) for opening in ([1, 0], [0, 1]))
    game = MatrixGame(np.eye(2), np.eye(2))
    result = play(game, *sides, NoRegret(), rounds=rounds, stop_at_gap=stop_at_gap)
    assert (result.verdict.kind, result.verdict.period, result.rounds) == ("cycle", 2, rounds)
    assert result.rows[-1]["payoff_mismatch"] == pytest.approx(1, abs=1e-3)


class Alternator(Player):
    def __init__(self, *moves):
        self.moves = moves

    def move(self, view):
        return self.moves[view.round % len(self.moves)]


def test_taking_turns_at_two_equilibria_is_a_cycle_too():
    game, player = MatrixGame(np.eye(2), np.eye(2)), Alternator(0, 1)
    assert play(game, player, player, NoRegret()).verdict.period == 2


def test_general_sum_play_that_settles_converges():
    result = play(prisoners_dilemma(), Hedge(), Hedge(), NoRegret(recency=2), rounds=500)
    assert result.verdict.kind == "converged"


class Cournot(Game):
    """Each firm earns q (90 - q - r), in some unit, plus what its rival's output pays it."""

    zero_sum, certified = False, True

    def __init__(self, start=0.0, unit=1.0, offset=0.0, subsidy=0.0):
        self.start, self.unit, self.offset, self.subsidy = start, unit, offset, subsidy

    def opening(self, role):
        return self.start

    def admit(self, role, move):
        return float(move)

    def loss(self, role, q, r):
        return -self.unit * q * (90 - q - r) - self.offset - self.subsidy * r

    def utility(self, adversary, defender):
        return -self.loss(ADVERSARY, adversary, defender)

    def best_response(self, role, opponent):
        return (90 - opponent) / 2


@pytest.mark.parametrize(
    "options",
    [
        {"start": 30},
        {"start": 1000},
        {"unit": 1e-12},
        {"unit": 1e6},
        {"offset": 1e9},
        {"subsidy": 1e7},
    ],
    ids=str,
)
def test_a_verdict_does_not_depend_on_the_opening_the_unit_or_an_offset(options):
    game = Cournot(**options)
    verdict = play(game, Fixed(29), Fixed(29), ALTERNATE).verdict
    assert (verdict.kind, verdict.gap) == ("undecided", pytest.approx(4.5 * game.unit))
    assert play(game, BEST, BEST, ALTERNATE).verdict.kind == "converged"


def test_a_plug_in_whose_averages_alone_are_an_equilibrium_is_in_a_cycle():
    result = play(Cournot(), Alternator(20, 40), Alternator(20, 40), NoRegret())
    assert result.verdict.gap < 1e-9 and result.verdict.period == 2


def test_what_only_the_opponent_decides_hides_no_gap_in_a_matrix():
    A = np.eye(2) + np.array([0, 1e9])
    assert play(MatrixGame(A, A.T), Fixed(0), Fixed(1), ALTERNATE).verdict.kind == "undecided"


class Bare(Game):
    certified = True

    def opening(self, role):
        return 0.0

    def admit(self, role, move):
        return np.asarray(move, dtype=float).item()

    def utility(self, adversary, defender):
        return defender**2 - adversary**2


def test_without_a_gap_nothing_is_certified_and_none_can_be_aimed_for():
    verdict = play(Bare(), Fixed(0), Fixed(0), ALTERNATE).verdict
    assert math.isnan(verdict.gap) and not verdict.certified
    with pytest.raises(Unsupported, match="stop_at_gap needs a gap, and Bare has no `best_resp"):
        play(Bare(), Fixed(0), Fixed(0), ALTERNATE, stop_at_gap=1)


class Guessing(Bare):
    """Its best response is only as good as `guess`. The true one is 0."""

    certified = None

    def __init__(self, guess):
        self.guess = guess

    def best_response(self, role, opponent):
        return self.guess


class Convex(Guessing):
    def gradient(self, role, move, opponent):
        return 2 * move

    def space(self, role):
        return Box(-1, 1)


class Rippled(Convex):
    """0 is a local minimum of each side's loss, and not the global one."""

    def utility(self, adversary, defender):
        return defender**2 - 3 * defender**4 - adversary**2 + 3 * adversary**4


def judged(game, move):
    return play(game, Fixed(move), Fixed(move), ALTERNATE, rounds=2).verdict


def test_a_plug_in_is_uncertified_unless_it_shows_why():
    assert str(judged(Guessing(0.5), 0.5)) == "undecided (estimated gap 0)"
    assert str(judged(Convex(0.0), 0.0)) == "converged (certified gap 0)"
    assert not judged(Rippled(0.0), 0.0).certified


def test_gradients_certify_the_gap_however_poor_the_best_response_is():
    verdict = judged(Convex(0.5), 0.5)
    assert verdict.certified and verdict.gap >= 2 * 0.5**2


def test_a_smooth_saddle_converges_although_its_payoffs_vanish():
    learner = OnlineGradientDescent(rate=0.1, opening=1)
    assert play(
        Convex(0.0), learner, learner, NoRegret(outcome="last"), rounds=60
    ).verdict.kind == ("converged")


@pytest.mark.parametrize("unit", [1, 1e-6, 1e-12])
def test_the_unit_of_the_moves_does_not_decide_the_verdict(unit):
    class Rescaled(Cournot):
        def loss(self, role, q, r):
            return -q * (90 * unit - q - r)

        def best_response(self, role, opponent):
            return (90 * unit - opponent) / 2

    assert play(Rescaled(), Fixed(5 * unit), Fixed(5 * unit), ALTERNATE).verdict.kind == "undecided"
    assert play(Rescaled(), BEST, BEST, ALTERNATE, rounds=20).verdict.kind == "converged"
