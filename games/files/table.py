"""What every file format is read into: named columns that can say where a bad cell is."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from attrs import evolve, field, frozen

from gamekit.base import memory
from gamekit.kernel.matrices import blocks
from games.compute.devices import CPU
from games.files.cells import MISSING, why_not_a_number

#: The most bytes of a file, once it is uncompressed.
MAX_BYTES = 2**30
#: The most cells of a table that is held dense: 2 GiB of float64.
MAX_CELLS = 2**28
#: The most columns of a CSV or Parquet file, and the largest index of a LIBSVM file.
MAX_COLUMNS, MAX_INDEX = 100_000, 5_000_000
#: A column may have this many categories even if each is in few rows, or looks like a quantity.
FEW_LEVELS = 10
DIGITS = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?")

Matrix: TypeAlias = np.ndarray | scipy.sparse.csr_array
Label: TypeAlias = str | int | float
Item = TypeVar("Item")


@frozen
class Expected:
    """What the training file leads one to expect of a later file."""

    #: The names of its columns, which help to tell a header from data.
    names: Sequence[str] = ()
    #: How many columns it may have.
    widths: Sequence[int] = ()


@frozen(eq=False)
class Table:
    """The cells of one file, before any column is given a part to play."""

    path: Path
    #: The format, and each choice that was made in reading it.
    layout: str
    #: (n, d) float64, dense or CSR, with NaN for a cell that is not a number.
    numbers: Matrix
    #: What the file calls its columns, if it names them.
    header: Sequence[str] | None = None
    #: The (n,) cells of each column that holds text or truth values.
    words: dict[int, np.ndarray] = field(factory=dict)
    #: The % sign or the currency of each column that has one.
    units: dict[int, str] = field(factory=dict)
    #: The decimal mark of numbers that were text, or None if the file leaves it open.
    decimal: str | None = "."
    #: How many of the last columns hold a pandas index. They have names, but no numbers.
    index_levels: int = 0
    #: The labels, in a format that keeps them apart from the features.
    labels: np.ndarray | None = None
    #: The test rows, in a format that can hold them too.
    test: Table | None = None
    #: Where a row, counted from 0, is in the file.
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    #: A whole column as the file spells it, if the file has more to it than its numbers.
    spelling: Callable[[int], pa.ChunkedArray | None] = lambda j: None
    #: The columns that a data frame declares to be categories.
    categories: Sequence[int] = ()
    #: Which data row of the file, from 1, each row is.
    row_numbers: np.ndarray = field()

    @row_numbers.default
    def _all_rows(self) -> np.ndarray:
        return np.arange(len(self)) + 1

    def __len__(self) -> int:
        return self.numbers.shape[0]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A distinct name for each column."""
        names: dict[str, None] = {}
        for j, name in enumerate(self.header or [""] * self.numbers.shape[1], 1):
            name = name or f"column {j}"
            while name in names:
                name += f" (column {j})"
            names[name] = None
        return tuple(names)

    def title(self, j: int) -> str:
        """Column j, as a message names it."""
        if not (self.header and self.header[j]):
            return f"column {j + 1}"
        name = repr(self.header[j][:60])
        return f"feature {name}" if self.sparse else f"column {j + 1} ({name})"

    @property
    def width(self) -> int:
        return len(self.names) - self.index_levels

    @property
    def sparse(self) -> bool:
        return scipy.sparse.issparse(self.numbers)

    def find(self, key: str | int) -> int:
        """The column with this name in any letter case, or else with this number from 1 or -1."""
        if (j := self._places.get(name := str(key).strip())) is not None:
            return j
        alike = [j for j, other in enumerate(self.names) if folded(other) == folded(name)]
        if len(alike) == 1:
            return alike[0]
        if isinstance(key, int) or name.removeprefix("-").isdecimal():
            if 0 < abs(number := int(name)) <= self.width:
                return number - 1 if number > 0 else self.width + number
            raise self.error(f"there is no column {number}: they count from 1 to {self.width}")
        close = difflib.get_close_matches(name, self.names[:1000], 1)
        hint = f"did you mean {close[0]!r}?" if close else f"the columns are {some(self.names)}"
        raise self.error(f"there is no column {name!r}; {hint}")

    def named(self, names: Sequence[str]) -> list[int]:
        """The columns with these names, in any letter case."""
        alike = {folded(name): j for name, j in self._places.items()}
        found = [self._places.get(name, alike.get(folded(name), -1)) for name in names]
        if absent := [name for name, j in zip(names, found, strict=True) if j < 0]:
            raise self.error(f"it lacks the columns {some(absent)}; it has {some(self.names)}")
        return found

    def cells(self, j: int) -> np.ndarray:
        return self.words[j] if j in self.words else self.numbers[:, j]

    def text(self, j: int) -> np.ndarray:
        """Column j as text, so that 007 is not 7."""
        if j in self.words and self.words[j].dtype == object:
            return self.words[j]
        if (column := self.spelling(j)) is not None:
            return column.cast(pa.string()).fill_null("").to_numpy()[self.row_numbers - 1]
        rows, values = pd.factorize(self.numbers[:, j], use_na_sentinel=False)
        return np.array([np.format_float_positional(x, trim="-") for x in values], object)[rows]

    def take(self, chosen: np.ndarray) -> Table:
        """The rows of an (n,) mask. Messages still place them in the file."""
        if chosen.all():
            return self
        (rows,) = chosen.nonzero()
        numbers = self.numbers[rows]
        words = {
            j: cells[rows]
            for j, cells in self.words.items()
            if cells.dtype == bool or np.isnan(numbers[:, j]).any()
        }
        return evolve(
            self,
            numbers=numbers,
            words=words,
            labels=None if self.labels is None else self.labels[rows],
            place=lambda row: self.place(int(rows[row])),
            row_numbers=self.row_numbers[rows],
        )

    def missing(self, j: int) -> np.ndarray:
        """(n,) mask of the cells of column j that are empty, or say that they are missing."""
        return _missing(self.cells(j))

    def gaps(self, columns: Sequence[int]) -> np.ndarray:
        """(n, len(columns)) mask of the missing cells. A sparse table has none, and no mask."""
        if self.sparse:
            return np.zeros((len(self), 0), bool)
        mask = np.zeros((len(self), len(columns)), bool, order="F")
        for at in np.flatnonzero(self._has_nan[list(columns)]).tolist():
            mask[:, at] = self.missing(columns[at])
        return mask

    def require_filled(self, columns: Sequence[int], advice: str) -> None:
        if (gaps := self.gaps(columns)).any():
            row, at = divmod(int(gaps.argmax()), len(columns))
            advice = "to leave this column out, use --drop" if gaps[:, at].all() else advice
            raise self.error(f"the value is missing; {advice}", row, columns[at])

    def features(self, columns: Sequence[int], fills: Sequence[float] | None = None) -> Matrix:
        """These columns as a matrix. A cell must be a finite number, or missing and in `fills`."""
        if self.sparse:
            return self.numbers[:, columns]
        X, places = np.empty((len(self), len(columns))), np.array(columns, int)
        for rows in blocks(len(self), self.width, CPU, 8):  # One copy, not two.
            X[rows] = self.numbers[rows, places]
        if fills is not None:
            np.copyto(X, fills, where=self.gaps(columns))
        if (finite := np.isfinite(X)).all():
            return X
        row, at = divmod(int(finite.argmin()), X.shape[1])
        fault = why_not_a_number(str(self.cells(j := columns[at])[row]), self.decimal)
        if not finite[:, at].any():
            fault += "; to leave this column out, use --drop"
        elif j in self.words and len(set(self.words[j])) <= min(FEW_LEVELS, len(self) / 2):
            fault += "; if the column holds categories, name it in --categorical"
        raise self.error(fault, row, j)

    def classes(self, j: int | None) -> np.ndarray:
        """Column j, or the table's own labels, as text, truth values or numbers."""
        y = self.labels if j is None else self.cells(j)
        if y is None or not len(y):
            raise self.error("it holds no labels (an array named y, or y_test for X_test)")
        if (missing := ~np.isfinite(y) if y.dtype.kind == "f" else _missing(y)).any():
            raise self.error("the label is missing", int(missing.argmax()), j)
        return y.astype(np.int64) if y.dtype.kind == "f" and whole(y) else y

    def error(self, fault: str, row: int | None = None, column: int | None = None) -> ValueError:
        where = [str(self.path)]
        where += [] if row is None else [self.place(row)]
        where += [] if column is None else [self.title(column)]
        return ValueError(f"{', '.join(where)}: {fault}")

    @cached_property
    def _has_nan(self) -> np.ndarray:
        """(d,) mask of the columns that have a cell which is not a number."""
        return np.isnan(self.numbers.min(0, initial=0))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}


def _missing(cells: np.ndarray) -> np.ndarray:
    if cells.dtype.kind == "f":
        return np.isnan(cells)
    rows, values = pd.factorize(cells)
    return np.array([str(value).lower() in MISSING for value in values], bool)[rows]


def folded(name: str) -> str:
    """What is left of a name once it has been through other programs."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().strip(' "').split())


def matched(texts: Iterable[str], levels: Sequence[str]) -> np.ndarray:
    """Each text's place among the levels, or -1.

    Failing its spelling, a number goes by its value: other programs write 007 as 7 or 7.0.
    """

    def value(text: str) -> Decimal | str:
        return Decimal(text.replace(",", ".")) if DIGITS.fullmatch(text) else folded(text)

    spellings = {folded(level): k for k, level in enumerate(levels)}
    values: dict[Decimal | str, int] = {}
    for k, key in enumerate(map(value, levels)):
        values[key] = -1 if key in values else k
    return np.array([spellings.get(folded(x), values.get(value(x), -1)) for x in texts], int)


def whole(values: np.ndarray) -> bool:
    """Whether all the values are integers that a float holds exactly."""
    return bool(((values == np.round(values)) & (np.abs(values) <= 2**53)).all())


def some(items: Iterable[Item], show: Callable[[Item], str] = repr, most: int = 6) -> str:
    """The first few items, for a message."""
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(show(item)[:80] for item in items[:most]) + more


def require_cells(path: Path, count: int) -> None:
    """A cell is held as it was read, as a number, and twice more as a feature."""
    within(path, count, MAX_CELLS, "cells")
    memory.require(32 * count, str(path), "use fewer rows or columns")


def within(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"{path} passes the limit of {limit:,} {what}")
