"""The saved runs of a plan."""

import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from attrs import Factory, define

from gamekit import Result, Results
from gamekit.measure.paths import NAMES, Paths
from gamekit.measure.trace import Trace
from gamekit.storage import Saved, Unsaveable
from gamekit.storage.codec import NotAllowed
from gamekit.storage.identity import Json
from scenarios.run import format1, playing, stacks
from scenarios.run.folder import SCENARIO, write
from scenarios.run.measured import FORMAT, Measured, StackFile
from scenarios.run.playing import Step
from scenarios.run.worker import Worker, thread_limit
from scenarios.spec.plan import Plan, Run

_FAILED = ".error.txt"


@define(eq=False)
class Store:
    """A run has a file of its own, unless it was played in a stack, whose runs share one."""

    plan: Plan
    folder: Path
    #: For each run of a stack, the file and its place there. `survey` finds them.
    _stacked: dict[Run, tuple[StackFile, int]] = Factory(dict)
    #: The stack that was last played again.
    _replayed: tuple[StackFile, Results] | None = None

    def path(self, run: Run) -> Path:
        return self.folder / "runs" / f"{run.number:05}.zip"

    def error_path(self, run: Run) -> Path:
        return self.path(run).with_suffix(_FAILED)

    def failed(self) -> set[int]:
        return self._numbers(_FAILED)

    def read(self, run: Run) -> Saved:
        """A run that has a file of its own."""
        return Saved.read(self.path(run))

    def stacked(self, run: Run) -> bool:
        return run in self._stacked

    def by_file(self, runs: Iterable[Run]) -> list[list[Run]]:
        groups: dict[StackFile | Run, list[Run]] = {}
        for run in runs:
            groups.setdefault(self._stacked[run][0] if run in self._stacked else run, []).append(
                run
            )
        return list(groups.values())

    def contents(self, runs: Sequence[Run]) -> list[bytes | None]:
        """What each run's file holds, or what the file of their stack does."""
        if runs[0] in self._stacked:
            return [self._stacked[runs[0]][0].path.read_bytes()]
        own = self._numbers(".zip") if len(runs) > 1 else {runs[0].number}
        paths = (self.path(run) if run.number in own else None for run in runs)
        return [path.read_bytes() if path and path.exists() else None for path in paths]

    def write(self, runs: Sequence[Run], step: Step) -> None:
        """Keep a step of one run, or the only step of a stack."""
        first = runs[0]
        if step.saved is None:
            write(self.error_path(first), step.error or "")
        elif len(runs) == 1:
            self.error_path(first).unlink(missing_ok=True)
            write(self.path(first), step.saved)
        else:
            for number in self.failed() & {run.number for run in runs}:
                self.error_path(self.plan.runs[number]).unlink()
            write(path := self.folder / "runs" / f"stack-{first.number:05}.arrow", step.saved)
            self._adopt(StackFile.read(path, check=False))

    def discard(self, run: Run) -> Step:
        """Take a run back to its start. The others of its stack must be discarded too."""
        path = self._stacked.pop(run)[0].path if run in self._stacked else self.path(run)
        path.unlink(missing_ok=True)
        return Step()

    def survey(self) -> dict[Run, Step]:
        """How far each run has got. A file that is damaged, foreign or of other code is deleted."""
        reached = dict.fromkeys(self.plan.runs, Step())
        for run in (self.plan.runs[number] for number in self._numbers(".zip")):
            record = self._record(run)
            if record and _is_of(record, run) and record["notes"].get("code") == run.code:
                reached[run] = Step(rounds=record["rounds"], done=record["notes"]["done"])
            else:
                self.discard(run)
        for path in sorted(self.folder.glob("runs/stack-*.arrow")):
            if (file := self._stack(path, reached)) is None:
                path.unlink()
            else:
                reached |= {run: Step(rounds=run.rounds, done=True) for run in self._adopt(file)}
        return reached

    def names(self, run: Run) -> list[str]:
        """The metrics that a finished run measured."""
        return (self._stacked[run][0] if run in self._stacked else self.read(run)).record["columns"]

    def measured(self, runs: Iterable[Run]) -> Iterator[Measured]:
        """These finished runs, a file at a time."""
        for some in self.by_file(runs):
            numbers = [run.number for run in some]
            if some[0] in self._stacked:
                file, places = self._places(some)
                verdicts = [file.record["verdicts"][place] for place in places]
                yield Measured(numbers, verdicts, file.take(places, file.record["columns"]))
            else:
                saved = self.read(some[0])
                columns = {name: np.tile(x, (len(some), 1)) for name, x in saved.columns.items()}
                yield Measured(numbers, [saved.record["verdict"]] * len(some), columns)

    def paths(self, runs: Iterable[Run]) -> Iterator[tuple[Run, Paths]]:
        """What these finished runs recorded, and their "round" numbers, a file at a time."""
        for some in self.by_file(runs):
            if some[0] in self._stacked:
                file, places = self._places(some)
                found = file.take(places, ["round", *NAMES])
                yield from ((r, {n: x[i] for n, x in found.items()}) for i, r in enumerate(some))
            else:
                result = self.result(some[0])
                rounds = np.array([row["round"] for row in result.rows])
                yield from ((run, {"round": rounds, **(result.paths or {})}) for run in some)

    def result(self, run: Run) -> Result:
        """A stack is played again whole, since a run alone might round otherwise than its table."""
        if run not in self._stacked:
            return self.restore(run)[0]
        file, place = self._stacked[run]
        if self._replayed is None or self._replayed[0] != file:
            self._replayed, runs = None, [self.plan.runs[n] for n in file.record["numbers"]]
            with thread_limit(self.plan.scenario.threads):
                results = stacks.play(runs, Worker(self.plan.source(run)).games(runs))
            if not stacks.repeats(file.take(range(len(runs)), file.record["columns"]), results):
                _warn_of_change(run)
            self._replayed = file, results
        return self._replayed[1][place]

    def restore(self, run: Run) -> tuple[Result, Trace | None]:
        """A finished run and any trace of it. One whose state could not be saved is replayed."""
        game = self.plan.game(run)
        if run in self._stacked:  # A stack keeps no traces.
            with thread_limit(self.plan.scenario.threads):
                return playing.whole(run, game)
        saved = self.read(run)
        with suppress(Unsaveable):
            return playing.restored(saved, game, run.fresh_sides())
        with thread_limit(self.plan.scenario.threads):
            result, trace = playing.whole(run, game)
        if not playing.repeats(saved, result.rows):
            _warn_of_change(run)
        return result, trace

    def holds_plan(self, manifest: Json) -> bool:
        """Whether the folder's scenario and runs are the plan's, where its hash cannot tell."""
        if manifest.get("work") == format1.experiment_hash(self.plan, manifest):
            return True
        try:
            if not format1.same_scenario(self.folder / SCENARIO, self.plan.scenario):
                return False
        except (OSError, ValueError):
            return False
        records = {run: record for run in self.plan.runs if (record := self._record(run))}
        ours = [run for run, record in records.items() if _is_of(record, run)]
        for run in sorted(ours, key=lambda run: (run.source, run.game.key)):
            try:
                if records[run]["format"] == 1:
                    self.read(run).restore(self.plan.game(run), **run.fresh_sides())
            except ValueError as error:
                if isinstance(error, NotAllowed):  # Damage says nothing of whose work it is.
                    return False
        return bool(ours) or not records

    def _numbers(self, ending: str) -> set[int]:
        """The runs that have a file with this ending."""
        stems = (path.name.removesuffix(ending) for path in self.folder.glob(f"runs/*{ending}"))
        numbers = {int(stem) for stem in stems if stem.isdecimal() and stem == f"{int(stem):05}"}
        return {number for number in numbers if number < len(self.plan.runs)}

    def _stack(self, path: Path, reached: dict[Run, Step]) -> StackFile | None:
        """A stack's file, if it is whole and holds runs of this plan that no other file does."""
        with suppress(Exception):
            record = (file := StackFile.read(path, check=True)).record
            runs = [self.plan.runs[number] for number in record["numbers"]]
            ours = [run.key for run in runs] == record["keys"] and runs[0].code == record["code"]
            if record["format"] == FORMAT and ours and not any(reached[r].rounds for r in runs):
                return file
        return None

    def _adopt(self, file: StackFile) -> list[Run]:
        runs = [self.plan.runs[number] for number in file.record["numbers"]]
        self._stacked |= {run: (file, place) for place, run in enumerate(runs)}
        return runs

    def _places(self, runs: Sequence[Run]) -> tuple[StackFile, list[int]]:
        return self._stacked[runs[0]][0], [self._stacked[run][1] for run in runs]

    def _record(self, run: Run) -> Json:
        """The record in a run's file, if every part of the file has its checksum."""
        with suppress(Exception), zipfile.ZipFile(self.path(run)) as archive:
            record = self.read(run).record
            return record if "done" in record["notes"] and not archive.testzip() else None
        return None


def _warn_of_change(run: Run) -> None:
    message = f"run {run.number} had to be played again, and differs from its tables"
    cause = "draw all random numbers from view.rng" if run.code else "this machine rounds otherwise"
    warnings.warn(f"{message}: {cause}", stacklevel=3)


def _is_of(record: Json, run: Run) -> bool:
    if record["format"] == 1:
        return format1.is_of(record, run)
    return record["notes"].get("key") == run.key
