"""Plays a scenario from end to end: plan, runs, tables, figures and report."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from attrs import evolve

from gamekit import validate
from gamekit.storage import atomic
from scenarios.report import figures
from scenarios.report.findings import Findings
from scenarios.report.page import publish
from scenarios.report.spreadsheet import csv_text
from scenarios.report.sweep import Sweep
from scenarios.report.tournament import Tournament
from scenarios.run import driver
from scenarios.run.folder import claim, write
from scenarios.spec.plan import Plan
from scenarios.spec.scenario import Scenario

Folder = str | Path
BATCH_ROWS = 10_000


def compare(
    scenario: Scenario | Folder,
    *,
    out: Folder | Callable[[Plan], Path] | None = None,
    jobs: int = 1,
    cluster: Any = None,
    data: Folder | None = None,
    device: str | None = None,
    progress: bool | None = None,
) -> Sweep:
    """Play every run of a scenario. A run that fails is recorded, with a warning.

    scenario: a Scenario, a built-in name, a TOML file or "file.py:name".
    out: the folder for the runs, tables, figures and report. Work already in it is not repeated.
        Without it, runs go to a temporary folder and no report is written.
    jobs: how many processes to use, at most one for each core.
    cluster: a Dask scheduler's address, or a Dask cluster or client, to use in place of processes.
    data: the folder of the scenario's data.
    device: "auto", "cpu" or "cuda", in place of the scenario's own choice.
    progress: whether to show a bar. By default one is shown on a terminal.
    """
    validate.count("jobs", jobs)
    if cluster is not None and jobs > 1:
        raise ValueError("jobs cannot go with a cluster, whose workers decide how many runs play")
    if data is not None and not Path(data).is_dir():
        raise ValueError(f"the data folder {data} does not exist, or is not a folder")
    scenario = _scenario(scenario)
    plan = Plan(scenario, None if data is None else Path(data), device)
    plan.release()
    if data is not None and not plan.reads_files:
        warnings.warn(f"{data} is not used: this scenario reads no data files", stacklevel=2)
    if scenario.tournament:
        Tournament.check(plan)
    if out is None:
        temporary = tempfile.TemporaryDirectory(prefix="gamekit-")
        sweep = Sweep(plan, Path(temporary.name), temporary)
    else:
        sweep = Sweep(plan, out(plan) if callable(out) else Path(out))
    with claim(sweep.folder, plan.work, name=scenario.name, data=list(plan.data)):
        write(sweep.folder / "scenario.toml", scenario.to_toml())
        driver.complete(sweep, jobs, cluster, progress)
        if out is not None:
            _report(sweep)
    if sweep.failures:
        message = f"{len(sweep.failures)} of {len(plan.runs)} runs failed: see `.failures`"
        warnings.warn(message, FailedRuns, stacklevel=2)
    return sweep


def tournament(scenario: Scenario | Folder, **options: Any) -> Tournament:
    """Play every match of a scenario, then cross-play what they trained. See `compare`."""
    return compare(evolve(_scenario(scenario), tournament=True), **options).tournament


class FailedRuns(UserWarning):
    """Some runs of a sweep raised an error. The others finished."""


def _scenario(scenario: Scenario | Folder) -> Scenario:
    return scenario if isinstance(scenario, Scenario) else Scenario.read(scenario)


def _report(sweep: Sweep) -> None:
    scenario = sweep.plan.scenario
    write(sweep.folder / "results.csv", csv_text(sweep.table))
    write(sweep.folder / "runs.csv", csv_text(sweep.runs))
    _write_rounds(sweep)
    portraits, animations = figures.strategies(sweep)
    shown, drawn = {"results": sweep.table}, figures.curves(sweep) | portraits
    remarks = sweep.remarks()
    if scenario.tournament and sweep.finished:
        cross = sweep.tournament.findings()
        shown, drawn = shown | cross.tables, cross.figures | drawn
        remarks.append(cross.summary)
    data = [f"{about}\nsha256: {key}" for key, about in list(sweep.plan.data.items())[:20]]
    publish(
        Findings("", shown, drawn, animations),
        sweep.folder,
        name=scenario.name,
        about=scenario.description,
        remarks=remarks,
        facts={"Configuration": scenario.to_toml(), "Data": "\n\n".join(data)},
    )


def _write_rounds(sweep: Sweep) -> None:
    """A few runs at a time, so that memory does not grow with their number."""
    columns, numbers = sweep.round_columns(), [run.number for run in sweep.finished]
    batch = max(1, min(100, BATCH_ROWS // max(run.rounds for run in sweep.plan.runs)))
    with atomic(sweep.folder / "rounds.csv") as file:
        for start in range(0, len(numbers), batch):
            rows = sweep.rounds(numbers[start : start + batch]).reindex(columns=columns)
            file.write(csv_text(rows, header=not start).encode())
