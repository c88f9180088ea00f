"""Tables as CSV that is safe to open in a spreadsheet."""

from typing import Any

import pandas as pd

FORMULA_STARTS = tuple("=+-@\t\r")


def csv_text(frame: pd.DataFrame, header: bool = True) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = frame.copy(deep=False)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = frame[name].map(_inert)
    return safe.rename(columns=_inert).to_csv(index=False, header=header, lineterminator="\n")


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
