"""Finds other people's players, games and dynamics by name."""

from __future__ import annotations

import difflib
import hashlib
import importlib
import importlib.util
import sys
from importlib.metadata import EntryPoint, entry_points
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from gamekit.dynamics import Dynamics
from gamekit.game import Game
from gamekit.player import Player

#: The entry-point group of each kind of plug-in.
GROUPS = {Player: "gamekit.players", Game: "gamekit.games", Dynamics: "gamekit.dynamics"}


def installed(kind: type = Player) -> dict[str, EntryPoint]:
    """The plug-ins of this kind that installed packages declare. None is imported."""
    group = next(group for base, group in GROUPS.items() if issubclass(kind, base))
    return {point.name: point for point in entry_points(group=group)}


def find(
    name: str,
    kind: type = Player,
    *,
    builtins: ModuleType | None = None,
    folder: str | PathLike[str] = ".",
) -> Any:
    """The subclass of `kind` that `name` stands for. This runs the code that defines it.

    name: "module:Class", "file.py:Class", a name in `builtins`, or an entry point's name.
    builtins: a module such as `players`, whose public names come before entry points.
    folder: where a relative path starts, and where a module that is not installed is sought.
    """
    source, colon, attribute = name.rpartition(":")
    own = getattr(builtins, "__all__", [])
    if colon:
        found: Any = module(source, folder)
        if not hasattr(found, attribute):
            classes = [key for key, value in vars(found).items() if _is_kind(value, kind)]
            raise ValueError(f"{source} has no {attribute!r}{_nearest(attribute, classes)}")
        found = getattr(found, attribute)
    elif name in own:
        found = getattr(builtins, name)
    elif name in (points := installed(kind)):
        found = points[name].load()
    else:
        raise ValueError(
            f"no {kind.__name__.lower()} is named {name!r}{_nearest(name, [*own, *points])} "
            "Name one of your own as module:Class or file.py:Class."
        )
    if not _is_kind(found, kind):
        raise ValueError(f"{name} is not a subclass of gamekit.{kind.__name__}")
    return found


def module(source: str, folder: str | PathLike[str] = ".") -> ModuleType:
    """The module that "package.module" or "file.py" stands for. This runs its code."""
    if source.endswith(".py"):
        return _file(Path(folder, Path(source).expanduser()))
    if not all(part.isidentifier() for part in source.split(".")):
        raise ValueError(f"{source!r} is neither a module's name nor a .py file")
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as cause:
        if (beside := Path(folder, f"{source.replace('.', '/')}.py")).is_file():
            return _file(beside)
        raise ValueError(f"cannot import {source}: {cause}") from cause


def _is_kind(value: Any, kind: type) -> bool:
    return isinstance(value, type) and issubclass(value, kind)


def _nearest(name: str, choices: list[str]) -> str:
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(name.lower(), by_lower, 1)
    return f"; did you mean {by_lower[close[0]]!r}?" if close else "."


def _file(path: Path) -> ModuleType:
    """A file as a module, run once. Its name comes from its path, so it shadows no other."""
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    path = path.resolve()
    name = f"gamekit_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
