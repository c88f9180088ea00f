"""The scheduler: streaming, collecting, resuming, seeds, and refusals."""

import random
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from attrs import evolve

from gamekit import (
    ADVERSARY,
    DEFENDER,
    Adversary,
    AlternatingBestResponse,
    Box,
    DoubleOracle,
    FictitiousPlay,
    Game,
    IllegalMove,
    Mixture,
    NoRegret,
    Player,
    Unsupported,
    load,
    play,
    respond,
    resume,
    stream,
)
from games import random_zero_sum, rock_paper_scissors
from players import (
    BestResponse,
    Fixed,
    FollowPerturbedLeader,
    Hedge,
    OptimisticGradientDescent,
    WorstCase,
)

GAME = random_zero_sum(5, 4, seed=1)
DYNAMICS = [
    AlternatingBestResponse(),
    FictitiousPlay(),
    FictitiousPlay(belief="mixture"),
    NoRegret(recency=1),
    DoubleOracle(),
]


def noisy(dynamics=DYNAMICS[3], **options):
    return play(GAME, FollowPerturbedLeader(), FollowPerturbedLeader(), dynamics, **options)


class Bare(Game):
    """U = xy on [-1, 1]², with no more than a game must have."""

    def opening(self, role):
        return 1.0

    def admit(self, role, move):
        return np.asarray(move, dtype=float).item()

    def utility(self, adversary, defender):
        return adversary * defender


class Bilinear(Bare):
    def gradient(self, role, move, opponent):
        return self.loss(role, 1.0, opponent)

    def best_response(self, role, opponent):
        return -1.0 if self.gradient(role, 0, opponent) > 0 else 1.0

    def space(self, role):
        return Box(-1, 1)


def test_stream_plays_a_round_only_when_asked():
    asked = []

    class Spy(Adversary):
        def move(self, view):
            asked.append(view.round)
            return 0

    rounds = stream(GAME, Spy(), BestResponse(), NoRegret(), rounds=10**8)
    assert asked == []
    assert [next(rounds).number, next(rounds).number] == asked == [1, 2]


def test_play_collects_the_stream_and_calls_back():
    seen = []
    result = play(GAME, Hedge(), Hedge(), NoRegret(), rounds=7, callbacks=[seen.append])
    streamed = [r.metrics for r in stream(GAME, Hedge(), Hedge(), NoRegret(), rounds=7)]
    assert streamed == [r.metrics for r in seen]
    assert result.to_frame().drop(columns="defender_excess").to_dict("records") == streamed
    assert list(result.to_frame()["round"]) == [1, 2, 3, 4, 5, 6, 7]


def test_play_stops_only_at_a_given_gap():
    game, player = rock_paper_scissors(), Hedge()  # Uniform play is exact from round one.
    assert play(game, player, player, NoRegret(), rounds=9).rounds == 9
    result = play(GAME, player, player, NoRegret(), rounds=1000, stop_at_gap=0.1)
    gaps = [row["gap"] for row in result.rows]
    assert min(gaps[:-1]) > 0.1 >= gaps[-1]
    assert result.verdict.kind == "converged"


def test_measuring_less_often_changes_nothing_and_includes_the_final_round():
    every, some = noisy(rounds=10), noisy(rounds=10, measure_every=4)
    assert some.rows == [every.rows[3], every.rows[7], every.rows[9]]


@pytest.mark.parametrize("dynamics", DYNAMICS, ids=repr)
@pytest.mark.parametrize("every", [1, 3])
def test_resuming_equals_one_longer_match(dynamics, every, tmp_path):
    half = noisy(dynamics, rounds=5, measure_every=every)
    half.save(tmp_path / "half.run")
    whole = noisy(dynamics, rounds=10, measure_every=every)
    for start in half, half, load(tmp_path / "half.run", GAME):
        assert resume(start, rounds=5).rows == whole.rows
    assert half.rounds == 5


def test_a_seed_fixes_the_run_and_global_random_state_is_left_alone():
    def states():
        legacy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), legacy[1].tobytes(), legacy[2], torch.get_rng_state().tolist()

    before = states()
    first, other, again = (noisy(seed=seed).rows for seed in (0, 1, 0))
    assert first == again != other
    assert states() == before


def test_each_side_has_its_own_random_numbers():
    class Gambler(Player):
        def move(self, view):
            return view.rng.dirichlet(np.ones(3))

    def draws(defender):
        rounds = stream(rock_paper_scissors(), Gambler(), defender, NoRegret(), rounds=3)
        return np.array([(r.adversary, r.defender) for r in rounds])

    both = draws(Gambler())
    assert np.array_equal(both[:, 0], draws(Fixed(0))[:, 0])
    assert not np.allclose(both[:, 0], both[:, 1])


def test_another_process_repeats_the_run_without_heavy_imports():
    code = (
        "import sys, gamekit, games, players; p = players.FollowPerturbedLeader();"
        "game, dynamics = games.random_zero_sum(5, 4, seed=1), gamekit.NoRegret(recency=1);"
        "print(gamekit.play(game, p, p, dynamics).rows);"
        "assert not {'torch', 'pandas', 'matplotlib', 'scipy'} & set(sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{noisy().rows}\n"


@pytest.mark.parametrize(
    ("move", "cause"),
    [(None, "returned None"), ([np.nan, 1, 0, 0, 0], "is nan"), ([1, 1, 0, 0, 0], "sum to 2")],
)
def test_an_illegal_move_names_the_player_the_round_and_the_cause(move, cause):
    class Cheat(Adversary):
        def move(self, view):
            return move if view.round == 3 else 0

    with pytest.raises(IllegalMove, match=f"Cheat, the adversary, .* round 3: .*{cause}"):
        play(GAME, Cheat(), Hedge(), NoRegret())


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"defender": WorstCase()}, Unsupported, "WorstCase cannot be the defender"),
        ({"game": Bare()}, Unsupported, "Hedge needs `actions`, which this Bare"),
        ({"game": [[1]]}, TypeError, "must be a Game"),
        ({"adversary": Hedge}, TypeError, r"write Hedge\(\)"),
        ({"dynamics": NoRegret}, TypeError, "dynamics must be an object"),
        ({"rounds": 0}, ValueError, "rounds must be"),
        ({"rounds": 10**9}, ValueError, "the limit is"),
        ({"seed": -1}, ValueError, "seed must be"),
        ({"measure_every": 1.5}, ValueError, "measure_every must be"),
        ({"stop_at_gap": -1}, ValueError, "stop_at_gap must be"),
        ({"round": 5}, TypeError, "round"),
    ],
)
def test_refusals(change, error, message):
    setup = {"game": GAME, "adversary": Hedge(), "defender": Hedge(), "dynamics": NoRegret()}
    with pytest.raises(error, match=message):
        play(**setup | change)


@pytest.mark.parametrize("progress", [None, True])
def test_off_a_terminal_a_bar_is_drawn_only_on_request(progress, capsys):
    noisy(rounds=1, callbacks=[lambda _: time.sleep(0.6)], progress=progress)
    assert ("round" in capsys.readouterr().err) == bool(progress)


def test_respond():
    game = rock_paper_scissors()
    mostly_rock = Mixture(["rock", "paper"], [9, 1])
    assert list(respond(game, BestResponse(), mostly_rock, role=DEFENDER)) == [0, 1, 0]
    with pytest.raises(Unsupported, match="give its role"):
        respond(game, BestResponse(), "rock")


def test_a_view_given_another_opponent_answers_that_one():
    class Supposing(Adversary):
        def move(self, view):
            return evolve(view, opponent="scissors").best_response()

    result = play(rock_paper_scissors(), Supposing(), Fixed("rock"), FictitiousPlay(), rounds=3)
    assert list(result.average.adversary) == [1, 0, 0]


def test_a_game_without_best_responses_has_no_gap():
    result = play(Bare(), Fixed(0.5), Fixed(-1), NoRegret(), rounds=3)
    assert result.rows[-1]["utility"] == -0.5
    assert str(result.verdict) == "undecided (this game has no gap)"


def test_a_new_game_gets_gaps_verdicts_and_every_dynamics():
    game, best, learner = Bilinear(), BestResponse(), OptimisticGradientDescent()
    assert game.gap(0.5, -0.25) == 0.75  # |x| + |y|
    assert game.loss(ADVERSARY, 1, Mixture([1, -1], [3, 1])) == -0.5
    assert play(game, best, best, AlternatingBestResponse()).verdict.period == 2
    assert play(game, best, best, FictitiousPlay(belief="mixture"), rounds=60).outcome.gap < 0.3
    assert play(game, best, best, DoubleOracle(), rounds=4).outcome.gap < 1e-12
    # The value is zero, so the gap cannot be judged against it.
    result = play(game, learner, learner, NoRegret(outcome="last"), rounds=400)
    assert result.verdict.kind == "converged"


def test_a_new_convex_game_gets_both_regrets():
    learner, met = OptimisticGradientDescent(), []
    result = play(Bilinear(), learner, learner, NoRegret(recency=1), callbacks=[met.append])
    x, y = np.array([(latest.adversary, latest.defender) for latest in met]).T
    shares = np.arange(1, 51) / 1275
    assert result.rows[-1]["adversary_regret"] == pytest.approx(abs(shares @ y) - shares @ (x * y))
    assert result.rows[-1]["defender_regret"] == pytest.approx(abs(shares @ x) + shares @ (x * y))


def test_a_poor_best_response_on_one_side_does_not_hide_the_gain_of_the_other():
    class Lazy(Bilinear):
        def best_response(self, role, opponent):
            return -1.0 if role is ADVERSARY else super().best_response(role, opponent)

    assert Lazy().gap(1.0, 1.0) == 2
