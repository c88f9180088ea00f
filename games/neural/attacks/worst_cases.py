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

    def try_moves(self, index: Tensor, v: Tensor) -> None:
        """Score these moves, of which a row may have several, and offer each row its best."""
        scores = self.ascent.only(index).objective(v)
        order = scores.argsort(descending=True, stable=True)
        order = order[index[order].argsort(stable=True)]
        best = order[index[order].diff(prepend=index.new_full((1,), -1)) != 0]
        best = best[scores[best] > self.scores[index[best]]]
        self.offer(index[best], v[best], scores[best])
