"""Parquet and .npz files. Neither is ever unpickled."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from games.files import cells
from games.files.table import MAX_BYTES, MAX_COLUMNS, Table, require_cells, some, within


def read_parquet(path: Path) -> Table:
    with path.open("rb") as stream, _as(path, "Parquet"):
        file = pyarrow.parquet.ParquetFile(stream)
        about = file.metadata
        within(path, about.num_columns, MAX_COLUMNS, "columns")
        require_cells(path, about.num_columns * about.num_rows)
        groups = map(about.row_group, range(about.num_row_groups))
        within(path, sum(group.total_byte_size for group in groups), 2 * MAX_BYTES, "bytes")
        table = file.read()
        table.validate(full=True)
        numbers, words = np.empty(table.shape, order="F"), {}
        for j, column in enumerate(table.columns):
            numbers[:, j], spelled = _column(column)
            if spelled is not None:
                words[j] = spelled
        names = [name.strip() for name in table.column_names]
    return Table(path, numbers, names, words, notes=("layout: Parquet",))


def _column(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray | None]:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy(), None
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        return np.full(len(column), np.nan), np.full(len(column), str(column.type), object)
    return cells.parse(pc.utf8_trim(column.cast(pa.string()).fill_null(""), cells.PADDING))


def read_npz(path: Path) -> Table:
    """Arrays X and y (or X_train and y_train), and optionally X_test, y_test and feature_names."""
    with path.open("rb") as stream, _as(path, ".npz"):
        size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
        within(path, size, 2 * MAX_BYTES, "bytes")
        stream.seek(0)
        with np.load(stream, allow_pickle=False) as file:
            keys = {key.lower().removesuffix("_train"): key for key in file.files}
            wanted = {"x", "y", "x_test", "y_test", "feature_names"} & set(keys)
            arrays = {key: np.asarray(file[keys[key]]) for key in wanted}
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
        note = "layout: .npz" + f", without the arrays {some(unused)}" * bool(unused)
        return Table(
            path,
            X,
            header,
            labels=np.empty(0) if y is None else y,
            test=test,
            place=lambda row: f"row {row + 1} of {name}",
            notes=(note,),
        )

    return table("", table("_test", None) if "x_test" in arrays else None)


@contextmanager
def _as(path: Path, kind: str) -> Iterator[None]:
    """A damaged file makes these libraries raise errors of a dozen types."""
    try:
        yield
    except Exception as cause:
        raise ValueError(f"{path} cannot be read as {kind}: {cause}") from cause
