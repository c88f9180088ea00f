"""Recognises the work in a folder of format 1, whose hashes named classes that have since moved."""

import tomllib
from pathlib import Path

import attrs

from gamekit.storage import describe, fingerprint
from gamekit.storage.identity import Json
from gamekit.storage.parts import same
from scenarios.spec.plan import Plan, Run
from scenarios.spec.scenario import Scenario

#: Keys that say how the work is shown or where it is done, and keys that say where its data lies.
INCIDENTAL = {"description", "target_gap", "columns", "tournament", "threads", "device"}
INCIDENTAL |= {"file", "folder", "test"}


def same_scenario(stored: Path, scenario: Scenario) -> bool:
    old, new = tomllib.loads(stored.read_text(encoding="utf-8")), tomllib.loads(scenario.to_toml())
    return _agree(old | {"name": ""}, new | {"name": ""})


def is_of(record: Json, run: Run) -> bool:
    """Whether a record has this run's seed, settings and players. Restoring checks its game."""
    notes = record["notes"] | {"data": run.source}
    return (
        record["seed"] == run.seed
        and all(_agree(notes.get(key), value) for key, value in run.notes.items())
        and all(same(record[side], describe(part)) for side, part in run.sides.items())
    )


def experiment_hash(plan: Plan, manifest: Json) -> str:
    """An experiment saved no runs, and was known by its name and options."""
    options = attrs.asdict(plan.scenario.options) if plan.scenario.options else {}
    options.pop("device", None)  # It became an option later.
    if plan.data_folder and "data" in options:
        options["data"] = plan.data_folder.resolve()
    release = manifest.get("versions", {}).get("gamekit")
    return fingerprint([plan.scenario.name, options, release])


def _agree(old: Json, new: Json) -> bool:
    """Objects are passed over, since they were described by their attributes."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = (old.keys() | new.keys()) - INCIDENTAL
        return "class" in old or all(_agree(old.get(key), new.get(key)) for key in keys)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_agree, old, new))
    return old == new
