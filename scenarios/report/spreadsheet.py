"""Tables as CSV that is safe to open in a spreadsheet."""

import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from numbers import Number

import pandas as pd
import pyarrow as pa
import pyarrow.csv

#: Spreadsheets may skip spaces before a formula, and take its sign in full width too.
FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
#: Besides the comma, what some spreadsheet takes for the end of a cell.
BREAKS = "\t;\r\n"
#: From this many rows on, a table is written by Arrow, which is ten times as fast as pandas.
LONG = 10_000
#: How many pieces of a long table are turned into text at once.
THREADS = 4


def csv_pieces(pieces: Iterable[pd.DataFrame]) -> Iterator[bytes | memoryview]:
    """The file of a table that comes in pieces, all with the same columns."""
    pieces = iter(pieces)
    for first in pieces:
        yield csv_text(first.head(0)).encode()
        rest = itertools.chain([first], pieces)
        if len(first) < LONG:
            yield from (csv_text(piece, header=False).encode() for piece in rest)
            return
        with ThreadPoolExecutor(THREADS) as pool:
            pending: deque[Future[memoryview]] = deque()
            for piece in rest:
                pending.append(pool.submit(_long_text, piece))
                if len(pending) == THREADS:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)


def _long_text(frame: pd.DataFrame) -> memoryview:
    """As `csv_text`, except that all text is quoted and that 1.0 is written as 1."""
    columns = []
    for _, column in frame.items():
        if pd.api.types.is_integer_dtype(column) or pd.api.types.is_float_dtype(column):
            columns.append(pa.array(column))
        else:
            codes, cells = pd.factorize(column)
            texts = pa.array([str(_inert(cell)) for cell in cells], pa.string())
            columns.append(texts.take(pa.array(codes, mask=codes < 0)))
    sink, options = pa.BufferOutputStream(), pyarrow.csv.WriteOptions(include_header=False)
    pyarrow.csv.write_csv(pa.table(columns, list(map(str, frame))), sink, options)
    return memoryview(sink.getvalue())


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
