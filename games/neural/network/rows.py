"""Labelled inputs of any shape, held flat."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, starmap
from typing import ClassVar

import numpy as np
import torch
from attrs import frozen
from torch import Tensor
from torch.nn.functional import nll_loss

from games.arguments import inputs

#: From a batch of inputs to (rows, width) logits.
Function = Callable[[Tensor], Tensor]


@frozen(eq=False)
class Rows:
    x: Tensor  # (n, d)
    target: Tensor  # (n,), the number of each row's class
    shape: tuple[int, ...]  # of one input, as the module takes it

    #: Whether rows are slow to read out of order, as those of some streams are.
    sequential: ClassVar[bool] = False

    @classmethod
    def of(cls, data: Tensor, labels: np.ndarray, classes: inputs.Classes, name: str) -> Rows:
        target = number_labels(labels, classes, name, data.device)
        return cls(data.flatten(1), target, tuple(data.shape[1:]))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: Tensor | slice) -> Rows:
        return Rows(self.x[index], self.target[index], self.shape)

    def batches(self, size: int) -> Iterator[slice]:
        return slices(len(self), size)

    def load(
        self, batches: Sequence[Tensor], rng: np.random.Generator | None = None
    ) -> Iterator[Rows]:
        """The rows of each batch in turn. `rng` is for a stream's augmentation."""
        return map(self.__getitem__, batches)

    def read(self, size: int) -> Iterator[tuple[slice, Rows]]:
        """All the rows in order, in batches of at most `size`, each with its place."""
        return ((batch, self[batch]) for batch in self.batches(size))

    def parts(self) -> Iterator[Rows]:
        """All the rows in order, as many at a time as may be held."""
        yield self

    def shaped(self, x: Tensor) -> Tensor:
        """Flat points as the module takes them."""
        return x if len(self.shape) == 1 else x.view(-1, *self.shape)

    def negative_margins(self, function: Function, x: Tensor, soft: bool = False) -> Tensor:
        return negative_margins(function(self.shaped(x)), self.target, soft)


@frozen(eq=False)
class NotedRows(Rows):
    """Rows that carry something more for an attack's score, also when they are indexed."""

    note: Tensor  # (n, ...)

    @classmethod
    def beside(cls, rows: Rows, note: Tensor) -> NotedRows:
        return cls(rows.x, rows.target, rows.shape, note)

    def __getitem__(self, index: Tensor | slice) -> NotedRows:
        return self.beside(super().__getitem__(index), self.note[index])


def negative_margins(logits: Tensor, target: Tensor, soft: bool = False) -> Tensor:
    """(n,): how far each row's best rival leads its own logit.

    One logit scores class 1. With `soft` the rival is the log-sum-exp of the others, so that the
    logistic loss of the margin is the cross-entropy.
    """
    if logits.shape[1] == 1:
        return logits[:, 0] * (1 - 2 * target)
    rivals = logits.scatter(1, target[:, None], -math.inf)
    own = nll_loss(logits, target, reduction="none")  # The row's own logit, negated.
    return (rivals.logsumexp(1) if soft else rivals.amax(1)) + own


def number_labels(
    labels: np.ndarray, classes: inputs.Classes, name: str, device: torch.device
) -> Tensor:
    places = {label: place for place, label in enumerate(classes)}
    try:
        return torch.tensor([places[label] for label in labels.tolist()], device=device)
    except KeyError as cause:
        raise ValueError(f"{name} has the label {cause}, which is not among {classes}") from None


def slices(count: int, size: int) -> Iterator[slice]:
    """Slices of at most `size` rows. The last takes a row from its neighbour if it is alone."""
    edges = [*range(0, count, size), count]
    if size > 2 and count > size and count % size == 1:
        edges[-2] -= 1
    return starmap(slice, pairwise(edges))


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
