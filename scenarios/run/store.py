"""The saved runs of a plan."""

import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from gamekit import Result
from gamekit.measure.trace import Trace
from gamekit.storage import Saved, Unsaveable
from gamekit.storage.codec import NotAllowed
from gamekit.storage.identity import Json
from scenarios.run import format1, playing
from scenarios.run.folder import SCENARIO, write
from scenarios.run.playing import Step
from scenarios.run.worker import thread_limit
from scenarios.spec.plan import Plan, Run


@frozen(eq=False)
class Store:
    plan: Plan
    folder: Path

    def path(self, run: Run) -> Path:
        return self.folder / "runs" / f"{run.number:05}.zip"

    def error_path(self, run: Run) -> Path:
        return self.path(run).with_suffix(".error.txt")

    def read(self, run: Run) -> Saved:
        return Saved.read(self.path(run))

    def write(self, run: Run, step: Step) -> None:
        if step.saved is None:
            write(self.error_path(run), step.error or "")
        else:
            self.error_path(run).unlink(missing_ok=True)
            write(self.path(run), step.saved)

    def discard(self, run: Run) -> Step:
        """Take a run back to its start."""
        self.path(run).unlink(missing_ok=True)
        return Step()

    def survey(self) -> dict[Run, Step]:
        """How far each run has got. A file that is damaged, foreign or of other code is deleted."""
        reached = {}
        for run in self.plan.runs:
            record = self._record(run)
            if record and _is_of(record, run) and record["notes"].get("code") == run.code:
                reached[run] = Step(rounds=record["rounds"], done=record["notes"]["done"])
            else:
                reached[run] = self.discard(run)
        return reached

    def restore(self, run: Run) -> tuple[Result, Trace | None]:
        """A finished run and any trace of it. One whose state could not be saved is replayed."""
        saved, game = self.read(run), self.plan.game(run)
        with suppress(Unsaveable):
            return playing.restored(saved, game, run.fresh_sides())
        with thread_limit(self.plan.scenario.threads):
            result, trace = playing.whole(run, game)
        if not playing.repeats(saved, result.rows):
            message = f"run {run.number} had to be played again, and differs from its tables"
            warnings.warn(f"{message}: draw all random numbers from view.rng", stacklevel=2)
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

    def _record(self, run: Run) -> Json:
        """The record in a run's file, if every part of the file has its checksum."""
        with suppress(Exception), zipfile.ZipFile(self.path(run)) as archive:
            record = self.read(run).record
            return record if "done" in record["notes"] and not archive.testzip() else None
        return None


def _is_of(record: Json, run: Run) -> bool:
    if record["format"] == 1:
        return format1.is_of(record, run)
    return record["notes"].get("key") == run.key
