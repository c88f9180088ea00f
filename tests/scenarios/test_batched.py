"""Sweeps whose runs are played many at once."""

import time

import numpy as np
import pandas as pd
import pytest
from attrs import evolve, frozen

from gamekit import AlternatingBestResponse, NoRegret, Player, play, resume
from games import random_zero_sum
from games.datasets import synthetic
from players import SGD, FollowPerturbedLeader, Hedge, WorstCase
from scenarios import Scenario, compare, tournament
from scenarios.comparing import FailedRuns
from scenarios.run import batches, playing

MANY = Scenario(
    game={"name": "random_zero_sum", "rows": 3, "columns": 3, "seed": "each"},
    player=["Hedge", "FollowPerturbedLeader"],
    dynamics="NoRegret",
    rounds=25,
    measure_every=2,
    seeds=51,
    target_gap=0.3,
    columns={"late": {"metric": "gap", "last": 5}},
)
OUTSIDE = {"action": 0}


@frozen
class Brittle(Player):
    level: float = 0.0
    batched = True

    def move(self, view):
        if view.round == 3 and np.any(np.equal(self.level, 40)):
            raise RuntimeError("snapped")
        return OUTSIDE["action"]


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("scenarios.report.sweep.Sweep.findings", None)
    monkeypatch.setattr("scenarios.comparing.publish", lambda *args, **options: None)


def untimed(frame):
    return frame.drop(columns=frame.filter(like="seconds").columns)


def files(folder):
    return {path.name: path.read_bytes() for path in (folder / "runs").iterdir()}


def test_stacks_give_the_tables_of_runs_played_alone(tmp_path, monkeypatch):
    scenario = evolve(MANY, seeds=13, grid={"game.rows": [2, 3], "player": MANY.grid["player"]})
    alone = compare(scenario, out=tmp_path / "alone")
    monkeypatch.setattr(batches, "SMALL_SWEEP", 0)
    stacked = compare(scenario, out=tmp_path / "stacked")
    assert (len(files(alone.folder)), len(files(stacked.folder))) == (52, 4)
    for table in (lambda s: s.runs, lambda s: s.rounds(), lambda s: s.rounds([30, 2, 14, 2])):
        pd.testing.assert_frame_equal(untimed(table(stacked)), untimed(table(alone)), atol=1e-10)
    # A folder in which each run has its file, as the release left them, is not played again.
    before = files(alone.folder)
    compare(scenario, out=alone.folder)
    assert files(alone.folder) == before


def test_a_stacked_run_is_the_result_in_its_table_and_goes_on():
    began, sweep = time.perf_counter(), compare(MANY)
    assert 0 < sweep.runs.seconds.sum() < time.perf_counter() - began
    result, sides = sweep.result(60), [FollowPerturbedLeader()] * 2
    assert result.to_frame().gap.tolist() == sweep.rounds([60]).gap.tolist()
    longer = play(random_zero_sum(3, 3, 9), *sides, NoRegret(), rounds=30, seed=9)
    assert resume(result, rounds=5).verdict.gap == pytest.approx(longer.verdict.gap)
    assert sweep.restore(0)[1].rounds == list(range(2, 25, 2))


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[: len(own) // 2],
        lambda own, other: flipped(own, len(own) // 2),
        lambda own, other: other,
    ],
)
def test_only_a_damaged_stack_is_played_again(damage, tmp_path):
    rows, before = untimed(compare(MANY, out=tmp_path).rounds()), files(tmp_path)
    first, second = sorted(before)
    (tmp_path / "runs" / second).write_bytes(damage(before[second], before[first]))
    after = untimed(compare(MANY, out=tmp_path).rounds())
    pd.testing.assert_frame_equal(after, rows, check_exact=True)
    assert files(tmp_path)[first] == before[first]


def test_processes_and_a_cluster_give_the_same_bits(tmp_path):
    distributed = pytest.importorskip("distributed")
    rows = untimed(compare(MANY).rounds())
    pd.testing.assert_frame_equal(untimed(compare(MANY, jobs=2).rounds()), rows, check_exact=True)
    options = {
        "processes": False,
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "local_directory": tmp_path,
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        there = untimed(compare(MANY, cluster=cluster).rounds())
    pd.testing.assert_frame_equal(there, rows, check_exact=True)


def test_a_failing_run_does_not_fail_its_stack():
    levels = {"adversary.level": np.arange(120.0)}
    scenario = evolve(MANY, grid=levels, player="Hedge", adversary=Brittle, seeds=1)
    with pytest.warns(FailedRuns, match="1 of 120"):
        sweep = compare(scenario)
    assert sweep.runs.error.dropna().to_dict() == {40: "RuntimeError: snapped"}
    assert len(files(sweep.folder)) < 20
    alone = play(random_zero_sum(3, 3), Brittle(), Hedge(), NoRegret(), rounds=25)
    np.testing.assert_allclose(sweep.runs.gap.drop(40), alone.verdict.gap)


@pytest.mark.parametrize("action", [0, 1])
def test_an_interrupted_stack_of_users_code_is_kept_only_if_it_repeats(
    action, tmp_path, monkeypatch
):
    scenario = evolve(MANY, grid={"rounds": [20, 25]}, player="Hedge", adversary=Brittle)
    compare(scenario, out=tmp_path)
    first, second = sorted(before := files(tmp_path))
    (tmp_path / "runs" / second).unlink()
    monkeypatch.setitem(OUTSIDE, "action", action)
    assert compare(scenario, out=tmp_path).result(0).last.adversary.argmax() == action
    assert (files(tmp_path)[first] == before[first]) == (action == 0)


def test_runs_that_stop_at_a_gap_stop_where_they_would_alone():
    runs = compare(evolve(MANY, stop_at_gap=0.3)).runs.dropna(subset="rounds_to_gap")
    assert (runs.rounds == runs.rounds_to_gap).all() and runs.rounds.nunique() > 1


def test_a_tournament_of_stacks_is_that_of_single_runs(monkeypatch):
    scenario = evolve(MANY, seeds=8)
    alone = tournament(scenario).cross_play
    monkeypatch.setattr(batches, "SMALL_SWEEP", 0)
    pd.testing.assert_frame_equal(tournament(scenario).cross_play, alone)


@pytest.mark.parametrize("pausing", [False, True])
def test_linear_runs_that_share_data_equal_their_own_play(pausing, monkeypatch):
    if pausing:
        monkeypatch.setattr(playing, "CHECKPOINT_SECONDS", 0)
        monkeypatch.setattr(playing, "OVERHEAD", np.inf)
    data, radii = synthetic(rows=400, d=200, mu=0.05, sigma=0.05), np.linspace(0.01, 0.08, 8)
    sides = {"adversary": WorstCase(), "defender": SGD()}
    scenario = Scenario(data=data, **sides, grid={"game.eps": radii}, rounds=3)
    began, sweep = time.perf_counter(), compare(scenario)
    assert sweep.runs.seconds.sum() < time.perf_counter() - began
    assert len(files(sweep.folder)) == 8
    for number in 0, 7:
        game = data.game(radii[number])
        alone = play(game, **sides, dynamics=AlternatingBestResponse(), rounds=3).to_frame()
        np.testing.assert_allclose(sweep.rounds([number]).utility, alone.utility, rtol=1e-4)
