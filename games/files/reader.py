"""From a file to a Dataset: the columns, the two classes, the test rows and the units."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from gamekit.base import validate
from games.datasets.dataset import Dataset
from games.files.formats import read_table
from games.files.prepare import (
    RAW_UNITS,
    hold_out,
    mapped,
    noted,
    only_classes,
    require_known,
    standardized,
    two_classes,
)
from games.files.roles import identifiers, index_columns, label_column, refuse_suspects
from games.files.table import MAX_CELLS, Label, Matrix, Table, some, within

Column = str | int


def read_dataset(
    path: str | Path,
    *,
    label: Column | None = None,
    drop: Column | Sequence[Column] = (),
    keep: Column | Sequence[Column] = (),
    weight: Column | None = None,
    classes: Sequence[Label] | None = None,
    test: str | Path | None = None,
    split: float | None = None,
    seed: int = 0,
    standardize: bool = False,
    dense: bool = False,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Dataset:
    """Read a CSV, TSV, LIBSVM, .npz or Parquet file. `describe()` states every choice made.

    A column is given by its name, or by its number: 1 is the first and -1 the last.

    label: the column of labels. By default it is found, if only one column could be it.
    drop: columns to leave out. An index and columns that are named like an ID are left out too.
    keep: columns to train on although they are an index or look like an ID.
    weight: a column of sample weights.
    classes: the two labels to use, out of many.
    test, split: a file of test rows, or the share of each class to hold out, drawn with `seed`.
    standardize: scale each feature by the training rows, so that ε is in standard deviations.
    dense: hold a LIBSVM file dense. By default it is, if at least half of its cells are filled.
    header, separator, decimal: the layout of a CSV file. By default each is worked out.
    """
    validate.flag("standardize", standardize)
    validate.flag("dense", dense)
    read = partial(
        read_table, header=header, separator=separator, decimal=decimal, encoding=encoding
    )
    table = read(path)
    held = table.test if test is None else read(test)
    if held is not None and split is not None:
        raise ValueError(f"split cannot go with the test rows of {held.path}")

    notes = [f"layout: {table.layout}"]
    target, weights, columns = _roles(table, label, drop, keep, weight, classes is not None, notes)
    y = table.classes(target)
    pair = two_classes(table, y, target, classes)
    X, shares, test_rows = table.features(columns), None, None
    if weights is not None:
        shares = table.features([weights])[:, 0]
        if shares.min() < 0:
            raise table.error("the weight is negative", int(shares.argmin()), weights)
    if held is not None:
        test_rows = _test_rows(held, table, columns, target, notes)
        if classes is None:
            require_known(held, test_rows[1], pair)
    names = tuple(table.names[j] for j in columns)
    data = Dataset(
        X, y, test_rows, names, sample_weight=shares, name=str(table.path), notes=tuple(notes)
    )
    if classes is not None:
        data = only_classes(data, pair)
    if split is not None:
        data = hold_out(data, split, seed)
    data = _stored(data, table.path, dense)
    return standardized(data) if standardize else noted(data, RAW_UNITS)


def read_features(path: str | Path, names: Sequence[str], **layout: Any) -> Matrix:
    """The rows of a file, labelled or not, as a matrix of the features with these names."""
    table = read_table(path, **layout)
    if table.sparse:
        return _by_index(table, names)
    if table.header is None and len(table.names) == len(names):
        return table.features(range(len(names)))
    return table.features(table.named(names))


def _roles(
    table: Table,
    label: Column | None,
    drop: Column | Sequence[Column],
    keep: Column | Sequence[Column],
    weight: Column | None,
    many: bool,
    notes: list[str],
) -> tuple[int | None, int | None, list[int]]:
    """The label column, the weight column and the feature columns."""
    dropped, kept = (
        {table.find(key) for key in ([keys] if isinstance(keys, Column) else keys)}
        for keys in (drop, keep)
    )
    if table.labels is not None and label is not None:
        raise table.error("this format keeps its labels apart, so --label does not apply")
    if table.sparse and weight is not None:
        raise table.error("a LIBSVM file has no column of weights")
    target, weights = (None if key is None else table.find(key) for key in (label, weight))
    taken = [*dropped, *kept, *(j for j in (target, weights) if j is not None)]
    if len(others := set(taken)) < len(taken):
        twice = table.title(max(taken, key=taken.count))
        raise table.error(f"{twice} is given to more than one of label, weight, drop and keep")
    free = [j for j in range(len(table.names)) if j not in others]
    if table.labels is None:
        index = index_columns(table, free)
        ids = identifiers(table, free := [j for j in free if j not in index])
        free, why = [j for j in free if j not in ids], "as asked"
        if target is None and free:
            target, why = label_column(table, free, many)
            free.remove(target)
        refuse_suspects(table, free)
        if target is not None:
            notes.append(f"label: {table.title(target)}, {why}")
        for kind, found in ("an index", index), ("an ID", ids):
            if found:
                notes.append(f"left out as {kind}: {some(found, table.title)}; --keep trains on it")
    if dropped:
        notes.append(f"left out as asked: {some(sorted(dropped), table.title)}")
    if weights is not None:
        notes.append(f"weights: {table.title(weights)}")
    if not (columns := sorted([*free, *kept])):
        raise table.error("no column is left to be a feature")
    return target, weights, columns


def _test_rows(
    held: Table, table: Table, columns: list[int], target: int | None, notes: list[str]
) -> tuple[Matrix, np.ndarray]:
    """The test file's rows, in the training file's columns."""
    if held.sparse != table.sparse or (held.labels is None) != (table.labels is None):
        raise held.error(f"the test file must be in the format of {table.path}")
    notes.append(f"test rows: {held.path}")
    names = [table.names[j] for j in columns]
    if held.sparse:
        if unseen := len(set(held.names) - set(table.names)):
            notes[-1] += f", less {unseen:,} features that the training rows lack"
        return _by_index(held, names), held.classes(None)
    if held.header and table.header:
        columns = held.named(names)
        target = None if target is None else held.named([table.names[target]])[0]
    elif held.width != table.width or max(*columns, target or 0) >= held.width:
        raise held.error(f"it has {held.width} columns, and {table.path} {len(table.names)}")
    return held.features(columns), held.classes(target)


def _by_index(table: Table, names: Sequence[str]) -> Matrix:
    """These features of a LIBSVM file. One that the file never mentions is zero."""
    if not all(name.isdecimal() for name in names):
        raise table.error(f"a LIBSVM file has no features named {some(names)}")
    wanted = np.array(names, dtype=np.int64) - int(table.names[0])
    X, width = scipy.sparse.csr_array(table.numbers), len(table.names)
    padded = scipy.sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width + 1))
    return padded[:, np.where((wanted >= 0) & (wanted < width), wanted, width)]


def _stored(data: Dataset, path: Path, dense: bool) -> Dataset:
    """Sparse rows made dense, if that is asked for or takes little more room."""
    if not scipy.sparse.issparse(data.X):
        return data
    rows, width = data.X.shape
    cells = width * (rows + (len(data.test[1]) if data.test else 0))
    if not dense and (2 * data.X.nnz < rows * width or cells > MAX_CELLS):
        return data
    within(path, cells, MAX_CELLS, "dense cells")
    return mapped(data, scipy.sparse.csr_array.toarray)
