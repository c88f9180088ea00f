"""Feeds tasks to an engine, and saves each step that comes back."""

import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing

from tqdm import tqdm

from scenarios.run import batches, playing, stacks
from scenarios.run.batches import Batch
from scenarios.run.engines import Engine, Here, Processes
from scenarios.run.playing import Step
from scenarios.run.store import Store
from scenarios.run.worker import Action, Task
from scenarios.spec.builder import Source
from scenarios.spec.plan import Plan, Run


def complete(store: Store, jobs: int, cluster: object, progress: bool | None) -> None:
    """Play whatever the folder still lacks, failed runs included.

    Nothing can see all that a user's code reads. So its saved runs are kept only if the sweep was
    cut short, and then only if the first rounds of every one come out the same again.
    """
    runs, reached, failed = store.plan.runs, store.survey(), store.failed()
    doubtful = [run for run in runs if run.code and reached[run].rounds]
    if not doubtful and all(step.done for step in reached.values()):
        return
    ended = all(reached[run].done or run.number in failed for run in runs)
    jobs = min(jobs, sum(bool(run.code) or not reached[run].done for run in runs))
    with closing(_engine(jobs, cluster, store.plan)) as engine:
        if ended or not _verified(engine, store, doubtful):
            reached |= {run: store.discard(run) for run in doubtful}
        played = {run: reached[run].rounds for run in runs if not reached[run].done}
        total = sum(run.rounds for run in runs)
        initial = total - sum(run.rounds - rounds for run, rounds in played.items())
        hidden = None if progress is None else not progress
        work = batches.cut(runs, played, engine.slots)
        with tqdm(total=total, initial=initial, unit="round", leave=False, disable=hidden) as bar:
            for some, step in _steps(engine, store, work, batches.halves):
                store.write(some, step)
                rounds = some[0].rounds if step.done or step.error else step.rounds
                bar.update(sum(rounds - played[run] for run in some))
                played.update(dict.fromkeys(some, step.rounds))


def _verified(engine: Engine, store: Store, runs: Sequence[Run]) -> bool:
    checks: list[Batch] = [
        (stacks.verify if len(some) > 1 else playing.verify_all, some)
        for some in store.by_file(runs)
    ]
    # Every check is waited for, so that the engine is free afterwards.
    steps = [step for _, step in _steps(engine, store, checks, lambda action, runs: [])]
    return all(step.done for step in steps)


def _steps(
    engine: Engine,
    store: Store,
    work: Iterable[Batch],
    retries: Callable[[Action, Sequence[Run]], list[Batch]],
) -> Iterator[tuple[Sequence[Run], Step]]:
    """The steps of each run or stack, until it is done or fails.

    Runs that share data and games go together.

    retries: what to do in place of a batch that failed. If nothing, its failure stands.
    """
    fresh = deque(sorted(work, key=lambda batch: (batch[1][0].source, batch[1][0].game.key)))
    # What is under way keeps its data, which the plan may have let go.
    again: deque[tuple[Batch, Source]] = deque()
    flying: dict[Future[list[Step]], tuple[Batch, Source]] = {}
    while fresh or again or flying:
        for _ in range(min(engine.slots - len(flying), len(again) + len(fresh))):
            if not again:
                again.append((batch := fresh.popleft(), store.plan.source(batch[1][0])))
            (action, runs), source = entry = again.popleft()
            flying[engine.submit(Task(action, runs, store.contents(runs)), source)] = entry
        for future in wait(flying, return_when=FIRST_COMPLETED).done:
            ((action, runs), source), steps = flying.pop(future), _outcome(future)
            if len(steps) == len(runs):
                pairs = list(zip(runs, steps, strict=True))
                yield from (([run], step) for run, step in pairs)
                if left := [run for run, step in pairs if not (step.done or step.error)]:
                    again.append(((action, left), source))
            elif steps[0].error and (smaller := retries(action, runs)):
                again += [(batch, source) for batch in smaller]
            else:
                yield runs, steps[0]


def _engine(jobs: int, cluster: object, plan: Plan) -> Engine:
    threads = plan.scenario.threads
    if cluster is None and jobs == 1:
        return Here(threads, plan.games)
    plan.release()  # Workers make their own.
    if cluster is not None:
        from scenarios.run.cluster import Cluster

        return Cluster(cluster, threads)
    return Processes(jobs, threads)


def _outcome(future: Future[list[Step]]) -> list[Step]:
    """What came back. An exception here is the engine's own, such as a worker's death."""
    if future.cancelled():
        raise ConnectionError("the cluster dropped its work; the same command resumes")
    if (error := future.exception()) is None:
        return future.result()
    summary = f"{type(error).__name__}: {' '.join(str(error).split())}"
    return [Step(error="".join([*traceback.format_exception(error), summary]))]
