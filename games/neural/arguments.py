"""Reads the data, labels and budget that a user gives a neural game."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from attrs import evolve
from torch import Tensor

from games.arguments import alignment, inputs
from games.budget import Budget, Region, with_rounding

#: Inputs need float64 if float32 would round a feature by this share of its range or its budget.
ROUNDING = 1e-3


def read_inputs(X: Any, name: str) -> Tensor:
    """X in its own precision. It may share the caller's memory."""
    data = inputs.numbers(X, name)
    if data.is_sparse or data.ndim < 2 or not data.numel():
        raise ValueError(
            f"{name} must be dense, with one input in each of its rows; "
            f"its shape is {tuple(data.shape)}"
        )
    return data


def copy_inputs(budget: Region, shape: torch.Size, dtype: torch.dtype, X: Any, name: str) -> Tensor:
    """A checked copy, on the budget's device. `shape` is that of one input."""
    data = read_inputs(X, name).to(budget.eps.device, dtype, copy=True).contiguous()
    if data.shape[1:] != shape:
        raise ValueError(
            f"an input of {name} has shape {tuple(data.shape[1:])}, not {tuple(shape)}"
        )
    inputs.require_finite(data, name)
    require_within(budget, data, inputs.roundoff(X), name)
    return data


def need_float64(data: Tensor, eps: Tensor) -> bool:
    """Whether float32 would blur these inputs, as it does times in seconds since 1970."""
    low, high = data.flatten(1).aminmax(dim=0)
    rounding = high.maximum(-low) * torch.finfo(torch.float32).eps / 2
    sizes = high - low, eps.to(data.device)
    return any(((size > 0) & (rounding > ROUNDING * size)).any() for size in sizes)


def read_labels(y: Any, X: Any, rows: int, name: str) -> np.ndarray:
    """(rows,) labels. A one-hot row stands for the number of its column."""
    y = alignment.per_row(y, X, name)
    shape = y.shape if hasattr(y, "shape") else np.shape(y)
    if len(shape) == 2 and shape[0] == rows and shape[1] > 1:
        marks = inputs.numbers(y, name).to_dense()
        if not (((marks == 0) | (marks == 1)).all() and (marks.sum(1) == 1).all()):
            raise ValueError(
                f"{name} has {shape[1]} columns, but not a single 1 among 0s in each row"
            )
        y = marks.argmax(1)
    return inputs.labels(y, rows, name)


def read_weights(sample_weight: Any, X: Any, rows: int) -> Tensor:
    """(rows,) checked float64 weights."""
    given = alignment.per_row(sample_weight, X, "sample_weight")
    weights = inputs.vector(given, rows, "sample_weight", "row")
    inputs.require_finite(weights, "sample_weight")
    if (weights < 0).any() or not weights.any():
        raise ValueError("sample_weight must be non-negative, and not zero on every row")
    return weights


def name_classes(found: inputs.Classes, held_out: inputs.Classes, logits: int) -> inputs.Classes:
    """The label that each logit stands for, given those of the training and the test rows."""
    count = max(logits, 2)
    if len(found) < count and len({*found, *held_out}) == count:
        found = inputs.distinct(np.array([*found, *held_out], dtype=object))
    if len(found) == count:
        return found
    for usual in tuple(range(count)), (-1, 1):
        if len(usual) == count and set(found) <= set(usual):
            return usual
    raise ValueError(
        f"the module gives {logits} logit{'s' * (logits > 1)}, but y has {len(found)} "
        f"class{'es' * (len(found) > 1)}, and its labels are not numbers from 0 to {count - 1}"
    )


def read_budget(
    eps: Any,
    norm: Any,
    bounds: Any,
    shape: torch.Size,
    device: torch.device,
    names: alignment.Names,
) -> Region:
    """The budget for flattened inputs. Unlike a linear game's, it may have bounds in any norm."""
    width = shape.numel()

    def flat(values: Any, what: str) -> Any:
        if alignment.names_of(values) is not None:
            return values
        given = inputs.numbers(values, what)
        if given.shape in ((), (width,)):
            return given
        try:
            return given.broadcast_to(1, *shape).flatten()
        except RuntimeError:
            raise ValueError(
                f"{what} has shape {tuple(given.shape)}, which does not broadcast to an input's "
                f"shape, {tuple(shape)}"
            ) from None

    eps = eps if isinstance(eps, Budget) else Budget(eps)
    parts = {name: getattr(eps, name) for name in ("eps", "down", "up")}
    eps = evolve(eps, **{name: flat(x, name) for name, x in parts.items() if x is not None})
    ball = Region.of(eps, norm, None, width, device, names)
    if not ball.even:
        raise ValueError(
            "a neural game moves every class, and each entry as far down as up: only a LinearGame "
            "takes a Budget with `classes`, or with `down` other than `up`"
        )
    if bounds is None:
        return ball
    if alignment.names_of(bounds) is None and hasattr(bounds, "__len__"):
        bounds = [flat(end, "a bound") for end in bounds]
    return evolve(ball, bounds=Region.of(0, "inf", bounds, width, device, names).bounds)


def require_within(budget: Region, data: Tensor, roundoff: float, name: str) -> None:
    """Refuse inputs that lie further outside the bounds than their rounding explains."""
    if budget.bounds is None:
        return
    x = data.flatten(1)
    low, high = with_rounding(budget.bounds, max(roundoff, torch.finfo(x.dtype).eps))
    if (x.amin(0) < low).any() or (x.amax(0) > high).any():
        i, j = ((x < low) | (x > high)).nonzero()[0].tolist()
        raise ValueError(f"{name} has {x[i, j]:.8g} at row {i}, entry {j}: outside the bounds")
