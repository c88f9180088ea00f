import numpy as np
import pytest

from gamekit import (
    ADVERSARY,
    DEFENDER,
    Adversary,
    FictitiousPlay,
    NoRegret,
    Unsupported,
    load,
    play,
    respond,
    resume,
    stream,
)
from games import LinearGame, MatrixGame, random_zero_sum
from players import (
    BestResponse,
    ExactSVM,
    Fixed,
    FollowPerturbedLeader,
    FollowRegularisedLeader,
    Hedge,
    Nash,
    OnlineGradientDescent,
    OptimisticGradientDescent,
    OptimisticHedge,
    RegretMatching,
    RegretMatchingPlus,
    SmoothedBestResponse,
    WorstCase,
)

N, T = 4, 2000
LOG = np.log(N)
#: Each learner's bound on its total regret, given the (T, N) losses that it met.
BOUNDS = {
    OnlineGradientDescent: lambda g: 2 * length(g),
    OptimisticGradientDescent: lambda g: 4 * length(np.diff(g, axis=0, prepend=0)),
    FollowRegularisedLeader: lambda g: 2 * np.sqrt(2) * length(g),
    FollowPerturbedLeader: lambda g: 2 * np.sqrt(2 * LOG) * ranges(g),  # In expectation.
    Hedge: lambda g: np.sqrt(LOG) * ranges(g) + np.ptp(g),
    OptimisticHedge: lambda g: np.sqrt(LOG) * ranges(np.diff(g, axis=0, prepend=0)) + 2 * np.ptp(g),
    RegretMatching: lambda g: np.sqrt(N) * ranges(g),
    RegretMatchingPlus: lambda g: np.sqrt(N) * ranges(g),
    SmoothedBestResponse: lambda g: np.sqrt(T) * (LOG + 1 / 4) + 1,
}
#: Each gives the action to punish in round t, from the learner's current move.
HOSTILE = {
    "chases": lambda t, x, rng: x.argmax(),
    "rotates": lambda t, x, rng: t % N,
    "switches": lambda t, x, rng: (t % (N - 1) + (t > T // 3)) % N,
    "doubles": lambda t, x, rng: t.bit_length() % N,
    "gambles": lambda t, x, rng: rng.integers(N),
    "insists": lambda t, x, rng: 0,
}


def length(losses):
    return np.linalg.norm(losses - losses.mean(1, keepdims=True))


def ranges(losses):
    return np.linalg.norm(np.ptp(losses, axis=1))


def protocol(learner, **options):
    return (FictitiousPlay if learner is SmoothedBestResponse else NoRegret)(**options)


def regret(learner, rule, dynamics, sizes=(1.0,)):
    """The defender's regret when the adversary sees each move and then picks its losses."""
    table, faced = np.vstack([size * np.eye(N) for size in sizes]), []

    class Hostile(Adversary):
        def move(self, view):
            stage = (view.round - 1) * len(sizes) // T
            return N * stage + int(rule(view.round, faced[-1], view.rng))

    class Seen(learner):
        def move(self, view):
            faced.append(np.array(super().move(view)))
            return faced[-1]

    rounds = stream(MatrixGame(table), Hostile(), Seen(), dynamics, rounds=T)
    losses = np.array([latest.adversary for latest in rounds]) @ table
    return (losses * faced).sum() - losses.sum(0).min(), losses


@pytest.mark.parametrize("rule", HOSTILE)
@pytest.mark.parametrize("learner", BOUNDS)
def test_regret_stays_under_the_bound(learner, rule):
    if learner is FollowPerturbedLeader and rule == "chases":
        rule = "doubles"  # Nothing random is safe from an opponent who sees the draw.
    measured, losses = regret(learner, HOSTILE[rule], protocol(learner, second="adversary"))
    assert measured <= BOUNDS[learner](losses) < T / 7


@pytest.mark.parametrize("sizes", [(1e-6, 1.0, 1e6), (1e6, 1.0)])
@pytest.mark.parametrize("learner", list(BOUNDS)[:-1])
def test_the_bound_holds_when_the_size_of_the_losses_jumps(learner, sizes):
    rule = HOSTILE["switches" if learner is FollowPerturbedLeader else "chases"]
    measured, losses = regret(learner, rule, NoRegret(second="adversary"), sizes)
    assert measured <= BOUNDS[learner](losses)


def test_following_the_leader_has_linear_regret_on_the_same_test():
    measured, _ = regret(BestResponse, HOSTILE["chases"], FictitiousPlay(second="adversary"))
    assert measured > T / 2


@pytest.mark.parametrize("learner", BOUNDS)
def test_play_does_not_depend_on_the_scale_or_offset_of_the_payoffs(learner):
    def moves(A):
        rounds = stream(MatrixGame(A), learner(), learner(), protocol(learner), rounds=25)
        return [np.r_[latest.adversary, latest.defender] for latest in rounds]

    A = random_zero_sum(4, 5).A
    for other in 1e-9 * A, 1e9 * A, A + 1000:
        np.testing.assert_allclose(moves(other), moves(A), atol=1e-6)


@pytest.mark.parametrize("A", [[[0]], np.zeros((2, 3)), [[1, 2, 3]], random_zero_sum(5, 7).A])
@pytest.mark.parametrize("learner", BOUNDS)
def test_self_play_approaches_an_equilibrium(learner, A):
    result = play(MatrixGame(A), learner(), learner(), protocol(learner), rounds=1500)
    assert result.average.gap < 0.08


def second_move(learner, losses):
    game = MatrixGame([losses])
    return play(game, Fixed(0), learner, NoRegret(), rounds=2).last.defender


@pytest.mark.parametrize(
    ("learner", "expected"),
    [
        (Hedge(rate=1), [0.7311, 0.2689]),
        (Hedge(rate=1e4), [1, 0]),
        (Hedge(rate=1, opening=[0, 1]), [0, 1]),
        (OptimisticHedge(rate=0.5), [0.7311, 0.2689]),
        (SmoothedBestResponse(temperature=1), [0.7311, 0.2689]),
        (OnlineGradientDescent(rate=0.2), [0.6, 0.4]),
        (OptimisticGradientDescent(rate=0.2), [0.7, 0.3]),
        (FollowRegularisedLeader(rate=0.2), [0.6, 0.4]),
        (RegretMatching(), [1, 0]),
    ],
    ids=repr,
)
def test_one_step_by_hand(learner, expected):
    assert second_move(learner, [1000, 1001]) == pytest.approx(expected, abs=5e-5)


def test_regret_matching_plus_with_alternation_is_fast():
    learner, dynamics = RegretMatchingPlus(), NoRegret(second="defender", recency=2)
    result = play(random_zero_sum(500, 500), learner, learner, dynamics, rounds=500)
    assert result.average.gap < 1e-4


def test_tie_rules():
    game = MatrixGame([[1, 0.3, 0.1 + 0.2, 0.3]])

    def answer(tie, seed=0):
        return respond(game, BestResponse(tie), 0, role=DEFENDER, seed=seed)

    class FromLast(BestResponse):
        def start(self, view):
            return 3

    assert answer("first").argmax() == 1
    assert answer("keep").argmax() == 1
    assert respond(game, FromLast("keep"), 0, role=DEFENDER).argmax() == 3
    assert answer("uniform") == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3])
    assert {answer("random", seed).argmax() for seed in range(20)} == {1, 2, 3}


def test_nash_plays_either_side():
    game = MatrixGame([[3, -1, 2], [-2, 1, 2]])
    assert respond(game, Nash(), 0, role=ADVERSARY) == pytest.approx([3 / 7, 4 / 7])
    assert respond(game, Nash(), 0, role=DEFENDER) == pytest.approx([2 / 7, 5 / 7, 0])


@pytest.fixture(scope="module", params=[{}, {"norm": 2, "loss": "logistic"}, {"norm": 1}])
def linear(request):
    y = np.resize([1, -1, 1], 60)
    X = np.random.default_rng(0).normal(size=(60, 4)) + np.outer(y, [1, 0.2, 0.1, 0])
    return LinearGame(X, y, eps=0.3, lam=0.1, **request.param)


@pytest.mark.parametrize("learner", list(BOUNDS)[:3])
def test_gradient_learners_take_either_side_of_the_linear_game(linear, learner):
    options = {"rounds": 1000, "measure_every": 1000}
    defending = play(linear, WorstCase(), learner(), NoRegret(second="adversary"), **options)
    assert linear.worst_case_loss(defending.average.defender) < linear.solve().value + 0.02
    options = {"rounds": 60, "measure_every": 60}
    attacking = play(linear, learner(), ExactSVM(), NoRegret(second="defender"), **options)
    assert attacking.average.gap < 0.02


def test_a_saved_run_of_learners_resumes_exactly(linear, tmp_path):
    setup = linear, FollowPerturbedLeader(), OptimisticGradientDescent(), NoRegret()
    play(*setup, rounds=3).save(tmp_path / "run")
    assert resume(load(tmp_path / "run", linear), rounds=3).rows == play(*setup, rounds=6).rows


@pytest.mark.parametrize(
    ("defender", "message"),
    [
        (Hedge(), "Hedge needs `actions`"),
        (BestResponse("random"), "tie='random'.* needs `actions`"),
        (FollowPerturbedLeader(), "use FollowRegularisedLeader"),
    ],
)
def test_a_space_that_does_not_suit_is_refused_before_play(linear, defender, message):
    with pytest.raises(Unsupported, match=message):
        stream(linear, WorstCase(), defender, NoRegret())


@pytest.mark.parametrize(
    ("learner", "option"),
    [(Hedge, "rate"), (SmoothedBestResponse, "temperature"), (BestResponse, "tie")],
)
def test_bad_options_are_named(learner, option):
    with pytest.raises(ValueError, match=option):
        learner(**{option: 0})


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**495])
@pytest.mark.parametrize(
    "learner", [Hedge(), OptimisticGradientDescent(), FollowPerturbedLeader()], ids=repr
)
def test_the_tiniest_and_the_largest_payoffs_change_nothing(learner, scale):
    A = np.array([[3, -1, 2], [-2, 1, 2]])
    plain, scaled = (play(MatrixGame(B), learner, learner, NoRegret()) for B in (A, A * scale))
    assert scaled.average.adversary == pytest.approx(plain.average.adversary)
