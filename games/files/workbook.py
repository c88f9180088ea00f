"""Excel and OpenDocument workbooks, read by calamine. No formula or macro is run."""

from __future__ import annotations

import csv
import io
import zipfile
from pathlib import Path
from typing import Any

from attrs import evolve
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from games.files.binary import reading
from games.files.delimited import read_delimited
from games.files.table import MAX_BYTES, Expected, Table, folded, require_cells, some, within


def read_workbook(
    path: Path, sheet: str | None, header: bool | None, decimal: str | None, expected: Expected
) -> Table:
    """A sheet is read as the CSV file that it would be saved as, so the same rules hold."""
    with reading(path, "a workbook"):
        parts = zipfile.ZipFile(path).infolist() if zipfile.is_zipfile(path) else []
        within(path, sum(part.file_size for part in parts), 2 * MAX_BYTES, "bytes")
        with CalamineWorkbook.from_path(path) as book:
            names = [
                about.name
                for about in book.sheets_metadata
                if (about.visible == SheetVisibleEnum.Visible and sheet is None)
                or folded(about.name) == folded(str(sheet))
            ]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
            listed = some(book.sheet_names)
    if not sheets:
        raise ValueError(f"{path} has no sheet {sheet!r}; it has {listed}")
    if len(filled := [found for found in sheets if found.height] or sheets[:1]) > 1:
        options = some(found.name for found in filled)
        raise ValueError(f"{path} has the sheets {options}; choose one with --sheet")
    require_cells(path, filled[0].height * filled[0].width)
    rows: list[list[Any]] = [[]] * (filled[0].start or (0, 0))[0] + filled[0].to_python()
    # Where all fractions were typed as text, their decimal mark is worked out as in a CSV file.
    if any(isinstance(cell, float) and cell % 1 for row in rows for cell in row):
        decimal = decimal or "."
    lines = ([_text(cell, decimal or ".") for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(lines)
    table = read_delimited(path, text.getvalue().encode(), header, ",", decimal, expected)
    layout = table.layout.replace("separated by commas", f"sheet {filled[0].name!r}")
    return evolve(table, layout=layout)


def _text(cell: object, mark: str) -> str:
    """A cell on one line, so that a line's number is its row's."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    return " ".join(str(cell).splitlines())
