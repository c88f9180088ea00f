"""The data that a user gives, on its way to becoming a game's rows.

A game first looks at the `inputs` to choose its precision, then has them `checked`, which finds the
`labels`, and asks for the `rows` once it knows the module's classes.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from attrs import evolve, field, frozen
from torch import Tensor

from gamekit.storage.identity import raw_bytes
from games.arguments import alignment
from games.arguments.inputs import Classes
from games.neural import arguments
from games.neural.data.source import CPU, Source
from games.neural.data.stream import Stream, is_stream, part_size
from games.neural.network.rows import Rows, number_labels, spread

#: From inputs and their `name` to a checked copy on the game's device.
Prepare = Callable[..., Tensor]

#: So many rows of a data set stand for it until it is read through.
SAMPLE = 64


def read_data(X: Any, y: Any, prefix: str = "") -> Arrays | Streamed:
    name, labelled = f"{prefix}X", f"{prefix}y"
    if is_stream(X):
        if y is not None:
            raise ValueError("a torch data set brings its own labels: leave y out, and name eps=")
        return Streamed.of(Source.of(X, f"{prefix or 'the '}data set"))
    if y is None:
        raise TypeError(f"{labelled} is missing: only a torch Dataset or DataLoader needs none")
    data = arguments.read_inputs(X, name)
    return Arrays(X, data, arguments.read_labels(y, X, len(data), labelled), prefix)


def read_test(test: Any, names: alignment.Names) -> Arrays | Streamed:
    if is_stream(test):
        return read_data(test, None, "the test ")
    if not isinstance(test, tuple | list) or len(test) != 2:
        raise ValueError("test must be a pair (X, y), a torch Dataset or a DataLoader")
    return read_data(alignment.columns(test[0], names, "the test X"), test[1], "the test ")


@frozen(eq=False)
class Arrays:
    X: Any
    inputs: Tensor
    labels: np.ndarray
    prefix: str

    def checked(self, prepare: Prepare) -> Arrays:
        return evolve(self, inputs=prepare(self.X, f"{self.prefix}X"))

    def rows(self, classes: Classes) -> Rows:
        return Rows.of(self.inputs, self.labels, classes, f"{self.prefix}y")


@frozen(eq=False)
class Streamed:
    source: Source
    #: Those of a few rows.
    inputs: Tensor
    prepare: Callable[[Tensor], Tensor] = torch.clone
    labels: np.ndarray = field(factory=partial(np.empty, 0))
    digest: str | None = None

    @classmethod
    def of(cls, source: Source) -> Streamed:
        if not len(source.numbers):
            raise ValueError(f"{source.name} has no rows")
        some = spread(len(source.numbers), SAMPLE, CPU)
        first, again = (next(source.read([some], [0])) for _ in range(2))
        data = arguments.read_inputs(first.inputs, source.name)
        # A generator of the data set's own is beyond seeding, and shows only in its numbers.
        random = first.drew or not np.array_equal(raw_bytes(first.inputs), raw_bytes(again.inputs))
        shuffles = False
        if source.sequential and random:
            other = next(source.read([some], [1]))
            shuffles = not np.array_equal(np.asarray(first.labels), np.asarray(other.labels))
        return cls(evolve(source, random=random, shuffles=shuffles), data)

    def checked(self, prepare: Prepare) -> Streamed:
        """It takes one pass over the data set."""
        source, labels, digest = self.source, [], hashlib.sha256()
        batches = torch.arange(len(source.numbers), device=CPU).split(
            part_size(self.inputs[0].numel())
        )
        for rows, batch in zip(batches, source.read(batches, [None] * len(batches)), strict=True):
            name = f"{source.name}, counting from row {int(rows[0])}," if rows[0] else source.name
            digest.update(raw_bytes(prepare(batch.inputs, name)).data)
            labels.append(arguments.read_labels(batch.labels, None, len(rows), name).copy())
        each = partial(prepare, name=f"a batch of {source.name}")
        found = None if source.random else digest.hexdigest()
        return Streamed(source, each(self.inputs), each, np.concatenate(labels), found)

    def rows(self, classes: Classes) -> Stream:
        target = number_labels(self.labels, classes, self.source.name, self.inputs.device)
        shape = tuple(self.inputs.shape[1:])
        return Stream(self.source, self.prepare, classes, target, shape, self.digest)
