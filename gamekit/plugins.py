"""Finds other people's players, games and dynamics by name."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import inspect
import sys
from importlib.metadata import EntryPoint, entry_points
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from gamekit.base.names import PACKAGES, hidden, unknown
from gamekit.dynamics.base import Dynamics
from gamekit.game import Game
from gamekit.player import Player

#: The entry-point group of each kind of plug-in.
GROUPS = {Player: "gamekit.players", Game: "gamekit.games", Dynamics: "gamekit.dynamics"}


def installed(kind: type = Player) -> dict[str, EntryPoint]:
    """The plug-ins of this kind that installed packages declare. None is imported."""
    groups = [group for base, group in GROUPS.items() if issubclass(kind, base)]
    return {point.name: point for group in groups for point in entry_points(group=group)}


def find(
    name: str,
    kind: type = Player,
    *,
    builtins: ModuleType | None = None,
    folder: str | PathLike[str] = ".",
) -> type:
    """The subclass of `kind` that `name` stands for. This runs the code that defines it.

    name: "module:Class", "file.py:Class", a name in `builtins`, or an entry point's name.
    builtins: a module such as `players`, whose public names come before entry points.
    folder: where a relative path starts, and where a module is sought first.
    """
    found = look_up(name, kind, builtins, folder)
    if not (inspect.isclass(found) and issubclass(found, kind)):
        raise ValueError(f"{name} is not a subclass of gamekit.{kind.__name__}")
    return found


def look_up(name: str, kind: type, builtins: ModuleType | None, folder: str | PathLike[str]) -> Any:
    """Whatever `name` stands for, be it a class, a function or an object. See `find`."""
    source, colon, attribute = name.rpartition(":")
    home = _module(source, Path(folder)) if colon else builtins
    names = dir(home) if colon else getattr(home, "__all__", [])
    if hasattr(home, attribute) if colon else attribute in names:
        return getattr(home, attribute)
    points = {} if colon else installed(kind)
    if name in points:
        return points[name].load()
    if not colon and (cause := hidden(getattr(builtins, "__name__", ""))):
        raise ValueError(f"{name!r} cannot be found, because {cause}")
    fitting = [other for other in names if may_give(getattr(home, other), kind)]
    advice = "" if colon else ". Name your own as module:Class or file.py:Class"
    raise ValueError(unknown("name", attribute, [*fitting, *points], advice))


def may_give(thing: object, kind: type) -> bool:
    """Whether this is an object or a class of the kind, or a function that may return one."""
    if inspect.isfunction(thing):
        built_in = (thing.__module__ or "").startswith(("gamekit.", "players."))
        return not built_in  # No function of these packages makes a part.
    return issubclass(thing if inspect.isclass(thing) else type(thing), kind)


def _module(source: str, folder: Path) -> ModuleType:
    """The module that "package.module" or "file.py" stands for. This runs its code."""
    if source.endswith(".py"):
        path = Path(source).expanduser()
        return _file(path if path.is_file() and not (folder / path).is_file() else folder / path)
    if not all(part.isidentifier() for part in source.split(".")):
        raise ValueError(f"{source!r} is neither a module's name nor a .py file")
    beside = folder / f"{source.replace('.', '/')}.py"
    # As for a script, the folder comes first. A module in a package must be imported as such.
    if beside.is_file() and "." not in source and (source in PACKAGES or source not in sys.modules):
        return _file(beside)
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as cause:
        if beside.is_file():
            return _file(beside)
        raise ValueError(f"cannot import {source}: {cause}") from cause


def _file(path: Path) -> ModuleType:
    """A file as a module, run once for each text that it has. Its name shadows no other."""
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    path, text = path.resolve(), path.read_bytes()
    name = f"gamekit_plugin_{hashlib.sha256(bytes(path) + text).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        # Last, so that the file can import its neighbours, and none of them hides a package.
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        try:
            # Cached bytecode would miss an edit of the same length within a second.
            exec(compile(text, path, "exec", dont_inherit=True), vars(sys.modules[name]))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
