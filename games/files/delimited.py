"""CSV and TSV. Python's csv module surveys the first rows, and Arrow reads them all."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from games.files import cells
from games.files.header import is_header
from games.files.table import MAX_COLUMNS, Table, require_cells, within

#: In order of precedence: a file with semicolons often has commas too, in its numbers.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
#: How many rows and cells show a file's layout. The limit on cells applies from row 20 on.
SURVEY_ROWS, SURVEY_CELLS = 500, 50_000


class Record(NamedTuple):
    line: int
    cells: list[str]


def read(
    path: Path, text: bytes, header: bool | None, separator: str | None, decimal: str | None
) -> Table:
    """The table in UTF-8 `text`. An option that is None is worked out from the first rows."""
    separator = separator or _separator(path, text)
    head = _survey(path, text, separator)
    width = _usual_width(head)
    within(path, width, MAX_COLUMNS, "columns")
    start = next((k for k, record in enumerate(head) if not _is_title(record.cells, width)), 0)
    titles, head = head[:start], head[start:]
    if len(head) < 2:
        raise ValueError(f"{path} has fewer than two rows")
    first, where = head[0], f"{path}, line {head[0].line}"
    if header is None:
        header = is_header(first.cells, [record.cells for record in head[1:]], where)
    body = head[1:] if header else head
    width = _usual_width(body)
    decimal = decimal or cells.decimal_mark(path, body, separator)

    def records(strict: bool = False) -> Iterator[Record]:
        return (r for r in _records(path, text, separator, strict) if r.line >= body[0].line)

    def check_widths(strict: bool = False) -> None:
        for line, row in records(strict):
            if len(row) != width:
                raise ValueError(f"{path}, line {line} has {len(row)} cells, and most have {width}")

    if text.count(b'"') % 2:
        check_widths(strict=True)  # An open quote would swallow the rows after it.
    try:
        columns = _columns(path, text, separator, body[0].line - 1, width)
    except pa.ArrowInvalid as cause:
        check_widths()
        raise ValueError(f"{path} cannot be read as a table: {cause}") from cause

    names = first.cells if header else []
    used = [j for j, column in enumerate(columns) if pc.any(pc.not_equal(column, "")).as_py()]
    named = [j for j, name in enumerate(names) if name]
    if header and (len(names) <= max(used, default=0) or width <= max(named, default=0)):
        raise ValueError(f"{where}: the header has {len(names)} cells, and the rows have {width}")
    kept = sorted({*used, *named})
    numbers, words = np.empty((len(columns[0]), len(kept)), order="F"), {}
    for at, j in enumerate(kept):
        numbers[:, at], spelled = cells.parse(columns[j], decimal)
        if spelled is not None:
            words[at] = spelled

    def place(row: int) -> str:
        record = next(islice(records(), row, None), None)
        return f"line {record.line}" if record else f"row {row + 1}"

    layout = [
        f"separated by {SEPARATORS.get(separator, repr(separator))}",
        *["decimal commas"] * (decimal == ","),
        f"header on line {first.line}" if header else "no header",
        *[f"the title above line {first.line} skipped"] * bool(titles),
        *[f"{kept[-1] + 1 - len(kept)} empty columns not counted"] * (kept[-1] >= len(kept)),
    ]
    found = [names[j] for j in kept] if header else None
    return Table(path, numbers, found, words, place=place, notes=(f"layout: {', '.join(layout)}",))


def _records(path: Path, text: bytes, separator: str, strict: bool = False) -> Iterator[Record]:
    """The rows that are not blank, each with the line on which it starts."""
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    reader, line = csv.reader(lines, delimiter=separator, strict=strict), 1
    try:
        for row in reader:
            if any(row := [cell.strip(cells.PADDING) for cell in row]):
                yield Record(line, row)
            line = reader.line_num + 1
    except csv.Error as cause:
        raise ValueError(f"{path}, line {line}: an open quote or a huge cell ({cause})") from cause


def _survey(path: Path, text: bytes, separator: str) -> list[Record]:
    head, size = [], 0
    for record in islice(_records(path, text, separator), SURVEY_ROWS):
        head.append(record)
        within(path, len(record.cells), MAX_COLUMNS, "columns")
        if (size := size + len(record.cells)) > SURVEY_CELLS and len(head) >= 20:
            break
    return head


def _separator(path: Path, text: bytes) -> str:
    """The first separator that most of the first lines have."""
    lines = [line for line in text[: 2**22].splitlines()[:SURVEY_ROWS] if line.strip()]
    if not lines:
        raise ValueError(f"{path} is empty")
    for separator in SEPARATORS:
        if 2 * sum(separator.encode() in line for line in lines) <= len(lines):
            continue
        # It may stand only inside quoted text.
        if separator == "," or _usual_width(_survey(path, text, separator)) > 1:
            return separator
    raise ValueError(
        f"{path} is not in LIBSVM format, and has no columns separated by "
        f"{', '.join(SEPARATORS.values())}; for another character, use --separator"
    )


def _usual_width(records: list[Record]) -> int:
    widths = Counter(len(record.cells) for record in records)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _is_title(row: list[str], width: int) -> bool:
    """Whether the row is a few words, too few to name the columns."""
    filled = [cell for cell in row if cell]
    few = len(filled) <= max(1, width // 2)
    return few and bool(row[0]) and not any(map(cells.is_number, filled))


def _columns(path: Path, text: bytes, separator: str, skip: int, width: int) -> list:
    """The trimmed text of each column, without blank rows."""
    require_cells(path, text.count(separator.encode()))
    names, blank = [str(j) for j in range(width)], cells.PADDING + separator
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=skip, block_size=2**26, use_threads=False
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    columns, filled = table.columns, np.zeros(len(table), bool)
    del table
    for j in range(width):
        columns[j] = pc.utf8_trim(columns[j], cells.PADDING)
        filled |= pc.not_equal(columns[j], "").to_numpy()
    return columns if filled.all() else [column.filter(filled) for column in columns]
