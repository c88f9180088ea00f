"""What every file format is read into: named columns that can say where a bad cell is."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd
import scipy.sparse
from attrs import field, frozen

from gamekit.base import memory
from games.files.cells import MISSING, why_not_a_number

#: The most bytes of a file, once it is uncompressed.
MAX_BYTES = 2**30
#: The most cells of a table that is held dense: 2 GiB of float64.
MAX_CELLS = 2**28
#: The most columns of a CSV or Parquet file, and the largest index of a LIBSVM file.
MAX_COLUMNS, MAX_INDEX = 100_000, 5_000_000

Matrix: TypeAlias = np.ndarray | scipy.sparse.csr_array
Label: TypeAlias = str | int | float
Item = TypeVar("Item")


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
        alike = [j for j, other in enumerate(self.names) if _folded(other) == _folded(name)]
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
        folded = {_folded(name): j for name, j in self._places.items()}
        found = [self._places.get(name, folded.get(_folded(name), -1)) for name in names]
        if absent := [name for name, j in zip(names, found, strict=True) if j < 0]:
            raise self.error(f"it lacks the columns {some(absent)}; it has {some(self.names)}")
        return found

    def cells(self, j: int) -> np.ndarray:
        return self.words[j] if j in self.words else self.numbers[:, j]

    def features(self, columns: Sequence[int]) -> Matrix:
        """These columns as a matrix. Each cell must be a finite number."""
        if self.sparse:
            return self.numbers[:, columns]
        X = np.ascontiguousarray(self.numbers[:, columns])
        if (finite := np.isfinite(X)).all():
            return X
        row, at = divmod(int(finite.argmin()), X.shape[1])
        fault = why_not_a_number(str(self.cells(j := columns[at])[row]), self.decimal)
        if not finite[:, at].any():
            fault += "; to leave this column out, use --drop"
        raise self.error(fault, row, j)

    def classes(self, j: int | None) -> np.ndarray:
        """Column j, or the table's own labels, as text, truth values or numbers."""
        y = self.labels if j is None else self.cells(j)
        if y is None or not len(y):
            raise self.error("it holds no labels (an array named y, or y_test for X_test)")
        if y.dtype.kind == "f":
            missing = ~np.isfinite(y)
        else:
            missing = np.isin(y, [cell for cell in pd.unique(y) if str(cell).lower() in MISSING])
        if missing.any():
            raise self.error("the label is missing", int(missing.argmax()), j)
        return y.astype(np.int64) if y.dtype.kind == "f" and whole(y) else y

    def error(self, fault: str, row: int | None = None, column: int | None = None) -> ValueError:
        where = [str(self.path)]
        where += [] if row is None else [self.place(row)]
        where += [] if column is None else [self.title(column)]
        return ValueError(f"{', '.join(where)}: {fault}")

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}


def _folded(name: str) -> str:
    """What is left of a name once it has been through other programs."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().strip(' "').split())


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
