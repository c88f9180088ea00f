"""Rows that are read from a torch data set whenever they are needed, and never held."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from attrs import field, frozen
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from gamekit.base.schema import stored
from games.arguments import inputs
from games.neural import arguments
from games.neural.attacks.perturbation import Perturbation
from games.neural.data.source import Batch, Source
from games.neural.network.rows import Rows, slices
from games.neural.network.state import differentiable

#: The judge drops rows as they fall, so it wants many at once, but not more entries than these.
PART_ROWS, PART_ENTRIES = 2048, 2**23


def is_stream(X: object) -> bool:
    return isinstance(X, Dataset | DataLoader)


def part_size(width: int) -> int:
    return int(np.clip(PART_ENTRIES // width, 3, PART_ROWS))


@frozen(eq=False)
class Stream:
    """It stands in for `Rows`. Unless a generator is given, a row has one fixed augmentation."""

    source: Source
    #: Checks a batch of inputs, and brings it to the game's device and dtype.
    prepare: Callable[[Tensor], Tensor]
    classes: inputs.Classes
    target: Tensor
    shape: tuple[int, ...]
    #: A hash of the inputs, unless they are random.
    digest: str | None

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, index: Tensor | slice) -> Rows:
        return next(self.load([self._numbers(index)]))

    @property
    def sequential(self) -> bool:
        return self.source.sequential

    def load(
        self, batches: Sequence[Tensor], rng: np.random.Generator | None = None
    ) -> Iterator[Rows]:
        """The rows of each batch in turn. With `rng` they are augmented afresh."""
        seeds = [int(rng.integers(2**63)) if rng else None for _ in batches]
        return map(self._rows, self.source.read(batches, seeds))

    def read(self, size: int) -> Iterator[tuple[slice, Rows]]:
        cuts = list(slices(len(self), size))
        return zip(cuts, self.load(list(map(self._numbers, cuts))), strict=True)

    def parts(self) -> Iterator[Rows]:
        return (rows for _, rows in self.read(part_size(int(np.prod(self.shape)))))

    def _numbers(self, index: Tensor | slice) -> Tensor:
        if isinstance(index, Tensor):
            return index
        return torch.arange(*index.indices(len(self)), device="cpu")

    @differentiable()
    def _rows(self, batch: Batch) -> Rows:
        name = f"a batch of {self.source.name}"
        labels = arguments.read_labels(batch.labels, None, len(batch.inputs), name)
        return Rows.of(self.prepare(batch.inputs), labels, self.classes, name)


@stored("no perturbation")
@frozen(eq=False)
class Unmoved(Perturbation):
    """The attack that leaves a stream as it is. Its δ is one row of zeros, for all the rows."""

    def displace(self, x: Tensor, index: Tensor | slice = slice(None)) -> Tensor:
        return x

    def apply(self, X: Any, y: Any = None) -> Any:
        return X


@frozen(eq=False)
class Deferred(Perturbation):
    """An attack that is made batch by batch, as it is applied. It is never a player's move."""

    attack: Callable[[Rows], Tensor] = field(kw_only=True)

    def points(self, rows: Rows, index: Tensor | slice) -> Tensor:
        return self.attack(rows)
