"""What must hold of every game, checked on random ones at extreme scales and sizes."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

from gamekit import AlternatingBestResponse, FictitiousPlay, NoRegret, play
from games import LinearGame, MatrixGame
from games.linear import LinearModel
from players import (
    OAT,
    PGD,
    SGD,
    AdaptiveShift,
    BestResponse,
    ExactSVM,
    FollowPerturbedLeader,
    FollowRegularisedLeader,
    Hedge,
    MeanShift,
    OnlineGradientDescent,
    OptimisticHedge,
    RandomShift,
    RegretMatchingPlus,
    WorstCase,
)
from tests import reference

DYNAMICS = [
    AlternatingBestResponse(),
    FictitiousPlay(),
    FictitiousPlay("mixture"),
    NoRegret(),
    NoRegret(second="adversary", recency=1),
]
ADVERSARIES = [
    WorstCase(),
    MeanShift(),
    PGD(steps=2),
    AdaptiveShift(),
    RandomShift(),
    OnlineGradientDescent(),
]
DEFENDERS = [ExactSVM(), OAT(), SGD(steps=2), FollowRegularisedLeader()]
LEARNERS = [
    BestResponse(),
    Hedge(),
    OptimisticHedge(),
    RegretMatchingPlus(),
    OnlineGradientDescent(),
    FollowPerturbedLeader(),
]
# A power of two changes no digit, so the reference can work in units that suit CVXPY.
UNITS = [(np.float32, 2.0**power) for power in (-20, 20)]
UNITS += [(float, 2.0**power) for power in (-200, -30, 0, 30, 200)]


def pick(rng, options):
    return options[rng.integers(len(options))]


def in_units(X, game, unit):
    """The same game with every feature multiplied by `unit`, which divides the weights by it."""
    changed = {"eps": game["eps"] * unit, "lam": game["lam"] * unit**2}
    if "bounds" in game:
        changed["bounds"] = tuple(bound * unit for bound in game["bounds"])
    return X * unit, game | changed


def assert_legal(attack, X, y, eps, norm, bounds=(-np.inf, np.inf), **_):
    moved = attack.apply(X, y)
    delta, eps = moved.astype(float) - X, np.broadcast_to(eps, X.shape[1])
    assert not delta[:, eps == 0].any()
    sizes = np.linalg.norm(delta / np.where(eps > 0, eps, 1), float(norm), axis=1)
    assert sizes.max() <= 1 + 1e-6
    assert bounds[0] <= moved.min() and moved.max() <= bounds[1]


@pytest.mark.parametrize("seed", range(40))
def test_play_is_legal_and_no_gap_is_below_the_true_one(seed, monkeypatch):
    X, y, game = reference.random_game(seed)
    rng = np.random.default_rng([seed, 1])
    dtype, unit = pick(rng, UNITS)
    X = X.astype(dtype).astype(float)
    rows, options = in_units(X, game, unit)
    if rng.random() < 0.5:
        monkeypatch.setattr(LinearGame, "small", False)  # Measure as on large data.
    sides = pick(rng, ADVERSARIES), pick(rng, DEFENDERS), pick(rng, DYNAMICS)
    rounds = []
    rules = LinearGame(rows.astype(dtype), y, **options)
    result = play(rules, *sides, rounds=4, seed=seed, callbacks=[rounds.append])

    assert np.isfinite(result.to_frame().to_numpy()).all()
    for latest in rounds:
        assert latest.outcome.gap >= 0
        assert_legal(latest.adversary, rows, y, **options)
    for profile in rounds[1].outcome, result.last, result.average:
        assert_legal(profile.adversary, rows, y, **options)
        model = LinearModel(profile.defender.weights * unit, profile.defender.intercept)
        upper = reference.worst_case(X, y, model, **game)
        attacked = profile.adversary.apply(rows, y) / unit
        true = upper - reference.minimum(attacked, y, **game | {"eps": 0.0, "bounds": None})
        assert true - 1e-7 * (1 + upper) <= profile.gap <= 1.04 * true + 1e-5 * (1 + upper)


@pytest.mark.parametrize("seed", range(12))
def test_no_regret_is_below_the_true_one(seed):
    X, y, game = reference.random_game(seed)
    rng, rounds = np.random.default_rng([seed, 2]), []
    sides = pick(rng, ADVERSARIES), pick(rng, DEFENDERS), NoRegret()
    final = play(LinearGame(X, y, **game), *sides, rounds=3, callbacks=[rounds.append]).rows[-1]
    plain = game | {"eps": 0.0, "bounds": None}
    attacked = [latest.adversary.apply(X, y) for latest in rounds]
    models = [latest.defender for latest in rounds]
    pairs = zip(attacked, models, strict=True)
    faced = np.mean([reference.worst_case(A, y, m, **plain) for A, m in pairs])
    worst = np.mean([reference.worst_case(X, y, model, **game) for model in models])
    plain["sample_weight"] = np.tile(game.get("sample_weight", np.ones(len(y))), 3)
    best = reference.minimum(np.vstack(attacked), np.tile(y, 3), **plain)
    assert final["defender_regret"] >= faced - best - 1e-7 * (1 + faced)
    assert final["adversary_regret"] == pytest.approx(worst - faced, abs=1e-7 * (1 + worst))


def rewritings(X, y, game, rng):
    """The same game written in other ways, each with the factor that restores its weights."""

    def taking(rows):
        weights = game.get("sample_weight", np.ones(len(y)))
        return X[rows], y[rows], game | {"sample_weight": weights[rows]}, 1

    yield taking(rng.permutation(len(y)))
    yield taking(np.tile(np.arange(len(y)), 2))
    yield X, np.where(y > 0, "yes", "no"), game, 1
    yield X, np.where(y > 0, "benign", "malignant"), game, -1
    for unit in 1e-60, 1e-9, 1e9, 1e60:
        rows, options = in_units(X, game, unit)
        yield rows, y, options, unit
    if "bounds" not in game:
        yield scipy.sparse.csr_array(X), y > 0, game, 1


@pytest.mark.parametrize("seed", range(16))
def test_an_equilibrium_does_not_depend_on_how_the_game_is_written(seed):
    X, y, game = reference.random_game(seed)
    value, first = reference.minimum(X, y, **game), LinearGame(X, y, **game).solve()
    for rows, labels, options, factor in rewritings(X, y, game, np.random.default_rng(seed)):
        found = LinearGame(rows, labels, **options).solve()
        assert 0 <= found.gap <= 1e-6 * found.value
        assert found.value - found.gap - 1e-8 <= value <= found.value + 1e-8
        # U is λ-strongly convex, so each gap bounds the distance from the one best w.
        reach = sum((2 * (gap + 1e-14) / game["lam"]) ** 0.5 for gap in (first.gap, found.gap))
        assert (found.defender.weights * factor - first.defender.weights).norm() <= reach
        assert_legal(found.adversary, scipy.sparse.csr_array(rows).toarray(), labels, **options)


@pytest.mark.parametrize("seed", range(10))
def test_a_match_does_not_depend_on_row_order_labels_or_doubling(seed):
    X, y, game = reference.random_game(seed)
    rng = np.random.default_rng([seed, 3])
    sides = pick(rng, ADVERSARIES[:2]), SGD("sgd", lr=0.1, steps=2), pick(rng, DYNAMICS)
    columns = ["utility", "accuracy", "robust_accuracy", "weight_change"]
    first = play(LinearGame(X, y, **game), *sides, rounds=3).to_frame()
    for rows, labels, options, _ in itertools.islice(rewritings(X, y, game, rng), 3):
        frame = play(LinearGame(rows, labels, **options), *sides, rounds=3).to_frame()
        np.testing.assert_allclose(frame[columns], first[columns], atol=1e-9)
        np.testing.assert_allclose(frame["gap"], first["gap"], atol=1e-5)


@pytest.mark.parametrize("shape", [(2, 1), (2, 20_000), (30_000, 1), (3, 3)], ids=str)
@pytest.mark.parametrize("lam", [1e-9, 1e9])
def test_copies_of_two_opposite_rows_have_the_closed_form_value(shape, lam):
    y = np.resize([1, -1], shape[0])
    game = LinearGame(np.outer(y, np.ones(shape[1])), y, 0.25, lam, intercept=False)
    pull = 0.75**2 * shape[1]
    value = lam / (2 * pull) if lam < pull else 1 - pull / (2 * lam)
    found = game.solve()
    assert found.value - found.gap <= value * (1 + 1e-9)
    assert value * (1 - 1e-9) <= found.value <= value * (1 + 1e-6)


def exact_gap(A, B, x, y):
    """The gap in rational arithmetic."""
    A, B, x, y = map(np.vectorize(Fraction, [object]), (A, B, x, y))
    x, y = x / x.sum(), y / y.sum()
    return float((A @ y).max() - x @ A @ y + (x @ B).max() - x @ B @ y)


def random_payoffs(rng):
    shape = pick(rng, [(1, 1), (1, 6), (7, 1), (3, 3), (2, 40), (15, 12)])
    A, B = rng.normal(size=(2, *shape)).round(pick(rng, [0, 9])) + pick(rng, [0, 0, 1e6, -1e14])
    unit = pick(rng, [1e-140, 1e-9, 1, 1e9, 1e130])
    return A * unit, B * unit


@pytest.mark.parametrize("seed", range(60))
def test_matrix_play_is_legal_and_its_gap_is_the_true_one(seed):
    rng = np.random.default_rng(seed)
    A, B = random_payoffs(rng)
    B, rounds = pick(rng, [-A, B]), []
    sides = pick(rng, LEARNERS), pick(rng, LEARNERS), pick(rng, DYNAMICS)
    result = play(MatrixGame(A, B), *sides, rounds=20, seed=seed, callbacks=[rounds.append])
    for profile in *rounds, result.average:
        for move in profile.adversary, profile.defender:
            assert move.min() >= 0 and move.sum() == pytest.approx(1, abs=1e-12)
    for profile in rounds[5].outcome, result.last, result.average:
        true = exact_gap(A, B, profile.adversary, profile.defender)
        assert profile.gap >= 0
        assert abs(profile.gap - true) <= 1e-13 * (np.ptp(A) + np.ptp(B))


@pytest.mark.parametrize("seed", range(30))
def test_a_matrix_value_does_not_depend_on_order_doubling_or_sides(seed):
    rng = np.random.default_rng(seed)
    A, _ = random_payoffs(rng)
    value, slack = MatrixGame(A).solve().value, 1e-8 * np.ptp(A) + 1e-14 * np.abs(A).max()
    shuffled = rng.permutation(rng.permutation(A), axis=1)
    for table, sign in (A, 1), (shuffled, 1), (np.tile(A, (2, 2)), 1), (-A.T, -1):
        found = MatrixGame(table).solve()
        assert exact_gap(table, -table, found.adversary, found.defender) <= 1e-8 * np.ptp(A)
        assert abs(sign * found.value - value) <= slack


@pytest.mark.parametrize("offset", [1e14, -1e14])
@pytest.mark.parametrize("belief", ["mean", "mixture"])
def test_a_constant_added_to_the_payoffs_changes_only_the_utility(offset, belief):
    A, sides = np.array([[1, -1], [-1, 0.5]]), (BestResponse(), BestResponse())
    plain, moved = (
        play(MatrixGame(A + c), *sides, FictitiousPlay(belief), rounds=300) for c in (0, offset)
    )
    assert moved.verdict.kind == "undecided"
    joint = np.outer(plain.average.adversary, plain.average.defender)
    assert MatrixGame(A + offset).correlated_gap(joint) == pytest.approx(plain.average.gap)
    frame = moved.to_frame()
    # These two hold the constant itself, and so have only its digits.
    rounded = [frame.pop("worst_case_loss") - offset, frame.pop("defender_excess")]
    wanted = plain.to_frame()
    np.testing.assert_allclose(
        rounded, [wanted.pop(x.name) for x in rounded], atol=np.spacing(1e14)
    )
    frame["utility"] -= offset
    np.testing.assert_allclose(frame, wanted, atol=1e-12)


@pytest.mark.parametrize("dynamics", DYNAMICS[:4], ids=repr)
@pytest.mark.parametrize("learner", [BestResponse(), RegretMatchingPlus()], ids=repr)
def test_forbidden_actions_do_not_make_a_gap_pass_for_convergence(dynamics, learner):
    pennies = [[1, -1], [-1, 0.5]]
    game = MatrixGame(np.vstack([pennies, np.outer([1, 2, 3], [-1e6, -1e6])]))
    result = play(game, learner, BestResponse(), dynamics, rounds=30)
    assert result.outcome.gap > 1e-2 and result.verdict.kind != "converged"
    assert game.solve().value == pytest.approx(-1 / 7)
