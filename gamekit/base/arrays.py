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
#: Above this, a square keeps all its digits.
SQUARABLE = 1e-140


def namespace(x: Scalar) -> ModuleType:
    """NumPy or torch, whichever holds x."""
    return np if isinstance(x, np.ndarray | float | int) else sys.modules["torch"]


def dot(x: Array, y: Array) -> Scalar:
    if x.ndim == 1 == y.ndim:
        return float(x.dot(y))
    return namespace(x).einsum("...i,...i->...", x, y)[..., None]


def product(x: Array, table: Array, repeatable: bool = False) -> Array:
    """(..., m), (..., m, n) -> (..., n).

    repeatable: round each match as it would be rounded alone, which is slower. Uniform openings
        tie on whole-number payoffs, and rounding then decides who answers what.
    """
    if x.ndim == 1:
        return x @ table
    xp = namespace(x)
    if xp is np and repeatable:
        rows = np.ascontiguousarray(x)[..., None, :] @ np.ascontiguousarray(table)
        return np.array(rows[..., 0, :], order="F" if x.flags.f_contiguous else "C")
    if table.ndim == 2:
        return (table.T @ x.T).T if xp is np and x.flags.f_contiguous else x @ table
    if xp is np and table.flags.f_contiguous:
        return np.einsum("...i,...ij->...j", x, table)
    return (x[..., None, :] @ table)[..., 0, :]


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
    # Without argmin, which is slow along an axis that is not contiguous.
    ranks = (x == smallest(x)) * (x.shape[-1] - positions(x))
    return like(x, ranks == largest(ranks))


def on_host(x: Scalar) -> np.ndarray:
    return x.numpy(force=True) if hasattr(x, "numpy") else np.asarray(x)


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
    """√(x² + y²), also where the squares would overflow or vanish."""
    if isinstance(y, float):
        return math.hypot(x, y) if isinstance(x, float | int) else hypot(y, x)
    if isinstance(y, np.ndarray):  # The plain formula is ten times as quick, where it is safe.
        with np.errstate(over="ignore"):
            root = np.sqrt(x * x + y * y)
        if root.min() > SQUARABLE and root.max() < math.inf:
            return root
    return namespace(y).hypot(x + 0 * y, y)
