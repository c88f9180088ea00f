"""Matches on the linear game: gaps, regrets and verdicts against CVXPY and known answers."""

import itertools

import numpy as np
import pytest
import scipy.sparse
import torch
from attrs import evolve

from gamekit import (
    ADVERSARY,
    Adversary,
    AlternatingBestResponse,
    Defender,
    FictitiousPlay,
    IllegalMove,
    Mixture,
    NoRegret,
    Unsupported,
    play,
    respond,
    resume,
)
from games import LinearGame, LinearModel, Shift
from games.datasets import mnist, synthetic
from games.linear import footprint
from games.linear import game as linear_game
from players import OAT, PGD, SGD, ExactSVM, MeanShift, WorstCase
from tests import reference
from tests.reference import blobs

ADVERSARIES = [WorstCase(), MeanShift(), PGD()]
DEFENDERS = [ExactSVM(), SGD(batch_size=16), OAT()]
DYNAMICS = [AlternatingBestResponse(), FictitiousPlay(), NoRegret()]
X, Y = blobs(40, 5)


def name(thing):
    return type(thing).__name__


class Plays(Defender):
    def __init__(self, model):
        self.model = model

    def move(self, view):
        return self.model


def assert_gaps_are_true(result, X, y, options):
    for profile in (result.last, result.average):
        true = reference.true_gap(X, y, profile, **options)
        assert true - 1e-8 <= profile.gap <= true + 2e-6


@pytest.mark.parametrize("dynamics", [*DYNAMICS, FictitiousPlay("mixture")], ids=name)
@pytest.mark.parametrize("defender", DEFENDERS, ids=name)
@pytest.mark.parametrize("adversary", ADVERSARIES, ids=name)
def test_every_combination_reports_its_true_gap(adversary, defender, dynamics, device):
    options = {"eps": 0.3, "lam": 0.05}
    result = play(
        LinearGame(X, Y, **options, device=device), adversary, defender, dynamics, rounds=4
    )
    frame = result.to_frame()
    assert frame["round"].tolist() == [1, 2, 3, 4]
    assert np.isfinite(frame.to_numpy()).all()
    assert frame["gap"].iloc[-1] == result.outcome.gap
    assert_gaps_are_true(result, X, Y, options)


@pytest.mark.parametrize("seed", range(36))
def test_every_threat_model_reports_its_true_gap(seed, device):
    X, y, options = reference.random_game(1000 + seed)
    everyone = itertools.product(ADVERSARIES, DEFENDERS, [*DYNAMICS, FictitiousPlay("mixture")])
    result = play(LinearGame(X, y, **options, device=device), *list(everyone)[seed], rounds=3)
    assert_gaps_are_true(result, X, y, options)


@pytest.mark.parametrize("dynamics", DYNAMICS, ids=name)
@pytest.mark.parametrize("seed", range(6))
def test_on_large_data_gaps_are_within_their_slack_and_the_last_is_exact(
    seed, dynamics, monkeypatch
):
    monkeypatch.setattr(linear_game, "SMALL", 0)
    X, y, options = reference.random_game(3000 + seed)
    X, played = X.astype(np.float32), []
    game, players = LinearGame(X, y, **options), (WorstCase(), SGD(lr=0.3))
    result = play(game, *players, dynamics, rounds=4, callbacks=[played.append])
    for round in played:
        true = reference.true_gap(X.astype(float), y, round.outcome, **options)
        assert true - 1e-8 <= round.metrics["gap"] <= true * 1.03 + 2e-6
    assert_gaps_are_true(result, X.astype(float), y, options)
    assert result.rows[-1]["gap"] == result.outcome.gap
    assert resume(play(game, *players, dynamics, rounds=2), rounds=2).rows == result.rows


@pytest.mark.parametrize("seed", range(9))
def test_regrets_bound_those_against_the_moves_really_played(seed):
    X, y, options = reference.random_game(2000 + seed)
    played, game = [], LinearGame(X, y, **options)
    players = ADVERSARIES[seed % 3], DEFENDERS[seed // 3]
    row = play(game, *players, NoRegret(), rounds=5, callbacks=[played.append]).rows[-1]
    plain = {**options, "eps": 0, "bounds": None}
    attacked = [round.adversary.apply(X, y) for round in played]
    faced = np.mean(
        [
            reference.worst_case(rows, y, r.defender, **plain)
            for rows, r in zip(attacked, played, strict=True)
        ]
    )
    plain["sample_weight"] = np.tile(options.get("sample_weight", np.ones(len(y))), 5)
    hindsight = reference.minimum(np.vstack(attacked), np.tile(y, 5), **plain)
    worst = np.mean([reference.worst_case(X, y, round.defender, **options) for round in played])
    assert row["defender_regret"] >= faced - hindsight - 1e-8
    assert row["adversary_regret"] == pytest.approx(worst - faced, abs=1e-9)


def test_regret_against_a_fixed_attack_is_exact():
    row = play(LinearGame(X, Y, eps=0.3), MeanShift(), ExactSVM(), DYNAMICS[0], rounds=3).rows[-1]
    assert row["defender_regret"] == pytest.approx(0, abs=1e-6)


def test_adversarial_training_cycles():
    game, played = LinearGame([[0.25], [-0.25]], [1, -1], eps=0.5, lam=1, intercept=False), []
    result = play(game, WorstCase(), ExactSVM(), DYNAMICS[0], rounds=5, callbacks=[played.append])
    weights = [round.defender.weights.item() for round in played]
    assert weights == pytest.approx([0.25, -0.25, 0.75, -0.25, 0.75])
    assert (result.verdict.kind, result.verdict.period) == ("cycle", 2)
    assert result.to_frame()["weight_change"].tolist() == pytest.approx([0.25, 0.5, 1, 1, 1])


@pytest.mark.parametrize("dual", [None, torch.tensor([9.0, np.nan]), torch.ones(7)])
def test_the_gap_does_not_trust_the_players(dual):
    game = LinearGame([[1], [-1]], [1, -1], eps=0.25, lam=1, intercept=False)
    stuck = Plays(LinearModel([1.0], classes=game.classes, dual=dual))
    result = play(game, MeanShift(means=0), stuck, DYNAMICS[0], rounds=6)
    assert result.last.gap == pytest.approx(0.25)
    assert result.verdict.kind == "undecided"


def test_the_papers_story_in_small():
    data = synthetic(rows=1000, d=200, mu=0.05, sigma=0.05)
    game, played = data.game(eps=0.1, lam=0.01, intercept=False), []
    result = play(game, WorstCase(), ExactSVM(), DYNAMICS[0], rounds=8, callbacks=[played.append])
    assert (result.verdict.kind, result.verdict.period) == ("cycle", 2)
    assert (played[-1].defender.weights[1:] * played[-2].defender.weights[1:] < 0).all()
    assert result.to_frame()["robust_accuracy"].max() == 0
    assert sorted(result.to_frame()["accuracy"][-2:]) == [0, 1]
    expected = [1 / 0.9] + [0] * 200
    assert game.solve().defender.weights.tolist() == pytest.approx(expected, abs=1e-5)


def test_on_mnist_the_gap_falls_under_averaging_only(shared_data):
    game = mnist(shared_data / "mnist", rows=1000).game(eps=64 / 255, lam=0.01, intercept=False)

    def gaps(defender, dynamics):
        result = play(game, WorstCase(), defender, dynamics, rounds=60, measure_every=10)
        return result.to_frame()["gap"].to_numpy()

    fictitious = gaps(ExactSVM(), FictitiousPlay())
    assert fictitious[0] == pytest.approx(1.55, abs=0.01)
    for falling in (fictitious, gaps(SGD("sgd", lr=1, steps=1, decay=0.5), NoRegret())):
        assert (np.diff(falling) < 0).all()
        assert falling[-1] < falling[0] / 2
    assert gaps(ExactSVM(), AlternatingBestResponse()).min() > 2


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("players", list(zip(ADVERSARIES[::-1], DEFENDERS, strict=True)), ids=str)
def test_matches_repeat_and_resume_exactly(players, every, device):
    game, options = LinearGame(X, Y, eps=0.3, device=device), {"seed": 0, "measure_every": every}
    states = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    whole = play(game, *players, FictitiousPlay(), rounds=10, **options)
    half = play(game, *players, FictitiousPlay(), rounds=5, **options)
    assert half.last.gap >= 0  # Looking at a result must not change how it resumes.
    assert resume(half, rounds=5).rows == whole.rows
    assert torch.equal(torch.get_rng_state(), states[0])
    assert np.array_equal(np.random.get_state()[1], states[1])  # noqa: NPY002


@pytest.mark.parametrize("bad", [np.nan, 0.31])
def test_an_illegal_move_names_the_player_and_the_round(bad):
    class Cheat(Adversary):
        def move(self, view):
            return np.full(5, bad if view.round == 3 else 0.0)

    with pytest.raises(IllegalMove, match=r"Cheat.*round 3"):
        play(LinearGame(X, Y, eps=0.3), Cheat(), SGD(), NoRegret(), rounds=5)


@pytest.mark.parametrize("defender", DEFENDERS, ids=name)
def test_sparse_data_plays_like_dense(defender, device):
    thin = X * (abs(X) > 0.7)
    dense, sparse = (
        play(
            LinearGame(rows, Y, eps=0.1, device=device), MeanShift(), defender, NoRegret(), rounds=4
        )
        for rows in (thin, scipy.sparse.csr_array(thin))
    )
    assert sparse.to_frame().to_numpy() == pytest.approx(dense.to_frame().to_numpy(), abs=1e-5)


def test_what_would_not_fit_is_refused(monkeypatch):
    with pytest.raises(Unsupported, match="PGD"):
        play(LinearGame(scipy.sparse.csr_array(X), Y, eps=0.1), PGD(), SGD(), NoRegret())
    monkeypatch.setattr(footprint, "MAX_MIXTURE", 500)
    with pytest.raises(Unsupported, match="belief='mean'"):
        play(LinearGame(X, Y, eps=0.1), PGD(), SGD(), FictitiousPlay("mixture"))


def test_the_answer_to_a_mixture_of_models_beats_the_answer_to_its_mean():
    game = LinearGame([[1.0], [-1.0]], [1, -1], eps=0.5, lam=1, intercept=False)
    models = Mixture([LinearModel([9.0]), LinearModel([-1.0])], [1, 1])
    assert respond(game, WorstCase(), models).u.tolist() == [-0.5]


def test_gradient_in_the_shift_matches_differences():
    game = LinearGame(X, Y, eps=0.3, loss="logistic")
    model, u = LinearModel([1, -2, 0.5, 0, 1], 0.3), np.full(5, 0.1)
    slopes = [
        (game.loss(ADVERSARY, Shift(u + h), model) - game.loss(ADVERSARY, Shift(u - h), model))
        / 2e-6
        for h in 1e-6 * np.eye(5)
    ]
    assert game.gradient(ADVERSARY, Shift(u), model).tolist() == pytest.approx(slopes, abs=1e-8)


def test_a_move_that_one_game_admitted_is_checked_by_another_and_after_a_change():
    X, y = blobs(20, 3)
    game = LinearGame(X + 1, y, 0.2)
    attack, model = (found := game.solve()).adversary, found.defender
    assert LinearGame(X + 1, y, 0.2).utility(attack, model) == pytest.approx(found.value, rel=1e-5)
    for other, moves, message in [
        (game.replace(eps=0.01), (attack, model), "leaves the ball"),
        (game, (evolve(attack, u=attack.u * 2), model), "leaves the ball"),
        (game, (attack, evolve(model, intercept=np.nan)), "intercept is nan"),
        (LinearGame(X, y, 0.2, intercept=False), (attack, model), "a game that has none"),
    ]:
        with pytest.raises(ValueError, match=message):
            other.utility(*moves)
