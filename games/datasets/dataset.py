"""Labelled rows, and what is known about them."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from attrs import field, frozen
from torch import Tensor

from games.arguments import alignment
from games.budget import Region, read_bounds
from games.datasets.coding import Coding
from games.linear import LinearGame


@frozen(eq=False, repr=False)
class Dataset:
    """Training rows X, (n, d), with labels y, and optionally `test` rows as a pair (X, y)."""

    X: Any
    y: np.ndarray
    test: tuple[Any, np.ndarray] | None = None
    feature_names: tuple[str, ...] | None = None
    #: (d,) mask of the features that are meant to be non-robust.
    nonrobust: np.ndarray | None = None
    #: (d,) μ = E[y x] of the distribution that the rows were drawn from.
    means: np.ndarray | None = None
    #: (height, width), if a row is an image.
    image_shape: tuple[int, int] | None = None
    sample_weight: np.ndarray | None = None
    #: (centre, spread), each (d,), if the rows were standardised: X = (raw - centre) / spread.
    scaling: tuple[np.ndarray, np.ndarray] | None = None
    #: Which data row of its file, from 1, each training row and each test row is.
    row_numbers: np.ndarray = field()
    test_row_numbers: np.ndarray = field()
    name: str = "data"
    #: Each choice that was made in reading the data, as a line of text.
    notes: tuple[str, ...] = ()
    #: How a table's columns became these features, if they came from a table.
    coding: Coding | None = None

    @row_numbers.default
    def _all_rows(self) -> np.ndarray:
        return np.arange(len(self.y)) + 1

    @test_row_numbers.default
    def _all_test_rows(self) -> np.ndarray:
        return np.arange(len(self.test[1]) if self.test else 0) + 1

    def __attrs_post_init__(self) -> None:
        y = alignment.per_row(self.y, self.X, "y")
        object.__setattr__(self, "y", np.asarray(y.cpu() if isinstance(y, Tensor) else y))

    @property
    def fixed(self) -> np.ndarray | None:
        """(d,) mask of the indicators of text, which the adversary cannot change."""
        return self.coding.indicators if self.coding and self.coding.levels else None

    def budget(self, eps: Any) -> Any:
        """This budget with nothing for the indicators, for a game that does not know of them."""
        if self.fixed is None:
            return eps
        width, cpu = len(self.fixed), torch.device("cpu")
        region = Region.of(eps, "inf", None, width, cpu, self.feature_names, self.fixed)
        return region.eps.numpy() if region.even else region.times(1)

    def game(self, eps: Any, lam: float = 0.01, **options: Any) -> LinearGame:
        """The LinearGame on these rows. `options` are LinearGame's, and override what is here.

        Where the true means are known, they mark the non-robust features: those with |μ| ≤ ε.
        If the rows were standardised, `eps` is in standard deviations and `bounds` in raw units.
        """
        names = options.get("feature_names", self.feature_names) or alignment.names_of(self.X)
        if self.scaling is not None and options.get("bounds") is not None:
            centre, spread = self.scaling
            fixed = None if self.fixed is None else torch.from_numpy(self.fixed)
            ends = read_bounds(options["bounds"], names, len(centre), fixed)
            options["bounds"] = [(end.numpy(force=True) - centre) / spread for end in ends]
        nonrobust = self.nonrobust
        if self.means is not None:
            budget = Region.of(eps, "inf", None, len(self.means), torch.device("cpu"), names).eps
            nonrobust = np.abs(self.means) <= budget.numpy(force=True)
        known: dict[str, Any] = {
            "test": self.test,
            "sample_weight": self.sample_weight,
            "nonrobust": nonrobust,
            "feature_names": names,
            "fixed": self.fixed,
        }
        return LinearGame(self.X, self.y, eps, lam, **(known | options))

    def describe(self) -> str:
        """The rows, features and classes, then the notes."""
        classes, counts = np.unique(self.y, return_counts=True)
        tally = list(map(counted, classes.tolist(), counts))
        if len(tally) == 2:
            tally = [f"{tally[0]} is -1", f"{tally[1]} is +1"]
        tally[20:] = [f"and {len(tally) - 20:,} more"] * (len(tally) > 20)
        rows, width = np.shape(self.X)
        size = f"{self.name}: {rows:,} rows, {width:,} features"
        if self.test is not None:
            size += f", {len(self.test[1]):,} test rows"
        return "\n".join([size, f"classes: {', '.join(tally)}", *self.notes])

    def __repr__(self) -> str:
        return f"Dataset({self.name}, {' × '.join(map(str, np.shape(self.X)))})"


def counted(label: object, rows: int) -> str:
    return f"{label!r} ({rows:,} {'row' if rows == 1 else 'rows'})"
