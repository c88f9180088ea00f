"""Feeds tasks to an engine, and saves each step that comes back."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from itertools import islice

from attrs import evolve
from tqdm import tqdm

from gamekit import Game
from scenarios.run.engines import Engine, Here, Processes
from scenarios.run.playing import Step, advance, verify
from scenarios.run.store import Store
from scenarios.run.worker import Task
from scenarios.spec.builder import Source
from scenarios.spec.plan import Run


def complete(store: Store, jobs: int, cluster: object, progress: bool | None) -> None:
    """Play whatever the folder still lacks, failed runs included.

    Nothing can see all that a user's code reads. So its saved runs are kept only if the sweep was
    cut short, and then only if the first rounds of every one come out the same again.
    """
    runs, reached = store.plan.runs, store.survey()
    doubtful = [run for run in runs if run.code and reached[run].rounds]
    if not doubtful and all(step.done for step in reached.values()):
        return
    ended = all(reached[run].done or store.error_path(run).exists() for run in runs)
    jobs = min(jobs, sum(bool(run.code) or not reached[run].done for run in runs))
    with closing(_engine(jobs, cluster, store.plan.scenario.threads)) as engine:
        if ended or [s for _, s in _steps(engine, store, verify, doubtful) if not s.done]:
            reached |= {run: store.discard(run) for run in doubtful}
        played = {run: reached[run].rounds for run in runs if not reached[run].done}
        total = sum(run.rounds for run in runs)
        initial = total - sum(run.rounds - rounds for run, rounds in played.items())
        hidden = None if progress is None else not progress
        with tqdm(total=total, initial=initial, unit="round", leave=False, disable=hidden) as bar:
            for run, step in _steps(engine, store, advance, played):
                store.write(run, step)
                bar.update((run.rounds if step.done or step.error else step.rounds) - played[run])
                played[run] = step.rounds


def _steps(
    engine: Engine,
    store: Store,
    action: Callable[[Run, Game, bytes | None], Step],
    runs: Iterable[Run],
) -> Iterator[tuple[Run, Step]]:
    """Each run's steps until it is done or fails. Runs that share data and games go together."""
    queue = iter(sorted(runs, key=lambda run: (run.source, run.game.key)))
    flying: dict[Future[Step], tuple[Task, Source]] = {}
    while True:
        for run in islice(queue, max(0, engine.slots - len(flying))):
            path, source = store.path(run), store.plan.source(run)
            task = Task(action, run, path.read_bytes() if path.exists() else None)
            flying[engine.submit(task, source)] = task, source
        if not flying:
            return
        for future in wait(flying, return_when=FIRST_COMPLETED).done:
            (task, source), step = flying.pop(future), _outcome(future)
            yield task.run, step
            if not (step.done or step.error):
                task = evolve(task, saved=step.saved)
                flying[engine.submit(task, source)] = task, source


def _engine(jobs: int, cluster: object, threads: int) -> Engine:
    if cluster is not None:
        from scenarios.run.cluster import Cluster

        return Cluster(cluster, threads)
    return Here(threads) if jobs == 1 else Processes(jobs, threads)


def _outcome(future: Future[Step]) -> Step:
    """What came back. An exception here is the engine's own, such as a worker's death."""
    if future.cancelled():
        raise ConnectionError("the cluster dropped its work; the same command resumes")
    if (error := future.exception()) is None:
        return future.result()
    summary = f"{type(error).__name__}: {' '.join(str(error).split())}"
    return Step(error="".join([*traceback.format_exception(error), summary]))
