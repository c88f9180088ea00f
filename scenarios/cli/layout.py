"""The options that say how a data file is laid out."""

import argparse

OPTIONS = "header", "separator", "decimal", "encoding", "sheet"
FORMATS = "a CSV, TSV, .xlsx, LIBSVM, .npz or Parquet file"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "the file's layout", "By default it is worked out."
    ).add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="whether there is a header")
    add("--separator", metavar="CHARACTER", help="what stands between cells")
    add("--decimal", metavar="MARK", help="the decimal mark, a point or a comma")
    add("--encoding", default="utf-8", help="(default utf-8)")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
