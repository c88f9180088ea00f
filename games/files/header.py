"""Tells a header from a first row of data."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from games.files.cells import is_number
from games.files.table import MISSING

TRUTHS = ("true", "false")


def is_header(first: Sequence[str], body: Sequence[Sequence[str]], where: str) -> bool:
    """Whether `first` names the columns of `body`. If it could be either, this raises."""
    numeric, words, strangers = 0, 0, []
    for j, cell in enumerate(first):
        below = [row[j] for row in body if j < len(row) and row[j].lower() not in MISSING]
        numeric += (holds_numbers := 2 * sum(map(_is_value, below[:9])) > len(below[:9]))
        if cell.lower() in MISSING:
            continue
        if holds_numbers and not _is_value(cell):
            words += 1
            strangers.append(j)
        elif len(set(below)) <= 2 < len(below) and cell not in below:
            strangers.append(j)  # A column of two classes, and this is neither.
    numbers = [float(cell.replace(",", ".")) for cell in first if is_number(cell)]
    if 2 * words > numeric or not numbers:
        return words > 0 or not numeric
    counts = len(numbers) > 1 and all(b - a == 1 for a, b in pairwise(numbers))
    if counts and strangers:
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
