"""Which features stand for which columns of a table."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from attrs import field, frozen


class Summary(NamedTuple):
    """What a column of numbers held in training, by which a later file's column is recognised."""

    low: float
    high: float
    mean: float
    #: The share of whole numbers.
    whole: float
    #: A % sign, a currency, or nothing.
    unit: str

    def describe(self) -> str:
        kind = "whole numbers" if self.whole == 1 else "numbers"
        return f"{kind} from {self.low:.4g} to {self.high:.4g} with a mean of {self.mean:.4g}"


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
    #: In that case, the place of the training file's labels, from 0, and their distinct values.
    label_place: int = -1
    labels: tuple[str, ...] = ()
    #: Of every column of numbers, or of none.
    summaries: dict[str, Summary] = field(factory=dict, repr=False)

    @classmethod
    def of_record(cls, record: Any, features: tuple[str, ...]) -> Coding:
        """The coding of these features, from the plain data in a saved model."""
        levels = {name: tuple(map(str, texts)) for name, texts in dict(record["levels"]).items()}
        columns, fills = tuple(record["columns"]), record["fills"]
        if fills is not None:
            fills = {name: float(fills[name]) for name in columns if name not in levels}
        summaries = dict(record.get("summaries", ()))
        for name in (name for name in columns if summaries and name not in levels):
            low, high, mean, whole, unit = summaries[name]
            summaries[name] = Summary(float(low), float(high), float(mean), float(whole), str(unit))
        widths = tuple(map(int, record["file_widths"]))
        labels = int(record.get("label_place", -1)), tuple(map(str, record.get("labels", ())))
        coding = cls(columns, levels, fills, widths, *labels, summaries)
        if coding.feature_names != features:
            raise ValueError("its coding does not give its features")
        return coding

    @property
    def plain(self) -> bool:
        """Whether the features are just the columns."""
        units = any(summary.unit for summary in self.summaries.values())
        return not (self.levels or units) and self.fills is None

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
