"""LIBSVM files, read by scikit-learn."""

from __future__ import annotations

import io
import re
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from games.files.table import MAX_INDEX, Table

#: The start of a row that has a feature.
ROW = re.compile(rb"^[ \t]*[^\s,;|#]+[ \t]+(qid:\d+[ \t]+)?\d+:[^\s,;|:]+(\s|$)", re.MULTILINE)


def read(path: Path, text: bytes) -> Table:
    """Each feature is named by its index, which may start at 0 or 1."""
    try:
        X, y = _parse(text)
    except ValueError as cause:
        raise ValueError(f"{path}, {_first_fault(text.splitlines(True)) or cause}") from cause
    first = 0 if (X.indices == 0).any() else 1
    X = scipy.sparse.csr_array(X)[:, first:]

    def place(row: int) -> str:
        lines = enumerate(io.BytesIO(text), 1)
        rows = (number for number, line in lines if line.partition(b"#")[0].strip())
        return f"line {next(islice(rows, row, None))}"

    names = [str(index) for index in range(first, first + X.shape[1])]
    note = f"layout: LIBSVM, {X.nnz:,} entries, indices {first} to {first + X.shape[1] - 1}"
    return Table(path, X, names, labels=y, place=place, notes=(note,))


def _parse(text: bytes) -> tuple[Any, np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    try:
        X, y = load_svmlight_file(io.BytesIO(text), zero_based=True)
    except OverflowError:
        X = None
    if X is None or X.shape[1] > MAX_INDEX + 1:
        raise ValueError(f"an index passes the limit of {MAX_INDEX:,}")
    if not (finite := np.isfinite(X.data)).all():
        raise ValueError(f"feature {X.indices[finite.argmin()]} is not a finite number")
    return X, y


def _fault(text: bytes) -> str | None:
    try:
        _parse(text)
    except ValueError as cause:
        return str(cause)[:200]
    return None


def _first_fault(lines: list[bytes]) -> str | None:
    """scikit-learn does not say where it stopped, so the lines are halved until one is left."""
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _fault(b"".join(lines[low:middle])) else (middle, high)
    if not (fault := _fault(lines[low])):
        return None
    label, *entries = lines[low].partition(b"#")[0].split()
    if _fault(label):
        return f"line {high}: the label {label.decode()[:40]!r} is not a number"
    for entry in entries[:1000]:
        if _fault(b"0 " + entry):
            return f"line {high}: {entry.decode()[:40]!r} is not a valid index:value ({fault})"
    return f"line {high}: {fault}"
