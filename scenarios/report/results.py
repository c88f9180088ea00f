"""The saved runs of a scenario, and the tables that they give."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from attrs import frozen

from gamekit import Result, Role
from gamekit.measure.paths import path
from gamekit.measure.trace import Trace
from scenarios.report import summary, tables, trajectories
from scenarios.run.store import Store
from scenarios.spec.plan import Plan, Run
from scenarios.spec.settings import Labels, title

#: The most rows, and the most runs, that are held at once while rounds.csv is written.
PIECE_ROWS, PIECE_RUNS = 50_000, 500
#: The most failures that are remarked on.
FAILURES = 10


@frozen(eq=False, repr=False, slots=False)
class Results:
    """Runs stay on disk, and are read when they are asked for."""

    plan: Plan
    folder: Path

    @cached_property
    def store(self) -> Store:
        return Store(self.plan, self.folder)

    @cached_property
    def keys(self) -> list[str]:
        """The columns that tell settings apart: the method, and the keys of the grid."""
        labels = [setting.labels for setting in self.plan.settings]
        keys = list(dict.fromkeys(key for some in labels for key in some))
        return keys[1:] if keys[1:] and len({some["method"] for some in labels}) == 1 else keys

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run: its verdict, its time to the target gap and its final metrics."""
        outcomes = dict(self._outcomes())
        return pd.DataFrame([self._head(run) | outcomes[run.number] for run in self.plan.runs])

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each setting: its verdicts, and means over seeds with 95% intervals."""
        return tables.over_seeds(self.runs, [run.setting for run in self.plan.runs], self.keys)

    @cached_property
    def failures(self) -> dict[int, str]:
        """The traceback of each failed run, by its number."""
        files = {n: self.store.error_path(self.plan.runs[n]) for n in sorted(self.store.failed())}
        return {number: file.read_text(encoding="utf-8") for number, file in files.items()}

    def rounds(self, numbers: Iterable[int] | None = None) -> pd.DataFrame:
        """A row for each measured round of these runs. By default, of all that finished."""
        runs = self._chosen(numbers)
        if not runs:
            return pd.DataFrame()
        lengths, metrics = self._metrics(runs)
        heads = pd.DataFrame(map(self._head, runs)).items()
        repeated = {name: column.array.repeat(lengths) for name, column in heads}
        return pd.DataFrame(repeated | metrics, copy=False)

    def rounds_in_pieces(self) -> Iterator[pd.DataFrame]:
        """`rounds()`, a few runs at a time, so that memory does not grow with their number."""
        runs = self.finished
        if not runs:
            return
        names = dict.fromkeys(self._head(runs[0]))
        for some in self.store.by_file(runs):
            names |= dict.fromkeys(self.store.names(some[0]))
        numbers = [run.number for run in runs]
        longest = max(math.ceil(run.rounds / run.measure_every) for run in runs)
        size = max(1, min(PIECE_RUNS, PIECE_ROWS // longest))
        for start in range(0, len(numbers), size):
            yield self.rounds(numbers[start : start + size]).reindex(columns=list(names))

    def trajectory(
        self, side: Role | str, kind: str = "last", numbers: Iterable[int] | None = None
    ) -> np.ndarray:
        """(runs, measured rounds, size): one side's "last" moves or its "average", as vectors.

        numbers: the runs to take. By default, all that finished. Short ones are padded with NaN.
        """
        if not self.plan.scenario.record:
            raise ValueError("no strategies were kept: give the scenario `record = true`")
        runs = self._chosen(numbers)
        found = {run: path(paths, side, kind).copy() for run, paths in self.store.paths(runs)}
        if len({one.shape[1] for one in found.values()}) != 1:
            raise ValueError(f"give the numbers of runs in which the {side}'s moves have one size")
        return trajectories.padded([found[run] for run in runs])

    def result(self, number: int) -> Result:
        """A run as `play` would have returned it."""
        return _untimed(self.store.result(*self._chosen([number])))

    def restore(self, number: int) -> tuple[Result, Trace | None]:
        """A run and, for a setting's first run, the trace of its outcome."""
        result, trace = self.store.restore(*self._chosen([number]))
        return _untimed(result), trace

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.plan.runs if run.number not in self.failures]

    @property
    def estimated(self) -> bool:
        """Whether any gap is an estimate, and not a certified bound."""
        runs = self.runs.reindex(columns=["certified", "gap"])
        return bool(((runs["certified"] == 0) & runs["gap"].notna()).any())

    def labels(self, run: Run) -> Labels:
        labels = self.plan.settings[run.setting].labels
        return {key: value for key, value in labels.items() if key in self.keys}

    def is_equilibrium(self, run: Run) -> bool:
        return self.plan.settings[run.setting].solved

    def summary(self) -> list[str]:
        """A few sentences on what the methods did, and which did best."""
        return summary.sentences(self.plan, self.keys, self.runs, self.table)

    def remarks(self) -> list[str]:
        """What the table does not say: equilibrium values, the target gap, and failures."""
        lines = []
        if not self.plan.resampled:
            for run in filter(self.is_equilibrium, self.finished):
                row, where = self.runs.loc[run.number], self.labels(run)
                del where["method"]
                place = f" at {title(where)}" if where else ""
                lines.append(f"Equilibrium value{place}: {row.utility:#.7g} (gap {row.gap:.1e})")
        if (target := self._target) is not None:
            lines.append(f"Rounds and seconds are counted to a gap of {target:g}.")
        if len(self.plan.scenario.seeds) > 1:
            lines.append(f"Means over {len(self.plan.scenario.seeds)} seeds, ± 95% intervals.")
        if self.estimated:
            lines.append("Gaps are estimates, because this game has no exact oracle.")
        if self.finished:
            for name in self.plan.scenario.columns:
                if self.runs[name].isna().all():
                    lines.append(f"Column {name!r} is empty: no run measured its metric then.")
        for number in list(self.failures)[:FAILURES]:
            run = self.plan.runs[number]
            cause = self.runs.loc[number, "error"]
            lines.append(
                f"Run {number} ({title(self.labels(run))}, seed {run.seed}) failed: {cause}"
            )
        return lines

    def __repr__(self) -> str:
        return tables.as_text(
            self.table, self.summary() + self.remarks(), side_names=self.plan.side_names
        )

    def _repr_html_(self) -> str:
        return tables.as_html(self.table, self.summary() + self.remarks(), self.plan.side_names)

    @property
    def _target(self) -> float | None:
        scenario = self.plan.scenario
        return scenario.stop_at_gap if scenario.target_gap is None else scenario.target_gap

    def _head(self, run: Run) -> dict[str, object]:
        head = {"run": run.number, **dict.fromkeys(self.keys), **self.labels(run), "seed": run.seed}
        return head | ({"opening": run.opening} if self.plan.scenario.openings else {})

    def _chosen(self, numbers: Iterable[int] | None) -> list[Run]:
        runs = self.finished if numbers is None else [self.plan.runs[n] for n in numbers]
        for run in runs:
            if run.number in self.failures:
                raise ValueError(f"run {run.number} failed:\n{self.failures[run.number]}")
        return runs

    def _metrics(self, runs: list[Run]) -> tuple[list[int], dict[str, np.ndarray]]:
        """How many rounds each run measured, and each metric of one run after another."""
        files = list(self.store.measured(runs))
        places = {n: (file.columns, i) for file in files for i, n in enumerate(file.numbers)}
        rows = [places[run.number] for run in runs]
        lengths = [columns["round"].shape[1] for columns, _ in rows]
        if len(files) == 1:
            return lengths, {name: values.ravel() for name, values in files[0].columns.items()}
        return lengths, {
            name: np.concatenate(
                [
                    columns[name][i] if name in columns else np.full(length, np.nan)
                    for (columns, i), length in zip(rows, lengths, strict=True)
                ]
            )
            for name in dict.fromkeys(name for file in files for name in file.columns)
        }

    def _outcomes(self) -> Iterator[tuple[int, dict[str, object]]]:
        for number, error in self.failures.items():
            yield number, {"verdict": "failed", "error": error.strip().rpartition("\n")[2]}
        for file in self.store.measured(self.finished):
            rows = tables.summarise(file, self._target, self.plan.scenario.columns)
            for number, verdict, row in zip(file.numbers, file.verdicts, rows, strict=True):
                if self.is_equilibrium(self.plan.runs[number]):
                    if abs(row["utility"]) <= row["gap"] <= verdict["threshold"]:
                        row["utility"] = 0.0  # The value is known only to within the gap.
                    # An equilibrium is solved, not played, so it has no history to speak of.
                    row = {k: v for k, v in row.items() if k not in tables.OF_PLAY}
                yield number, row


def _untimed(result: Result) -> Result:
    for row in (*result.rows, result.match.row):
        row.pop("seconds", None)
    return result
