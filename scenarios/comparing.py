"""Takes a scenario from end to end: read, plan, run, report."""

import tempfile
import warnings
from pathlib import Path
from types import EllipsisType
from typing import Any

from attrs import evolve

from gamekit.base import validate
from scenarios.report import trajectories
from scenarios.report.page import publish
from scenarios.report.sweep import Analysis, Sweep
from scenarios.report.tournament import Tournament
from scenarios.run import driver
from scenarios.run.folder import SCENARIO, Work, write
from scenarios.run.store import Store
from scenarios.spec.plan import Plan
from scenarios.spec.scenario import Scenario


def compare(
    scenario: Scenario | str | Path,
    *,
    out: str | Path | EllipsisType | None = None,
    jobs: int = 1,
    cluster: object = None,
    data: str | Path | None = None,
    device: str | None = None,
    progress: bool | None = None,
    analysis: Analysis | None = None,
) -> Sweep:
    """Play every run of a scenario. A run that fails is recorded, with a warning.

    scenario: a Scenario, a built-in name, a TOML file or "file.py:name".
    out: the folder for the runs, tables, figures and report, or `...` for runs/NAME-HASH. Finished
        runs of built-in parts are not repeated. Without it, no report is written.
    jobs: how many processes to use, at most one for each core.
    cluster: a Dask scheduler's address, or a Dask cluster or client, to use in place of processes.
    data: the folder of the scenario's data.
    device: "auto", "cpu" or "cuda", in place of the scenario's own choice.
    progress: whether to show a bar. By default one is shown on a terminal.
    analysis: what makes the report's tables and figures, in place of the usual ones.
    """
    validate.count("jobs", jobs)
    if cluster is not None and jobs > 1:
        raise ValueError("jobs cannot go with a cluster, whose workers decide how many runs play")
    if data is not None and not Path(data).is_dir():
        raise ValueError(f"the data folder {data} does not exist, or is not a folder")
    scenario = _scenario(scenario)
    plan = Plan(scenario, None if data is None else Path(data), device)
    if scenario.tournament:
        Tournament.check(plan)
    work = Work(plan.work, lambda folder, manifest: Store(plan, folder).holds_plan(manifest))
    temporary = None
    if out is None:
        temporary = tempfile.TemporaryDirectory(prefix="gamekit-")
        out = temporary.name
    folder = work.default_folder(scenario.name) if isinstance(out, EllipsisType) else Path(out)
    sweep = Sweep(plan, folder, analysis, temporary)
    with work.claim(folder, name=scenario.name, data=list(plan.data)):
        write(folder / SCENARIO, scenario.to_toml())
        driver.complete(sweep.store, jobs, cluster, progress)
        if temporary is None:
            if scenario.record:
                trajectories.write(sweep.store, sweep.finished)
            publish(sweep.findings, folder, scenario.name, scenario.description)
    if sweep.failures:
        message = f"{len(sweep.failures)} of {len(plan.runs)} runs failed: see `.failures`"
        warnings.warn(message, FailedRuns, stacklevel=2)
    return sweep


def tournament(scenario: Scenario | str | Path, **options: Any) -> Tournament:
    """Play every match of a scenario, then cross-play what they trained. See `compare`."""
    return compare(evolve(_scenario(scenario), tournament=True), **options).tournament


class FailedRuns(UserWarning):
    """Some runs of a sweep raised an error. The others finished."""


def _scenario(scenario: Scenario | str | Path) -> Scenario:
    return scenario if isinstance(scenario, Scenario) else Scenario.read(scenario)
