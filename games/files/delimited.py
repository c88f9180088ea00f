"""CSV and TSV. Python's csv module surveys the first rows, and Arrow reads them all."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from statistics import multimode
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from attrs import evolve

from games.files.cells import (
    PADDING,
    SURVEY_CELLS,
    SURVEY_MIN_ROWS,
    SURVEY_ROWS,
    decimal_mark,
    is_number,
    parse,
    parse_all,
)
from games.files.header import is_header, is_title
from games.files.table import MAX_BYTES, MAX_COLUMNS, Expected, Table, require_cells, whole, within

#: In order of precedence: a file with semicolons often has commas too, in its numbers.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
#: How much of a file is searched for a separator, or for spaces that align its cells.
HEAD_BYTES = 2**20


class Record(NamedTuple):
    line: int
    cells: list[str]


def read_delimited(
    path: Path,
    text: bytes,
    header: bool | None,
    separator: str | None,
    decimal: str | None,
    expected: Expected,
) -> Table:
    """The table in UTF-8 `text`. An option that is None is worked out from the file."""
    separator = separator or _separator(path, text)
    text = _unaligned(text, separator)
    head = _survey(path, text, separator)
    within(path, max((len(record.cells) for record in head), default=0), MAX_COLUMNS, "columns")
    width = _usual_width(head)
    titles = next((k for k, record in enumerate(head) if not is_title(record.cells, width)), 0)
    if not (head := head[titles:]):
        raise ValueError(f"{path} is empty")
    first, where = head[0], f"{path}, line {head[0].line}"
    if header is None:
        header = is_header(
            first.cells, [record.cells for record in head[1:]], where, expected.names
        )
    if not (body := head[1:] if header else head):
        raise ValueError(f"{path} has fewer than two rows")
    start, width = body[0].line, _usual_width(body)
    columns, used = _columns(path, text, separator, start, width)

    names = first.cells if header else [""] * width
    if len(names) == max(used, default=0) and _are_row_names(columns[0]):
        names = ["", *names]  # R's write.table gives row names no cell in the header.
    named = [j for j, name in enumerate(names) if name]
    if len(names) <= max(used, default=0) or width <= max(named, default=0):
        raise ValueError(f"{where}: the header has {len(names)} cells, and the rows have {width}")
    kept = sorted({*used, *named})
    if not header and width in expected.widths and len(kept) < max(expected.widths):
        kept = list(range(width))  # To pass over a column of missing cells would shift the rest.
    decimal = decimal or decimal_mark(columns, separator)

    def place(row: int) -> str:
        record = next(islice(_records(path, text, separator, start), row, None), None)
        return f"line {record.line}" if record else f"row {row + 1}"

    layout = [
        f"separated by {SEPARATORS.get(separator, repr(separator))}",
        *["decimal commas"] * (decimal == ","),
        f"header on line {first.line}" if header else "no header",
        *[f"the title above line {first.line} skipped"] * bool(titles),
        *[f"{kept[-1] + 1 - len(kept)} empty columns not counted"] * (kept[-1] >= len(kept)),
    ]
    numbers, words, units = parse_all([columns[j] for j in kept], decimal)
    found = [names[j] for j in kept] if header else None
    # Numbers are seldom wanted as text, so they are read again and not held.
    again = cache(lambda: _columns(path, text, separator, start, width)[0])
    table = Table(path, ", ".join(layout), numbers, found, words, units, decimal, place=place)
    return evolve(table, spelling=lambda j: again()[kept[j]])


def _records(
    path: Path, text: bytes, separator: str, start: int = 1, strict: bool = False
) -> Iterator[Record]:
    """The rows from line `start` on that are not blank, each with the line on which it starts."""
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 1
    cell_limit = csv.field_size_limit(MAX_BYTES)
    try:
        for row in reader:
            if line >= start and any(row := [cell.strip(PADDING) for cell in row]):
                yield Record(line, row)
            line = reader.line_num + 1
    except csv.Error as cause:
        raise ValueError(f"{path}, line {line}: an open quote ({cause})") from cause
    finally:
        csv.field_size_limit(cell_limit)


def _survey(path: Path, text: bytes, separator: str) -> list[Record]:
    head, size = [], 0
    for record in islice(_records(path, text, separator), SURVEY_ROWS):
        head.append(record)
        size += len(record.cells)
        if len(record.cells) > MAX_COLUMNS or (
            size > SURVEY_CELLS and len(head) >= SURVEY_MIN_ROWS
        ):
            break
    return head


def _separator(path: Path, text: bytes) -> str:
    """Of the separators that split most rows, the one that splits all of them alike.

    Between several such, or none, it is the one that leaves more of the text in numbers.
    """
    present = [separator for separator in SEPARATORS if separator.encode() in text[:HEAD_BYTES]]
    heads: dict[str, list[Record]] = {}
    for separator in present:
        if not (separator == " " and heads):  # Spaces stand beside every other separator.
            head = _survey(path, text, separator)
            heads |= {separator: head} if _usual_width(head) > 1 else {}

    def fit(separator: str) -> tuple[bool, int]:
        rows = [record.cells for record in heads[separator]]
        cells = (cell for row in rows[-SURVEY_MIN_ROWS:] for cell in row)
        return len(set(map(len, rows))) == 1, sum(len(cell) for cell in cells if is_number(cell))

    if heads:
        return max(heads, key=fit) if len(heads) > 1 else next(iter(heads))
    head = _survey(path, text, ",")
    if not head or any(is_number(record.cells[0]) for record in head) or "," in present:
        return ","  # It has one column, or no two rows alike.
    raise ValueError(
        f"{path} is not in LIBSVM format, and has no columns separated by "
        f"{', '.join(SEPARATORS.values())}; for another character, use --separator"
    )


def _unaligned(text: bytes, separator: str) -> bytes:
    """The text without spaces that Arrow would take for cells, or that would hide a quote."""
    if separator == " ":
        sign, spare = rb"(?m)^ | $|  ", rb"^ +| +$|(?<= ) +"
    else:
        mark = re.escape(separator.encode())
        sign, spare = rb'%b +"[^"\n%b]' % (mark, mark), rb'(?<=%b) +(?=")' % mark
    aligned = re.search(sign, text[:HEAD_BYTES])
    return re.sub(rb'(?m)("[^"]*")|' + spare, rb"\1", text) if aligned else text


def _usual_width(records: list[Record]) -> int:
    return max(multimode(len(record.cells) for record in records), default=0)


def _are_row_names(column: pa.ChunkedArray) -> bool:
    values, words, _ = parse(column, ".")
    fractions = not whole(values) if words is None else is_number(str(words[0]))
    return not fractions and len(column.unique()) == len(column)


def _columns(
    path: Path, text: bytes, separator: str, start: int, width: int
) -> tuple[list[pa.ChunkedArray], list[int]]:
    """The trimmed text of each column without blank rows, and which columns are not empty."""

    def check_widths(strict: bool) -> None:
        for line, row in _records(path, text, separator, start, strict):
            if len(row) != width:
                raise ValueError(f"{path}, line {line} has {len(row)} cells, and most have {width}")

    require_cells(path, text.count(separator.encode()))
    if (quoted := b'"' in text) and text.count(b'"') % 2:
        check_widths(strict=True)  # An open quote would swallow the rows after it.
    names, blank = [str(j) for j in range(width)], PADDING + separator + '"'
    try:
        columns = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=start - 1, block_size=2**26, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=quoted,
                invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        ).columns
    except pa.ArrowInvalid as cause:
        check_widths(strict=False)
        raise ValueError(f"{path} cannot be read as a table: {cause}") from cause
    # Many tools write TSV with no regard for quotes, so two open ones may swallow rows too.
    if separator == "\t" and quoted and len(columns[0]) <= text.count(b"\n") - start:
        swallowed = (pc.match_substring_regex(column, r"\t.*\n|\n.*\t") for column in columns)
        if any(pc.any(cells).as_py() for cells in swallowed):
            check_widths(strict=True)
    filled = np.empty((width, len(columns[0])), bool)
    for j in range(width):
        columns[j] = pc.utf8_trim(columns[j], PADDING)
        filled[j] = pc.binary_length(columns[j]).to_numpy()
    if not (rows := filled.any(axis=0)).all():
        columns = [pc.filter(column, rows) for column in columns]
    return columns, np.flatnonzero(filled.any(axis=1)).tolist()
