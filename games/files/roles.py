"""Finds the label column and the columns of identifiers, where that is safe to do."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from games.files.table import MISSING, Table, some, whole

LABEL_NAMES = {"label", "labels", "class", "target", "y"}
#: The most distinct values of a column that is taken to hold classes.
MAX_CLASSES = 20
#: "id", "ID number", "user_id", "PassengerId", but not "acid".
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|identifier)($|[\W_]))|[a-z]I[dD]$")
#: Names of a row number, as people and pandas write them.
INDEX_NAME = re.compile(r"(?i)|#|index|row|no\.?|name|key|unnamed: \d+|__index_level_\d+__")
#: With fewer rows, a real feature's values are often distinct integers by chance.
MIN_ROWS = 20


def label_column(table: Table, columns: Sequence[int], many: bool) -> tuple[int, str]:
    """The one of `columns` that holds the labels, and why. `many` allows more than two classes."""
    sizes = {j: size for j in columns if (size := _class_count(table, j))}
    named = [j for j in sizes if table.names[j].casefold() in LABEL_NAMES]
    texts = [j for j in sizes if table.cells(j).dtype == object]
    likely = [j for j, size in sizes.items() if many or size == 2] or texts
    if named:
        likely, why = named, "chosen by its name"
    elif (last := columns[-1]) in sizes:
        likely, why = [last] if last in texts else sorted({*likely, last}), "the last column"
    else:
        why = "the only column of classes"
    if not likely:
        raise table.error("no column holds two classes; name the label column with --label")
    if len(likely) > 1:
        options = some(likely, table.title)
        raise table.error(f"the labels could be in {options}; choose one with --label")
    return likely[0], why


def identifiers(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns that their names and values both show to be identifiers."""
    found = []
    for j in columns if table.header else ():
        name, cells = table.header[j], table.cells(j)  # type: ignore[index]
        if not (ID_NAME.search(name) or INDEX_NAME.fullmatch(name)):
            continue
        least = 3 if ID_NAME.search(name) else len(cells)
        if (j in table.words or whole(cells)) and len(pd.unique(cells)) >= least:
            found.append(j)
    return found


def refuse_suspects(table: Table, columns: Sequence[int]) -> None:
    """Raise if the values alone suggest an identifier, since they cannot prove it."""
    if (rows := len(table.numbers)) < MIN_ROWS or len(columns) < 2:
        return
    # In a long table an identifier may repeat, as when a patient comes back.
    distinct = rows if rows < 10 * MIN_ROWS else 0.9 * rows
    for j in columns:
        values = table.numbers[:, j]
        if not whole(values[:MIN_ROWS]) or not whole(values):
            continue
        if (np.diff(values) == 1).all() or (j == 0 and len(np.unique(values)) >= distinct):
            name = table.names[j] if table.header else j + 1
            raise table.error(
                "whole numbers that differ from row to row look like an ID; leave it out with "
                f"--drop {name!r}, or train on it with --keep {name!r}",
                column=j,
            )


def _class_count(table: Table, j: int) -> int:
    """How many values column j has, if they could be classes, and otherwise 0."""
    cells = table.cells(j)
    if j not in table.words and not whole(cells[:100][np.isfinite(cells[:100])]):
        return 0
    values = pd.unique(cells)[: 2 * MAX_CLASSES]
    size = sum(str(value).lower() not in MISSING for value in values)
    return size if size == 2 or 2 < size <= min(MAX_CLASSES, len(cells) / 2) else 0
