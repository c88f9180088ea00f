"""What can be named on the command line, found without importing anything heavy."""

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
