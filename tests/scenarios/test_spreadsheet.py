import csv
import io
from pathlib import PurePosixPath

import pandas as pd
import pytest

from scenarios.report.spreadsheet import csv_pieces, csv_text


def rows(text, **dialect):
    return list(csv.reader(io.StringIO(text, newline=""), **dialect))


@pytest.mark.parametrize("name", ["b\r=1+1", "b\n=1", "b\r\n=1", "b\t=1", "b;=1", 'b",=1', " b "])
def test_text_stays_one_cell(name):
    frame = pd.DataFrame({name: [name], "x": [-1.5]})
    text = csv_text(frame)
    assert rows(text) == [[name, "x"], [name, "-1.5"]]
    for separator in ";\t":
        assert [len(row) for row in rows(text, delimiter=separator)] == [1, 1]


@pytest.mark.parametrize(
    "name", ["=1+1", "+A1", "-A1", "@A1", "\t=1", "\r=1", "\n=1", "  =1", "＝1"]
)
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_formula_is_text_in_a_cell_a_header_and_an_index(name, dtype):
    frame = pd.DataFrame({name: [name]}, dtype=dtype, index=pd.Index([name], name=name))
    assert rows(csv_text(frame)) == [["'" + name] * 2] * 2


def test_numbers_and_plain_text_are_left_alone():
    frame = pd.DataFrame({"a": [-1, "x", None, PurePosixPath("=p")], "b": [0.5, None, -2, 1]})
    assert csv_text(frame) == "a,b\n-1,0.5\nx,\n,-2.0\n'=p,1.0\n"


def test_a_table_in_pieces_is_written_as_pandas_writes_it():
    frame = pd.DataFrame(
        {
            "=a": [-1, "=x", None, 'b;\r"c",'],
            "b": [0.1 + 0.2, None, float("inf"), 1e-300],
            "x": [None, 0.1 + 0.2, -2.0, 1e-300],
            "y": [0.5, None, 3.0, None],
            "c": [1, 2, 3, 4],
            "d": [True, False, True, True],
        }
    )
    pieces = [frame, frame.head(0), frame.tail(1)]
    assert b"".join(csv_pieces(pieces)).decode() == csv_text(pd.concat(pieces))
