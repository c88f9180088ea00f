"""Each run of `play_many` equals its own `play`, whatever else is in the batch."""

import tracemalloc

import numpy as np
import pytest
import torch
from attrs import frozen

import players as p
from gamekit import (
    AlternatingBestResponse,
    BrokenPlayer,
    Decay,
    DoubleOracle,
    FictitiousPlay,
    IllegalMove,
    NoRegret,
    Player,
    Unsupported,
    check_player,
    load,
    play,
    play_many,
    resume,
)
from gamekit.kernel import cpu
from games import LinearGame, MatrixGame, rock_paper_scissors, shapley

RNG = np.random.default_rng(0)
RUNS = 9
GAMES = {
    "zero-sum": [MatrixGame(A) for A in RNG.normal(size=(RUNS, 3, 4))],
    "general-sum": [MatrixGame(*AB) for AB in RNG.normal(size=(RUNS, 2, 3, 4))],
    "scaled": [MatrixGame(10.0 ** (9 * k - 30) * (k + RNG.random((3, 4)))) for k in range(RUNS)],
    "one game": [MatrixGame(RNG.normal(size=(3, 4)))] * RUNS,
    "many actions": [MatrixGame(A) for A in RNG.normal(size=(RUNS, 3, 30))],
}
LEARNERS = [
    p.BestResponse,
    p.Hedge,
    p.OptimisticHedge,
    p.SmoothedBestResponse,
    p.RegretMatching,
    p.RegretMatchingPlus,
    p.OnlineGradientDescent,
    p.OptimisticGradientDescent,
    p.FollowRegularisedLeader,
    p.FollowPerturbedLeader,
]
DYNAMICS = [
    NoRegret(),
    NoRegret(second="defender", recency=2, outcome="last"),
    FictitiousPlay(),
    FictitiousPlay("mixture", second=None),
    AlternatingBestResponse(),
]


def assert_same(found, alone, scale=1.0):
    assert list(found.rows[-1]) == list(alone.rows[-1])
    np.testing.assert_allclose(found.to_frame(), alone.to_frame(), rtol=1e-8, atol=1e-9 * scale)
    assert (found.verdict.kind, found.verdict.period) == (alone.verdict.kind, alone.verdict.period)


def assert_each_is_its_own_play(*lists, seeds=range(RUNS), device=None, **options):
    results = play_many(*lists, seeds=seeds, device=device, **options)
    columns = [x if isinstance(x, list) else [x] * len(seeds) for x in lists]
    for found, seed, *match in zip(results, seeds, *columns, strict=True):
        alone = play(*match, seed=seed, **options)
        assert_same(found, alone, np.abs(getattr(match[0], "A", 1)).max())
    return results


@pytest.mark.parametrize("games", GAMES)
@pytest.mark.parametrize("kind", LEARNERS)
def test_every_learner_on_every_kind_of_stack(kind, games):
    dynamics = DYNAMICS[(LEARNERS.index(kind) + list(GAMES).index(games)) % len(DYNAMICS)]
    openings = [kind(opening=x) for x in RNG.dirichlet(np.ones(3), RUNS)]
    assert_each_is_its_own_play(GAMES[games], openings, kind(), dynamics, rounds=12)


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_stack_on_the_device(kind, device):
    games = GAMES["general-sum"]
    results = assert_each_is_its_own_play(
        games, kind(), kind(opening=1), NoRegret(), rounds=5, device=device, record=True
    )
    assert isinstance(results[0].last.adversary, np.ndarray)


@pytest.mark.parametrize("dynamics", DYNAMICS, ids=repr)
def test_ties_in_whole_numbers_break_as_they_do_alone(dynamics):
    games = [MatrixGame(A) for A in RNG.integers(-2, 3, (60, 3, 3))]
    best = p.BestResponse()
    assert_each_is_its_own_play(games, best, best, dynamics, seeds=range(60), rounds=20)


def test_rates_schedules_and_openings_of_any_form_may_differ():
    game, rates = rock_paper_scissors(), np.linspace(0.1, 2, RUNS)
    forms = ["rock", 2, [0.5, 0.25, 0.25], {"paper": 0.5, "rock": 0.5}]
    adversaries = [p.OnlineGradientDescent(r, opening=forms[k % 4]) for k, r in enumerate(rates)]
    for defenders in (
        [p.Hedge(Decay(rate, power=rate / 4)) for rate in rates],
        [p.SmoothedBestResponse(temperature=rate) for rate in rates],
        [p.Fixed(forms[k % 4]) for k in range(RUNS)],
        p.Hedge(lambda t: 1 / t),
    ):
        assert_each_is_its_own_play(game, adversaries, defenders, NoRegret(), rounds=8)


def test_a_mixed_list_keeps_its_order_and_what_cannot_be_batched_is_looped_over():
    class Own(p.Hedge):
        def move(self, view):
            return super().move(view)[::-1]

    kinds = [p.Hedge(), p.FollowPerturbedLeader(), p.BestResponse("random"), Own(), p.Hedge(0.5)]
    games = [
        [shapley(), rock_paper_scissors(), MatrixGame([[1, 2]])][k % 7 // 3] for k in range(140)
    ]
    dynamics = [DoubleOracle() if k == 3 else NoRegret() for k in range(140)]
    seeds = [k % 11 for k in range(140)]
    results = assert_each_is_its_own_play(
        games, kinds * 28, p.FollowPerturbedLeader(), dynamics, seeds=seeds, rounds=5
    )
    frame = results.to_frame()
    assert frame.run.tolist() == np.repeat(range(140), 5).tolist()
    for run in 0, 3, 139:
        own = results[run].to_frame()
        np.testing.assert_array_equal(frame[frame.run == run][own.columns], own)


@pytest.mark.parametrize("every", [1, 4])
def test_a_run_of_a_stack_resumes_saves_and_records_like_any_other(every, tmp_path):
    games, match = GAMES["zero-sum"], (p.FollowPerturbedLeader(), p.OptimisticHedge(), NoRegret())
    options = {"measure_every": every, "record": True}
    results = play_many(games, *match, rounds=6, seeds=range(RUNS), **options)
    results[5].save(tmp_path / "run")
    whole = play(games[5], *match, rounds=11, seed=5, **options)
    for start in results[5], load(tmp_path / "run", games[5]):
        assert_same(found := resume(start, rounds=5), whole)
        for kind in "last", "average":
            np.testing.assert_allclose(*(r.trajectory("defender", kind) for r in (found, whole)))
    assert results.trajectory("adversary").shape == (RUNS, 6 if every == 1 else 2, 3)
    np.testing.assert_array_equal(
        results.trajectory("defender")[5], results[5].trajectory("defender")
    )


def test_a_recorded_run_has_the_strategies_and_the_gap_of_both_kinds():
    game, seen = GAMES["zero-sum"][0], []
    result = play(
        game, p.Hedge(), p.Hedge(), NoRegret(), rounds=9, record=True, callbacks=[seen.append]
    )
    x, y = (np.array([getattr(r, side) for r in seen]) for side in ("adversary", "defender"))
    means = [moves.cumsum(0) / np.arange(1, 10)[:, None] for moves in (x, y)]
    np.testing.assert_array_equal(result.trajectory("adversary"), x)
    np.testing.assert_allclose(result.trajectory("defender", "average"), means[1])
    for name, (xs, ys) in {"last_gap": (x, y), "average_gap": means}.items():
        np.testing.assert_allclose(
            result.to_frame()[name], (ys @ game.A.T).max(1) - (xs @ game.A).min(1)
        )
    with pytest.raises(ValueError, match="record=True"):
        play(game, p.Hedge(), p.Hedge(), NoRegret(), rounds=1).trajectory("adversary")


def test_memory_grows_with_the_measured_rounds_alone():
    def peak(rounds):
        tracemalloc.start()
        hedge = p.Hedge()
        play_many(
            GAMES["zero-sum"] * 30, hedge, hedge, NoRegret(), rounds=rounds, measure_every=rounds
        )
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert peak(4000)[0] < 1.5 * peak(400)[0]


@frozen
class Noisy(Player):
    pace: float = 0.5

    batched = True

    def move(self, view):
        losses = view.gradient(view.last) + view.rng.normal(0, 0.1, view.last.shape)
        view.state["losses"] = self.pace * view.state.get("losses", 0) + losses
        return view.state["losses"].argmin(-1)


def test_a_plug_in_opts_in_with_one_line():
    adversaries = [Noisy(pace) for pace in np.linspace(0, 1, RUNS).tolist()]
    assert_each_is_its_own_play(GAMES["zero-sum"], adversaries, Noisy(), NoRegret(), rounds=8)
    check_player(Noisy(), shapley())


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda view: view.gradient(view.last).argmin(), "other moves|failed in a batch"),
        (lambda view: view.rng.integers(3), "needs a size"),
        (lambda view: view.opponent / view.opponent.sum(), "sum to"),
        (lambda view: 0.5 * view.last + 0.5 * np.atleast_2d(view.opponent).mean(0), "other moves"),
    ],
)
def test_check_player_refutes_a_false_claim(rule, message):
    boaster = type("Boaster", (Player,), {"batched": True, "move": lambda self, view: rule(view)})
    with pytest.raises(BrokenPlayer, match=message):
        check_player(boaster(), shapley())


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"seeds": [1, 2]}, ValueError, "9 games, 2 seeds"),
        ({"games": []}, ValueError, "at least 1"),
        ({"seeds": -1}, ValueError, "seed must be"),
        ({"defenders": p.Hedge}, TypeError, r"write Hedge\(\)"),
        ({"defenders": p.ExactSVM()}, Unsupported, "ExactSVM needs"),
        ({"defenders": p.Hedge(opening=[1, 1, 0, 0])}, IllegalMove, "sum to 2"),
        ({"rounds": 10**8, "games": GAMES["zero-sum"] * 1000}, Unsupported, "raise measure_every"),
    ],
)
def test_refusals(change, error, message):
    hedge = p.Hedge()
    given = {"games": GAMES["zero-sum"], "adversaries": hedge, "defenders": hedge} | change
    with pytest.raises(error, match=message):
        play_many(dynamics=NoRegret(), **given)


Y = np.resize([0, 1], 700)
X = RNG.normal(size=(700, 100)) + 0.3 * Y[:, None]


def test_linear_games_that_differ_in_budget_penalty_seed_and_players(device):
    game = LinearGame(X, Y, 0.1, test=(X[:50], Y[:50]), gap_slack=0, device=device)
    games = [
        game,
        game.replace(eps=0.2),
        game.replace(lam=0.1),
        LinearGame(X, Y, 0.3, device=device),
    ]
    defenders = [p.SGD(init="uniform"), p.SGD(batch_size=99), p.OAT(p.SGD()), p.SGD(lr=Decay(0.1))]
    results = play_many(games, p.WorstCase(), defenders, NoRegret(), rounds=3, seeds=range(4))
    for seed, found in enumerate(results):
        alone = play(games[seed], p.WorstCase(), defenders[seed], NoRegret(), rounds=3, seed=seed)
        np.testing.assert_allclose(
            found.last.defender.vector.cpu(), alone.last.defender.vector.cpu(), atol=1e-10
        )
        assert found.rows[-1] == pytest.approx(alone.rows[-1], abs=1e-5)


def test_runs_on_equal_data_read_it_together(monkeypatch):
    reads, products = [], cpu.products

    def counted(rows, n, w):
        reads.append(w.shape[:-1])
        return products(rows, n, w)

    games = [LinearGame(X, Y, eps, device="cpu") for eps in np.linspace(0.2, 0.3, 6)]
    monkeypatch.setattr(cpu, "products", counted)
    play_many(games, p.WorstCase(), p.SGD(steps=20), AlternatingBestResponse(), rounds=2)
    assert reads.count((6,)) >= 40  # Each of the 40 steps reads it once for all six.


def test_an_error_in_one_shared_run_is_raised_and_leaves_torch_as_it_was():
    class Failing(p.SGD):
        batched = True

        def move(self, view):
            with torch.no_grad():
                return super().move(view) / (view.round < 2)

    game = LinearGame(X, Y, 0.2)
    with pytest.raises(IllegalMove, match="Failing, the defender"):
        play_many(game, p.WorstCase(), [p.ExactSVM(), Failing(), p.SGD()], NoRegret(), rounds=3)
    assert torch.is_grad_enabled() and not torch.is_inference_mode_enabled()


def test_a_plug_in_with_global_state_is_not_interrupted_by_other_runs():
    class Seeded(Player):
        def move(self, view):
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(int(view.rng.integers(1e9)))
                view.gradient(view.last)
                return 0.01 * torch.randn(101).numpy()

    parts = LinearGame(X, Y, 0.01), p.WorstCase(), Seeded(), NoRegret()
    for seed, found in enumerate(play_many(*parts, rounds=3, seeds=[0, 1])):
        assert found.rows[-1] == pytest.approx(play(*parts, rounds=3, seed=seed).rows[-1])


@pytest.mark.parametrize("rounds", [1, 7, 300])
@pytest.mark.parametrize(
    "dynamics", [NoRegret(), NoRegret(outcome="last"), FictitiousPlay(belief="mixture")]
)
def test_the_verdicts_of_a_stack_are_those_of_its_results(dynamics, rounds):
    rng = np.random.default_rng(0)
    games = [MatrixGame(A, -A if i % 2 else A.T) for i, A in enumerate(rng.normal(size=(20, 3, 3)))]
    player = p.BestResponse() if isinstance(dynamics, FictitiousPlay) else p.Hedge(0.5)
    results = play_many(games, player, player, dynamics, rounds=rounds)
    assert results.verdicts == [result.verdict for result in results]
