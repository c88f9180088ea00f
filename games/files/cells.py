"""Columns of text, read as numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

#: What may surround a cell: spaces of several kinds, and quotes that a space hid from the parser.
PADDING = ' \t\r\n\xa0"'
NUMBER = {
    mark: re.compile(rf"^[+-]?([0-9]+([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?$")
    for mark in ".,"
}
#: A number whose mark may set off thousands.
GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def is_number(cell: str) -> bool:
    return any(pattern.match(cell) for pattern in NUMBER.values())


def decimal_mark(path: Path, records: Sequence[tuple[int, list[str]]], separator: str) -> str:
    """The mark that more of the numbers in these (line, cells) use."""
    marked = {
        mark: [
            (line, cell)
            for line, cells in records
            for cell in cells
            if mark in cell and pattern.match(cell)
        ]
        for mark, pattern in NUMBER.items()
    }
    mark = max(marked, key=lambda mark: len(marked[mark]))
    doubtful = marked[mark] and (mark == "," or separator == ";")
    if doubtful and all(GROUPED.fullmatch(cell) for _, cell in marked[mark]):
        line, cell = marked[mark][0]
        raise ValueError(
            f"{path}, line {line}: the {mark!r} in {cell!r} may be a decimal mark or set off "
            f"thousands; use --decimal {mark} or save the file without thousands separators"
        )
    return mark


def parse(column: pa.ChunkedArray, decimal: str = ".") -> tuple[np.ndarray, np.ndarray | None]:
    """A column of text as numbers, NaN where it has none, and its cells unless all are numbers.

    A column of true and false is 1 and 0.
    """
    digits = column
    if decimal == ",":
        # A point becomes a letter, so that a file with both marks is not misread.
        digits = pc.replace_substring(pc.replace_substring(column, ".", "x"), ",", ".")
    try:
        return digits.cast(pa.float64()).to_numpy(), None
    except pa.ArrowInvalid:
        pass
    if pc.all(pc.is_in(lower := pc.utf8_lower(column), pa.array(["true", "false"]))).as_py():
        truth = pc.equal(lower, "true").to_numpy()
        return truth.astype(float), truth
    valid = pc.match_substring_regex(digits, NUMBER["."].pattern)
    return pc.if_else(valid, digits, "nan").cast(pa.float64()).to_numpy(), column.to_numpy()
