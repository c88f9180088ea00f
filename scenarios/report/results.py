"""The saved runs of a scenario, and the tables that they give."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from attrs import frozen

from gamekit import Result, Role
from gamekit.measure.trace import Trace
from scenarios.report import summary, tables
from scenarios.run.store import Store
from scenarios.spec.plan import Plan, Run
from scenarios.spec.settings import Labels, title

#: The most rows, and the most runs, that are held at once while rounds.csv is written.
PIECE_ROWS, PIECE_RUNS = 10_000, 100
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
        rows = [self._head(run) | self._outcome(run) for run in self.plan.runs]
        return pd.DataFrame(rows)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each setting: its verdicts, and means over seeds with 95% intervals."""
        return tables.over_seeds(self.runs, [run.setting for run in self.plan.runs], self.keys)

    @cached_property
    def failures(self) -> dict[int, str]:
        """The traceback of each failed run, by its number."""
        paths = {run.number: self.store.error_path(run) for run in self.plan.runs}
        return {n: path.read_text(encoding="utf-8") for n, path in paths.items() if path.exists()}

    def rounds(self, numbers: Iterable[int] | None = None) -> pd.DataFrame:
        """A row for each measured round of these runs. By default, of all that finished."""
        runs = self.finished if numbers is None else [self.plan.runs[n] for n in numbers]
        frames = [pd.DataFrame(self._head(r) | self.store.read(r).columns) for r in runs]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def rounds_in_pieces(self) -> Iterator[pd.DataFrame]:
        """`rounds()`, a few runs at a time, so that memory does not grow with their number."""
        names = dict.fromkeys(["run", *self.keys, "seed"])
        for run in self.finished:
            names |= dict.fromkeys(self.store.read(run).columns)
        numbers = [run.number for run in self.finished]
        size = max(1, min(PIECE_RUNS, PIECE_ROWS // max(run.rounds for run in self.plan.runs)))
        for start in range(0, len(numbers), size):
            yield self.rounds(numbers[start : start + size]).reindex(columns=list(names))

    def trajectory(
        self, side: Role | str, kind: str = "last", numbers: Iterable[int] | None = None
    ) -> np.ndarray:
        """(runs, measured rounds, size): one side's "last" moves or its "average", as vectors."""
        runs = self.finished if numbers is None else [self.plan.runs[n] for n in numbers]
        return np.array([self.result(run.number).trajectory(side, kind) for run in runs])

    def result(self, number: int) -> Result:
        """A run as `play` would have returned it."""
        return self.restore(number)[0]

    def restore(self, number: int) -> tuple[Result, Trace | None]:
        """A run and, for a setting's first seed, the trace of its outcome."""
        run = self.plan.runs[number]
        if number in self.failures:
            raise ValueError(f"run {number} failed:\n{self.failures[number]}")
        result, trace = self.store.restore(run)
        for row in (*result.rows, result.match.row):
            row.pop("seconds", None)
        return result, trace

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.plan.runs if run.number not in self.failures]

    @property
    def estimated(self) -> bool:
        """Whether any gap is an estimate, and not a certified bound."""
        return "certified" in self.runs and bool((self.runs["certified"] == 0).any())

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
        return tables.as_text(self.table, self.summary() + self.remarks())

    def _repr_html_(self) -> str:
        return tables.as_html(self.table, self.summary() + self.remarks())

    @property
    def _target(self) -> float | None:
        scenario = self.plan.scenario
        return scenario.stop_at_gap if scenario.target_gap is None else scenario.target_gap

    def _head(self, run: Run) -> dict[str, object]:
        head = {"run": run.number, **dict.fromkeys(self.keys), **self.labels(run), "seed": run.seed}
        return head | ({"opening": run.opening} if self.plan.scenario.openings else {})

    def _outcome(self, run: Run) -> dict[str, object]:
        if run.number in self.failures:
            cause = self.failures[run.number].strip().rpartition("\n")[2]
            return {"verdict": "failed", "error": cause}
        saved = self.store.read(run)
        row = tables.summarise(saved, self._target, self.plan.scenario.columns)
        if not self.is_equilibrium(run):
            return row
        utility, gap = saved.columns["utility"][-1], saved.columns["gap"][-1]
        if abs(utility) <= gap <= saved.record["verdict"]["threshold"]:
            row["utility"] = 0.0  # The value is known only to within the gap.
        # An equilibrium is solved, not played, so it has no history to speak of.
        return {k: v for k, v in row.items() if k not in tables.OF_PLAY}
