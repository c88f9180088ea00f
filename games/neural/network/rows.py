"""Labelled inputs of any shape, held flat."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import torch
from attrs import evolve, frozen
from torch import Tensor

from games.arguments import alignment, inputs
from games.budget import Budget, with_rounding

#: From a batch of inputs to (rows, width) logits.
Function = Callable[[Tensor], Tensor]


@frozen(eq=False)
class Rows:
    x: Tensor  # (n, d)
    target: Tensor  # (n,), the number of each row's class
    shape: tuple[int, ...]  # of one input, as the module takes it

    @classmethod
    def of(cls, data: Tensor, labels: np.ndarray, classes: inputs.Classes, name: str) -> Rows:
        places = {label: place for place, label in enumerate(classes)}
        try:
            target = torch.tensor([places[label] for label in labels.tolist()], device=data.device)
        except KeyError as cause:
            raise ValueError(
                f"{name} has the label {cause}, which is not among {classes}"
            ) from None
        return cls(data.flatten(1), target, tuple(data.shape[1:]))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: Tensor | slice) -> Rows:
        return evolve(self, x=self.x[index], target=self.target[index])

    def batches(self, size: int) -> Iterator[slice]:
        """Slices of at most `size` rows. The last takes a row from its neighbour if it is alone."""
        edges = [*range(0, len(self), size), len(self)]
        if size > 2 and len(self) > size and len(self) % size == 1:
            edges[-2] -= 1
        return starmap(slice, pairwise(edges))

    def margins(self, function: Function, x: Tensor | None = None, soft: bool = False) -> Tensor:
        """(n,): how far each row's logit leads its best rival, at the rows or at the flat points x.

        One logit scores class 1. With `soft` the rival is the log-sum-exp of the others, so that
        the logistic loss of the margin is the cross-entropy.
        """
        points, target = self.x if x is None else x, self.target[:, None]
        logits = function(points.view(-1, *self.shape)).reshape(len(points), -1)
        if logits.shape[1] == 1:
            return logits[:, 0] * (2 * self.target - 1)
        rivals = logits.scatter(1, target, -math.inf)
        return logits.gather(1, target)[:, 0] - (rivals.logsumexp(1) if soft else rivals.amax(1))


def spread(count: int, most: int, device: torch.device) -> Tensor:
    """The numbers of at most `most` rows, evenly spread over `count`."""
    size = min(count, most)
    return torch.arange(size, device=device) * count // size


def require_numbers(values: Tensor) -> Tensor:
    """Refuse NaN from a module: it is neither a right answer nor a wrong one."""
    if values.isnan().any():
        raise ValueError(
            "the module gives NaN on a row or within eps of it, so it cannot be scored. If it is "
            "defined only for some inputs, such as those from 0 to 1, give them as `bounds`"
        )
    return values


def read_inputs(X: Any, dtype: torch.dtype, device: torch.device, name: str) -> Tensor:
    """A checked copy of X."""
    data = inputs.numbers(X, name)
    if data.is_sparse or data.ndim < 2 or not data.numel():
        raise ValueError(
            f"{name} must be dense, with one input in each of its rows; "
            f"its shape is {tuple(data.shape)}"
        )
    data = data.to(device, dtype, copy=True).contiguous()
    inputs.require_finite(data, name)
    return data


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


def read_budget(eps: Any, norm: Any, bounds: Any, data: Tensor, names: alignment.Names) -> Budget:
    """The budget for flattened inputs. Unlike a linear game's, it may have bounds in any norm."""
    shape, width = data.shape[1:], data[0].numel()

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

    ball = Budget.of(flat(eps, "eps"), norm, None, width, data.device, names)
    if bounds is None:
        return ball
    if alignment.names_of(bounds) is None and hasattr(bounds, "__len__"):
        bounds = [flat(end, "a bound") for end in bounds]
    return evolve(ball, bounds=Budget.of(0, "inf", bounds, width, data.device, names).bounds)


def require_within(budget: Budget, data: Tensor, roundoff: float, name: str) -> None:
    """Refuse inputs that lie further outside the bounds than their rounding explains."""
    if budget.bounds is None:
        return
    x = data.flatten(1)
    low, high = with_rounding(budget.bounds, max(roundoff, torch.finfo(x.dtype).eps))
    if (x.amin(0) < low).any() or (x.amax(0) > high).any():
        i, j = ((x < low) | (x > high)).nonzero()[0].tolist()
        raise ValueError(f"{name} has {x[i, j]:.8g} at row {i}, entry {j}: outside the bounds")
