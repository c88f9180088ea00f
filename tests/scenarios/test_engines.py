"""Real processes, and a real Dask cluster that each test starts on loopback."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from attrs import evolve

from gamekit.storage import Saved
from games.datasets import Dataset
from scenarios import Scenario, compare
from scenarios.comparing import FailedRuns

PLUG_IN = """
import os, pathlib, time
import numpy as np
import torch
from attrs import frozen
from gamekit import Adversary
from games.datasets import synthetic

@frozen
class Memory:
    drift: np.ndarray

@frozen
class Wanderer(Adversary):
    '''Its worker dies in round 4, once, if the file `fuse` is there.'''
    fuse: str = "none"
    pause: float = 0.0

    def start(self, view):
        view.state["memory"] = Memory(np.zeros(view.game.shape[1]))

    def move(self, view):
        assert torch.get_num_threads() == 1
        if view.round == 4 and os.path.exists(self.fuse):
            try:
                os.remove(self.fuse)
                os.kill(os.getpid(), 9)
            except FileNotFoundError:
                pass
        if "UNHURRIED" in os.environ:
            time.sleep(self.pause)
        drift = view.state["memory"].drift + view.rng.normal(size=view.game.shape[1])
        view.state["memory"] = Memory(drift)
        return 0.1 * np.tanh(drift)

class Receipt:
    '''Leaves a line in a file each time that a process receives it.'''
    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        self.log = state["log"]
        with open(self.log, "a") as file:
            print(os.getpid(), file=file)

def load(log, seed=0):
    from attrs import evolve
    return evolve(synthetic(rows=50, d=5, seed=seed), image_shape=Receipt(log))
"""


def numbers(sweep):
    return sweep.rounds().drop(columns="seconds")


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    monkeypatch.setattr("scenarios.report.sweep.Sweep.findings", None)
    monkeypatch.setattr("scenarios.comparing.publish", lambda *args: None)
    (tmp_path / "mine.py").write_text(PLUG_IN)
    return Scenario(
        data={"name": "mine.py:load", "log": str(tmp_path / "log")},
        game={"eps": 0.1},
        adversary={"name": "mine.py:Wanderer", "fuse": str(tmp_path / "fuse")},
        defender={"name": "SGD", "batch_size": 10},
        grid={"data.seed": [0, 1], "game.lam": [0.1, 1]},
        rounds=6,
        measure_every=3,
        seeds=2,
        folder=tmp_path,
    )


def test_order_does_not_matter(scenario):
    grid = {key: values[::-1] for key, values in reversed(scenario.grid.items())}
    keys = ["data.seed", "game.lam", "seed", "round"]
    one, other = (
        numbers(compare(each)).drop(columns="run").set_index(keys).sort_index()
        for each in (scenario, evolve(scenario, grid=grid, seeds=[1, 0]))
    )
    pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_processes_agree_and_a_crash_costs_one_run(scenario, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    expected = numbers(compare(scenario))
    (tmp_path / "fuse").touch()
    with pytest.warns(FailedRuns, match="1 of 8"):
        sweep = compare(scenario, jobs=2, out=tmp_path / "out")
    assert "TerminatedWorkerError" in str(sweep)
    assert pd.Series((tmp_path / "log").read_text().split()).value_counts().max() <= 2
    mended = compare(scenario, out=tmp_path / "out")
    assert not mended.failures
    pd.testing.assert_frame_equal(numbers(mended), expected, check_exact=True)


def test_a_cluster_agrees_although_a_worker_is_killed(scenario, tmp_path):
    distributed = pytest.importorskip("distributed")
    expected = numbers(compare(scenario))
    (tmp_path / "fuse").touch()
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path / "dask",
    ) as cluster:
        sweep = compare(scenario, cluster=cluster.scheduler_address)
        assert not [name for name in cluster.scheduler.worker_plugins if "gamekit" in name]
    assert not (tmp_path / "fuse").exists()
    pd.testing.assert_frame_equal(numbers(sweep), expected, check_exact=True)
    receipts = pd.Series((tmp_path / "log").read_text().split()).value_counts()
    assert receipts.drop(str(os.getpid()), errors="ignore").max() == 2  # Each data set once.


@pytest.mark.parametrize("address", ["nonsense://x", "tcp://127.0.0.1:port"])
def test_a_malformed_address_is_refused(scenario, address):
    pytest.importorskip("distributed")
    with pytest.raises(ValueError, match="cluster '"):
        compare(scenario, cluster=address)


def test_a_missing_extra_says_how_to_install_it(scenario, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "scenarios.run.cluster", raising=False)
    with pytest.raises(ImportError, match="pip install"):
        compare(scenario, cluster=object())


@pytest.mark.parametrize(("stop", "jobs", "status"), [("SIGINT", 1, 130), ("SIGKILL", 2, -9)])
def test_the_same_command_resumes_a_long_run(scenario, tmp_path, stop, jobs, status, monkeypatch):
    changes = {"grid": {}, "seeds": 2, "rounds": 20, "adversary.pause": 0.5}
    changes["measure_every"] = 1  # If the first round is slow, the run is saved right after it.
    scenario = scenario.override(changes | {"data": {"name": "synthetic", "rows": 50, "d": 5}})
    (tmp_path / "long.toml").write_text(scenario.to_toml())
    command = ["compare", str(tmp_path / "long.toml"), "--out", str(tmp_path / "out")]
    first = tmp_path / "out" / "runs" / "00000.zip"
    with psutil.Popen(
        [Path(sys.executable).with_name("gamekit"), *command, f"--jobs={jobs}"],
        env=os.environ | {"UNHURRIED": "1"},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not first.exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        process.send_signal(getattr(signal, stop))
        # Workers share the pipe, so it ends only when they have all gone too.
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == status
    before = Saved.read(first)
    assert 0 < before.record["rounds"] < 20
    resumed = compare(tmp_path / "long.toml", out=tmp_path / "out")
    rows = resumed.rounds()
    assert rows.seconds[0] == before.columns["seconds"][0]  # It went on, and did not start again.
    pd.testing.assert_frame_equal(numbers(resumed), numbers(compare(scenario)), check_exact=True)


def test_a_scenario_of_one_game_builds_it_once(monkeypatch):
    built, build = [], Dataset.game
    monkeypatch.setattr(Dataset, "game", lambda *a, **k: built.append(1) or build(*a, **k))
    data = {"name": "synthetic", "rows": 50, "d": 5}
    players = {"adversary": "WorstCase", "defender": "SGD"}
    sweep = compare(Scenario(data=data, game={"eps": 0.1}, rounds=3, seeds=2, **players))
    assert sweep.result(1).rounds == 3 and len(built) == 1
