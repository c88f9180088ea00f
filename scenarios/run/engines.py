"""Where runs are played: in this process, or in several on this machine."""

from __future__ import annotations

import os
import signal
import threading
import time
from abc import ABC, abstractmethod
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import cloudpickle
import loky
import psutil
import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from scenarios.run.worker import Step, Workplace
from scenarios.spec.errors import at

if TYPE_CHECKING:
    from scenarios.spec.plan import Run

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Engine(ABC):
    """Plays steps of runs. Only the process that owns it writes files."""

    #: How many steps it takes at once.
    @property
    def slots(self) -> int:
        return 1

    @abstractmethod
    def submit(self, run: Run, source: Any, saved: bytes | None) -> Future[Step]:
        """Advance a run on its data, which a worker is sent only if it lacks it."""

    @abstractmethod
    def close(self) -> None:
        """Stop at once, and let go of everything."""


def packed(thing: Any) -> bytes:
    """What a worker is sent. The code of plug-ins goes with it."""
    with at("a plug-in cannot be sent to workers"):
        return cloudpickle.dumps(thing)


class Here(Engine):
    """One run at a time, in this process."""

    def __init__(self, threads: int) -> None:
        self._limits = ExitStack()
        self._limits.callback(torch.set_num_threads, torch.get_num_threads())
        self._limits.enter_context(threadpool_limits(threads))
        torch.set_num_threads(threads)
        self._place = Workplace(None)

    def submit(self, run: Run, source: Any, saved: bytes | None) -> Future[Step]:
        if self._place.source is not source:
            self._place = Workplace(source)
        future: Future[Step] = Future()
        future.set_result(self._place.advance(run, saved))
        return future

    def close(self) -> None:
        self._limits.close()


class Processes(Engine):
    """A pool of one for each job, so that a crash costs only the run that caused it."""

    def __init__(self, jobs: int, threads: int) -> None:
        self._lanes = [_Lane(threads) for _ in range(min(jobs, loky.cpu_count() // threads) or 1)]

    @property
    def slots(self) -> int:
        return len(self._lanes)

    def submit(self, run: Run, source: Any, saved: bytes | None) -> Future[Step]:
        idle = [lane for lane in self._lanes if lane.latest.done()]
        return max(idle, key=lambda lane: lane.holds == run.source).submit(run, source, saved)

    def close(self) -> None:
        for lane in self._lanes:
            lane.pool.shutdown(kill_workers=True)


class _Lane:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.latest: Future = Future()
        self.latest.set_result(None)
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

    def submit(self, run: Run, source: Any, saved: bytes | None) -> Future[Step]:
        if self.latest.exception():
            self._restart()
        try:
            return self._send(run, source, saved)
        except loky.BrokenProcessPool:  # The worker died between two steps.
            self._restart()
            return self._send(run, source, saved)

    def _restart(self) -> None:
        self.pool.shutdown(kill_workers=True)
        self._start()

    def _send(self, run: Run, source: Any, saved: bytes | None) -> Future[Step]:
        fresh = None if self.holds == run.source else packed(source)
        self.holds = run.source
        self.latest = self.pool.submit(_advance, packed(run), fresh, saved)
        return self.latest


# What follows runs in the workers.

_place = Workplace(None)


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


def _advance(run: bytes, source: bytes | None, saved: bytes | None) -> Step:
    global _place
    if source is not None:
        _place = Workplace(cloudpickle.loads(source))
    return _place.advance(cloudpickle.loads(run), saved)
