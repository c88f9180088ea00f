"""Saves and loads a result."""

from __future__ import annotations

import json
import os
import platform
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import metadata
from typing import IO

import attrs
import numpy as np
import torch

from gamekit.base import schema
from gamekit.base.errors import Unsupported
from gamekit.base.origin import PACKAGES
from gamekit.game import Game
from gamekit.match import Match
from gamekit.record import Record
from gamekit.storage import format1, recognition, training
from gamekit.storage.codec import (
    Decoder,
    Encoder,
    NotAllowed,
    allowed,
    build_object,
    build_stored,
)
from gamekit.storage.files import atomic
from gamekit.storage.identity import Json, definition, describe, fingerprint
from gamekit.storage.parts import NAMES, Part, Parts, data_options, known_classes, parts_of, rebuilt
from gamekit.verdicts.verdict import Verdict
from gamekit.view import State

FORMAT = 2

File = str | os.PathLike | IO[bytes]


@cache
def versions() -> dict[str, str]:
    return {
        "gamekit": metadata.version("gamekit-dynamics"),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "torch": str(torch.__version__),
    }


def save(
    result: Record, file: File, *, notes: Json = None, extra: object = None, resumable: bool = True
) -> None:
    """Write all that is needed to go on with a match, except the game, which is only described.

    notes: JSON values to keep in the record.
    extra: further state, such as a `Trace`.
    resumable: if not, only the record and the rows are written, which any match allows.
    """
    match = result.match
    columns = list(dict.fromkeys(name for row in result.rows for name in row))
    rows = np.array([[row.get(name, np.nan) for name in columns] for row in result.rows], "<f8")
    record = {
        "format": FORMAT,
        "versions": versions(),
        "game": recognition.description(match.game),
        **describe(parts_of(match)),
        **describe({"seed": match.seed, "measure_every": result.measure_every}),
        "rounds": result.rounds,
        "verdict": describe(attrs.asdict(result.verdict)),
        "columns": columns,
        "recorded": match.record,
        "resumable": resumable,
        "notes": notes,
    }
    target = atomic(file) if isinstance(file, str | os.PathLike) else nullcontext(file)
    with target as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("run.json", json.dumps(record, indent=1))
        archive.writestr("rows.bin", rows.tobytes())
        if resumable:
            _write_state(archive, result, extra)


def _write_state(archive: zipfile.ZipFile, result: Record, extra: object) -> None:
    match = result.match
    trained = training.objects(match)
    if trained:
        training.require_remade(match, trained)
    root = {
        "match": match.state(),
        "outcome": build_stored("profile", schema.state(result.outcome)),
        "paths": result.paths,
        "extra": extra,
        "probes": recognition.probes(match),
        "torch": [training.numbers(thing) for thing in trained],
    }
    with archive.open("arrays.bin", "w", force_zip64=True) as blob:
        given = _of_game(match.game) | _of_players(match, trained)
        encode = Encoder(blob, given, recognition.device(match.game))
        # The options come first, since the players must be built before the rest can be read.
        options = {fingerprint(x): encode(x) for x in data_options(match)}
        state = {"options": options, "root": encode(root), "torch": training.outline(trained)}
        state["nodes"] = encode.finish()
    archive.writestr("state.json", json.dumps(state))


@attrs.frozen(eq=False)
class Saved:
    """A saved run. Its record and its rows can be read without the game."""

    file: File
    #: The configuration, seed, versions, description of the game, and verdict.
    record: Json
    #: Each metric, by measured round.
    columns: dict[str, np.ndarray]

    @classmethod
    def read(cls, file: File) -> Saved:
        with _opened(file) as archive:
            record = json.loads(archive.read("run.json"))
            if (version := int(record["format"])) in (1, FORMAT):
                record = format1.upgrade_record(record) if version == 1 else record
                names = record["columns"]
                rows = np.frombuffer(archive.read("rows.bin"), "<f8").reshape(-1, len(names))
                columns = dict(zip(names, rows.T, strict=True))
                return cls(file, record, columns | {"round": columns["round"].astype(int)})
        raise ValueError(f"{file} has format {version}, and this gamekit reads up to {FORMAT}")

    @property
    def resumable(self) -> bool:
        return self.record.get("resumable", True)

    def restore(
        self, game: Game, classes: Iterable[type] = (), **given: Part | None
    ) -> tuple[Record, object]:
        """The match as it stood, and the `extra` that was saved with it. See `gamekit.load`."""
        if not self.resumable:
            raise ValueError(f"{self.file} holds metrics alone: its players' state is not data")
        known = known_classes([game, *map(given.get, NAMES)], classes)
        with _opened(self.file) as archive:
            recognition.require_defined_alike(self.file, self.record["game"], game)
            match, root = self._read_state(archive, game, known, given)
            values = zip(*(column.tolist() for column in self.columns.values()), strict=True)
            rows = [dict(zip(self.columns, row, strict=True)) for row in values]
            verdict, every = Verdict(**self.record["verdict"]), self.record["measure_every"]
            match.restore(root["match"])
            record = Record(match, rows, every, root["outcome"], verdict, root.get("paths"))
            recognition.require_same_numbers(self.file, self.record["game"], record)
            recognition.require_same_probes(self.file, root.get("probes", {}), match)
        return record, root["extra"]

    def _read_state(
        self, archive: zipfile.ZipFile, game: Game, known: dict[str, type], passed: Parts
    ) -> tuple[Match, State]:
        state, old = json.loads(archive.read("state.json")), self.record["format"] == 1
        given = _of_game(game) | (format1.given(game, definition(game)) if old else {})

        def build(name: str, fields: State) -> object:
            name = format1.public_name(name)
            if old and name not in known and name.partition(".")[0] in PACKAGES:
                return format1.build(name, fields)
            return build_object(allowed(known, name), fields)

        with archive.open("arrays.bin") as blob:
            decode = Decoder(blob, given, recognition.device(game), build)
            nodes, options = state["nodes"], state.get("options", {})
            first = max((index + 1 for (index,) in options.values()), default=0)
            for node in nodes[:first]:
                decode.add(node)
            data = {key: decode(value) for key, value in options.items()}
            parts: Parts = {
                n: rebuilt(self.record[n], passed.get(n), known, data, n) for n in NAMES
            }
            recorded = self.record.get("recorded", False)
            match = Match(game, seed=self.record["seed"], record=recorded, **parts)
            trained = training.remade(match, state["torch"]) if state.get("torch") else []
            if trained is None:
                raise NotAllowed(f"{self.file} holds {state['torch']}, which no player makes")
            given |= _of_players(match, trained)
            for node in nodes[first:]:
                decode.add(node)
        root = decode(state["root"])
        if old:
            return match, format1.upgrade(root)
        for thing, numbers in zip(trained, root["torch"], strict=True):
            training.fill(thing, numbers)
        return match, root


@contextmanager
def _opened(file: File) -> Iterator[zipfile.ZipFile]:
    """The archive, with any fault met while reading it reported as damage."""
    try:
        with zipfile.ZipFile(file) as archive:
            # Uncompressed, a run cannot take much more memory than its file takes disk.
            if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
                raise ValueError("it is compressed")
            yield archive
    except (NotAllowed, Unsupported, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as cause:
        raise ValueError(f"{file} is damaged, or is not a saved run ({cause!r})") from cause


def _of_game(game: Game) -> dict[str, object]:
    """What the loader has without the file, by name. Moves may share parts of the game."""
    return {f"game.{name}": part for name, part in definition(game).items()} | {"game": game}


def _of_players(match: Match, trained: list[object]) -> dict[str, object]:
    return {f"torch.{number}": thing for number, thing in enumerate(trained)} | parts_of(match)
