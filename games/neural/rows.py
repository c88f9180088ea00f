"""Labelled inputs of any shape, held flat."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import torch
from attrs import evolve, frozen
from torch import Tensor

from games import inputs
from games.neural.network import Network, margins


@frozen(eq=False)
class Rows:
    x: Tensor  # (n, d)
    target: Tensor  # (n,), the number of each row's class
    shape: tuple[int, ...]  # of one input, as the module takes it

    @classmethod
    def of(
        cls,
        data: Tensor,
        y: Any,
        classes: inputs.Classes,
        bounds: tuple[Tensor, Tensor] | None,
        which: str,
    ) -> Rows:
        """Checked rows. Errors call the inputs and labels `which` + "X" and `which` + "y"."""
        x = data.flatten(1)
        if bounds and not x.equal(inside := x.clamp(*bounds)):
            i, j = (x != inside).nonzero()[0].tolist()
            raise ValueError(
                f"{which}X has {x[i, j]:.6g} at row {i}, entry {j}: outside the bounds"
            )
        target = _number_labels(inputs.labels(y, len(x), f"{which}y"), classes, f"{which}y")
        return cls(x, target.to(x.device), tuple(data.shape[1:]))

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

    def margins(
        self, function: Callable[[Tensor], Tensor], x: Tensor | None = None, soft: bool = False
    ) -> Tensor:
        """(n,) margins of these rows' classes, at the rows themselves or at the flat points x."""
        points = self.x if x is None else x
        return margins(function, points.view(-1, *self.shape), self.target, soft)


def read_inputs(X: Any, network: Network, name: str) -> Tensor:
    """A checked copy of X on the network's device."""
    data = inputs.numbers(X, name)
    if data.is_sparse or data.ndim < 2 or not data.numel():
        raise ValueError(
            f"{name} must be dense, with one input in each of its rows; "
            f"its shape is {tuple(data.shape)}"
        )
    data = data.to(network.device, network.dtype, copy=True).contiguous()
    inputs.require_finite(data, name)
    return data


def name_classes(labels: np.ndarray, logits: int) -> inputs.Classes:
    """The label that each logit stands for."""
    if logits == 1:
        return inputs.two_classes(labels)
    found = inputs.distinct(labels)
    if len(found) == logits:
        return found
    if set(found) <= set(range(logits)):
        return tuple(range(logits))
    raise ValueError(
        f"the module gives {logits} logits, but y has {len(found)} classes, "
        f"and they are not numbers from 0 to {logits - 1}"
    )


def _number_labels(labels: np.ndarray, classes: inputs.Classes, name: str) -> Tensor:
    """(n,) the place of each label among the classes."""
    places = {label: place for place, label in enumerate(classes)}
    try:
        return torch.tensor([places[label] for label in labels.tolist()])
    except KeyError as cause:
        raise ValueError(f"{name} has the label {cause}, which is not among {classes}") from None
