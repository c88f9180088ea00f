"""How the columns of a table become features: text as indicators, and missing cells filled."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from games.datasets.coding import Coding
from games.files.cells import is_number
from games.files.resemblance import unit_factor
from games.files.table import FEW_LEVELS, Matrix, Table, folded, matched, require_cells, some

#: The level of a text column's missing cells, when they are filled.
ABSENT = "(missing)"
#: Text with more distinct values than this, or than half its rows, is not taken for categories.
MAX_LEVELS = 1000
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
#: Such as 2024-01-03, 2024-01, 3-Jan-24, January 3, 2024 and Jan-2024.
DATE = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|(19|20)\d\d-(0\d|1[012])"
    rf"|(\d{{1,4}}[-/. ]*)?{MONTH}[-/. ]*(\d\d?, )?\d{{2,4}}"
)
#: What a column holds, if all its cells match. Binary readers put what is not text in ⟨ ⟩.
NOT_CATEGORIES = {
    "dates or times": re.compile(rf"(?i)({DATE}|\d\d?:\d\d)([T :][\w :.+-]*)?"),
    "neither numbers nor text": re.compile(r"⟨.*⟩"),
}
QUANTITY = re.compile(r"[-+]?[\d.,]+ *([^\d.,]+)")


def fit_coding(table: Table, columns: Sequence[int], texts: Collection[int], fill: bool) -> Coding:
    """The levels of the `texts` in these rows, and to `fill` with, the other columns' medians.

    Letter case and spacing do not tell levels apart.
    """
    names, levels, fills = tuple(table.names[j] for j in columns), {}, {}
    for j in sorted(texts):
        spellings = {folded(cell): cell for cell in pd.unique(_spelled(table, j))[::-1]}
        levels[table.names[j]] = tuple(spellings[key] for key in sorted(spellings))
    if not fill or table.sparse:
        return Coding(names, levels)
    for j in (j for j in columns if j not in texts):
        if (missing := table.missing(j)).all():
            raise table.error("every value is missing; leave it out with --drop", column=j)
        fills[table.names[j]] = float(np.median(table.features([j], [0.0])[~missing]))
    return Coding(names, levels, fills)


def encode(coding: Coding, table: Table, columns: Sequence[int]) -> tuple[Matrix, list[str]]:
    """The features of a table that has the coding's columns at these places, and notes."""
    if table.sparse:
        return table.features(columns), []
    ends, places = np.cumsum(coding.widths), dict(zip(coding.columns, columns, strict=True))
    numeric = [name for name in coding.columns if name not in coding.levels]
    fills = None if coding.fills is None else [coding.fills[name] for name in numeric]
    values, notes = table.features([places[name] for name in numeric], fills), []
    for at, name in enumerate(numeric if coding.summaries else ()):
        if (factor := unit_factor(table, places[name], coding.summaries[name])) != 1:
            values[~table.missing(places[name]), at] *= factor
            read = "5% is read as 5" if factor > 1 else "5 is read as 5%"
            notes.append(f"in {name!r}, {read}, which suits the training rows")
    if not coding.levels:
        return values, notes
    require_cells(table.path, len(table) * int(ends[-1]))
    X = np.zeros((len(table), ends[-1]))
    X[:, ~coding.indicators] = values
    for name, end in zip(coding.columns, ends, strict=True):
        if levels := coding.levels.get(name):
            rows, texts = pd.factorize(_spelled(table, places[name]))
            codes = matched(texts, levels)
            (known,) = (codes[rows] >= 0).nonzero()
            X[known, end - len(levels) + codes[rows[known]]] = 1
            if new := len(table) - len(known):
                notes.append(
                    f"values of {name!r} that training never had set no indicator: "
                    f"{some(texts[codes < 0])}, in {new:,} of the rows"
                )
    return X, notes


def text_columns(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns in which most cells, and most distinct values, are words.

    A column of numbers with a stray word is none of them, and so is refused later.
    """
    found = []
    for j in (j for j in columns if j in table.words and table.words[j].dtype == object):
        filled = ~table.missing(j)
        if 2 * np.isnan(table.numbers[filled, j]).sum() <= filled.sum():
            continue
        counts = pd.Series(table.words[j][filled]).value_counts(sort=False)
        words = counts[[not is_number(cell) for cell in counts.index]]
        if 2 * len(words) > len(counts) and 2 * words.sum() > counts.sum():
            if doubt := _doubt(list(words.index), len(table)):
                raise table.error(
                    f"it holds {doubt}, such as {words.index[0][:60]!r}; leave it out with --drop, "
                    "or give each value an indicator with --categorical",
                    column=j,
                )
            found.append(j)
    return found


def _doubt(values: list[str], rows: int) -> str | None:
    """What these distinct values are, if they are unlikely to be categories."""
    for kind, pattern in NOT_CATEGORIES.items():
        if all(map(pattern.fullmatch, values)):
            return kind
    if len(values) <= FEW_LEVELS:
        return None
    if all(map(QUANTITY.fullmatch, values)):
        return "numbers with a unit"
    return f"{len(values):,} distinct texts" if len(values) > min(MAX_LEVELS, rows / 2) else None


def _spelled(table: Table, j: int) -> np.ndarray:
    return np.where(table.missing(j), ABSENT, table.text(j))
