"""Tables as CSV that is safe to open in a spreadsheet."""

import re
from numbers import Number

import pandas as pd

#: Spreadsheets may skip spaces before a formula, and take its sign in full width too.
FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
#: Besides the comma, what some spreadsheet takes for the end of a cell.
BREAKS = "\t;\r\n"


def csv_text(frame: pd.DataFrame, header: bool = True) -> str:
    """Each text stays one cell, and gets a leading apostrophe if it would run as a formula.

    An index is written only if it has a name.
    """
    safe = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    for j, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(j, safe.iloc[:, j].map(_inert))
    # The csv module quotes a cell that holds any character of the line terminator.
    text = safe.rename(columns=_inert).to_csv(index=False, header=header, lineterminator=BREAKS)
    return text.replace(BREAKS, "\n")


def _inert(cell: object) -> object:
    return f"'{cell}" if not isinstance(cell, Number) and FORMULA.match(str(cell)) else cell
