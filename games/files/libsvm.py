"""LIBSVM files, read by scikit-learn."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import scipy.sparse

from games.files.table import MAX_INDEX, Table

#: The start of a row that has a feature.
ROW = re.compile(rb"^[ \t]*[^\s,;|#]+[ \t]+(qid:\d+[ \t]+)?\d+:[^\s,;|:]+(\s|$)", re.MULTILINE)


def read_libsvm(path: Path, text: bytes) -> Table:
    """Each feature is named by its index, which may start at 0 or 1."""
    from sklearn.datasets import load_svmlight_file

    try:
        X, y = load_svmlight_file(io.BytesIO(text), zero_based=True)
        sound = X.shape[1] <= MAX_INDEX + 1 and np.isfinite(X.data).all()
    except (ValueError, OverflowError):
        sound = False
    if not sound:  # scikit-learn needs sorted indices, and does not say where it stopped.
        rows = (_sorted_row(row, f"{path}, line {line}") for line, row in _rows(text))
        X, y = load_svmlight_file(io.BytesIO(b"\n".join(rows)), zero_based=True)
    first = 0 if (X.indices == 0).any() else 1
    X = scipy.sparse.csr_array(X)[:, first:]

    def place(row: int) -> str:
        return f"line {next(islice(_rows(text), row, None))[0]}"

    names = [str(index) for index in range(first, first + X.shape[1])]
    layout = f"LIBSVM, {X.nnz:,} entries, indices {first} to {first + X.shape[1] - 1}"
    return Table(path, layout, X, names, labels=y, place=place)


def _rows(text: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """The line and the words of each row, without comments."""
    for number, line in enumerate(io.BytesIO(text), 1):
        if words := line.partition(b"#")[0].split():
            yield number, words


def _sorted_row(words: list[bytes], where: str) -> bytes:
    label, entries = words[0], [word for word in words[1:] if not word.startswith(b"qid:")]
    if _value(label) is None:
        raise ValueError(f"{where}: the label {label.decode()[:40]!r} is not a number")
    by_index: dict[int, bytes] = {}
    for entry in entries:
        index, _, text = entry.partition(b":")
        if not index.isdigit() or (value := _value(text)) is None or not math.isfinite(value):
            fault = "is not an index and a finite number, as in 3:0.5"
        elif float(index) > MAX_INDEX:
            fault = f"has an index past the limit of {MAX_INDEX:,}"
        elif int(index) in by_index:
            fault = "has an index that the row has had already"
        else:
            by_index[int(index)] = entry
            continue
        raise ValueError(f"{where}: {entry.decode()[:40]!r} {fault}")
    return b" ".join([label, *(by_index[index] for index in sorted(by_index))])


def _value(text: bytes) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
