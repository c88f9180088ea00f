"""Feeds runs to an engine, and saves each step that comes back."""

from __future__ import annotations

import traceback
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from typing import Any

from tqdm import tqdm

from gamekit.storage import Saved
from scenarios.report.sweep import Sweep
from scenarios.run.engines import Engine, Here, Processes
from scenarios.run.folder import write
from scenarios.run.worker import Step
from scenarios.spec.plan import Run


def complete(sweep: Sweep, jobs: int, cluster: Any, progress: bool | None) -> None:
    """Play whatever the sweep's folder still lacks, failed runs included."""
    plan, played = sweep.plan, {}
    for run in plan.runs:
        record = Saved.read(sweep.path(run)).record if sweep.path(run).exists() else None
        if record is None or not record["notes"]["done"]:
            played[run] = record["rounds"] if record else 0
    if not played:
        return
    queue = deque(sorted(played, key=lambda run: (run.source, run.game.key)))
    total = sum(run.rounds for run in plan.runs)
    bar = tqdm(
        total=total,
        initial=total - sum(run.rounds - rounds for run, rounds in played.items()),
        unit="round",
        leave=False,
        disable=None if progress is None else not progress,
    )
    flying: dict[Future[Step], tuple[Run, Any]] = {}
    with bar, closing(_engine(min(jobs, len(queue)), cluster, plan.scenario.threads)) as engine:
        while queue or flying:
            for _ in range(min(len(queue), engine.slots - len(flying))):
                run = queue.popleft()
                source, saved = plan.source(run), played[run] and sweep.path(run).read_bytes()
                flying[engine.submit(run, source, saved or None)] = run, source
            for future in wait(flying, return_when=FIRST_COMPLETED).done:
                (run, source), step = flying.pop(future), _step(future)
                if step.saved is None:
                    write(sweep.error_path(run), step.error or "")
                else:
                    write(sweep.path(run), step.saved)
                    sweep.error_path(run).unlink(missing_ok=True)
                over = step.done or step.saved is None
                bar.update((run.rounds if over else step.rounds) - played[run])
                if not over:
                    played[run] = step.rounds
                    flying[engine.submit(run, source, step.saved)] = run, source


def _engine(jobs: int, cluster: Any, threads: int) -> Engine:
    if cluster is not None:
        from scenarios.run.cluster import Cluster

        return Cluster(cluster, threads)
    return Here(threads) if jobs == 1 else Processes(jobs, threads)


def _step(future: Future[Step]) -> Step:
    """What came back. An exception here is the engine's own, such as a worker's death."""
    if future.cancelled():
        raise ConnectionError("the cluster dropped its work; the same command resumes")
    if (error := future.exception()) is None:
        return future.result()
    summary = f"{type(error).__name__}: {' '.join(str(error).split())}"
    return Step(error="".join([*traceback.format_exception(error), summary]))
