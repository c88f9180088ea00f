"""Tables as CSV that is safe to open in a spreadsheet."""

import itertools
import re
from collections.abc import Iterable, Iterator
from numbers import Number

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

#: Spreadsheets may skip spaces before a formula, and take its sign in full width too.
FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
#: Besides the comma, what some spreadsheet takes for the end of a cell.
BREAKS = "\t;\r\n"
_QUOTED = re.compile(f'[,"{BREAKS}]')


def csv_pieces(pieces: Iterable[pd.DataFrame]) -> Iterator[bytes | memoryview]:
    """As `csv_text`, for a long table that comes in pieces with the same columns.

    Nearly all the work is to spell floats, which orjson does five times as fast as Arrow, and
    Arrow ten times as fast as pandas.
    """
    for number, piece in enumerate(pieces):
        if not number:
            yield csv_text(piece.head(0)).encode()
        if len(piece):
            parts: list[pa.Array | bytes] = []
            for floats, some in itertools.groupby((c for _, c in piece.items()), _is_floats):
                for cells in [_floats(list(some))] if floats else map(_cells, some):
                    parts += cells, b","
            lines = pc.binary_join_element_wise(*parts[:-1], b"\n", b"", null_handling="replace")
            yield memoryview(lines.buffers()[2])[: pc.sum(pc.binary_length(lines)).as_py()]


def _is_floats(column: pd.Series) -> bool:
    """JSON has no infinity."""
    return column.dtype == np.float64 and not np.isinf(column.to_numpy()).any()


def _floats(columns: list[pd.Series]) -> pa.Array:
    """For each row, its cells in these columns."""
    block = np.column_stack(columns)
    text = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2]
    text = text.replace(b"null", b"") if np.isnan(block).any() else text
    return pc.split_pattern(pa.array([text]), b"],[").flatten()


def _cells(column: pd.Series) -> pa.Array:
    codes, cells = pd.factorize(column)
    texts = (str(_inert(cell)) for cell in cells)
    quoted = ('"' + x.replace('"', '""') + '"' if _QUOTED.search(x) else x for x in texts)
    return pa.array(quoted, pa.binary()).take(pa.array(codes, mask=codes < 0))


def csv_text(frame: pd.DataFrame) -> str:
    """Each text stays one cell, and gets a leading apostrophe if it would run as a formula.

    An index is written only if it has a name.
    """
    safe = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    for j, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(j, safe.iloc[:, j].map(_inert))
    # The csv module quotes a cell that holds any character of the line terminator.
    text = safe.rename(columns=_inert).to_csv(index=False, lineterminator=BREAKS)
    return text.replace(BREAKS, "\n")


def _inert(cell: object) -> object:
    return f"'{cell}" if not isinstance(cell, Number) and FORMULA.match(str(cell)) else cell
