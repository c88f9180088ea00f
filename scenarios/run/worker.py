"""What an engine is handed, and what carries it out."""

import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from attrs import Factory, define, frozen
from threadpoolctl import threadpool_limits

from gamekit import Game
from scenarios.run.playing import Step
from scenarios.spec.builder import Source
from scenarios.spec.plan import Run

#: From runs, their games and their files, to a step for each run, or to one step for all.
Action = Callable[[Sequence[Run], Sequence[Game], Sequence[bytes | None]], list[Step]]


@frozen(eq=False)
class Task:
    """Something to do with runs on one data set. Engines pass it on without looking inside."""

    action: Action
    runs: Sequence[Run]
    #: The runs as far as they have got.
    saved: Sequence[bytes | None]

    @property
    def source(self) -> str:
        return self.runs[0].source


@define(eq=False)
class Worker:
    """One data set, and the games that each thread last made of it."""

    source: Source = None
    #: Games that have been made of it already, by their keys.
    given: Mapping[str, Game] = Factory(dict)
    _latest: threading.local = Factory(threading.local)

    def perform(self, task: Task) -> list[Step]:
        try:
            return task.action(task.runs, self.games(task.runs), task.saved)
        except (Exception, SystemExit):
            return [Step(error=traceback.format_exc())]

    def games(self, runs: Sequence[Run]) -> list[Game]:
        """Any other game is let go first, since a game can be as large as the data."""
        specs, made = {run.game.key: run.game for run in runs}, self._latest.__dict__
        for key in made.keys() - specs.keys():
            del made[key]
        for key in specs.keys() - made.keys():
            made[key] = self.given[key] if key in self.given else specs[key].make(self.source)
        return [made[run.game.key] for run in runs]


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    try:
        with threadpool_limits(threads):
            torch.set_num_threads(threads)
            yield
    finally:
        torch.set_num_threads(before)
