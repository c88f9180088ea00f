"""Verdicts on textbook runs, across lengths and seeds. The labels are those that theory gives."""

import math

import numpy as np
import pytest

from gamekit import (
    AlternatingBestResponse,
    Box,
    Decay,
    FictitiousPlay,
    Game,
    NoRegret,
    Player,
    play,
    play_many,
)
from games import MatrixGame, matching_pennies, prisoners_dilemma, rock_paper_scissors, shapley
from players import (
    BestResponse,
    Fixed,
    FollowPerturbedLeader,
    Hedge,
    OnlineGradientDescent,
    OptimisticGradientDescent,
    OptimisticHedge,
    RegretMatching,
)

BEST, ALTERNATE, LAST = BestResponse(), AlternatingBestResponse(), NoRegret(outcome="last")
RPS, PENNIES = rock_paper_scissors(), matching_pennies()


class Bilinear(Game):
    """U = xy, on a box so wide that play never meets its edge."""

    def opening(self, role):
        return 1.0

    def admit(self, role, move):
        return np.asarray(move, dtype=float).item()

    def utility(self, adversary, defender):
        return adversary * defender

    def gradient(self, role, move, opponent):
        return self.loss(role, 1.0, opponent)

    def space(self, role):
        return Box(-1e100, 1e100)


class Scripted(Player):
    def __init__(self, rule):
        self.rule = rule

    def move(self, view):
        return self.rule(view.round, view.rng)


def tilted(kind, game, seed, **options):
    """Two learners, each opening at a point of its own away from the middle."""
    rng, size = np.random.default_rng(seed), game.shape[0]
    openings = (np.roll([0.65, *rng.dirichlet(np.full(size - 1, 9)) * 0.35], k) for k in (0, seed))
    return game, *(kind(opening=opening, **options) for opening in openings)


def bilinear(kind, seed, rate):
    return Bilinear(), kind(rate, opening=1 + seed), kind(rate)


def scripted(rule):
    return lambda seed: (Bilinear(), Fixed(0), Scripted(rule), ALTERNATE)


#: By name: the match for a seed, its lengths, and what the verdict says of the outcome and moves.
TEXTBOOK = {
    "best response in rock-paper-scissors": (
        lambda seed: (RPS, BestResponse(opening=seed), BEST, ALTERNATE),
        (20, 100, 1000),
        {"kind": "cycle", "period": 3},
    ),
    "simultaneous best response in pennies": (
        lambda seed: (PENNIES, BestResponse(opening=seed % 2), BEST, LAST),
        (20, 1000),
        {"kind": "cycle", "period": 4},
    ),
    "best response in the dilemma": (
        lambda seed: (prisoners_dilemma(), BEST, BEST, ALTERNATE),
        (10, 500),
        {"kind": "converged", "moves": "still"},
    ),
    "fictitious play in rock-paper-scissors": (
        lambda seed: (RPS, BestResponse(opening=seed), BEST, FictitiousPlay(second=None)),
        (500, 3000),
        {"kind": "undecided", "moves": "oscillating", "rate": pytest.approx(-0.5, abs=0.12)},
    ),
    "fictitious play in Shapley's game": (
        lambda seed: (
            shapley(),
            BestResponse(opening=seed),
            BestResponse(opening=(seed + 1) % 3),
            FictitiousPlay(second=None),
        ),
        (10_000, 30_000),
        {"kind": "oscillating"},
    ),
    "the moves of Hedge": (
        lambda seed: (*tilted(Hedge, RPS, seed, rate=0.1), LAST),
        (600, 2000, 5000),
        {"kind": "oscillating"},
    ),
    "the averages of Hedge": (
        lambda seed: (*tilted(Hedge, RPS, seed, rate=Decay(1)), NoRegret()),
        (1000, 5000),
        {"kind": "undecided", "moves": "oscillating", "rate": pytest.approx(-0.5, abs=0.15)},
    ),
    "the moves of regret matching": (
        lambda seed: (*tilted(RegretMatching, PENNIES, seed), LAST),
        (500, 3000),
        {"kind": "oscillating"},
    ),
    "optimistic Hedge, in time": (
        lambda seed: (*tilted(OptimisticHedge, RPS, seed, rate=0.4), LAST),
        (1000, 2000),
        {"kind": "converged"},
    ),
    "optimistic descent, too soon": (
        lambda seed: (*tilted(OptimisticGradientDescent, PENNIES, seed, rate=0.05), LAST),
        (400, 1000),
        {"kind": "undecided", "factor": pytest.approx(1 - 0.1**2 / 2, abs=1e-3)},
    ),
    "descent-ascent on a bilinear game": (
        lambda seed: (*bilinear(OnlineGradientDescent, seed, 0.2), LAST),
        (100, 500, 3000),
        {"kind": "diverged"},
    ),
    "alternating descent-ascent on it": (
        lambda seed: (*bilinear(OnlineGradientDescent, seed, 0.2), ALTERNATE),
        (150, 500, 3000),
        {"kind": "oscillating", "period": pytest.approx(math.pi / math.asin(0.1), abs=1)},
    ),
    "optimistic descent-ascent on it": (
        lambda seed: (*bilinear(OptimisticGradientDescent, seed, 0.2), LAST),
        (150, 500),
        {"kind": "undecided"},
    ),
    "a slow alternating circle": (
        lambda seed: (*bilinear(OnlineGradientDescent, seed, 0.01), ALTERNATE),
        (3000, 10_000),
        {"kind": "oscillating", "period": pytest.approx(628, rel=0.1)},
    ),
    "a perturbed leader with nothing to choose": (
        lambda seed: (MatrixGame(np.eye(4)[:, :1] * 0), FollowPerturbedLeader(), BEST, LAST),
        (50, 300),
        {"moves": "moving"},
    ),
    "a noisy flip": (
        scripted(lambda t, rng: (-1) ** t + rng.normal(0, 0.3)),
        (20, 50, 1000),
        {"kind": "oscillating", "period": 2},
    ),
    "a noisy wave that drifts": (
        scripted(lambda t, rng: 5 + math.sin(t * math.tau / 12) + t / 2000 + rng.normal(0, 0.2)),
        (100, 1000),
        {"kind": "oscillating", "period": 12},
    ),
    "white noise": (scripted(lambda t, rng: rng.normal()), (20, 100, 2000), {"kind": "undecided"}),
    "a steady climb": (scripted(lambda t, rng: t + rng.normal()), (50, 500), {"kind": "diverged"}),
    "a climb that levels off": (
        scripted(lambda t, rng: 1 - 0.98**t),
        (50, 500),
        {"kind": "undecided"},
    ),
    "a damped flip": (scripted(lambda t, rng: (-0.97) ** t), (100, 300), {"kind": "undecided"}),
    "an overflow": (scripted(lambda t, rng: math.inf if t > 5 else t), (10,), {"kind": "diverged"}),
    "standing still": (
        scripted(lambda t, rng: 1),
        (10, 500),
        {"kind": "undecided", "moves": "still"},
    ),
}


@pytest.mark.parametrize("name", TEXTBOOK)
def test_textbook_runs(name):
    match, lengths, wanted = TEXTBOOK[name]
    for seed in range(3):
        for rounds in lengths:
            every = max(1, rounds // 500)
            verdict = play(*match(seed), rounds=rounds, seed=seed, measure_every=every).verdict
            found = {key: getattr(verdict, key) for key in wanted}
            assert found == wanted, (seed, rounds, str(verdict))


def verdict_of(path):
    return play(*scripted(lambda t, rng: path[t - 1])(0), rounds=len(path)).verdict


@pytest.mark.parametrize("period", [2, 3, 7, 40])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e90])
def test_a_period_is_found_after_a_transient_and_through_rounding(period, scale):
    rng = np.random.default_rng(period)
    path = np.r_[rng.normal(size=9), np.tile(rng.normal(size=period), 12)]
    verdict = verdict_of(scale * (path + 1e-7 * rng.normal(size=path.shape)))
    assert (verdict.kind, verdict.period) == ("cycle", period)


def test_the_period_is_that_of_both_sides():
    first, second = Scripted(lambda t, rng: t % 2), Scripted(lambda t, rng: t % 3)
    assert play(Bilinear(), first, second, ALTERNATE, rounds=60).verdict.period == 6


@pytest.mark.parametrize(
    "path",
    [
        1 + 1e-13 * (-1) ** np.arange(50),
        (-0.99) ** np.arange(50),
        np.r_[np.arange(46.0), 1, 2, 1, 2],
        np.array([1.0, 2, 1]),
        np.ones(1),
    ],
    ids=["rounding", "damped", "coincidence", "short", "one round"],
)
def test_what_is_no_cycle(path):
    assert verdict_of(path).kind != "cycle"


@pytest.mark.parametrize("rounds", [30, 300])
@pytest.mark.parametrize("walk", [False, True])
def test_chance_seldom_passes_for_an_oscillation(rounds, walk):
    paths = np.random.default_rng(0).normal(size=(100, rounds))
    kinds = [verdict_of(path).kind for path in (paths.cumsum(1) if walk else paths)]
    assert kinds.count("oscillating") <= 5


@pytest.mark.parametrize(("rounds", "every"), [(20, 1), (50, 10), (50, 49), (50, 50), (1000, 1)])
def test_the_averages_of_fictitious_play_never_go_round_in_zero_sum_games(rounds, every):
    tables = np.random.default_rng(0).integers(-2, 3, size=(120, 3, 4))
    options = {"rounds": rounds, "measure_every": every}
    results = play_many(map(MatrixGame, tables), BEST, BEST, FictitiousPlay(), **options)
    assert {result.verdict.kind for result in results} <= {"converged", "undecided"}


def test_a_verdict_tells_the_moves_from_the_averages():
    verdict = play(*tilted(Hedge, RPS, 0, rate=Decay(1)), NoRegret(), rounds=1000).verdict
    assert str(verdict) == (
        f"undecided (certified gap {verdict.gap:.3g}, falling as t^{verdict.rate:.2f}); "
        f"the moves oscillate with a period of about {verdict.moves_period}"
    )


@pytest.mark.parametrize(("stop", "rate"), [(100, pytest.approx(-1)), (40, None)])
def test_a_gap_that_has_levelled_off_has_no_rate(stop, rate):
    class Slowing(Player):
        def move(self, view):
            tilt = 0.5 / min(view.round, stop)
            return [0.5 + tilt, 0.5 - tilt]

    assert play(PENNIES, Slowing(), Fixed([0.5, 0.5]), LAST, rounds=100).verdict.rate == rate
