"""Opens a file with the reader for its format."""

from __future__ import annotations

from pathlib import Path

import pyarrow as pa

from gamekit import validate
from games.files import binary, delimited, libsvm
from games.files.table import MAX_BYTES, Table, within

BINARY = {".npz": binary.read_npz, ".parquet": binary.read_parquet, ".pq": binary.read_parquet}
UNREAD = {".xls", ".xlsx", ".ods", ".npy", ".pkl", ".pickle", ".zip", ".json", ".arff", ".xz"}


def read_table(
    path: str | Path,
    *,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Table:
    """The suffix marks .npz, Parquet, CSV and TSV. Other text is LIBSVM if it has such a row."""
    validate.one_of("header", header, None, True, False)
    validate.one_of("decimal", decimal, None, ".", ",")
    if separator is not None and not (
        isinstance(separator, str)
        and len(separator) == 1
        and separator.isascii()
        and separator not in '"\r\n\0'
    ):
        raise ValueError(f"separator must be one ASCII character, not {separator!r}")
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file" if path.exists() else f"{path} not found")
    if (suffix := path.suffix.lower()) in UNREAD:
        raise ValueError(f"{path}: {suffix} files are not read; use CSV, LIBSVM, .npz or Parquet")
    if suffix in BINARY:
        table = BINARY[suffix](path)
    else:
        text = _text(path, encoding)
        is_table = separator or {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}
        if not is_table and libsvm.ROW.search(text[: 2**16]):
            table = libsvm.read(path, text)
        else:
            table = delimited.read(path, text, header, separator, decimal)
    if 0 in table.numbers.shape:
        raise ValueError(f"{path} has no rows or no columns")
    return table


def _text(path: Path, encoding: str) -> bytes:
    """The file as UTF-8 with plain newlines. Arrow unpacks .gz, .bz2 and .zst."""
    within(path, path.stat().st_size, MAX_BYTES, "bytes")
    raw = bytearray()
    try:
        with pa.input_stream(path) as stream:
            while block := stream.read(2**22):
                raw += block
                within(path, len(raw), MAX_BYTES, "bytes")
        text = raw.decode(encoding)
    except OSError as cause:
        raise OSError(f"{path} cannot be read: {cause}") from cause
    except LookupError as cause:
        raise ValueError(f"encoding {encoding!r} is not known") from cause
    except UnicodeDecodeError as cause:
        line = raw.count(b"\n", 0, cause.start) + 1
        raise ValueError(
            f"{path}, line {line} is not {encoding} text: save the file as UTF-8, or use "
            "--encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from cause
    del raw
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").encode()
