import numpy as np
import pytest

from gamekit import FictitiousPlay, play
from gamekit.measure import verdict
from gamekit.measure.verdict import find_period
from games import MatrixGame
from players import BestResponse


def moves(adversary, defender=None):
    defender = np.ones(len(adversary)) if defender is None else defender
    return [(np.atleast_1d(a), np.atleast_1d(d)) for a, d in zip(adversary, defender, strict=True)]


def decide(gaps, *rest):
    return verdict.decide([{"gap": gap} for gap in gaps], *rest)


FLIPPING = moves([1.0, -1.0] * 20)


@pytest.mark.parametrize("period", [2, 3, 7, 40])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_period_is_found_after_a_transient_and_through_noise(period, scale):
    rng = np.random.default_rng(period)
    path = np.vstack([rng.normal(size=(9, 5)), np.tile(rng.normal(size=(period, 5)), (12, 1))])
    assert find_period(moves(scale * (path + 1e-7 * rng.normal(size=path.shape)))) == period


def test_the_period_is_that_of_both_sides():
    assert find_period(moves([0.0, 1] * 30, [0.0, 1, 2] * 20)) == 6


@pytest.mark.parametrize(
    "path",
    [
        np.ones(50),
        1 + 1e-13 * (-1) ** np.arange(50),
        (-0.99) ** np.arange(50),
        np.random.default_rng(0).normal(size=50),
        np.r_[np.arange(46.0), 1, 2, 1, 2],
        np.array([1.0, 2, 1]),
        np.ones(1),
    ],
    ids=["still", "rounding", "damped", "noise", "coincidence", "short", "one round"],
)
def test_what_is_no_cycle(path):
    assert find_period(moves(path)) is None


def test_only_a_certified_gap_means_converged():
    still = moves(np.ones(40))
    assert decide([1.0, 1e-5], 1e-4, True, False, still).kind == "converged"
    assert decide([1e-5, 1.0], 1e-4, True, False, still).kind == "undecided"
    assert str(decide([0.0], 1e-4, False, False, still)) == "undecided (estimated gap 0)"


def test_an_average_cycles_only_if_it_has_stopped_improving():
    falling = [(t % 2 == 1) / t + 1e-3 for t in range(1, 40)]  # It dips in every other round.
    assert decide(falling, 1e-4, True, True, FLIPPING).kind == "undecided"
    stuck = decide([0.5] * 40, 1e-4, True, True, FLIPPING)
    assert str(stuck) == "cycle of period 2 (certified gap 0.5)"


@pytest.mark.parametrize(("rounds", "every"), [(20, 1), (50, 10), (50, 49), (50, 50)])
def test_fictitious_play_never_cycles_in_zero_sum_games_however_seldom_measured(rounds, every):
    rng, best = np.random.default_rng(0), BestResponse()
    for _ in range(60):
        game = MatrixGame(rng.integers(-2, 3, size=rng.integers(2, 5, 2)))
        result = play(game, best, best, FictitiousPlay(), rounds=rounds, measure_every=every)
        assert result.verdict.kind != "cycle"
