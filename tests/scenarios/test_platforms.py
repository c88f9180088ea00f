"""Windows, a lack of memory and a borrowed cluster, by mocks and by processes on this machine."""

import io
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from threadpoolctl import threadpool_info

from gamekit import Player
from games import LinearGame
from scenarios import Scenario, compare
from scenarios.cli import main


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_output_is_utf_8_whatever_the_code_page(monkeypatch):
    out, err = (io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for _ in range(2))
    monkeypatch.setattr(sys, "stdout", out)
    monkeypatch.setattr(sys, "stderr", err)
    assert main(["show", "dynamics", "--set", "description=é ε 数"]) == 0
    Path("mine.toml").write_bytes(out.buffer.getvalue())
    assert Scenario.read("mine.toml").description == "é ε 数"
    assert main(["show", "é ε.toml"]) == 2
    assert "é ε.toml" in err.buffer.getvalue().decode()


@pytest.mark.parametrize("reaped", [True, False])
def test_a_worker_ends_with_its_parent_although_getppid_never_changes(reaped):
    with psutil.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        code = (
            f"import os; from scenarios.run import engines; os.getppid = lambda: {parent.pid}; "
            f"engines._serve({parent.pid}, 1); print('serving', flush=True); input()"
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", code], **pipes) as worker:
            assert worker.stdout.readline().strip() == b"serving"
            assert worker.poll() is None
            parent.kill()
            if reaped:
                parent.wait()
            assert worker.wait(timeout=60) == 1


def failing(error):
    def fail(*args, **kwargs):
        raise error

    return fail


FULL = "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 8.00 GiB"
SHORTAGES = [
    (failing(torch.OutOfMemoryError(FULL)), "card"),
    (failing(torch.AcceleratorError("CUDA error: out of memory\nCUDA kernel errors ...")), "card"),
    (failing(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `x`")), "card"),
    (lambda *args, **kwargs: torch.empty(2**60, dtype=torch.uint8), "machine"),
    (lambda *args, **kwargs: np.empty(2**60, np.uint8), "machine"),
    (failing(MemoryError()), "machine"),
]


@pytest.mark.parametrize(("fail", "place"), SHORTAGES)
@pytest.mark.parametrize(
    ("command", "method"),
    [
        ("solve t.csv --eps 0.1", "solve"),
        ("run balcan-correlation", "__init__"),
        ("run boundary", "__init__"),
    ],
)
def test_a_lack_of_memory_gets_one_line(command, method, fail, place, monkeypatch, capsys):
    Path("t.csv").write_text("x,label\n1,yes\n-1,no\n")
    monkeypatch.setattr(LinearGame, method, fail)
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"gamekit: the {place} ran out of memory")
    assert ("--device cpu" in line) == (place == "card")


def test_a_run_that_lacks_memory_says_what_to_do(monkeypatch, capsys):
    monkeypatch.setattr("players.ExactSVM.move", SHORTAGES[0][0])
    monkeypatch.setattr("scenarios.comparing.publish", lambda *args: None)
    assert main(["run", "boundary", "--set=equilibrium=false"]) == 1
    assert capsys.readouterr().err.splitlines()[-1] == (
        "gamekit: the card ran out of memory (CUDA out of memory. Tried to allocate 2.00 GiB): "
        "use --device cpu, less data or fewer jobs"
    )


def test_another_runtime_error_keeps_its_traceback(monkeypatch):
    monkeypatch.setattr("scenarios.cli.solve.run", failing(RuntimeError("a bug")))
    with pytest.raises(RuntimeError, match="a bug"):
        main(["solve", "t.csv", "--eps=0.1"])


def limits():
    # CVXPY's solver SCS brings an OpenBLAS built without threads, which stays at one.
    pools = [pool for pool in threadpool_info() if pool.get("threading_layer") != "disabled"]
    return torch.get_num_threads(), [pool["num_threads"] for pool in pools]


class Limited(Player):
    def move(self, view):
        threads, pools = limits()
        assert {threads, *pools} == {3}
        return view.best_response()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_borrowed_cluster_gets_its_thread_limits_back(workers, tmp_path):
    distributed = pytest.importorskip("distributed")
    pytest.importorskip("scs")
    scenario = Scenario(
        game="shapley", adversary=Limited(), defender="Hedge", rounds=30, seeds=8, threads=3
    )
    with (
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=2,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path / "dask",
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):

        def in_every_thread():
            together = threading.Barrier(2)

            def look():
                together.wait(60)
                return limits()

            pools = [worker.executor for worker in cluster.workers.values()]
            return [f.result() for pool in pools for f in [pool.submit(look), pool.submit(look)]]

        before = limits()
        assert not compare(scenario, cluster=client).failures
        assert in_every_thread() == [before] * 2 * workers
