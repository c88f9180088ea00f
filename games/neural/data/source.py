"""Reads numbered rows from a torch Dataset or DataLoader, with all augmentation seeded."""

from __future__ import annotations

import math
import multiprocessing
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from attrs import define, evolve, field, frozen
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, Dataset, IterableDataset

from games.neural.network.state import reseed, seeded

CPU = torch.device("cpu")
#: The options of a user's DataLoader that say how its workers run.
WORKERS = "num_workers", "worker_init_fn", "multiprocessing_context", "prefetch_factor", "timeout"


class Request(NamedTuple):
    """Some items of a data set. Without a seed, each is augmented in the same way every time."""

    numbers: list[int]
    seed: int | None


class Batch(NamedTuple):
    inputs: Tensor
    labels: Tensor | list[object]
    #: Whether a global generator was drawn from in making it.
    drew: bool


@frozen(eq=False)
class Source:
    """A data set, and all that its loader says about reading it."""

    dataset: Dataset
    name: str
    collate: Callable[[list], object]
    workers: dict[str, Any]
    #: The loader's batches of item numbers, and their size.
    sampler: Iterable[list[int]] | None
    batch_size: int | None
    #: The items that are the game's rows: all, unless the sampler keeps to some.
    numbers: Sequence[int] | np.ndarray
    #: Whether an item may differ from one reading to the next.
    random: bool = False
    #: Whether the items come in another order at each reading, as an IterableDataset's may.
    shuffles: bool = False

    @classmethod
    def of(cls, given: Dataset | DataLoader, name: str) -> Source:
        loader = given if isinstance(given, DataLoader) else DataLoader(given)
        if loader.batch_sampler is None:
            raise ValueError(f"{name} must have a batch_size, and a data set of single rows")
        dataset, collate = loader.dataset, loader.collate_fn
        size = loader.batch_size if loader is given else None
        if isinstance(dataset, IterableDataset):
            with seeded(0, CPU):
                return cls(dataset, name, collate, {}, None, size, range(sum(1 for _ in dataset)))
        workers = {option: getattr(loader, option) for option in WORKERS}
        numbers = range(len(dataset))  # type: ignore[arg-type]
        if loader is not given:
            return cls(dataset, name, collate, workers, None, None, numbers)
        sampler = loader.batch_sampler
        whole = sampler
        if isinstance(sampler, BatchSampler):  # The rows that `drop_last` cuts off still count.
            whole = BatchSampler(sampler.sampler, sampler.batch_size, drop_last=False)
        used, again = (np.unique(_draw(whole, seed)) for seed in (0, 1))
        with seeded(0, CPU):
            size = size or len(next(iter(sampler), ()))
        source = cls(dataset, name, collate, workers, sampler, size, numbers)
        return evolve(source, numbers=used) if np.array_equal(used, again) else source

    @property
    def sequential(self) -> bool:
        """Whether going back to an earlier row means reading from the start."""
        return isinstance(self.dataset, IterableDataset)

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        """The rows in the order of one pass: the loader's, or else shuffled."""
        if self.sampler is None:
            count = len(self.numbers)
            return np.arange(count) if self.sequential else rng.permutation(count)
        order = _draw(self.sampler, int(rng.integers(2**63)))
        if not len(order):
            raise ValueError(f"{self.name} gives no batch: it has too few rows for drop_last")
        return np.searchsorted(self.numbers, order[np.isin(order, self.numbers)])

    def read(self, batches: Sequence[Tensor], seeds: Sequence[int | None]) -> Iterator[Batch]:
        """These batches of rows. Each has its own seed, so workers change no number."""
        requests = (
            Request([int(self.numbers[row]) for row in rows.tolist()], seed)
            for rows, seed in zip(batches, seeds, strict=True)
        )
        # A sweep's worker has its share of the cores, and may be unable to start processes.
        reader, alone = _Reader(self), multiprocessing.parent_process() is not None
        if alone or len(batches) < 2 or not self.workers.get("num_workers"):
            return map(reader.__getitem__, requests)
        # With a generator of its own, the loader leaves the global one alone.
        options: dict[str, Any] = {"generator": torch.Generator(), "collate_fn": Batch._make}
        return iter(DataLoader(reader, None, sampler=requests, **self.workers | options))


@define(eq=False)
class _Reader(Dataset):
    """One pass over a source, as a data set of batches."""

    source: Source
    #: For an IterableDataset: its items from number `position` on.
    items: Iterator[object] = field(factory=lambda: iter(()))
    position: float = math.inf

    def __getitem__(self, request: Request) -> Batch:
        fixed = request.seed is None and self.source.random
        with seeded(request.seed or 0, CPU):
            # A fixed row is collated alone, so that its batch has no say in its augmentation.
            groups = [[number] for number in request.numbers] if fixed else [request.numbers]
            pairs = [self._collate([self._item(n, fixed) for n in group]) for group in groups]
            after = _next_numbers()
            reseed(request.seed or 0)
            drew = after != _next_numbers()
        x, y = zip(*pairs, strict=True)
        labels = torch.cat(y) if isinstance(y[0], Tensor) else list(chain(*y))
        return Batch(x[0] if len(x) == 1 else torch.cat(x), labels, drew)

    def _item(self, number: int, fixed: bool) -> object:
        if not self.source.sequential:
            if fixed:
                reseed(number)
            return self.source.dataset[number]
        if number < self.position:
            self.items, self.position = iter(self.source.dataset), 0
        while self.position <= number:
            if fixed:
                reseed(int(self.position))
            item, self.position = next(self.items, None), self.position + 1
        if item is None:
            raise ValueError(f"{self.source.name} must give all its rows each time that it is read")
        return item

    def _collate(self, items: list[object]) -> tuple[Tensor, Any]:
        batch = self.source.collate(items)
        if not (isinstance(batch, tuple | list) and len(batch) == 2):
            raise ValueError(
                f"{self.source.name} must give pairs (input, label). A DataLoader's collate_fn "
                "can make them of other items"
            )
        x, y = torch.as_tensor(batch[0]), batch[1]
        if len(x) != len(items):
            raise ValueError(
                f"the collate_fn of {self.source.name} must keep one row for each item"
            )
        return x, y


def _next_numbers() -> tuple[float, ...]:
    return float(torch.rand((), device=CPU)), np.random.random(), random.random()  # noqa: NPY002


def _draw(sampler: Iterable[list[int]], seed: int) -> np.ndarray:
    """One epoch's items. A sampler's own generator is seeded too, and then put back."""
    with seeded(seed, CPU), ExitStack() as stack:
        own = getattr(getattr(sampler, "sampler", sampler), "generator", None)
        if isinstance(own, torch.Generator):
            stack.callback(own.set_state, own.get_state())
            own.manual_seed(seed)
        return np.fromiter(chain.from_iterable(sampler), np.int64)
