"""Labelled inputs of any shape, held flat."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import pairwise, starmap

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
        return Rows(self.x[index], self.target[index], self.shape)

    def batches(self, size: int) -> Iterator[slice]:
        """Slices of at most `size` rows. The last takes a row from its neighbour if it is alone."""
        edges = [*range(0, len(self), size), len(self)]
        if size > 2 and len(self) > size and len(self) % size == 1:
            edges[-2] -= 1
        return starmap(slice, pairwise(edges))

    def negative_margins(self, function: Function, x: Tensor, soft: bool = False) -> Tensor:
        """(n,): how far each row's best rival leads its own logit, at the flat points x.

        One logit scores class 1. With `soft` the rival is the log-sum-exp of the others, so that
        the logistic loss of the margin is the cross-entropy.
        """
        logits = function(x if len(self.shape) == 1 else x.view(-1, *self.shape))
        if logits.shape[1] == 1:
            return logits[:, 0] * (1 - 2 * self.target)
        rivals = logits.scatter(1, self.target[:, None], -math.inf)
        own = nll_loss(logits, self.target, reduction="none")  # The row's own logit, negated.
        return (rivals.logsumexp(1) if soft else rivals.amax(1)) + own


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
