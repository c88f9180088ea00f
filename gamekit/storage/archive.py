"""Saves and loads a result."""

from __future__ import annotations

import json
import os
import platform
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module, metadata
from typing import IO, Any

import attrs
import numpy as np
import torch

from gamekit.dynamics import Dynamics
from gamekit.game import Game
from gamekit.player import Player
from gamekit.result import Result
from gamekit.storage.codec import Decoder, Encoder, NotAllowed, allowed
from gamekit.storage.files import atomic
from gamekit.storage.identity import PACKAGES, describe, fields_of, fingerprint, name_of
from gamekit.trace import Trace

FORMAT = 1
_PARTS = ("adversary", "defender", "dynamics")

File = str | os.PathLike | IO[bytes]


@cache
def versions() -> dict[str, str]:
    return {
        "gamekit": metadata.version("gamekit-dynamics"),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "torch": str(torch.__version__),
    }


def save(result: Result, file: File, *, notes: Any = None, extra: Any = None) -> None:
    """Write all that is needed to go on with a match, except the game, which is only hashed.

    notes: JSON values to keep in the record.
    extra: further state, such as a `Trace`.
    """
    match = result.match
    parts = dict(zip(_PARTS, (*match.players, match.dynamics), strict=True))
    columns = list(dict.fromkeys(name for row in result.rows for name in row))
    rows = np.array([[row.get(name, np.nan) for name in columns] for row in result.rows], "<f8")
    record = {
        "format": FORMAT,
        "versions": versions(),
        "game": {"class": name_of(type(match.game)), "sha256": fingerprint(match.game)},
        **describe(parts),
        **describe({"seed": match.seed, "measure_every": result.measure_every}),
        "rounds": result.rounds,
        "verdict": describe(attrs.asdict(result.verdict)),
        "columns": columns,
        "notes": notes,
    }
    target = atomic(file) if isinstance(file, str | os.PathLike) else nullcontext(file)
    with target as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("run.json", json.dumps(record, indent=1))
        archive.writestr("rows.bin", rows.tobytes())
        with archive.open("arrays.bin", "w", force_zip64=True) as blob:
            encode = Encoder(blob, _given(match.game, parts))
            root = encode((attrs.evolve(result, rows=[]), extra))
        archive.writestr("state.json", json.dumps({"root": root, "nodes": encode.nodes}))


@attrs.frozen(eq=False)
class Saved:
    """A saved run. Its record and its rows can be read without the game."""

    file: File
    #: The configuration, seed, versions, hash of the game, and verdict.
    record: dict[str, Any]
    #: Each metric, by measured round.
    columns: dict[str, np.ndarray]

    @classmethod
    def read(cls, file: File) -> Saved:
        with _opened(file) as archive:
            record = json.loads(archive.read("run.json"))
            if (version := int(record["format"])) == FORMAT:
                names = record["columns"]
                rows = np.frombuffer(archive.read("rows.bin"), "<f8").reshape(-1, len(names))
                columns = dict(zip(names, rows.T, strict=True))
                return cls(file, record, columns | {"round": columns["round"].astype(int)})
        raise ValueError(f"{file} has format {version}, and this gamekit reads format {FORMAT}")

    def restore(self, game: Game, classes: Iterable[type] = (), **parts: Any) -> tuple[Result, Any]:
        """The result, and the `extra` that was saved with it. See `load`."""
        if {"class": name_of(type(game)), "sha256": fingerprint(game)} != self.record.get("game"):
            raise ValueError(
                f"{self.file} was played on another game: its data or settings differ, "
                "or it changed during play"
            )
        known = _classes([game, *map(parts.get, _PARTS)], classes)
        with _opened(self.file) as archive, archive.open("arrays.bin") as blob:
            parts = {name: parts.get(name) or _rebuild(self.record[name], known) for name in _PARTS}
            decode = Decoder(blob, _given(game, parts), known)
            state = json.loads(archive.read("state.json"))
            for node in state["nodes"]:
                decode.add(node)
            result, extra = decode(state["root"])
            values = zip(*(column.tolist() for column in self.columns.values()), strict=True)
            result.rows.extend(dict(zip(self.columns, row, strict=True)) for row in values)
        for name, part in parts.items():
            if json.dumps(describe(part)) != json.dumps(self.record[name]):
                raise ValueError(f"the saved {name} is {self.record[name]}, not {describe(part)}")
        return result, extra


def load(
    file: File,
    game: Game,
    *,
    adversary: Player | None = None,
    defender: Player | None = None,
    dynamics: Dynamics | None = None,
    classes: Iterable[type] = (),
) -> Result:
    """A saved result, ready for `resume`. Nothing that the file names is imported or run.

    game: the game that was played. Its hash must match the saved one.
    adversary, defender, dynamics: needed for plug-ins only. Each must match the saved one.
    classes: attrs classes of moves or state that are neither built in nor defined in the module
        of the game or of a plug-in.
    """
    parts = {"adversary": adversary, "defender": defender, "dynamics": dynamics}
    return Saved.read(file).restore(game, classes, **parts)[0]


@contextmanager
def _opened(file: File) -> Iterator[zipfile.ZipFile]:
    """The archive, with any fault met while reading it reported as damage."""
    try:
        with zipfile.ZipFile(file) as archive:
            # Uncompressed, a run cannot take much more memory than its file takes disk.
            if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
                raise ValueError("it is compressed")
            yield archive
    except (NotAllowed, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as cause:
        raise ValueError(f"{file} is damaged, or is not a saved run ({cause!r})") from cause


def _given(game: Game, parts: dict[str, Any]) -> dict[str, Any]:
    """What the loader is handed, by name. Moves share parts of the game, such as its classes."""
    given: dict[str, Any] = {}
    for name, value in fields_of(game).items():
        inner = fields_of(value) if attrs.has(type(value)) else {}
        given |= {f"game.{name}.{key}": part for key, part in inner.items()}
        given[f"game.{name}"] = value
    return {**given, "game": game, **parts}


def _classes(objects: list[Any], extra: Iterable[type]) -> dict[str, type]:
    """The allow-list: our attrs classes, those beside the caller's plug-ins, and `extra`."""
    if any(thing is None for thing in objects):  # A built-in may be needed that is not yet loaded.
        for package in map(import_module, ("gamekit", "players")):
            for name in package.__all__:
                getattr(package, name)
    names = {type(thing).__module__ for thing in objects}
    names |= {name for name in list(sys.modules) if name.partition(".")[0] in PACKAGES}
    found = [
        kind
        for name in names & set(sys.modules)
        for kind in vars(sys.modules[name]).values()
        if isinstance(kind, type) and kind.__module__ == name and attrs.has(kind)
    ]
    return {name_of(kind): kind for kind in (*found, Trace, *extra)}


def _rebuild(value: Any, known: dict[str, type]) -> Any:
    """A player or dynamics from its description, through its own checks of its options."""
    if isinstance(value, list):
        return tuple(_rebuild(item, known) for item in value)
    if not isinstance(value, dict):
        return value
    makers = {name: kind for name, kind in known.items() if issubclass(kind, Player | Dynamics)}
    kind = allowed(makers, value.get("class", "an array or a function"))
    fields = attrs.fields(kind) if attrs.has(kind) else ()
    return kind(**{f.alias: _rebuild(value[f.name], known) for f in fields if f.init})
