"""Where tasks are performed: in this process, or in several on this machine."""

import os
import signal
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Protocol

import cloudpickle
import loky
import psutil
import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from gamekit import Game
from scenarios.run.playing import Step
from scenarios.run.worker import Task, Worker, thread_limit
from scenarios.spec.builder import Source
from scenarios.spec.errors import at

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Engine(Protocol):
    """Performs tasks. Only the process that owns it writes files."""

    @property
    def slots(self) -> int:
        """How many tasks it takes at once."""

    def submit(self, task: Task, source: Source) -> Future[list[Step]]:
        """Perform a task on its data, which a worker is sent only if it lacks it."""

    def close(self) -> None:
        """Stop at once, and let go of everything."""


def packed(thing: Task | Source) -> bytes:
    """What a worker is sent. The code of plug-ins goes with it."""
    with at("a plug-in cannot be sent to workers"):
        return cloudpickle.dumps(thing)


class Here(ExitStack):
    """One task at a time, in this process. `games` are those that the plan holds."""

    slots = 1

    def __init__(self, threads: int, games: Mapping[str, Game]) -> None:
        super().__init__()
        self.enter_context(thread_limit(threads))
        self._worker = Worker(given=games)

    def submit(self, task: Task, source: Source) -> Future[list[Step]]:
        if self._worker.source is not source:
            self._worker = Worker(source, self._worker.given)
        future: Future[list[Step]] = Future()
        future.set_result(self._worker.perform(task))
        return future


class Processes:
    """A pool of one for each job, so that a crash costs only the run that caused it."""

    def __init__(self, jobs: int, threads: int) -> None:
        self.slots = min(jobs, loky.cpu_count() // threads) or 1
        self._processes = [_Process(threads) for _ in range(self.slots)]

    def submit(self, task: Task, source: Source) -> Future[list[Step]]:
        idle = [process for process in self._processes if process.latest.done()]
        return max(idle, key=lambda process: process.holds == task.source).submit(task, source)

    def close(self) -> None:
        for process in self._processes:
            process.pool.shutdown(kill_workers=True)


class _Process:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.latest: Future[list[Step]] = Future()
        self.latest.set_result([])
        self._start()

    def _start(self) -> None:
        self.holds: str | None = None
        self.pool = loky.ProcessPoolExecutor(
            1,
            initializer=signal.signal,  # Ctrl-C is for the parent to handle.
            initargs=(signal.SIGINT, signal.SIG_IGN),
            env=dict.fromkeys(_THREAD_LIMITS, str(self.threads)),
        )
        self.pool.submit(_serve, os.getpid(), self.threads)

    def submit(self, task: Task, source: Source) -> Future[list[Step]]:
        if not self.latest.exception():
            with suppress(loky.BrokenProcessPool):  # The worker may die between two tasks.
                return self._send(task, source)
        self.pool.shutdown(kill_workers=True)
        self._start()
        return self._send(task, source)

    def _send(self, task: Task, source: Source) -> Future[list[Step]]:
        fresh = None if self.holds == task.source else packed(source)
        self.holds = task.source
        self.latest = self.pool.submit(_perform, packed(task), fresh)
        return self.latest


# What follows runs in the workers.

_worker = Worker()


def _serve(parent: int, threads: int) -> None:
    def die_with_parent() -> None:
        # os.getppid would not do: on Windows it never changes.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=die_with_parent, daemon=True).start()
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed worker would leak.
    torch.set_num_threads(threads)
    threadpool_limits(threads)


def _perform(task: bytes, source: bytes | None) -> list[Step]:
    global _worker
    if source is not None:
        _worker = Worker(cloudpickle.loads(source))
    return _worker.perform(cloudpickle.loads(task))
