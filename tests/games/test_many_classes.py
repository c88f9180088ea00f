"""The joint game of three or more classes."""

import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.svm import LinearSVC

import players as p
from gamekit import (
    ADVERSARY,
    DEFENDER,
    AlternatingBestResponse,
    DoubleOracle,
    FictitiousPlay,
    Mixture,
    NoRegret,
    Unsupported,
    check_player,
    load,
    play,
    play_many,
    respond,
    resume,
)
from games import Budget, LinearGame, LinearModel, Shift
from scenarios import Scenario, compare
from tests import threats

X, Y = threats.blobs(30, 3, 3, seed=1)
X = X.clip(-2, 2)
PLAIN = {"eps": 0.2, "lam": 0.05}
KINDS = {
    "plain": PLAIN,
    "round": {**PLAIN, "norm": 2, "intercept": False},
    "bounded": {**PLAIN, "eps": 0.4, "bounds": (-2, 2)},
    "one-sided": {**PLAIN, "eps": Budget(down=[0.5, 0, 0.1], up=0.2, classes=[0, 2])},
    "upwards": {**PLAIN, "eps": Budget(down=0, up=0.6)},
}


@pytest.mark.parametrize("seed", range(12))
def test_both_sides_of_the_equilibrium_agree_with_cvxpy(seed, device):
    X, y, options = threats.random_game(seed, 3 + seed % 3)
    rows = scipy.sparse.csr_array(X) if seed % 2 == 0 and device == "cpu" else X
    game = LinearGame(rows, y, device=device, **options)
    found = game.solve()
    assert found.converged
    assert threats.worst_case(X, y, found.defender, **options) == pytest.approx(found.value)
    assert threats.best_response(X, y, found.adversary, **options) == pytest.approx(found.value)
    assert game.gap(found.adversary, found.defender) < 3e-6 * found.value


def test_without_a_budget_it_is_the_crammer_singer_svm():
    model = LinearGame(X, Y, 0, 0.05, intercept=False).solve(tolerance=1e-10).defender
    theirs = LinearSVC(C=1 / 3, multi_class="crammer_singer", fit_intercept=False, tol=1e-9).fit(
        X, Y
    )
    assert model.weights.numpy(force=True) == pytest.approx(theirs.coef_, abs=1e-4)


def test_softmax_under_attack_is_called_an_upper_bound_and_its_gap_is_true():
    options = {**PLAIN, "loss": "logistic"}
    game = LinearGame(X, Y, **options)
    found = game.solve()
    assert repr(found).startswith("UpperBound(") and not (game.exact or found.converged)
    assert found.value == pytest.approx(threats.minimum(X, Y, **options))
    assert found.bound_gap <= 1e-6 * found.value
    true = threats.true_gap(X, Y, found, **options)
    assert true - 1e-7 <= found.gap <= 1.05 * true
    assert game.replace(eps=0).solve().converged


@pytest.mark.parametrize(
    ("kind", "adversary", "defender", "dynamics"),
    [
        ("plain", p.WorstCase(), p.ExactSVM(), AlternatingBestResponse()),
        ("plain", p.WorstCase(tie="keep"), p.ExactSVM(), FictitiousPlay(belief="mixture")),
        ("plain", p.OnlineGradientDescent(), p.OnlineGradientDescent(), NoRegret()),
        ("plain", p.BestResponse(), p.BestResponse(), DoubleOracle()),
        ("round", p.PGD(3), p.SGD(batch_size=10, init="uniform"), NoRegret()),
        ("round", p.RandomShift(), p.OAT(), FictitiousPlay()),
        ("bounded", p.WorstCase(), p.SGD(), FictitiousPlay()),
        ("bounded", p.PGD(3), p.OAT(p.SGD()), AlternatingBestResponse()),
        ("one-sided", p.MeanShift(), p.SGD(), NoRegret()),
        ("one-sided", p.PGD(3), p.ExactSVM(), FictitiousPlay()),
    ],
    ids=repr,
)
def test_a_match_has_true_figures_and_resumes(
    kind, adversary, defender, dynamics, device, tmp_path
):
    options = KINDS[kind]
    game = LinearGame(X, Y, device=device, **options)
    result = play(game, adversary, defender, dynamics, rounds=4)
    row, last = result.rows[-1], result.last
    assert row["utility"] == pytest.approx(
        threats.utility(X, Y, last.adversary, last.defender, **options)
    )
    assert row["gap"] == pytest.approx(threats.true_gap(X, Y, result.outcome, **options), abs=3e-6)
    play(game, adversary, defender, dynamics, rounds=2).save(tmp_path / "run.zip")
    assert resume(load(tmp_path / "run.zip", game), rounds=2).rows[-1] == pytest.approx(
        row, abs=3e-6
    )


@pytest.mark.parametrize("kind", KINDS)
def test_regrets_bound_the_true_ones_and_the_gap(kind):
    options, rounds = KINDS[kind], []
    game = LinearGame(X, Y, **options)
    result = play(
        game, p.WorstCase(), p.SGD(lr=0.1), NoRegret(), rounds=30, callbacks=[rounds.append]
    )
    faced = np.mean([game.utility(one.adversary, one.defender) for one in rounds])
    attacks = Mixture([one.adversary for one in rounds], np.ones(30))
    row = result.rows[-1]
    assert faced - threats.best_response(X, Y, attacks, **options) <= row["defender_regret"] + 1e-7
    assert row["gap"] <= row["adversary_regret"] + row["defender_regret"] + 1e-6 < 0.5


@pytest.mark.parametrize("kind", KINDS)
def test_the_worst_case_attains_the_certificate_and_pgd_comes_close(kind):
    game = LinearGame(X, Y, **KINDS[kind])
    model = game.admit(DEFENDER, LinearSVC().fit(X, Y).coef_)
    worst, pgd = (respond(game, player, model) for player in (p.WorstCase(), p.PGD(restarts=3)))
    loss, clean = game.worst_case_loss(model), game.utility(game.opening(ADVERSARY), model)
    assert game.utility(worst, model) == pytest.approx(loss)
    assert loss - 0.05 * (loss - clean) <= game.utility(pgd, model) <= loss + 1e-12
    right = model.predict(worst.apply(X, Y)) == Y
    assert (
        game.evaluate(model)["robust_accuracy"] == right.mean() < game.evaluate(model)["accuracy"]
    )
    assert game.class_report(model)["certified_recall"].tolist() == [
        right[c == Y].mean() for c in range(3)
    ]


def test_the_gradient_in_the_shifts_is_that_of_the_utility():
    game, rng = LinearGame(X, Y, loss="logistic", **PLAIN), np.random.default_rng(0)
    u, step = rng.uniform(-0.1, 0.1, (2, 3, 3, 3))
    chances, model = rng.dirichlet(np.ones(3), 30), rng.normal(size=(3, 4))
    rise = (
        np.diff([game.utility(Shift(u + t * step, chances), model) for t in (-1e-6, 1e-6)]) / 2e-6
    )
    gradient = game.gradient(ADVERSARY, Shift(u, chances), model).numpy(force=True)
    assert -np.sum(gradient * step) == pytest.approx(rise[0], rel=1e-5)


def test_rows_draw_their_shifts_by_their_chances():
    u = torch.arange(3.0).view(1, 3, 1).expand(3, 3, 1)
    shift = Shift(u, np.tile([0, 0.25, 0.75], (4000, 1)), classes=("a", "b", "c"))
    moved = shift.apply(np.zeros((4000, 1)), ["a"] * 4000)
    assert set(moved.ravel()) == {-1, -2} and np.mean(moved == -1) == pytest.approx(0.25, abs=0.03)
    with pytest.raises(ValueError, match="rows of its own game"):
        shift.apply(np.zeros((2, 1)), ["a", "b"])


def test_many_matches_are_the_matches_one_by_one():
    games = [LinearGame(X, Y, eps) for eps in (0.1, 0.3)]
    together = play_many(games, p.WorstCase(), p.SGD(), NoRegret(), rounds=3)
    for game, result in zip(games, together, strict=True):
        assert result.rows[-1] == pytest.approx(
            play(game, p.WorstCase(), p.SGD(), NoRegret(), rounds=3).rows[-1]
        )


@pytest.mark.parametrize(
    ("role", "move", "cause"),
    [
        (ADVERSARY, np.full((3, 3, 3), 0.3), "leaves the ball"),
        (ADVERSARY, np.zeros((2, 2, 3)), r"shape \(3, 3, 3\) or \(30, 3\)"),
        (ADVERSARY, Shift(np.zeros((3, 3, 3)), np.ones((30, 3))), "sum to 1"),
        (DEFENDER, np.zeros(3), "3 × 3 weights"),
        (DEFENDER, LinearModel(np.zeros((3, 3)), [0, np.nan, 0]), "intercept is nan"),
    ],
)
def test_an_illegal_move_is_refused(role, move, cause):
    with pytest.raises(ValueError, match=cause):
        LinearGame(X, Y, **PLAIN).admit(role, move)


@pytest.mark.parametrize(
    "player", [p.WorstCase(), p.MeanShift(), p.PGD(2), p.ExactSVM(), p.SGD(), p.OAT()], ids=repr
)
def test_the_players_keep_their_contract(player):
    check_player(player, LinearGame(X, Y, **KINDS["one-sided"]), rounds=3)


def test_what_needs_two_classes_says_so():
    for player in p.AdaptiveShift(), p.MeanShift(means=[0, 0, 0]):
        with pytest.raises(Unsupported, match=type(player).__name__):
            play(LinearGame(X, Y, **PLAIN), player, p.SGD(), NoRegret(), rounds=1)


def test_adversarial_training_cycles_on_all_ten_digits():
    scenario = Scenario.read("all-digits").override({"data.rows": 150})
    found = compare(scenario).table.set_index("method")
    best = found.loc["equilibrium"]
    swinging, others = found.loc["best response"], found.loc[["fictitious play", "OAT"]]
    assert swinging["weight_change"] > 5 * others["weight_change"].max()
    assert swinging["defender_excess"] > 5 * others["defender_excess"].max()
    assert swinging["robust_accuracy"] < best["robust_accuracy"] / 2
    assert (others["robust_accuracy"] > best["robust_accuracy"] - 0.05).all()
