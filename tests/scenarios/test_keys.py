"""Self-play, paired axes, drawn games, schedules, openings and records."""

import numpy as np
import pytest
from attrs import evolve

from gamekit import Decay, NoRegret, play, plots
from games import MatrixGame, random_zero_sum
from players import Hedge, OptimisticHedge, RegretMatching
from scenarios import Scenario, compare, tournament

RANDOM = {"name": "random_zero_sum", "rows": 3, "columns": 3}
SELF = Scenario(game=RANDOM, player="Hedge", dynamics="NoRegret", rounds=12)
GAME = random_zero_sum(3, 3)


def gap(adversary, defender=None, game=GAME):
    return play(game, adversary, defender or adversary, NoRegret(), rounds=12).verdict.gap


def from_file(scenario, tmp_path):
    (tmp_path / "s.toml").write_text(scenario.to_toml())
    return Scenario.read(tmp_path / "s.toml")


def test_each_listed_player_meets_itself(tmp_path):
    scenario = evolve(SELF, player=["Hedge", OptimisticHedge()], grid={"player.rate": [0.1, 1]})
    table = compare(from_file(scenario, tmp_path)).table
    assert table.player.tolist() == ["Hedge", "Hedge", "OptimisticHedge", "OptimisticHedge"]
    kinds = Hedge, OptimisticHedge
    assert table.gap.tolist() == [gap(kind(rate)) for kind in kinds for rate in (0.1, 1)]


def test_a_player_takes_the_sides_that_have_no_name():
    methods = {
        "as it is": {},
        "one option": {"adversary": {"rate": 2}},
        "one side": {"defender": "RegretMatching"},
        "both sides": {"adversary": "RegretMatching", "defender": "OptimisticHedge"},
    }
    assert compare(evolve(SELF, methods=methods)).table.gap.tolist() == [
        gap(Hedge()),
        gap(Hedge(2), Hedge()),
        gap(Hedge(), RegretMatching()),
        gap(RegretMatching(), OptimisticHedge()),
    ]


def test_the_player_of_a_method_or_of_an_override_replaces_both_sides():
    sides = evolve(SELF, player=None, adversary="Hedge", defender=["Hedge"])
    own = evolve(sides, grid={}, defender="Hedge", methods={"m": {"player": "RegretMatching"}})
    for scenario in own, sides.override({"player": "RegretMatching"}):
        assert compare(scenario).table.gap.tolist() == [gap(RegretMatching())]


def test_paired_keys_advance_together_and_cross_the_others(tmp_path):
    grid = {"adversary.rate": [1, 1, 2], "defender.rate": [3, 4, 4], "game.seed": [0, 1]}
    scenario = evolve(SELF, grid=grid, paired=["adversary.rate", "defender.rate"])
    assert compare(from_file(scenario, tmp_path)).table.gap.tolist() == [
        gap(Hedge(a), Hedge(d), random_zero_sum(3, 3, seed))
        for seed in (0, 1)
        for a, d in [(1, 3), (1, 4), (2, 4)]
    ]
    unpaired = scenario.override({"grid.defender.rate": [3, 4, 5], "adversary.rate": 1})
    assert len(compare(unpaired).table) == 6


def test_each_seed_draws_its_game_and_has_its_own_equilibrium():
    runs = compare(
        evolve(SELF, game=RANDOM | {"seed": "each"}, seeds=[3, 7], equilibrium=True)
    ).runs
    games = [random_zero_sum(3, 3, seed) for seed in (3, 7)]
    assert runs.gap[:2].tolist() == [gap(Hedge(), game=game) for game in games]
    assert runs.utility[2:].tolist() == pytest.approx([game.solve().value for game in games])


def test_a_schedule_goes_through_a_file_and_a_grid(tmp_path):
    scenario = evolve(SELF, player=Hedge(Decay(1, 0.3)), grid={"player.rate.start": [1, 2]})
    gaps = compare(from_file(scenario, tmp_path)).table.gap.tolist()
    assert gaps == [gap(Hedge(Decay(start, 0.3))) for start in (1, 2)]


@pytest.mark.parametrize("n", [2, 11])
def test_openings_are_runs_of_one_row_and_their_paths_are_written(n, tmp_path, monkeypatch):
    monkeypatch.setattr("scenarios.report.sweep.Sweep.findings", None)
    monkeypatch.setattr("scenarios.comparing.publish", lambda *args, **options: None)
    game = MatrixGame(np.diag([2, 1]), np.diag([2, 1]))
    sweep = compare(evolve(SELF, game=game, openings=n, record=True), out=tmp_path)
    assert sweep.runs.opening.tolist() == list(range(n * n))
    assert len(sweep.table) == 1 and sweep.table.gap_ci.isna().all()
    x, y = plots.square_grid(n)
    alone = play(game, Hedge(opening=x[2]), Hedge(opening=y[2]), NoRegret(), rounds=12, record=True)
    with np.load(tmp_path / "trajectories" / "00000.npz", allow_pickle=False) as file:
        np.testing.assert_allclose(file["defender_last"][:, 0], y)
        np.testing.assert_array_equal(file["adversary_last"], sweep.trajectory("adversary"))
        np.testing.assert_array_equal(file["round"][2], range(1, 13))
    (path,) = sweep.trajectory("defender", "average", [2])
    np.testing.assert_allclose(path, alone.trajectory("defender", "average"))


def test_a_short_trajectory_is_padded():
    paths = compare(evolve(SELF, record=True, grid={"rounds": [2, 3]})).trajectory("defender")
    assert np.isnan(paths[..., 0]).tolist() == [[False, False, True], [False] * 3]


PAIR = {"adversary.rate": [1, 2], "defender.rate": [1, 2, 3]}


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"adversary": "Hedge", "defender": "Hedge"}, "player: .* leave it no side"),
        ({"player": "Hegde"}, "player: unknown name 'Hegde'; did you mean 'Hedge'"),
        ({"grid": PAIR, "paired": list(PAIR)}, "adversary.rate has 2, defender.rate has 3"),
        ({"grid": PAIR, "paired": ["adversary.rate", "defender.rat"]}, "did you mean"),
        ({"grid": PAIR, "paired": [list(PAIR)] * 2}, "named twice"),
        ({"paired": "rounds"}, "two or more keys"),
        ({"player": {"name": "Hedge", "rate": {"name": "Decy"}}}, "did you mean 'Decay'"),
        ({"player": {"name": "Hedge", "rate": {"name": "Decay", "start": -1}}}, "rate: start"),
        ({"game": "random_zero_sum", "openings": 3}, "openings: .* 2 × 2 or a 3 × 3"),
        ({"openings": 3, "adversary": {"opening": 0}}, "sets an opening too"),
        ({"openings": 3, "player": "Nash"}, "`openings` adds an opening"),
        ({"openings": 10**6}, "the limit is 100,000"),
        ({"game": {"name": "shapley", "seed": "each"}}, "game: unknown option 'seed'"),
        ({"record": "yes"}, "record must be"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(evolve(SELF, **keys))


def test_what_was_not_asked_for_is_refused():
    with pytest.raises(ValueError, match="record = true"):
        compare(SELF).trajectory("adversary")
    with pytest.raises(ValueError, match="openings: a tournament"):
        tournament(evolve(SELF, openings=2))
