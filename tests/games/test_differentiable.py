"""DifferentiableGame against closed forms, hand-written loops and CVXPY."""

import copy
import math

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch import nn

from gamekit import (
    ADVERSARY,
    DEFENDER,
    AlternatingBestResponse,
    Ball,
    Box,
    Extragradient,
    FictitiousPlay,
    IllegalMove,
    Mixture,
    NoRegret,
    Role,
    Simplex,
    Unsupported,
    check_player,
    load,
    play,
    play_many,
    resume,
)
from games import DifferentiableGame, MatrixGame, bilinear, cournot
from players import (
    SGD,
    BestResponse,
    Fixed,
    FollowPerturbedLeader,
    FollowRegularisedLeader,
    Hedge,
    OnlineGradientDescent,
    OptimisticGradientDescent,
)

GD = OnlineGradientDescent
LAST, IN_TURN = NoRegret(outcome="last"), NoRegret(second="defender", outcome="last")
A = np.random.default_rng(0).normal(size=(3, 3))
TABLE, THIRDS, UNIT = torch.tensor(A), [1 / 3] * 3, Box(-1, 1)


def saddle(x, y):
    """Strongly concave in x, and strongly convex in y."""
    return x @ TABLE @ y - (x - 1).square().sum() / 2 + (y + 0.5).square().sum() / 2


def bounded(f=saddle, space=UNIT, start=THIRDS):
    return DifferentiableGame(f, start, start, x_space=space, y_space=space, convex_concave=True)


def path(result):
    return np.hstack([result.trajectory(role) for role in Role])


def standing(game):
    """The verdict on the openings."""
    return play(game, *(Fixed(game.opening(role)) for role in Role), LAST, rounds=2).verdict


def networks(*layers):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return [nn.Sequential(nn.Linear(2, 3), *layers, nn.Linear(3, 1)).double() for _ in Role]


ROWS = torch.tensor(np.random.default_rng(1).normal(size=(6, 2)))


def critic(first, second):
    return (first(ROWS) * (second(ROWS) - ROWS[:, :1]) - first(ROWS).square()).mean()


# Play


@pytest.mark.parametrize(
    ("dynamics", "rates", "step", "kind"),
    [
        (LAST, (0.3, 0.3), [[1, 0.3], [-0.3, 1]], "diverged"),
        (LAST, (0.5, 0.1), [[1, 0.5], [-0.1, 1]], "diverged"),
        (IN_TURN, (0.3, 0.3), [[1, 0.3], [-0.3, 0.91]], "oscillating"),
        (Extragradient(), (0.3, 0.3), [[0.91, 0.3], [-0.3, 0.91]], "stationary"),
    ],
)
def test_play_on_xy_is_a_power_of_a_matrix(dynamics, rates, step, kind):
    result = play(bilinear(1, 2), *map(GD, rates), dynamics, rounds=300, record=True)
    exact = np.array([np.linalg.matrix_power(step, t) @ [1, 2] for t in range(300)])
    np.testing.assert_allclose(path(result), exact, rtol=1e-8, atol=1e-12)
    np.testing.assert_allclose(result.to_frame().gradient_norm, np.hypot(*exact.T))
    assert result.verdict.kind == kind


@pytest.mark.parametrize(
    "player",
    [GD(), OptimisticGradientDescent(), FollowRegularisedLeader(), SGD("sgd", 0.1, steps=1)],
    ids=repr,
)
def test_every_gradient_learner_finds_the_saddle(player):
    game = DifferentiableGame(saddle, np.zeros(3), torch.zeros(3, dtype=torch.float64))
    system = np.block([[-np.eye(3), A], [A.T, np.eye(3)]])
    last = play(game, player, player, LAST, rounds=300).last
    exact = np.linalg.solve(system, [-1, -1, -1, -0.5, -0.5, -0.5])
    np.testing.assert_allclose(np.r_[last.adversary, last.defender], exact, atol=1e-3)


@pytest.mark.parametrize(("player", "role"), [(FollowPerturbedLeader(), 1), (SGD(steps=1), 0)])
def test_players_keep_the_contract(player, role):
    game = DifferentiableGame(torch.mul, -0.5, -1, x_space=Box(-1, 0), y_space=Ball())
    check_player(player, game, role=Role(role), rounds=2)


@pytest.mark.parametrize("name", ["Adam", "RMSprop"])
def test_sgd_on_modules_is_a_torch_loop(name):
    first, second = networks(nn.Tanh())
    second[0].bias.requires_grad_(False)
    game, player = DifferentiableGame(critic, first, second), SGD(name.lower(), 0.02, steps=2)
    result = play(game, player, player, AlternatingBestResponse(), rounds=5)
    optimisers = [getattr(torch.optim, name)(m.parameters(), 0.02) for m in (first, second)]
    for optimiser, sign in [*[(optimisers[0], -1)] * 2, *[(optimisers[1], 1)] * 2] * 5:
        optimiser.zero_grad()
        (sign * critic(first, second)).backward()
        optimiser.step()
    for role, move, own in (0, result.last.adversary, first), (1, result.last.defender, second):
        torch.testing.assert_close(game.unflatten(role, move).state_dict(), own.state_dict())
        np.testing.assert_allclose(game.admit(role, own), move)


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_sgd_stays_in_its_set(optimizer):
    game = DifferentiableGame(lambda x, y: x + y, 0, 0, x_space=UNIT, y_space=Box(-2, math.inf))
    result = play(game, SGD(optimizer, 0.5), SGD(optimizer, 0.5), LAST, rounds=5)
    assert [*result.last.adversary, *result.last.defender] == [1, -2]
    assert str(result.verdict) == "stationary (gradient norm 0); a local equilibrium"


def test_on_simplices_it_is_the_matrix_game():
    learners = Hedge(0.3, opening=[0.5, 0.3, 0.2]), Hedge(0.3)
    ours, theirs = (
        play(game, *learners, Extragradient(outcome="average"), rounds=30).to_frame()
        for game in (bounded(lambda x, y: x @ TABLE @ y, Simplex()), MatrixGame(A))
    )
    for name in "utility", "gap", "adversary_gain", "defender_regret", "worst_case_loss":
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-12)


@pytest.mark.parametrize(("costs", "exact"), [((1, 2), (10 / 3, 7 / 3)), ((1, 8), (4.5, 0))])
def test_cournot(costs, exact):
    game, best = cournot(10, costs), BestResponse()
    for match in (GD(0.3), GD(0.3), LAST), (best, best, AlternatingBestResponse()):
        result = play(game, *match, rounds=50)
        np.testing.assert_allclose([*result.last.adversary, *result.last.defender], exact, 0, 1e-3)
        assert result.verdict.kind == "converged"


def test_a_penalty_on_a_gradient_and_batch_statistics():
    def penalised(first, second):
        rows = ROWS.clone().requires_grad_()
        (slope,) = torch.autograd.grad(first(rows).tanh().sum(), rows, create_graph=True)
        return critic(first, second) - slope.square().mean()

    first, second = (copy.deepcopy(one) for one in networks(nn.BatchNorm1d(3)))
    game = DifferentiableGame(penalised, first, second)
    with torch.inference_mode():
        found = game.gradient(ADVERSARY, *map(game.opening, Role))
    assert not first[1].num_batches_tracked
    exact = torch.autograd.grad(-penalised(first, second), list(first.parameters()))
    np.testing.assert_allclose(found, nn.utils.parameters_to_vector(exact), atol=1e-12)


def test_plain_numbers_take_the_precision_that_the_function_needs():
    game = DifferentiableGame(lambda x, y: x @ TABLE.float() @ y, [1, 0, 0], np.ones(3))
    np.testing.assert_allclose(game.gradient(DEFENDER, THIRDS, [1, 0, 0]), A[0], rtol=1e-6)
    assert game.unflatten(DEFENDER, THIRDS).dtype == torch.float32


def test_on_a_card(device):
    table = TABLE.to(device)

    def f(x, y):
        return x @ table @ y(table).ravel()

    start = torch.ones(3, dtype=torch.float64)
    module = nn.Linear(3, 1).double()
    there = DifferentiableGame(f, start.to(device), copy.deepcopy(module).to(device))
    here = DifferentiableGame(lambda x, y: x @ TABLE @ y(TABLE).ravel(), start, module)
    ours, theirs = (play(g, GD(0.1), SGD(), LAST, rounds=3, record=True) for g in (there, here))
    np.testing.assert_allclose(path(ours), path(theirs))
    assert there.unflatten(ADVERSARY, ours.last.adversary).device.type == torch.device(device).type


# Verdicts


@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    ("f", "x0", "space", "local"),
    [
        (lambda x: -x @ x, [0, 0], None, True),
        (lambda x: -x @ x + 1e12, [1e-7, 0], None, True),
        (lambda x: x @ x, [0, 0], None, False),
        (lambda x: 1e-3 * x[0] ** 2 - 1e3 * x[1] ** 2, [0, 0], None, False),
        (lambda x: x**3, 0, None, False),
        (lambda x: x**4, 0, None, False),
        (lambda x: -(x**4), 0, None, True),
        (lambda x: x**2, 1, UNIT, True),  # The bound stops it.
        (lambda x: x[0] * x[1], [0, 0], Box(0, 1), False),
        (lambda x: -x[0] * x[1], [0, 0], Box(0, 1), True),  # It gains only outside the box.
        (lambda x: x[0] + 0.4 * x[1] ** 2, [1, 0], Ball(), True),  # The ball curves more.
        (lambda x: x[0] + 0.6 * x[1] ** 2, [1, 0], Ball(), False),
        (lambda x: x @ x, THIRDS, Simplex(), False),
        (lambda x: x @ x, [0, 1, 0], Simplex(), True),
        (lambda x: -x @ x, [0.01, 0], None, None),
        (lambda x: x, 1e20, None, None),
        (lambda x: x, 0, UNIT, None),
        (lambda x: x[0] - 1e6 * x[1] ** 2, [0, 0], None, None),
    ],
)
def test_stationary_points(f, x0, space, local, size):
    verdict = standing(DifferentiableGame(lambda x, y: size * (f(x) + y**2), x0, 0, x_space=space))
    assert verdict.local_equilibrium is local
    assert verdict.kind == ("undecided" if local is None else "stationary")


def test_the_defender_is_judged_by_its_own_payoff():
    f = lambda x, y: -(x**2) + y**2  # noqa: E731
    assert standing(DifferentiableGame(f, 0, 0)).local_equilibrium
    assert str(standing(DifferentiableGame((f, f), 0, 0))).endswith("; not a local equilibrium")


def test_a_large_float32_saddle_is_found_out():
    signs = torch.ones(300).index_fill(0, torch.tensor([7]), -1)
    for weights, local in (signs, False), (signs.abs(), True):
        game = DifferentiableGame(lambda x, y, w=weights: y @ (w * y) - x**2, 0, torch.zeros(300))
        assert standing(game).local_equilibrium is local


def test_a_run_that_overflows_spoils_no_other():
    rates = [1e3, *np.linspace(0.3, 0.9, 8)]
    with np.errstate(all="ignore"):
        found = play_many(bilinear(), map(GD, rates), map(GD, rates), Extragradient(), rounds=300)
        assert [verdict.kind for verdict in found.verdicts] == ["diverged"] + ["stationary"] * 8
        assert found[0].verdict.kind == "diverged"


# The gap


@pytest.mark.parametrize(
    ("space", "inside"),
    [
        (Box(0, 0.5), lambda x: [x >= 0, x <= 0.5]),
        (Ball(0.7, 0.2), lambda x: [cp.norm(x - 0.2) <= 0.7]),
        (Simplex(), lambda x: [x >= 0, cp.sum(x) == 1]),
    ],
)
def test_the_gap_is_that_of_cvxpy_and_never_below_it(space, inside):
    def exact(x, y):
        z = cp.Variable(3)
        most = cp.Problem(cp.Maximize(z @ A @ y - cp.sum_squares(z - 1) / 2), inside(z)).solve()
        least = cp.Problem(cp.Minimize(x @ A @ z + cp.sum_squares(z + 0.5) / 2), inside(z)).solve()
        return most + np.square(y + 0.5).sum() / 2 - least + np.square(x - 1).sum() / 2

    result = play(bounded(space=space), GD(0.1), GD(0.1), LAST, rounds=3, record=True)
    gaps = [exact(moves[:3], moves[3:]) for moves in path(result)]
    assert (result.to_frame().gap >= np.array(gaps) - 1e-6).all()
    assert result.verdict.gap == pytest.approx(gaps[-1], abs=1e-6)
    assert result.verdict.certified


def test_the_gap_with_an_entropy_whose_gradient_is_infinite_on_the_boundary():
    game = bounded(lambda x, y: x @ TABLE @ y - x @ x.log() + y @ y.log(), Simplex())
    exact = np.log(np.exp(A @ THIRDS).sum() * np.exp(-(THIRDS @ A)).sum() / 9)
    assert game.gap(THIRDS, THIRDS) == pytest.approx(exact, rel=1e-6)


def test_a_mixture_is_not_its_mean():
    game = bounded(lambda x, y: y**2 - x**2, start=0)
    assert game.gains(Mixture([-1, 1], [1, 1]), 0.5) == pytest.approx((1, 0.25))
    result = play(game, BestResponse(), BestResponse(), FictitiousPlay("mixture"), rounds=3)
    assert result.verdict.kind == "converged"


def test_a_false_declaration_certifies_nothing():
    verdict = standing(bounded(lambda x, y: x**2 + y**2, start=0))
    assert (verdict.kind, verdict.certified) == ("stationary", False)
    assert not standing(bounded(lambda x, y: x**4 - x**2 / 2 + y**2, start=0)).certified


@pytest.mark.parametrize("hidden", [torch.Tensor.detach, torch.round, lambda x: x.new(x.tolist())])
def test_a_gain_that_autograd_cannot_see_is_not_certified_away(hidden):
    boxes = {"x_space": Box(-1, 1), "y_space": Box(-1, 1), "convex_concave": True}
    game = DifferentiableGame(lambda x, y: hidden(x).sum() + y**2, [0.499], 0.0, **boxes)
    verdict = play(game, GD(), GD(), LAST, rounds=2).verdict
    assert (verdict.certified, verdict.local_equilibrium) == (False, False)


@pytest.mark.parametrize(("slope", "kind"), [(1, "undecided"), (0, "stationary")])
def test_the_steep_sides_of_a_valley_do_not_hide_its_slope(slope, kind):
    game = DifferentiableGame(lambda x, y: slope * x.sum() - 1e5 * x.diff() ** 2 + y**2, [1, 2], 0)
    assert play(game, GD(rate=1e-6), GD(), LAST, rounds=100).verdict.kind == kind


def test_short_steps_towards_a_distant_equilibrium_do_not_diverge():
    game = DifferentiableGame(lambda x, y: (y - 2) ** 2 - (x - 3) ** 2, 0, 0)
    assert play(game, GD(rate=1e-4), GD(rate=1e-4), LAST).verdict.kind == "undecided"


def test_a_verdict_is_that_of_the_function_as_it_was_in_play():
    signs = [-1]
    result = play(DifferentiableGame(lambda x, y: signs[0] * x**2 + y**2, 0, 0), GD(), GD(), LAST)
    signs[0] = 1
    assert result.verdict.local_equilibrium


def test_rounding_hides_no_gap():
    game = bounded(lambda x, y: x * y + 1e9, start=torch.tensor(0.5))
    assert game.gap(0.5, 0.5) == pytest.approx(1)


# Many at once

STARTS = np.random.default_rng(2).uniform(0.1, 0.5, (8, 3))


def branching(x, y):
    return saddle(x, y) if x.sum() > 1 else 2 * saddle(x, y)


def noisy(x, y):
    return saddle(x, y) + torch.randn(()) * x.sum() + np.random.normal() * y.sum()  # noqa: NPY002


def twins():
    first, second = networks(nn.Tanh())
    for start in STARTS:
        first[0].bias.data = torch.tensor(start)
        yield DifferentiableGame(critic, first, second)


MANY = {
    "openings": lambda: (bilinear(), [GD(0.2, opening=x) for x, *_ in STARTS], GD(), LAST),
    "games": lambda: ([bilinear(*x[:2]) for x in STARTS], GD(), GD(), Extragradient()),
    "sgd": lambda: ([bilinear(*x[:2]) for x in STARTS], SGD(), SGD("sgd"), IN_TURN),
    "ball": lambda: ([bounded(space=Ball(), start=x) for x in STARTS], GD(), GD(), NoRegret()),
    "general": lambda: (cournot(), [GD(x) for x, *_ in STARTS], BestResponse(), NoRegret()),
    "modules": lambda: (list(twins()), GD(0.1), SGD(), LAST),
    "branching": lambda: ([bounded(branching, start=x) for x in STARTS], GD(), GD(), LAST),
    "noisy": lambda: ([DifferentiableGame(noisy, x, x) for x in STARTS], GD(), GD(), LAST),
}


@pytest.mark.parametrize("name", MANY)
def test_many_runs_are_single_runs_and_resume(name):
    parts = MANY[name]()
    results = play_many(*parts, rounds=5, seeds=range(8), record=True)
    for run in 1, 7:
        match = [part[run] if isinstance(part, list) else part for part in parts]
        alone, longer = (play(*match, rounds=n, seed=run, record=True) for n in (5, 7))
        for ours, theirs in (results[run], alone), (resume(results[run], rounds=2), longer):
            np.testing.assert_allclose(path(ours), path(theirs), atol=1e-7)
            np.testing.assert_allclose(ours.to_frame(), theirs.to_frame(), atol=1e-6)
            assert ours.last.adversary.shape == theirs.last.adversary.shape
        assert str(results.verdicts[run]) == str(alone.verdict)


def test_a_stack_calls_the_function_once_for_all_runs():
    calls = []

    def f(x, y):
        calls.append(1)
        return x * y

    play_many([DifferentiableGame(f, x, 1) for x in range(100)], GD(0.1), GD(0.1), LAST, rounds=20)
    assert len(calls) < 30


def test_modules_that_differ_in_more_than_weights_are_not_stacked():
    games = [DifferentiableGame(critic, *networks(nn.LeakyReLU(s))) for s in STARTS[:, 0]]
    found = play_many(games, GD(), GD(), LAST, rounds=1).column("utility")[:, 0]
    np.testing.assert_allclose(found, [game.utility(*map(game.opening, Role)) for game in games])


# Random functions, and saving


def test_a_random_function_follows_the_seed_alone():
    game = DifferentiableGame(lambda x, y: torch.randn(()) * x + y, 0, 0)
    before = torch.get_rng_state()
    first, again, other = (
        path(play(game, GD(1), GD(1), LAST, rounds=9, seed=seed, measure_every=every, record=True))
        for seed, every in ((0, 1), (0, 9), (1, 1))
    )
    assert torch.get_rng_state().equal(before)
    assert first[-1, 0] == again[-1, 0] != other[-1, 0]
    assert len(set(np.diff(first[:, 0]).round(6))) == 8


@pytest.mark.parametrize(
    ("make", "player"),
    [
        (cournot, GD()),
        (lambda: DifferentiableGame(noisy, THIRDS, THIRDS), OptimisticGradientDescent()),
        (lambda: DifferentiableGame(critic, *networks(nn.Dropout())), SGD("rmsprop", steps=1)),
    ],
)
def test_a_saved_run_resumes_exactly(make, player, tmp_path):
    match = player, player, Extragradient()
    play(make(), *match, rounds=3, record=True).save(tmp_path / "run.zip")
    resumed = resume(load(tmp_path / "run.zip", make()), rounds=3)
    np.testing.assert_array_equal(path(resumed), path(play(make(), *match, rounds=6, record=True)))


def test_a_changed_function_is_noticed_and_a_rewritten_one_is_not(tmp_path):
    file = tmp_path / "run.zip"
    # It ends at the origin, where all these functions are zero.
    play(bilinear(), GD(0.5), GD(0.5), Extragradient(), rounds=300).save(file)
    assert load(file, DifferentiableGame(lambda a, b: b * a, 1.0, 1.0)).verdict.local_equilibrium
    for other in lambda x, y: 1.001 * x * y, lambda x, y: x * y + (x - 2).relu():
        with pytest.raises(ValueError, match=r"another game.*payoff function"):
            load(file, DifferentiableGame(other, 1.0, 1.0))
    with pytest.raises(ValueError, match="x_space"):
        load(file, DifferentiableGame(lambda x, y: x * y, 1.0, 1.0, x_space=UNIT))


# Bad input


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"f": "x * y"}, "f must be a function"),
        ({"f": lambda x, y: x * y}, r"one number, not shape \(3,\)"),
        ({"f": lambda x, y: None}, "one number, not None"),
        ({"f": lambda x, y: (x @ y).item()}, "no gradient"),
        ({"f": lambda x, y: (-x @ y).log()}, "is NaN"),
        ({"x0": "one"}, "x0 must be real numbers"),
        ({"x0": []}, "x0 holds no numbers"),
        ({"y0": [0, math.nan, 0]}, "must be finite"),
        ({"y0": nn.ReLU()}, "y0 needs parameters"),
        ({"x_space": (0, 1)}, "x_space must be a Box"),
        ({"x_space": Box([0, 0], [1, 1])}, r"x_space has shape \(2,\), not \(3,\)"),
        ({"y_space": Ball(0.1)}, "defender's move lies outside its Ball"),
        ({"convex_concave": True, "x_space": UNIT}, "needs a bounded"),
    ],
)
def test_bad_games(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        standing(DifferentiableGame(**{"f": saddle, "x0": THIRDS, "y0": THIRDS} | given))


def test_players_that_cannot_play():
    for player in BestResponse(), Hedge(), FollowPerturbedLeader(), SGD(batch_size=8):
        with pytest.raises(Unsupported, match=type(player).__name__):
            play(bilinear(), player, GD(), LAST)
    with pytest.raises(Unsupported, match="needs a gap"):
        play(bilinear(), GD(), GD(), LAST, stop_at_gap=0.1)
    with pytest.raises(IllegalMove, match="outside its Box, by 1"):
        play(cournot(), GD(), GD(opening=11), LAST)


def test_a_subclass_has_its_own_gradient_in_any_play():
    class Clipped(DifferentiableGame):
        def gradient(self, role, move, opponent):
            return super().gradient(role, move, opponent).clip(-1, 1)

    game = Clipped(lambda x, y: 5 * (x + y), 0, 0)
    results = play_many(game, GD(1), GD(1), LAST, rounds=3, seeds=range(8), record=True)
    assert results.trajectory(DEFENDER)[:, -1].tolist() == [[-2]] * 8
