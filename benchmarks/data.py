"""The data that benchmarks run on, as (X, y). Two classes have the labels ±1."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.datasets import load_svmlight_file

from games import datasets

Data = tuple[np.ndarray, np.ndarray]

#: The folder of MNIST's idx files, set by --data. None downloads them.
mnist_folder: Path | None = None


@cache
def mnist(negative: int = 0, positive: int = 1) -> Data:
    """Two digits, 8,000 × 784. 0 and 1 are easy to tell apart, and 4 and 9 are hard."""
    data = datasets.mnist(mnist_folder, (negative, positive), rows=8000)
    return np.asarray(data.X, dtype=float), np.where(data.y == positive, 1.0, -1.0)


def ten_digits(rows: int) -> Data:
    """MNIST with the labels 0 to 9."""
    data = datasets.mnist(mnist_folder, None, rows=rows)
    return np.asarray(data.X, dtype=float), np.asarray(data.y)


def a1a() -> Data | None:
    """LIBSVM's 1,605 sparse census rows, if `libsvm/a1a` lies beside the folder of MNIST."""
    if mnist_folder is None or not (path := mnist_folder.parent / "libsvm/a1a").exists():
        return None
    X, y = load_svmlight_file(path)
    # LinearSVC takes no wider indices.
    return scipy.sparse.csr_array((X.data, X.indices.astype("i4"), X.indptr.astype("i4"))), y


def paper(rows: int = 10_000) -> Data:
    """The synthetic data of Balcan et al., with 2,001 features."""
    data = datasets.synthetic(rows=rows)
    return np.asarray(data.X, dtype=float), np.asarray(data.y, dtype=float)


def gaussian(rows: int, width: int, apart: float = 2.0) -> Data:
    """Two classes of unit variance, their means about 2 × `apart` from each other."""
    rng = np.random.default_rng(7)
    y, X = rng.choice([-1.0, 1.0], rows), rng.standard_normal((rows, width))
    X += np.outer(y, rng.standard_normal(width) * apart / width**0.5)
    return X, y


def words(rows: int, width: int) -> Data:
    """Sparse rows of fifty entries, in columns as unevenly used as the words of a language."""
    rng = np.random.default_rng(0)
    columns = (width ** rng.random(50 * rows)).astype(np.int32) - 1
    starts = np.arange(rows + 1, dtype=np.int32) * 50
    X = scipy.sparse.csr_array((rng.random(50 * rows), columns, starts), (rows, width))
    X.sum_duplicates()
    scores = X @ rng.standard_normal(width)
    return X, np.where(scores > np.median(scores), 1.0, -1.0)
