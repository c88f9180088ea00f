"""What was measured in some runs, and the Arrow file that holds it for a stack."""

from __future__ import annotations

import io
import json
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from attrs import frozen

from gamekit.storage.identity import Json

#: The version of a stack's file. One of another version is played again.
FORMAT = 1


@frozen(eq=False)
class Measured:
    """Finished runs that were measured in the same rounds."""

    numbers: list[int]
    verdicts: list[Json]
    #: Each metric's (runs, measured rounds).
    columns: dict[str, np.ndarray]


def packed(record: Json, arrays: dict[str, np.ndarray]) -> bytes:
    """A table with a row for each measured round of each run, and the record as its metadata.

    arrays: each (runs, measured rounds), or with a further axis for a trajectory.
    """
    text = json.dumps({"format": FORMAT, **record}).encode()
    flat = {name: np.ascontiguousarray(values).ravel() for name, values in arrays.items()}
    columns = {
        name: pa.FixedSizeListArray.from_arrays(values, arrays[name].shape[2])
        if arrays[name].ndim == 3
        else values
        for name, values in flat.items()
    }
    table = pa.table(columns, metadata={"record": text, "crc32": _checksum(text, flat)})
    sink = io.BytesIO()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def unpacked(file: pa.NativeFile, runs: int) -> dict[str, np.ndarray]:
    """The arrays that were `packed`, as views of the file."""
    table, arrays = pa.ipc.open_file(file).get_batch(0), {}
    table.validate()
    for name, column in zip(table.schema.names, table.columns, strict=True):
        nested = pa.types.is_fixed_size_list(column.type)
        shape = runs, -1, *([column.type.list_size] if nested else [])
        arrays[name] = (column.flatten() if nested else column).to_numpy().reshape(shape)
    return arrays


@frozen(eq=False)
class StackFile:
    """It is mapped only while it is read, and only the rows that are asked for are."""

    path: Path
    #: The runs' numbers, keys and verdicts, the hash of their code, and the names of the metrics.
    record: Json

    @classmethod
    def read(cls, path: Path, check: bool) -> StackFile:
        with pa.memory_map(str(path)) as file:
            notes = pa.ipc.open_file(file).schema.metadata
            record = json.loads(text := notes[b"record"])
            if check and notes[b"crc32"] != _checksum(text, unpacked(file, len(record["numbers"]))):
                raise ValueError(f"{path} is damaged")
        return cls(path, record)

    def take(self, places: Sequence[int], names: Sequence[str]) -> dict[str, np.ndarray]:
        with pa.memory_map(str(self.path)) as file:
            arrays = unpacked(file, len(self.record["numbers"]))
            return {name: arrays[name].take(places, 0) for name in names}


def _checksum(text: bytes, arrays: dict[str, np.ndarray]) -> bytes:
    crc = zlib.crc32(text)
    for name, values in arrays.items():
        crc = zlib.crc32(values.data, zlib.crc32(f"{name} {values.dtype}".encode(), crc))
    return str(crc).encode()
