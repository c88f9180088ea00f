"""Turns what users pass for X, y and options into checked tensors. It never writes to them."""

from __future__ import annotations

import mmap
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from gamekit.base import memory
from gamekit.kernel.sparse import sparse_tensor

Classes = tuple[Any, ...]
#: The types that a game computes in.
FLOATS = np.float64, np.float32


def choose_dtype(dtype: Any, data: Tensor) -> torch.dtype:
    """By default float32 data stays float32, and all else becomes float64."""
    if dtype is None:
        return torch.float32 if data.dtype == torch.float32 else torch.float64
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    if name not in ("float32", "float64"):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}")
    return getattr(torch, name)


def numbers(values: Any, name: str) -> Tensor:
    """Any array-like as a float32 or float64 tensor, which may share the caller's memory.

    Sparse input comes back as a coalesced COO tensor.
    """
    plain = isinstance(values, Tensor) and values.is_cpu and values.layout == torch.strided
    if plain and values.dtype == torch.float64:
        return values.detach()  # Every move of a match comes this way.
    if type(values) is np.ndarray and values.dtype in FLOATS and values.flags.carray:
        return torch.from_numpy(values)  # So does most data, and the rest would double a small fit.
    if scipy.sparse.issparse(values):
        _require_memory(2 * values.shape[0] + 8 * values.nnz, name)
        csr = values.tocsr(copy=True)
        csr.sum_duplicates()
        coo = csr.tocoo()
        places = torch.from_numpy(np.stack(coo.coords).astype(np.int64))
        entries = numbers(coo.data, name)
        values = sparse_tensor(places, entries, coo.shape)
    if isinstance(values, Tensor):
        if values.is_complex():
            raise ValueError(f"{name} must hold real numbers, not {values.dtype}")
        values = values.detach()
        if not values.is_cuda:  # Other devices, such as Apple's MPS, may lack float64.
            values = values.cpu()
        if values.layout != torch.strided:
            values = values.to_sparse_coo().coalesce()
            if values.dense_dim():
                raise ValueError(f"{name} must be dense, or sparse along every axis")
        elif values.dtype not in (torch.float32, torch.float64):
            _require_memory(values.numel(), name, values.device)
        return values if values.dtype == torch.float32 else values.double()
    if np.ma.is_masked(values):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
    except ValueError as cause:
        raise ValueError(f"{name} must have rows of equal length") from cause
    if array.dtype.kind in "cmM":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    awkward = any(stride < 0 or stride % array.itemsize for stride in array.strides)
    if awkward or array.dtype not in FLOATS:
        _require_memory(array.size, name)
        try:
            array = array.astype(np.float32 if array.dtype == np.float32 else np.float64)
        except (TypeError, ValueError) as cause:
            advice = ": read_dataset(frame) turns text into indicators" * hasattr(values, "columns")
            raise ValueError(
                f"{name} must hold numbers, but {_first_text(array)}{advice}"
            ) from cause
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def read_only_map(values: Any) -> bool:
    """Whether this is a file that was mapped read-only, so that no array can write to it."""
    while isinstance(values, np.ndarray):
        values = values.base
    return isinstance(values, mmap.mmap) and memoryview(values).readonly


def roundoff(values: Any) -> float:
    """The relative rounding error of the coarsest floating-point type that `values` came in."""
    if isinstance(values, Tensor):
        return torch.finfo(values.dtype if values.is_floating_point() else torch.float64).eps
    kinds = getattr(values, "dtypes", getattr(values, "dtype", []))
    kinds = [kinds] if isinstance(kinds, np.dtype) else np.ravel(kinds)
    sizes = [kind.itemsize for kind in kinds if getattr(kind, "kind", "") == "f"]
    return float(np.finfo(f"f{min([8, *sizes])}").eps)


def features(X: Any, name: str = "X") -> Tensor:
    """An (n, d) tensor with at least one row and one column."""
    data = numbers(X, name)
    if data.ndim != 2 or 0 in data.shape:
        raise ValueError(
            f"{name} must be a table of rows by features, with at least one of each; "
            f"its shape is {tuple(data.shape)}"
        )
    return data


def require_finite(data: Tensor, name: str) -> None:
    """Name the first entry that is NaN or infinite, counting from 0."""
    entries = data.values() if data.is_sparse else data
    if entries.sum().isfinite() or not len(bad := (~entries.isfinite()).nonzero()):
        return
    place = data.indices()[:, bad[0, 0]] if data.is_sparse else bad[0]
    value = float(entries[tuple(bad[0])])
    raise ValueError(f"{name} has {'NaN' if value != value else value}{_at(place.tolist())}")


def vector(values: Any, length: int, name: str, per: str) -> Tensor:
    """One number, or one `per` row or feature, as a fresh (length,) float64 tensor."""
    if type(values) in (int, float):
        return torch.from_numpy(np.full(length, float(values)))
    data = numbers(values, name).double()
    if data.shape not in ((), (length,)):
        raise ValueError(
            f"{name} must be one number or one per {per} ({length}); "
            f"its shape is {tuple(data.shape)}"
        )
    return data.to_dense().expand(length).clone()


def labels(y: Any, rows: int, name: str = "y") -> np.ndarray:
    """(rows,) labels of any type, none of them missing."""
    if isinstance(y, Tensor):
        y = (y.cpu().double() if y.is_floating_point() else y).numpy(force=True)
    array = np.asarray(y)
    if array.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"{name} must have one label for each of the {rows} rows; its shape is {array.shape}"
        )
    array = array.reshape(rows)
    kind = array.dtype.kind
    if kind in "OmM" or (kind == "f" and np.isnan(array).any()) or np.ma.is_masked(y):
        import pandas as pd

        if (missing := pd.isna(array) | np.ravel(np.ma.getmask(y))).any():
            raise ValueError(f"{name} has a missing label (NaN) at row {missing.argmax()}")
    return array.astype(str) if kind in "mM" else array


def distinct(y: np.ndarray) -> Classes:
    """The labels that occur, in sort order."""
    try:
        return tuple(np.unique(y).tolist())
    except TypeError as cause:
        raise ValueError(
            "y mixes labels that cannot be sorted, such as text and numbers"
        ) from cause


def some_labels(given: Any) -> Classes:
    """One label or several, as plain Python values."""
    given = given.tolist() if hasattr(given, "tolist") else given
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    return tuple(x.item() if hasattr(x, "item") else x for x in (given if several else [given]))


def listed(classes: Classes) -> str:
    """The first few labels, for a message."""
    return ", ".join(map(repr, classes[:10])) + ", ..." * (len(classes) > 10)


def class_numbers(y: np.ndarray, classes: Classes, name: str = "y") -> np.ndarray:
    """(n,): the place of each label among the classes."""
    numbers = np.full(len(y), -1)
    for number, label in enumerate(classes):
        numbers[y == label] = number
    if numbers[row := int(numbers.argmin())] < 0:
        raise ValueError(
            f"{name} has the label {y[row : row + 1].tolist()[0]!r} at row {row}, "
            f"but the classes are {listed(classes[:-1])} and {classes[-1]!r}"
        )
    return numbers


def classes_of(y: np.ndarray) -> Classes:
    """The labels of a linear game, in sort order."""
    classes = distinct(y)
    if len(classes) < 2:
        raise ValueError(f"y must have two or more classes, but has only one class: {classes[0]!r}")
    if len(classes) > 2 and y.dtype.kind == "f" and any(label % 1 for label in classes):
        raise ValueError(
            f"y must have classes, but looks like a measurement, with {len(classes)} different "
            f"numbers: {listed(classes)}"
        )
    return classes


def signs(y: np.ndarray, classes: Classes, name: str = "y") -> Tensor:
    """Labels as float64 ±1."""
    return torch.from_numpy(2.0 * class_numbers(y, classes, name) - 1)


def _require_memory(entries: int, name: str, device: torch.device | str = "cpu") -> None:
    memory.require(8 * entries, f"{name} as floating-point numbers", "use a part of it", device)


def _at(place: list[int]) -> str:
    if len(place) == 2:
        return f" at row {place[0]}, column {place[1]}"
    return f" at position {', '.join(map(str, place))}" if place else ""


def _first_text(array: np.ndarray) -> str:
    for place, cell in np.ndenumerate(array):
        try:
            float(cell)
        except (TypeError, ValueError):
            return f"has {str(cell)!r}{_at(list(place))}"
    return f"has dtype {array.dtype}"
