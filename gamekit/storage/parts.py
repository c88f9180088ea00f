"""The players and dynamics of a saved run, and the classes that loading may build."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import TypeAlias

import attrs
import numpy as np
from torch import Tensor

from gamekit.base import schema
from gamekit.base.origin import is_ours
from gamekit.dynamics.base import Dynamics
from gamekit.match import Match
from gamekit.player import Player
from gamekit.storage.codec import Configuration, NotAllowed, allowed, is_data
from gamekit.storage.identity import CONTENTS, Json, describe, fingerprint, name_of
from gamekit.storage.snapshot import walk
from gamekit.view import State

NAMES = "adversary", "defender", "dynamics"

Part: TypeAlias = Player | Dynamics
Parts: TypeAlias = dict[str, Json]


def parts_of(match: Match) -> dict[str, Part]:
    return dict(zip(NAMES, (*match.players, match.dynamics), strict=True))


def data_options(match: Match) -> list[object]:
    """The arrays and moves among built-in parts' options, which descriptions only hash."""

    def enter(x: object) -> bool:
        built_in = isinstance(x, Configuration) and is_ours(type(x))
        return built_in or isinstance(x, dict | list | tuple)

    return [
        x
        for _, x in walk(parts_of(match), "", enter)
        if (isinstance(x, np.ndarray | Tensor) or schema.name_in_files(type(x))) and is_data(x)
    ]


def known_classes(objects: list[object], extra: Iterable[type]) -> dict[str, type]:
    """The built-in players and dynamics, the attrs classes beside these plug-ins, and `extra`."""
    packages = map(import_module, ("gamekit", "players"))
    built_in = [getattr(package, name) for package in packages for name in _wanted(package)]
    found: list[type] = [
        k for k in built_in if isinstance(k, type) and issubclass(k, Configuration)
    ]
    for name in {type(thing).__module__ for thing in objects if not is_ours(type(thing))}:
        members = vars(sys.modules[name]).values() if name in sys.modules else ()
        found += [k for k in members if attrs.has(k) and getattr(k, "__module__", "") == name]
    return {name_of(kind): kind for kind in (*found, *extra) if isinstance(kind, type)}


def _wanted(package: object) -> list[str]:
    """Its public names, but for those whose import of scikit-learn would take a second."""
    return [
        name for name in getattr(package, "__all__", ()) if not name.lower().startswith("robust")
    ]


def rebuilt(
    saved: Json, given: Part | None, known: dict[str, type], data: State, name: str
) -> Part:
    """The part that was given, if it has the saved options, or else the built-in one.

    data: the `data_options`, by their fingerprints.
    """
    part = given or _build(saved, known, data)
    if not same(saved, describe(part)):
        raise NotAllowed(f"the saved {name} is {saved}, not {describe(part)}")
    return part


def same(saved: Json, now: Json) -> bool:
    """Whether two descriptions agree. A built-in class may since have gained options."""
    if isinstance(saved, dict) and isinstance(now, dict):
        keys = saved.keys() if "." in saved.get("class", "") else saved.keys() | now.keys()
        unseen = {CONTENTS} - saved.keys()
        return all(same(saved.get(key), now.get(key)) for key in keys - unseen)
    return json.dumps(saved) == json.dumps(now)


def _build(value: Json, known: dict[str, type], data: State) -> Json:
    """A player or dynamics from its description, through its own checks of its options."""
    if isinstance(value, list):
        return tuple(_build(item, known, data) for item in value)
    if not isinstance(value, dict):
        return value
    if (key := fingerprint(value)) in data:
        return data[key]
    if not value.keys() & {"class", "sha256", "function"}:
        return {key: _build(item, known, data) for key, item in value.items()}
    makers = {name: kind for name, kind in known.items() if issubclass(kind, Configuration)}
    kind = allowed(makers, value.get("class", "an array or a function"))
    fields = [f for f in attrs.fields(kind) if f.init] if attrs.has(kind) else []
    return kind(**{f.alias: _build(value[f.name], known, data) for f in fields if f.name in value})
