"""What can be named on the command line, found without importing anything heavy."""

from __future__ import annotations

import tomllib
from pathlib import Path

from gamekit.names import unknown
from scenarios.papers import EXPERIMENTS
from scenarios.spec.errors import ScenarioError

BUILT_IN = {
    path.stem: path for path in sorted(Path(__file__).parent.with_name("builtin").glob("*.toml"))
}


def descriptions() -> dict[str, str]:
    """A line for each built-in scenario."""
    return {
        name: tomllib.loads(path.read_text(encoding="utf-8"))["description"]
        for name, path in BUILT_IN.items()
    }


def experiments() -> dict[str, str]:
    return {name: about for name, (_, about) in EXPERIMENTS.items()}


def parts() -> dict[str, list[str]]:
    """The names of players, games and dynamics. Most are told by name, as they need torch."""
    import gamekit
    import games.matrix
    import players
    from gamekit.plugins import installed

    classes = [getattr(gamekit, name) for name in gamekit.__all__ if name[0].isupper()]
    dynamics = [kind for kind in classes if gamekit.Dynamics in getattr(kind, "__mro__", ())[1:]]
    others = ("RobustClassifier", "robust_scorer", "read_nfg")
    names = {
        gamekit.Player: players.__all__,
        gamekit.Game: [n for n in games.__all__ if n.endswith("Game") or n in games.matrix.__all__],
        gamekit.Dynamics: [kind.__name__ for kind in dynamics],
    }
    return {
        heading: [*sorted(set(own).difference(others)), *installed(kind)]
        for heading, (kind, own) in zip(
            ("Players", "Games", "Dynamics"), names.items(), strict=True
        )
    }


def is_plug_in(name: str | Path) -> bool:
    """Whether a scenario is named as file.py:name or module:name."""
    _, colon, attribute = str(name).rpartition(":")
    return bool(colon) and attribute.isidentifier() and not Path(name).is_file()


def locate(name: str | Path) -> Path:
    """The file of a built-in scenario, or the path that was given."""
    if name in BUILT_IN:
        return BUILT_IN[str(name)]
    if name in EXPERIMENTS:
        raise ValueError(f"{name} is an experiment in Python, with no file: use `gamekit run`")
    path = Path(name)
    if not path.is_file():
        beside = [str(other) for other in path.parent.glob("*.toml")]
        if path.suffix and not beside:
            raise ScenarioError(f"there is no file {path}")
        known = beside if path.suffix else [*BUILT_IN, *EXPERIMENTS, *beside]
        raise ScenarioError(unknown("scenario", str(name), known))
    if path.suffix == ".py":
        raise ScenarioError(f"say which Scenario in {path} to play, as in {path}:NAME")
    if path.suffix.lower() in (".csv", ".tsv", ".npz", ".parquet"):
        raise ScenarioError(
            f"{path} is data, not a scenario: try `gamekit solve {path} --eps 0.1`, "
            f"or `gamekit run tournament --set data={path}`"
        )
    return path
