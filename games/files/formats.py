"""Opens a file with the reader for its format."""

from __future__ import annotations

import codecs
import io
import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from gamekit.base import validate
from games.files.binary import read_frame, read_npz, read_parquet
from games.files.delimited import HEAD_BYTES, read_delimited
from games.files.libsvm import ROW, read_libsvm
from games.files.table import MAX_BYTES, Expected, Table, within
from games.files.workbook import read_workbook

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
PARQUET = {".parquet", ".parq", ".pq"}
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
UNREAD = re.compile(r"\.(npy|pkl|pickle|zip|xz|tar|jsonl?|arff|feather|h5|mat|rds)")
#: Text is decoded in pieces that stay in the cache.
BLOCK = 2**16


def read_table(
    path: Any,
    expected: Expected,
    *,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> Table:
    """A file, or a data frame. A suffix marks the format. Other text is LIBSVM if it looks so."""
    validate.one_of("header", header, None, True, False)
    validate.one_of("decimal", decimal, None, ".", ",")
    if separator is not None and not (
        isinstance(separator, str) and re.fullmatch(r'(?!["\r\n])[\x01-\x7f]', separator)
    ):
        raise ValueError(f"separator must be one ASCII character, not {separator!r}")
    if hasattr(path, "columns"):
        return read_frame(path, decimal)
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file" if path.exists() else f"{path} not found")
    suffixes = [suffix for suffix in map(str.lower, path.suffixes) if suffix not in COMPRESSIONS]
    if UNREAD.fullmatch(suffix := "".join(suffixes[-1:])):
        raise ValueError(
            f"{path}: {suffix} files are not read; use CSV, .xlsx, LIBSVM, .npz or Parquet"
        )
    if suffix == ".npz":
        table = read_npz(path)
    elif suffix in WORKBOOKS:
        table = read_workbook(path, sheet, header, decimal, expected)
    elif suffix in PARQUET:
        table = read_parquet(path, decimal)
    else:
        text = _text(path, encoding)
        if separator or {".csv", ".tsv"} & set(suffixes) or not ROW.search(text, 0, HEAD_BYTES):
            table = read_delimited(path, text, header, separator, decimal, expected)
        else:
            table = read_libsvm(path, text)
    if 0 in table.numbers.shape:
        raise ValueError(f"{path} has no rows or no columns")
    return table


def _text(path: Path, encoding: str) -> bytes:
    """The file as UTF-8 with plain newlines."""
    within(path, path.stat().st_size, MAX_BYTES, "bytes")
    text = io.BytesIO()
    try:
        stream = pa.input_stream(path, COMPRESSIONS.get(path.suffix.lower()))
        # A stray byte passes here and fails in `encode`, which tells where it is.
        with io.TextIOWrapper(stream, encoding, "surrogateescape") as decoded:
            while block := decoded.read(BLOCK):
                text.write(block.encode())
                within(path, text.tell(), MAX_BYTES, "bytes")
    except OSError as cause:
        raise OSError(f"{path} cannot be read: {cause}") from cause
    except UnicodeEncodeError as cause:
        line = text.getvalue().count(b"\n") + cause.object.count("\n", 0, cause.start) + 1
        raise ValueError(
            f"{path}, line {line} is not {encoding} text: save the file as UTF-8, or use "
            "--encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from cause
    except (LookupError, UnicodeError) as cause:
        raise ValueError(f"encoding {encoding!r} is not known, or not that of {path}") from cause
    return text.getvalue().removeprefix(codecs.BOM_UTF8)
