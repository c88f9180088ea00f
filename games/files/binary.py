"""Parquet and .npz files, neither of which is ever unpickled, and data frames."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from attrs import evolve

from games.files.cells import PADDING, decimal_mark, parse_all
from games.files.table import MAX_BYTES, MAX_COLUMNS, Table, require_cells, some, within

#: How many bytes of a binary cell are kept: enough to tell UUIDs and hashes apart.
DIGEST_BYTES = 32


def read_parquet(path: Path, decimal: str | None) -> Table:
    with path.open("rb") as stream, reading(path, "Parquet"):
        file = pyarrow.parquet.ParquetFile(stream)
        about = file.metadata
        within(path, about.num_columns, MAX_COLUMNS, "columns")
        require_cells(path, about.num_columns * about.num_rows)
        groups = map(about.row_group, range(about.num_row_groups))
        within(path, sum(group.total_byte_size for group in groups), 2 * MAX_BYTES, "bytes")
        table = file.read()
        table.validate(full=True)
        # A range index is only described there, and has no column.
        levels = (table.schema.pandas_metadata or {}).get("index_columns", [])
        in_index = [name in levels for name in table.column_names]
        table = table.select(np.argsort(in_index, kind="stable").tolist())
        return _of_arrow(table, path, "Parquet", decimal, sum(in_index))


def read_frame(frame: Any, decimal: str | None) -> Table:
    """A pandas, Polars or Arrow table in memory. A pandas index is left out."""
    if not isinstance(frame, pd.DataFrame):
        table = pa.table(frame)
        declared = list(map(pa.types.is_dictionary, table.schema.types))
    else:
        table = pa.table([_of_pandas(c) for _, c in frame.items()], [*map(str, frame.columns)])
        declared = [kind == "category" for kind in frame.dtypes]
    found = _of_arrow(table, Path("the table"), "a data frame", decimal)
    return evolve(found, categories=np.flatnonzero(declared).tolist())


def _of_pandas(column: pd.Series) -> pa.Array:
    """Arrow has no type for numbers among words, and would count periods and durations."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    return pa.array(column if column.dtype.kind in "biuf" else column.astype("string"))


def _of_arrow(
    table: pa.Table, path: Path, layout: str, decimal: str | None, index_levels: int = 0
) -> Table:
    columns = list(map(_numbers_or_text, table.columns))
    decimal = decimal or decimal_mark([c for c in columns if c.type == pa.string()])
    numbers, words, units = parse_all(columns, decimal)
    names = [name.strip() for name in table.column_names]
    exact = {j: c for j, c in enumerate(columns) if not pa.types.is_floating(c.type)}
    return Table(
        path, layout, numbers, names, words, units, decimal, index_levels, spelling=exact.get
    )


def _numbers_or_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Every column has a reading, so that none can spoil a file from which it is left out."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return _numbers_or_text(column.cast(kind.storage_type))
    if pa.types.is_dictionary(kind):
        return _numbers_or_text(column.cast(kind.value_type))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return column
    if pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())  # A direct cast rounds twice.
    try:
        return pc.utf8_trim(column.cast(pa.string()).fill_null(""), PADDING)
    except pa.ArrowException:
        if "binary" not in str(kind) or pa.types.is_nested(kind):
            return pa.chunked_array([pa.repeat(f"⟨{kind}⟩", len(column))])
        starts = pc.binary_slice(column.cast(pa.binary()).fill_null(b""), 0, DIGEST_BYTES)
        return pa.chunked_array([[f"⟨bytes {start.hex()}⟩" for start in starts.to_numpy()]])


def read_npz(path: Path) -> Table:
    """Arrays X and y (or X_train and y_train), and optionally X_test, y_test and feature_names."""
    with path.open("rb") as stream, reading(path, ".npz"):
        size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
        within(path, size, 2 * MAX_BYTES, "bytes")
        stream.seek(0)
        with np.load(stream, allow_pickle=False) as file:
            keys = {key.lower().removesuffix("_train"): key for key in file.files}
            wanted = {"x", "y", "x_test", "y_test", "feature_names"} & set(keys)
            arrays = {key: np.asarray(file[keys[key]]) for key in wanted}
        arrays |= {key: np.char.decode(a) for key, a in arrays.items() if a.dtype.kind == "S"}
    if "x" not in arrays:
        raise ValueError(f"{path} must hold arrays named X and y; it has {some(keys.values())}")
    names = arrays.get("feature_names")
    header = None if names is None else [str(name).strip() for name in names.ravel().tolist()]

    def table(suffix: str, test: Table | None) -> Table:
        X, y, name = arrays["x" + suffix], arrays.get("y" + suffix), keys["x" + suffix]
        if X.ndim < 2 or X.dtype.kind not in "biuf" or not X.size:
            raise ValueError(f"{path}: {name} must be rows of numbers, not {X.dtype} {X.shape}")
        require_cells(path, X.size)
        X = X.reshape(len(X), -1).astype(float, copy=False)
        if header is not None and len(header) != X.shape[1]:
            raise ValueError(f"{path}: {name} has {X.shape[1]} features and {len(header)} names")
        if y is not None:
            if y.shape not in ((len(X),), (len(X), 1)) or y.dtype.kind not in "biufU":
                raise ValueError(
                    f"{path}: {keys['y' + suffix]} must be a number or a string for each of the "
                    f"{len(X)} rows, not {y.dtype} {y.shape}"
                )
            y = y.ravel()
        unused = [key for short, key in keys.items() if short not in wanted]
        layout = ".npz" + f", without the arrays {some(unused)}" * bool(unused)
        labels = np.empty(0) if y is None else y
        return Table(
            path,
            layout,
            X,
            header,
            labels=labels,
            test=test,
            place=lambda i: f"row {i + 1} of {name}",
        )

    return table("", table("_test", None) if "x_test" in arrays else None)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """A damaged file makes these libraries raise errors of a dozen types."""
    try:
        yield
    except Exception as cause:
        raise ValueError(f"{path} cannot be read as {kind}: {cause}") from cause
