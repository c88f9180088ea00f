"""The operations in which each rule is written once, for one match or for a batch of them.

A vector is (..., d), in NumPy or torch, and its leading axes count matches. A `Scalar` holds a
number for each match: a float for one match, whose small calls are then the quickest, and
otherwise (..., 1), which broadcasts against vectors.
"""

from __future__ import annotations

import math
import sys
from types import ModuleType
from typing import TypeAlias, overload

import numpy as np

#: Tensors take the same calls. They are typed as arrays so that matrix games need no torch.
Array: TypeAlias = np.ndarray
Scalar: TypeAlias = float | Array


def namespace(x: Scalar) -> ModuleType:
    """NumPy or torch, whichever holds x."""
    return np if isinstance(x, np.ndarray | float | int) else sys.modules["torch"]


def dot(x: Array, y: Array) -> Scalar:
    if x.ndim == y.ndim == 1:
        return float(x.dot(y))
    return namespace(x).einsum("...i,...i->...", x, y)[..., None]


def product(x: Array, table: Array) -> Array:
    """(..., m), (..., m, n) -> (..., n)."""
    return x @ table if table.ndim == 2 else namespace(x).einsum("...i,...ij->...j", x, table)


def total(x: Array) -> Scalar:
    return float(x.sum()) if x.ndim == 1 else x.sum(-1, keepdims=True)


def smallest(x: Array) -> Scalar:
    return float(x[x.argmin()]) if x.ndim == 1 else namespace(x).amin(x, -1, keepdims=True)


def largest(x: Array) -> Scalar:
    return float(x[x.argmax()]) if x.ndim == 1 else namespace(x).amax(x, -1, keepdims=True)


def length(x: Array) -> Scalar:
    """‖x‖, scaled first so that the squares neither overflow nor vanish."""
    peak = largest(abs(x))
    unit = ratio(x, peak)
    return peak * dot(unit, unit) ** 0.5


def descending(x: Array) -> Array:
    return -np.sort(-x) if isinstance(x, np.ndarray) else x.sort(descending=True).values


def positions(x: Array) -> Array:
    """0, 1, ... along the last axis."""
    return namespace(x).arange(x.shape[-1], dtype=x.dtype, device=x.device)


def one_hot_min(x: Array) -> Array:
    """One at the first of the smallest entries, and zero elsewhere."""
    return namespace(x).zeros_like(x) + (positions(x) == x.argmin(-1, keepdims=True))


def like(x: Array, values: np.ndarray) -> Array:
    """NumPy's values, in x's library and dtype and on its device."""
    return namespace(x).asarray(values, dtype=x.dtype, device=x.device)


@overload
def nonnegative(x: Array) -> Array: ...
@overload
def nonnegative(x: Scalar) -> Scalar: ...
def nonnegative(x: Scalar) -> Scalar:
    """max(x, 0). NaN stays NaN, so that it never passes for an equilibrium."""
    if isinstance(x, float):
        return 0.0 if x <= 0 else x
    return np.maximum(x, 0) if isinstance(x, np.ndarray) else x.clamp(min=0)


@overload
def ratio(x: Array, y: Scalar, otherwise: Scalar = 0.0) -> Array: ...
@overload
def ratio(x: Scalar, y: Scalar, otherwise: Scalar = 0.0) -> Scalar: ...
def ratio(x: Scalar, y: Scalar, otherwise: Scalar = 0.0) -> Scalar:
    """x / y, and `otherwise` where y is zero."""
    if isinstance(y, float):
        return x / y if y else otherwise + 0 * x
    return x / y if y.all() else namespace(y).where(y == 0, otherwise, x / (y + (y == 0)))


def hypot(x: Scalar, y: Scalar) -> Scalar:
    """√(x² + y²), without the squares."""
    return math.hypot(x, y) if isinstance(y, float) else namespace(y).hypot(x + 0 * y, y)
