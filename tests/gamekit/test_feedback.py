"""What a player sees under each kind of feedback."""

import copy
import pickle

import numpy as np
import pytest

import players as p
from gamekit import (
    Extragradient,
    FictitiousPlay,
    NoRegret,
    OnePopulation,
    Player,
    Unsupported,
    load,
    play,
    play_many,
    resume,
)
from gamekit.storage.snapshot import walk
from games import LinearGame, MatrixGame
from scenarios import Scenario, compare

A, B = np.random.default_rng(0).normal(size=(2, 3, 3))
GAME, MIX = MatrixGame(A, B), np.array([0.7, 0.0, 0.3])


class Spy(Player):
    def __init__(self, look):
        self.look, self.seen = look, []

    def move(self, view):
        if view.round > 1:
            self.seen.append(self.look(view))
        return MIX


def watch(look, dynamics, rounds=600):
    spies = Spy(look), Spy(look)
    result = play(GAME, *spies, dynamics, rounds=rounds, measure_every=100)
    assert result.outcome.gap == pytest.approx(GAME.gap(MIX, MIX))  # of the policies
    return [np.array(spy.seen) for spy in spies]


@pytest.mark.parametrize("second", [None, "adversary", "defender"])
@pytest.mark.parametrize("feedback", ["sampled", "bandit"])
def test_payoffs_are_those_of_one_pair_of_drawn_actions(feedback, second):
    first, other = watch(lambda v: (v.action, v.payoff), NoRegret(feedback=feedback, second=second))
    i, j = first[:, 0].astype(int), other[:, 0].astype(int)
    np.testing.assert_allclose([first[:, 1], other[:, 1]], [A[i, j], B[i, j]])
    assert 1 not in {*i, *j}
    np.testing.assert_allclose(np.bincount(3 * i + j) / 599, np.outer(MIX, MIX).ravel(), atol=0.06)


def test_sampled_feedback_shows_the_opponents_action_and_the_losses_against_it():
    def look(view):
        return [view.action, *view.opponent, *view.gradient(view.last)]

    first, other = watch(look, NoRegret(feedback="sampled"), 30)
    j = other[:, 0].astype(int)
    np.testing.assert_allclose(first[:, 1:], np.c_[np.eye(3)[j], -A.T[j]])
    first, other = watch(look, FictitiousPlay(feedback="sampled", second=None), 30)
    counts = np.eye(3)[other[:, 0].astype(int)].cumsum(0)
    np.testing.assert_allclose(first[:, 1:4], counts / counts.sum(1, keepdims=True))


def test_noise_has_its_size_and_cannot_be_averaged_away():
    def look(view):
        return [*view.gradient(MIX), *view.gradient(MIX), view.loss(0), view.best_response()[0]]

    seen, _ = watch(look, NoRegret(feedback="noisy", noise=0.5))
    np.testing.assert_allclose(seen[:, :3].mean(0), -A @ MIX, atol=0.07)
    np.testing.assert_allclose(seen[:, :3].std(0), 0.5, rtol=0.1)
    assert (seen[:, :3] == seen[:, 3:6]).all()
    assert (seen[:, 6] == seen[:, 0]).all()
    assert (seen[:, 7] == (seen[:, :3].argmin(1) == 0)).all()
    seen, _ = watch(lambda view: view.payoff, NoRegret(feedback="bandit", noise=20))
    assert seen.std() == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize(
    "look",
    [
        lambda view: view.opponent,
        lambda view: copy.copy(view).opponent,
        lambda view: view.loss(0),
        lambda view: view.gradient(view.last),
        lambda view: view.best_response(),
        lambda view: view.game.A,
        lambda view: view.game.utility(0, 0),
        lambda view: view.game.solve(),
    ],
)
def test_a_bandit_cannot_look(look):
    with pytest.raises(Unsupported, match="bandit feedback"):
        watch(look, NoRegret(feedback="bandit"))


def test_a_bandits_view_holds_no_game_not_even_at_the_start():
    class Searching(p.Fixed):
        def move(self, view):
            assert not any(isinstance(part, MatrixGame) for _, part in walk(view, ""))
            return view.game.admit(view.role, view.game.actions(view.role)[0])

        start = move

    result = play(GAME, Searching(0), Searching(0), NoRegret(feedback="bandit"), rounds=3)
    assert result.rows[-1]["utility"] == pytest.approx(A[0, 0])


@pytest.mark.parametrize("learner", [p.Exp3(), p.TsallisINF(), p.SwapRegret(p.Exp3())], ids=repr)
def test_payoffs_that_were_never_met_change_nothing(learner):
    paths = [
        play(
            MatrixGame(table), learner, p.Fixed(MIX), NoRegret(feedback="bandit"), record=True
        ).trajectory("adversary")
        for table in (A, A + np.array([0, 50, 0]))
    ]
    np.testing.assert_allclose(*paths)


@pytest.mark.parametrize(
    "player", [p.Hedge(), p.BestResponse(), p.Nash(), p.SwapRegret()], ids=repr
)
def test_a_player_that_needs_more_is_refused(player):
    with pytest.raises(Unsupported, match=f"{type(player).__name__} needs .* use Exp3"):
        play(MatrixGame(A), p.Exp3(), player, NoRegret(feedback="bandit"))


def test_bad_options_are_named():
    with pytest.raises(ValueError, match="feedback must be one of"):
        NoRegret(feedback="partial")
    with pytest.raises(ValueError, match="noise needs feedback"):
        NoRegret(noise=0.1)


def test_a_game_without_actions_takes_noise_but_no_draws():
    y = np.resize([0, 1], 20)
    game = LinearGame(np.random.default_rng(0).normal(size=(20, 2)) + y[:, None], y, eps=0.1)
    step = p.OnlineGradientDescent()
    exact, silent, noisy = (
        play(game, step, step, NoRegret(**options), rounds=5).outcome.gap
        for options in ({}, {"feedback": "noisy", "noise": 0}, {"feedback": "noisy"})
    )
    assert exact == pytest.approx(silent)
    assert exact != pytest.approx(noisy)
    with pytest.raises(Unsupported, match="sampled feedback needs `actions`"):
        play(game, step, step, NoRegret(feedback="sampled"))


MATCHES = [
    (p.Exp3(), NoRegret(feedback="bandit")),
    (p.Exp3(exploration=0.1), NoRegret()),
    (p.TsallisINF(), NoRegret(feedback="bandit", noise=0.1)),
    (p.TsallisINF(), Extragradient(feedback="bandit")),
    (p.Hedge(), NoRegret(feedback="sampled", second="defender")),
    (p.Hedge(opening=MIX), Extragradient(outcome="average", recency=1)),
    (p.OnlineGradientDescent(), Extragradient(feedback="noisy")),
    (p.BestResponse(), FictitiousPlay(feedback="sampled")),
    (p.BestResponse(), FictitiousPlay(feedback="noisy")),
    (p.SwapRegret(p.Hedge()), NoRegret(feedback="sampled")),
    (p.SwapRegret(p.RegretMatchingPlus(opening=1)), NoRegret()),
    (p.SwapRegret(p.Exp3()), NoRegret(feedback="bandit")),
    (p.Replicator(opening=MIX), OnePopulation()),
    (p.DiscountedRegretMatching(), NoRegret(second="defender")),
    (p.PredictiveRegretMatchingPlus(), NoRegret(second="defender")),
]


@pytest.mark.parametrize(("player", "dynamics"), MATCHES, ids=lambda x: type(x).__name__)
def test_a_batch_a_file_and_a_pause_change_nothing(player, dynamics, tmp_path, device):
    games = [MatrixGame(table, table.T) for table in (A, B)] * 4
    where = str(device).partition(":")[0]
    many = play_many(games, player, player, dynamics, rounds=12, seeds=range(8), device=where)
    for run in (0, 5):
        alone = play(games[run], player, player, dynamics, rounds=70, seed=run)
        many[run].save(tmp_path / "run.zip")
        paused = pickle.loads(pickle.dumps(load(tmp_path / "run.zip", games[run])))
        np.testing.assert_allclose(
            resume(paused, rounds=58).to_frame(), alone.to_frame(), atol=1e-8
        )


def test_the_scenario_shows_that_less_feedback_is_slower_and_still_learns():
    sweep = compare(Scenario.read("bandit").override({"rounds": 800}))
    gaps = sweep.rounds().groupby(["round", "method"], sort=False)["gap"].mean()
    full, sampled, *bandits = gaps[800]
    assert 1.5 * full < sampled < min(bandits) / 2
    assert (gaps[800] < 0.6 * gaps[50]).all()
