"""From a file to a Dataset: the columns, the classes, the test rows and the units."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from attrs import evolve

from gamekit.base import validate
from games.datasets.coding import Coding
from games.datasets.dataset import Dataset
from games.files.coding import encode, fit_coding, text_columns
from games.files.formats import read_table
from games.files.prepare import (
    RAW_UNITS,
    among,
    chosen_classes,
    complete,
    held_out,
    mapped,
    noted,
    standardized,
)
from games.files.resemblance import Misplaced, require_in_place, summaries
from games.files.roles import identifiers, index_columns, label_column, refuse_suspects
from games.files.table import MAX_CELLS, Expected, Label, Matrix, Table, matched, some, within

Column = str | int


def read_dataset(
    path: Any,
    *,
    label: Column | None = None,
    drop: Column | Sequence[Column] = (),
    keep: Column | Sequence[Column] = (),
    weight: Column | None = None,
    classes: Sequence[Label] | None = None,
    categorical: Column | Sequence[Column] = (),
    missing: str = "refuse",
    test: Any = None,
    split: float | None = None,
    seed: int = 0,
    standardize: bool = False,
    dense: bool = False,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> Dataset:
    """Read a CSV, TSV, .xlsx, LIBSVM, .npz or Parquet file, or a data frame.

    The result's `describe()` states every choice made. A text column becomes indicators, which
    the adversary cannot change.

    A column is given by its name, or by its number: 1 is the first and -1 the last.

    label: the column of labels. By default it is found, if only one column could be it.
    drop: columns to leave out. An index and columns that are named like an ID are left out too.
    keep: columns to train on although they are an index or look like an ID.
    weight: a column of sample weights.
    classes: the labels to use, if not all of them.
    categorical: columns to take as text although they hold numbers, such as postcodes.
    missing: "refuse" missing cells, "drop" their rows, or "fill" them.
    test, split: a file of test rows, or the share of each class to hold out, drawn with `seed`.
    standardize: scale each feature by the training rows, so that ε is in standard deviations.
    dense: hold a LIBSVM file dense. By default it is, if at least half of its cells are filled.
    header, separator, decimal: the layout of a CSV file. By default each is worked out.
    sheet: the name of a workbook's sheet, if several hold cells.
    """
    validate.flag("standardize", standardize)
    validate.flag("dense", dense)
    validate.one_of("missing", missing, "refuse", "drop", "fill")
    read = partial(
        read_table,
        header=header,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
    )
    table = read(path, Expected())
    held = table.test if test is None else read(test, Expected(table.names, [table.width]))
    if sheet and held is not None and held.path.resolve() == table.path.resolve():
        raise table.error("the test rows would be the training sheet; save them in another file")
    if held is not None and split is not None:
        raise ValueError(f"split cannot go with the test rows of {held.path}")

    notes = [f"layout: {table.layout}"]
    coded = _found(table, categorical)
    if coded and table.sparse:
        raise table.error("a LIBSVM file has no categorical columns")
    dropped, kept = _found(table, drop), _found(table, keep) | coded
    many = classes is not None
    target, weights, columns = _roles(table, label, dropped, kept, weight, many, notes)
    coded |= set(table.categories).intersection(columns)
    texts = coded.union(text_columns(table, [j for j in columns if j not in coded]))
    table, said = complete(table, columns, [target, weights], missing)
    notes += said
    chosen = chosen_classes(table, y := table.classes(target), target, classes)
    labels = tuple(map(str, np.unique(y).tolist()))
    places, test_y = columns, None
    if held is not None:
        places, held_target = _test_columns(held, table, columns, target, notes)
        held, said = complete(held, places, [held_target], missing)
        held, test_y = _of_classes(held, held_target, chosen, asked=classes is not None)
        notes += said
    if classes is not None:
        table = table.take(wanted := among(y, chosen))
        notes.append(f"left out: {(~wanted).sum():,} rows of other classes")
        y = y[wanted]
    if split is not None:
        mask = held_out(y, split, seed)
        table, held, y, test_y = table.take(~mask), table.take(mask), y[~mask], y[mask]
        notes.append(f"test rows: a share of {split:g} of each class, drawn with seed {seed}")

    coding = fit_coding(table, columns, texts, missing == "fill")
    X = encode(coding, table, columns)[0]
    if not table.sparse:
        numbers = X[:, ~coding.indicators] if texts else X
        numeric = [j for j in columns if j not in texts]
        coding = evolve(coding, summaries=summaries(table, numeric, numbers))
    if table.header is None and target is not None:
        widths = (table.width, table.width - 1) if target == table.width - 1 else (table.width,)
        coding = evolve(coding, file_widths=widths, label_place=target, labels=labels)
    if texts:
        listed = some(coding.levels, lambda name: f"{name!r} ({len(coding.levels[name])})")
        notes.append(f"text, as indicators that the adversary cannot change: {listed}")
    data = Dataset(
        X,
        y,
        feature_names=coding.feature_names,
        sample_weight=None if weights is None else _weights(table, weights),
        row_numbers=table.row_numbers,
        coding=None if table.sparse else coding,
        name=str(table.path),
    )
    if held is not None and test_y is not None:
        if split is None and not (held.header and table.header):
            require_in_place(held, coding, places)
        X, said = (
            (_by_index(held, coding.columns), []) if held.sparse else encode(coding, held, places)
        )
        data = evolve(data, test=(X, test_y), test_row_numbers=held.row_numbers)
        notes += [f"test rows: {line}" for line in said]
    data = _stored(evolve(data, notes=tuple(notes)), table.path, dense)
    return standardized(data) if standardize else noted(data, RAW_UNITS)


def read_features(path: Any, coding: Coding | Sequence[str], **layout: Any) -> Matrix:
    """The rows of a file or a data frame, labelled or not, as a model's features."""
    coding = coding if isinstance(coding, Coding) else Coding(tuple(coding))
    widths = [len(coding.columns), *coding.file_widths]
    table = read_table(path, Expected(coding.columns, widths), **layout)
    if table.sparse:
        return _by_index(table, coding.columns)
    try:
        columns = _places(table, coding)
    except Misplaced:
        # An empty column kept its place, though training may have passed over it too.
        narrower = read_table(path, Expected(coding.columns), **layout)
        if narrower.width == table.width:
            raise
        table, columns = narrower, _places(narrower, coding)
    if coding.fills is None:
        table.require_filled(columns, "only a model that was solved with --missing fill fills it")
    X, notes = encode(coding, table, columns)
    for line in notes:
        warnings.warn(f"{table.path}: {line}", stacklevel=2)
    return X


def _places(table: Table, coding: Coding) -> Sequence[int]:
    """Where a later table has the coding's columns."""
    bare = table.header is None and len(table.names) == len(coding.columns)
    if coding.file_widths and not (bare or table.header or table.width in coding.file_widths):
        raise table.error(
            f"it has {table.width} columns and no header. The model finds its columns by their "
            f"places, so give the {coding.file_widths[0]} of its training file, or just the "
            f"{len(coding.columns)} that it uses"
        )
    columns = range(len(table.names)) if bare else table.named(coding.columns)
    if table.header is None:
        labelled = not bare and coding.label_place in range(table.width)
        require_in_place(table, coding, [*columns, *[coding.label_place] * labelled])
    return columns


def _found(table: Table, keys: Column | Sequence[Column]) -> set[int]:
    return {table.find(key) for key in ([keys] if isinstance(keys, Column) else keys)}


def _roles(
    table: Table,
    label: Column | None,
    dropped: set[int],
    kept: set[int],
    weight: Column | None,
    many: bool,
    notes: list[str],
) -> tuple[int | None, int | None, list[int]]:
    """The label column, the weight column and the feature columns."""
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


def _test_columns(
    held: Table, table: Table, columns: list[int], target: int | None, notes: list[str]
) -> tuple[list[int], int | None]:
    """Where the test file has the training file's features and labels."""
    if held.sparse != table.sparse or (held.labels is None) != (table.labels is None):
        raise held.error(f"the test file must be in the format of {table.path}")
    notes.append(f"test rows: {held.path}")
    if held.layout != table.layout and not held.sparse:
        notes[-1] += f" ({held.layout})"
    if held.sparse:
        if unseen := len(set(held.names) - set(table.names)):
            notes[-1] += f", less {unseen:,} features that the training rows lack"
    elif held.header and table.header:
        columns = held.named([table.names[j] for j in columns])
        target = None if target is None else held.named([table.names[target]])[0]
    elif held.width != table.width or max(*columns, target or 0) >= held.width:
        raise held.error(f"it has {held.width} columns, and {table.path} {len(table.names)}")
    return columns, target


def _of_classes(
    held: Table, target: int | None, classes: list[Label], asked: bool
) -> tuple[Table, np.ndarray]:
    """The test rows of these classes, and their labels. Unless `asked`, no other may occur."""
    known = among(y := held.classes(target), classes)
    labels = y[known]
    # The label 1 is text in a file that also has the label "other".
    if target is not None and (y.dtype == object) != isinstance(classes[0], str):
        codes = matched(held.text(target), [*map(str, classes)])
        labels = np.array(classes, None if y.dtype == object else object)[
            codes[known := codes >= 0]
        ]
    if not (asked or known.all()):
        label = y.tolist()[row := int(known.argmin())]
        raise held.error(
            f"the label is {label!r}, but the training classes are {some(classes)}", row
        )
    if not known.any():
        raise ValueError(f"no test row has any of the labels {some(classes)}")
    return held.take(known), labels


def _weights(table: Table, column: int) -> np.ndarray:
    if (shares := table.features([column])[:, 0]).min() < 0:
        raise table.error("the weight is negative", int(shares.argmin()), column)
    return shares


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
