"""The best attack so far on each row, which a cascade of attacks improves."""

from __future__ import annotations

import math
from collections.abc import Iterator

from torch import Tensor

from games.neural.attacks.ascent import NeuralAscent


class WorstCases:
    """Each row's v, and its score. A row whose score has reached the goal is attacked no more."""

    def __init__(self, ascent: NeuralAscent, v: Tensor, goal: float = math.inf) -> None:
        self.ascent, self.v, self.goal, self.scores = ascent, v, goal, ascent.objective(v)

    def standing(self, index: Tensor | None = None) -> Tensor:
        """Those of these rows, or of all, that are short of the goal."""
        short = self.scores < self.goal
        return short.nonzero()[:, 0] if index is None else index[short[index]]

    def batches(self, index: Tensor | None = None) -> Iterator[Tensor]:
        """The standing rows, in batches."""
        return filter(len, self.standing(index).split(self.ascent.batch_size))

    def offer(self, index: Tensor | slice, v: Tensor, scores: Tensor) -> None:
        """Keep each move that is no worse, so that a search can cross a plateau."""
        self.v[index] = v.where((scores >= self.scores[index])[:, None], self.v[index])
        self.scores[index] = scores.maximum(self.scores[index])
