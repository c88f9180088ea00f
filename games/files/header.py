"""Tells a title and a header from a first row of data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from games.files.cells import MISSING, SURVEY_MIN_ROWS, TRUTHS, UNIT, is_number, parse
from games.files.table import folded

#: A row of data may happen to hold this many numbers that are also the names of columns.
FEW_NUMBERS = 10


def is_title(row: Sequence[str], width: int) -> bool:
    """Whether the row is a few words, too few to name the columns."""
    filled = [cell for cell in row if cell]
    few = width > 1 and len(filled) <= width // 2
    return few and bool(row[0]) and not any(map(is_number, filled))


def is_header(
    first: Sequence[str], body: Sequence[Sequence[str]], where: str, expected: Sequence[str]
) -> bool:
    """Whether `first` names the columns of `body`. If it could be either, this raises.

    `expected` has the names of the training columns, if this file is read after those.
    """
    known = set(map(folded, expected))
    met = known.intersection(map(folded, first))
    if met == known and (len(known) > FEW_NUMBERS or not all(map(is_number, known))):
        return True
    numeric, words, recurring, strangers = 0, 0, 0, []
    for j, cell in enumerate(first):
        below = [row[j] for row in body if j < len(row) and row[j].lower() not in MISSING]
        numeric += (holds_numbers := 2 * sum(map(_is_value, below[:9])) > len(below[:9]))
        if cell.lower() in MISSING:
            continue
        recurring += cell in below
        # A name may look like a number, as "25%" does above plain numbers.
        if holds_numbers and (not _is_value(cell) or _has_unit([cell]) > _has_unit(below[:9])):
            words += 1
            strangers.append(j)
        elif len(set(below)) <= 2 < len(below) and cell not in below:
            strangers.append(j)  # A column of two classes, and this is neither.
    numbers = [cell.replace(",", ".") for cell in first if is_number(cell)]
    if 2 * words > numeric or not numbers:
        if numeric:
            return words > 0
        # In a table of text alone, a first row of data has the same words as the rows below.
        if known:  # A later file may be too short for that.
            return bool(met) or (not recurring and len(body) >= SURVEY_MIN_ROWS)
        return 2 * recurring <= len(first)
    counts = len(numbers) > 1 and all(np.diff(parse(pa.chunked_array([numbers]), ".")[0]) == 1)
    if counts and (strangers or (not first[0] and numbers[0] == "0")):
        return True
    if odd := [j for j in strangers if not _is_value(first[j])]:
        doubt = f"column {odd[0] + 1} has {first[odd[0]][:40]!r}, unlike the rows below"
    elif counts and len(numbers) == len(first) > 2:
        doubt = f"it counts from {first[0]} to {first[-1]}"
    else:
        return False
    raise ValueError(f"{where} may be a header or data: {doubt}; use --header or --no-header")


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in TRUTHS


def _has_unit(cells: Sequence[str]) -> bool:
    return any(map(UNIT.search, cells))
