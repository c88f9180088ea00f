"""Columns of text, read as numbers in the formats that spreadsheets save."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gamekit.base.threads import in_parallel

#: The plain, no-break, thin and narrow space.
SPACES = " \xa0\u2009\u202f"
PADDING = SPACES + "\t\r\n"
#: How people write a missing value, in lower case.
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "<na>", "null"})
TRUTHS = ("true", "false")
CURRENCY = r"[A-Z]{0,2}\$|[¢-¥₠-₿฿￥元円]|USD|EUR|GBP|CHF|JPY|CNY|INR|kr\.?|zł|Kč"
UNIT = re.compile(f"(?P<unit>%|{CURRENCY})")
PLAIN = re.compile(r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?$")
#: The most rows and cells that are surveyed for a file's layout, and the fewest rows.
SURVEY_ROWS, SURVEY_CELLS, SURVEY_MIN_ROWS = 500, 50_000, 20
#: A few cells such as 1,5 may be slips of the hand. They cannot turn more than this many times
#: as many cells such as 1.250 into thousands.
SLIP_RATIO = 10


def _number_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    """Such as 1,219.9, 12,19,000 (India), −5 %, 7- and ($1 219). Arrow reads this syntax too."""
    groups = "|".join(f"([{group}][0-9]{{3}})+" for group in (thousands, SPACES, "'’"))
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}({groups})|[1-9][0-9]?([{thousands}][0-9]{{2}})+,[0-9]{{3}}"
    digits = f"(({whole})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+−]?[0-9]+)?"
    before, after = f"((%|{CURRENCY})[{SPACES}]*)?", f"([{SPACES}]*(%|{CURRENCY}))?"
    amount = before + digits + after
    # Accounting formats show zero as a dash beside the currency.
    zero = f"({CURRENCY})[{SPACES}]*-|-[{SPACES}]*({CURRENCY})"
    return re.compile(rf"^({before}([-+−–]?{amount}|{amount}-|\({amount}\)){after}|{zero})$")


#: A number, by its decimal mark.
NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


class Parsed(NamedTuple):
    #: NaN for a cell that is not a number.
    values: np.ndarray
    #: The cells, unless all are numbers.
    words: np.ndarray | None = None
    unit: str = ""


def is_number(cell: str) -> bool:
    return bool(PLAIN.match(cell) or NUMBER["."].match(cell) or NUMBER[","].match(cell))


def decimal_mark(columns: Sequence[pa.ChunkedArray], separator: str = ",") -> str | None:
    """The mark that more of the numbers need, or None if they leave it open, as 1,250 does."""
    usual, unusual = (",", ".") if separator == ";" else (".", ",")
    marked = list(filter(_has_marks, columns))
    for rows in (max(SURVEY_MIN_ROWS, SURVEY_CELLS // (len(marked) or 1)), None):
        chunks = [chunk for column in marked for chunk in column[:rows].chunks]
        cells = pa.chunked_array(chunks, pa.string()).unique()
        whole = separator != "," and pc.any(pc.ascii_is_decimal(cells)).as_py()
        cells = cells.filter(pc.match_substring_regex(cells, "[.,]"))
        point, comma = (_match(cells, NUMBER[mark].pattern) for mark in ".,")
        comma &= ~_match(cells, r"^[-(]?[$£¥] *[0-9]+,[0-9]{3}\)?$")  # $1,250 is in thousands.
        if separator == ",":
            comma &= point | _match(cells, ",")  # 192.168.100.200 is more likely an address.
        doubtful, needed = point & comma, {".": (point > comma).sum(), ",": (comma > point).sum()}
        # Programs write 1¼ as 1.250, but not beside a currency, nor in a column that has 987.
        suspect = doubtful if whole else doubtful & _match(cells, f",|{CURRENCY}")
        if needed[unusual] > needed[usual]:
            if SLIP_RATIO * needed[unusual] >= (doubtful & _match(cells, f"[{usual}]")).sum():
                return unusual
        elif needed[usual] or (usual == "." and doubtful.any() and not suspect.any()):
            return usual
    return None if doubtful.any() else "."


def parse(column: pa.ChunkedArray, mark: str | None) -> Parsed:
    """A column of text as numbers.

    A column of true and false is 1 and 0. With no `mark`, a cell that needs one is NaN.
    """
    try:
        _pointed(column[:SURVEY_MIN_ROWS], mark).cast(pa.float64())  # A long cast fails slowly.
        return Parsed(_pointed(column, mark).cast(pa.float64()).to_numpy())
    except pa.ArrowInvalid:
        encoded = column.dictionary_encode().combine_chunks()
    cells, rows = encoded.dictionary, encoded.indices.to_numpy()
    if (truths := _match(cells, f"(?i)^({'|'.join(TRUTHS)})$")).all():
        truth = _match(cells, "(?i)true")[rows]
        return Parsed(truth.astype(float), truth)
    absent = pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)).to_numpy(False)
    if (truths | absent).all():
        return Parsed(np.where(absent, np.nan, _match(cells, "(?i)true"))[rows])
    values, unit = _floats(_pointed(cells, mark)), ""
    formatted = np.isnan(values)
    formatted[formatted] = _match(pc.filter(cells, formatted), NUMBER[mark or "."].pattern)
    if mark is None:
        formatted &= ~_match(cells, "[0-9][.,][0-9]")
    if formatted.any():
        values[formatted], unit = _amounts(pc.filter(cells, formatted), mark or ".")
        if unit == "%":
            values[(values != 0) & ~_match(cells, "%")] = np.nan  # Beside 5%, 7 may mean 7%.
    return Parsed(
        values[rows], cells.to_numpy(False)[rows] if np.isnan(values).any() else None, unit
    )


def parse_all(
    columns: Sequence[pa.ChunkedArray], mark: str | None
) -> tuple[np.ndarray, dict[int, np.ndarray], dict[int, str]]:
    """Columns of text or numbers as (n, d) numbers, and the words and units of those with any."""
    numbers = np.empty((len(columns[0]) if columns else 0, len(columns)), order="F")

    def fill(j: int) -> tuple[np.ndarray | None, str]:
        column = columns[j]
        found = parse(column, mark) if column.type == pa.string() else Parsed(column)
        numbers[:, j] = found.values
        return found.words, found.unit

    found = list(enumerate(in_parallel(fill, range(len(columns)))))
    words = {j: cells for j, (cells, _) in found if cells is not None}
    return numbers, words, {j: unit for j, (_, unit) in found if unit}


def why_not_a_number(cell: str, mark: str | None) -> str:
    """What is wrong with a cell that `parse` did not read as a finite number."""
    marks = [other for other, pattern in NUMBER.items() if pattern.match(cell)]
    if not marks or np.isinf(parse(pa.chunked_array([[cell]]), marks[0])[0][0]):
        return f"{cell[:60]!r} is not a finite number"
    if mark in marks:
        return f"{cell!r} is not in the same unit as the rest of its column; use one for all"
    if mark is None and len(marks) == 2:
        decimal, thousands = ".," if "." in cell else ",."
        return (
            f"the {decimal!r} in {cell!r} may set off thousands or be a decimal mark; use "
            f"--decimal {decimal} if it is a decimal mark, and else --decimal {thousands}"
        )
    return f"{cell!r} has an odd decimal mark for this file: it needs --decimal {marks[0]}"


def _has_marks(column: pa.ChunkedArray) -> bool:
    """Whether there is a point or a comma. To search the bytes is quicker than cell by cell."""
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
    return any(b"." in text or b"," in text for text in texts)


def _amounts(cells: pa.Array, mark: str) -> tuple[np.ndarray, str]:
    """The values of formatted numbers, and the first unit. A value in another unit is NaN."""
    units = pc.struct_field(pc.extract_regex(cells, UNIT.pattern), 0).fill_null("")
    unit = next(filter(None, units.unique().to_pylist()), "")
    bare = pc.replace_substring_regex(cells, f"{UNIT.pattern}|[{SPACES}]", "")
    digits = pc.replace_substring_regex(pc.utf8_trim(bare, "-+−–()"), f"[^-−0-9eE{mark}]", "")
    digits = _pointed(pc.replace_substring(digits, "−", "-"), mark)
    # The exponent moves the point exactly, where a division by 100 would round a second time.
    values = _floats(pc.binary_join_element_wise("0", digits, "e-2" * (unit == "%"), ""))
    values[_match(bare, "^[-−–(].|.-$")] *= -1
    return np.where(pc.is_in(units, pa.array([unit, ""])).to_numpy(False), values, np.nan), unit


def _pointed(cells: pa.Array, mark: str | None) -> pa.Array:
    """The cells with a point for `mark`. Any other point is spoilt, so that it is not misread."""
    if mark == ".":
        return cells
    cells = pc.replace_substring(cells, ".", "x")
    return pc.replace_substring(cells, mark, ".") if mark else cells


def _floats(cells: pa.Array) -> np.ndarray:
    plain = pc.if_else(_match(cells, PLAIN.pattern), cells, "nan")
    return np.array(plain.cast(pa.float64()))


def _match(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)
