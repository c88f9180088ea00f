"""What an engine is handed, and what carries it out."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from attrs import Factory, define, frozen
from threadpoolctl import threadpool_limits

from gamekit import Game
from scenarios.run.playing import Step
from scenarios.spec.builder import Source
from scenarios.spec.plan import Run


@frozen(eq=False)
class Task:
    """Something to do with a run on its game. Engines pass it on without looking inside."""

    action: Callable[[Run, Game, bytes | None], Step]
    run: Run
    #: The run as far as it has got.
    saved: bytes | None


@define(eq=False)
class Worker:
    """One data set, and the game that each thread last made of it."""

    source: Source = None
    _latest: threading.local = Factory(threading.local)

    def perform(self, task: Task) -> Step:
        try:
            if getattr(self._latest, "key", None) != (spec := task.run.game).key:
                self._latest.__dict__.clear()
                self._latest.game, self._latest.key = spec.make(self.source), spec.key
            return task.action(task.run, self._latest.game, task.saved)
        except (Exception, SystemExit):
            return Step(error=traceback.format_exc())


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    try:
        with threadpool_limits(threads):
            torch.set_num_threads(threads)
            yield
    finally:
        torch.set_num_threads(before)
