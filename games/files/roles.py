"""Finds the label column and the columns of identifiers, where that is safe to do."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pandas as pd

from games.files.cells import MISSING
from games.files.table import Table, some, whole

LABEL_NAMES = {"label", "labels", "class", "target", "y"}
#: Names that do not settle which column is the label, but speak against guessing another.
OUTCOME_NAME = re.compile(
    r"(?i)(is[\W_]?)?(survived|churn(ed)?|exited|attrition|default(ed)?|fraud|spam|outcome|diagnosis)"
)
#: The most distinct numbers, and words, in a column that is taken to hold classes.
MAX_CLASSES, MAX_TEXT_CLASSES = 20, 100
#: "id", "ID number", "user_id", "PassengerId", but not "acid".
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|identifier)($|[\W_]))|[a-z]I[dD]$")
#: Names that a row number may have, and a feature too.
ROW_NAME = re.compile(r"(?i)|#|index|row|rownames|no\.?|name|key|unnamed: \d+|level_\d+")
#: What pandas, Arrow, Dask and R call an index that had no name.
INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__|\.\.\.1")
#: With fewer rows, a real feature's values are often distinct integers by chance.
MIN_ROWS = 20


def label_column(table: Table, columns: Sequence[int], many: bool) -> tuple[int, str]:
    """The one of `columns` that holds the labels, and why. `many` says that it may have many."""
    sizes = {j: size for j in columns if (size := _class_count(table, j))}
    named = [j for j in sizes if table.names[j].casefold() in LABEL_NAMES]
    texts = [j for j in sizes if table.cells(j).dtype == object]
    pairs = [j for j, size in sizes.items() if many or size == 2]
    ends = [j for j in (columns[0], columns[-1]) if j in sizes]
    if named:
        likely, why = named, "chosen by its name"
        rivals = [] if named[0] in ends else ends  # The class of a ticket is no label.
    elif (last := columns[-1]) in sizes:
        plain = last in texts and (sizes[last] == 2 or texts == [last])
        likely = [last] if plain else [*(texts if last in texts else pairs or texts), last]
        rivals, why = [*pairs, *ends], "the last column"
    else:
        likely, rivals = [*pairs, *texts] or [*sizes], [*sizes]
        why = "the only column of classes"
    # Features often have a few values, so a label of many classes needs more to show for it.
    if not many and any(sizes[j] > 2 for j in likely):
        likely += rivals
    outcomes = [j for j in pairs if OUTCOME_NAME.fullmatch(table.names[j])]
    if not (named or set(likely) & set(outcomes)):
        likely += outcomes
    likely = sorted(set(likely))
    if not likely:
        raise table.error("no column holds classes; name the label column with --label")
    if len(likely) > 1:
        options = some(likely, table.title)
        raise table.error(f"the labels could be in {options}; choose one with --label")
    return likely[0], why


def index_columns(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns that hold the index of a data frame, whatever their values are."""
    names = table.header or ()
    # In a CSV file the levels come first, and those that have no name get none.
    levels = len(list(takewhile(re.compile(r"|Unnamed: \d+").fullmatch, names)))
    return [
        j
        for j in (columns if names else ())
        if j < levels or j >= table.width or INDEX_NAME.fullmatch(names[j])
    ]


def identifiers(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns that their names and values both show to be identifiers."""
    found, names = [], table.header or ()
    for j in columns if names else ():
        # reset_index() puts "index" first, and it repeats if frames were joined.
        may_repeat = ID_NAME.search(names[j]) or (j, names[j]) == (0, "index")
        if may_repeat or ROW_NAME.fullmatch(names[j]):
            cells = table.cells(j)
            least = 3 if may_repeat else len(cells)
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
    most = MAX_TEXT_CLASSES if np.isnan(table.numbers[:, j]).all() else MAX_CLASSES
    values = pd.unique(cells)[: 2 * most]
    size = sum(str(value).lower() not in MISSING for value in values)
    return size if size == 2 or 2 < size <= min(most, len(cells) / 2) else 0
