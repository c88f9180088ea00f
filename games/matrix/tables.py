"""Reads what users pass as payoffs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gamekit.base import memory
from gamekit.base.arrays import Array, Scalar
from gamekit.equilibria.minimax import spread
from games.matrix.moves import read_only

#: The largest payoff. Its square, and its sum over any number of rounds, are still finite.
MAX_PAYOFF = 1e150
#: The most payoffs of a game that is solved unasked, for its `defender_excess`.
MAX_VALUED = 200 * 200
#: What a few steps of arithmetic in float64 may lose, as a share of their operands.
ROUNDING = 1e-15
#: Rounding never explains more than this share of the differences between payoffs.
MOST_ROUNDING = 0.01


def payoffs(values: Any, name: str) -> np.ndarray:
    # A and B are each held by rows and by columns, and passes over them take three more.
    size = 56 * math.prod(getattr(values, "shape", ()))
    memory.require(size, f"a game on {name}", "use fewer actions")
    try:
        if hasattr(values, "detach") and not values.is_complex():
            values = values.detach().cpu().double()
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        table = np.asarray(values, dtype=float).copy()
    except (TypeError, ValueError, OverflowError, RuntimeError) as cause:
        raise ValueError(f"{name} must be equal rows of real numbers: {cause}") from cause
    if np.ma.is_masked(values):
        table[values.mask] = np.nan
    if table.ndim != 2 or not table.size:
        raise ValueError(f"{name} must have rows and columns; its shape is {table.shape}")
    if len(bad := np.argwhere(~(np.abs(table) <= MAX_PAYOFF))):
        i, j = bad[0]
        value = "NaN" if np.isnan(table[i, j]) else table[i, j]
        raise ValueError(f"{name} has {value} at row {i}, column {j}; the limit is ±{MAX_PAYOFF:g}")
    return read_only(table)


def names(given: Iterable[object] | None, count: int, side: str) -> tuple[str, ...]:
    found = tuple(map(str, range(count) if given is None else given))
    if len(found) != count or len(set(found)) != count:
        raise ValueError(f"the {count} {side} need {count} different names, not {found}")
    return found


def aligned(table: Any, rows: tuple[str, ...], columns: tuple[str, ...], name: str) -> Any:
    """A DataFrame in the order of these labels. One with no labels of its own is left as it is."""
    if not hasattr(table, "columns"):
        return table
    places = []
    for axis, wanted in zip(table.axes, (rows, columns), strict=True):
        labels = {str(label): place for place, label in enumerate(axis)}
        if len(axis) == len(wanted) and labels.keys() == set(wanted):
            places.append([labels[label] for label in wanted])
        elif list(axis) == list(range(len(axis))):
            places.append(list(axis))
        else:
            raise ValueError(f"{name} has the labels {tuple(labels)}, and the game {wanted}")
    return table.iloc[places[0], places[1]]


def precision(values: Any) -> float:
    """The rounding that payoffs of this kind carry, as a share of their size."""
    kinds = values.dtypes if hasattr(values, "columns") else [getattr(values, "dtype", None)]
    if isinstance(values, list | tuple) and values:
        return precision(values[0])
    short = {"bfloat16": 2**-7, "float16": 2**-10, "float32": 2**-23}
    return max(short.get(str(kind).removeprefix("torch.").lower(), ROUNDING) for kind in kinds)


def constant_sum(A: np.ndarray, B: np.ndarray, rounding: float) -> float | None:
    """A + B, if that is constant up to this relative rounding of each payoff."""
    total, slack = A + B, rounding * (np.abs(A) + np.abs(B))
    if (total - slack).max() > (total + slack).min():
        return None
    if np.ptp(total):
        # A huge offset must not make rounding an excuse for the whole game.
        slack = np.minimum(slack, MOST_ROUNDING * (np.abs(A - np.median(A)) + spread(A)))
    low, high = (total - slack).max(), (total + slack).min()
    return float(np.clip(np.median(total), low, high)) if low <= high else None


def common(table: np.ndarray) -> np.ndarray:
    """The payoff nearest zero if all are within twice it, so that subtracting it is exact.

    (..., m, n) -> (..., 1, 1).
    """
    low, high = table.min((-2, -1), keepdims=True), table.max((-2, -1), keepdims=True)
    near = np.where(abs(low) <= abs(high), low, high)
    return np.where(high - low <= abs(near), near, 0.0)


def relative(
    A: np.ndarray, B: np.ndarray, place: Callable[[np.ndarray], Array] = read_only
) -> tuple[tuple[Scalar, Scalar], tuple[Array, Array]]:
    """Each side's floor, a loss that it meets whatever is played, and what each side inflicts.

    Row i of a side's table is the other side's losses against action i, less their floor, which
    would cost their differences digits. A and B are (games, m, n). One game gives plain tables.
    """
    a, b = common(A), common(B)
    inflicted = b - B, np.subtract(a, A.mT, order="C")
    first, second = (place(table[0] if len(table) == 1 else table) for table in inflicted)
    floors = [0 - x.item(0) if (x == x.item(0)).all() else place(-x[:, 0]) for x in (a, b)]
    return (floors[0], floors[1]), (first, second)
