"""Which features stand for which columns of a table."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import field, frozen


@frozen
class Coding:
    """A column of numbers is one feature. A text column has an indicator for each of its levels."""

    columns: tuple[str, ...]
    #: The distinct values of each text column.
    levels: dict[str, tuple[str, ...]] = field(factory=dict)
    #: What stands for a missing cell in each column of numbers, or None if such cells are refused.
    fills: dict[str, float] | None = None
    #: If columns are known only by their places: how many a file may have, with or without labels.
    file_widths: tuple[int, ...] = ()

    @classmethod
    def of_record(cls, record: Any, features: tuple[str, ...]) -> Coding:
        """The coding of these features, from the plain data in a saved model."""
        levels = {name: tuple(map(str, texts)) for name, texts in dict(record["levels"]).items()}
        columns, fills = tuple(record["columns"]), record["fills"]
        if fills is not None:
            fills = {name: float(fills[name]) for name in columns if name not in levels}
        coding = cls(columns, levels, fills, tuple(map(int, record["file_widths"])))
        if coding.feature_names != features:
            raise ValueError("its coding does not give its features")
        return coding

    @property
    def plain(self) -> bool:
        """Whether the features are just the columns."""
        return not self.levels and self.fills is None

    @property
    def feature_names(self) -> tuple[str, ...]:
        names: list[str] = []
        for column in self.columns:
            names += [f"{column}={level}" for level in self.levels.get(column, ())] or [column]
        return tuple(names)

    @property
    def widths(self) -> list[int]:
        """How many features each column has."""
        return [len(self.levels.get(column, ())) or 1 for column in self.columns]

    @property
    def indicators(self) -> np.ndarray:
        """(d,) mask of the features that stand for text."""
        return np.repeat([column in self.levels for column in self.columns], self.widths)
