"""The built-in scenarios, found without importing anything heavy."""

from __future__ import annotations

import tomllib
from pathlib import Path

from scenarios.mistakes import require_known
from scenarios.papers import EXPERIMENTS

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("builtin").glob("*.toml"))}


def descriptions() -> dict[str, str]:
    """A line for each built-in scenario."""
    return {
        name: tomllib.loads(path.read_text(encoding="utf-8"))["description"]
        for name, path in BUILT_IN.items()
    }


def locate(name: str | Path) -> Path:
    """The file of a built-in scenario, or the path that was given."""
    if name in BUILT_IN:
        return BUILT_IN[str(name)]
    if name in EXPERIMENTS:
        raise ValueError(f"{name} is an experiment in Python, with no file: use `gamekit run`")
    path = Path(name)
    if not path.is_file():
        beside = [str(other) for other in path.parent.glob("*.toml")]
        require_known("scenario", [str(name)], [*BUILT_IN, *EXPERIMENTS, *beside])
    return path
