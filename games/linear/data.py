"""A user's rows and labels, checked and on their way into a linear game."""

from __future__ import annotations

from typing import Any

import torch
from attrs import frozen
from torch import Tensor

from gamekit.kernel import Matrix
from games.arguments import alignment, inputs
from games.linear import footprint, rows


@frozen(eq=False)
class Data:
    """`features` may be the caller's own memory, so a game keeps only the `matrix` of them."""

    features: Tensor  # (n, d)
    name: str
    classes: inputs.Classes
    numbers: Tensor  # (n,), on the game's device: each row's place among the classes
    dtype: torch.dtype
    #: The relative rounding error with which the rows came. Only bounds ask for it.
    roundoff: float
    copy: bool

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        name: str,
        device: torch.device,
        dtype: Any,
        bounded: bool,
        copy: bool,
        classes: inputs.Classes | None = None,
    ) -> Data:
        """The classes are those of y, unless they are given."""
        features, y_name = rows.read(X, name), name[:-1] + "y"
        dtype, copy = inputs.choose_dtype(dtype, features), copy and not inputs.read_only_map(X)
        footprint.require_rows(features, name, dtype, bounded, device, copy)
        labels = inputs.labels(alignment.per_row(y, X, "y"), features.shape[0], y_name)
        classes = classes or inputs.classes_of(labels)
        if len(classes) > 2:
            footprint.require_pairs(len(classes), features.shape, device)
        numbers = torch.from_numpy(inputs.class_numbers(labels, classes, y_name)).to(device)
        roundoff = inputs.roundoff(X) if bounded else 0.0
        return cls(features, name, classes, numbers, dtype, roundoff, copy)

    @property
    def shape(self) -> tuple[int, int]:
        return self.features.shape[0], self.features.shape[1]

    def held_out(self, test: Any, names: alignment.Names, bounded: bool) -> Data:
        """The test rows that go with these, whose features have these `names`."""
        if not isinstance(test, tuple | list) or len(test) != 2:
            raise ValueError("test must be a pair (X, y)")
        X, device = alignment.columns(test[0], names, "the test X"), self.numbers.device
        held = Data.of(X, test[1], "the test X", device, self.dtype, bounded, True, self.classes)
        if held.shape[1] != self.shape[1]:
            raise ValueError(f"the test X has {held.shape[1]} features, and X has {self.shape[1]}")
        return held

    def matrix(self, signs: Tensor | None) -> Matrix:
        """The rows as the kernel holds them, times any signs."""
        device = self.numbers.device
        return rows.signed(self.features, signs, self.dtype, device, self.name, self.copy)
