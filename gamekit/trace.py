"""A record of the strategies of a match, small enough to keep and to draw."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from attrs import Factory, define

from gamekit.match import Round
from gamekit.strategies import Mixture, Role

#: The most rounds, and the most numbers, that a trace keeps.
ROUNDS, ENTRIES = 600, 2**20


@define(eq=False)
class Trace:
    """A callback for `play` that keeps both sides' moves as vectors.

    When it is full it keeps every third round. An odd stride never hides a cycle of period 2.

    outcome: keep the strategies that are judged, such as the averages, in measured rounds.
    """

    outcome: bool = False
    rounds: list[int] = Factory(list)
    vectors: list[tuple[np.ndarray, np.ndarray]] = Factory(list)
    offered: int = 0
    stride: int = 1

    def __call__(self, latest: Round) -> None:
        pair = latest.outcome if self.outcome else latest
        if pair is None:
            return
        self.offered += 1
        if (self.offered - 1) % self.stride:
            return
        self.rounds.append(latest.number)
        self.vectors.append((vector(pair.adversary), vector(pair.defender)))
        size = max(1, sum(map(len, self.vectors[-1])))
        if len(self.rounds) > max(6, min(ROUNDS, ENTRIES // size)):
            self.rounds, self.vectors = self.rounds[::3], self.vectors[::3]
            self.stride *= 3

    def path(self, role: Role) -> np.ndarray:
        """(kept rounds, entries): one side's strategies."""
        if not self.rounds:
            raise ValueError("this trace is empty: pass it to play(..., callbacks=[trace])")
        return np.stack([pair[role] for pair in self.vectors])


def vector(move: Any) -> np.ndarray:
    """A move's `vector`, or the move itself if it is numbers.

    Any other move, and one too large to keep, gives an empty vector.
    """
    if isinstance(move, Mixture):
        return move.weights @ np.stack([vector(part) for part in move.moves])
    values = getattr(move, "vector", move)
    if isinstance(values, torch.Tensor):
        values = values.float().numpy(force=True) if values.numel() <= ENTRIES // 8 else None
    numeric = isinstance(values, np.ndarray | np.number | int | float)
    return np.array(values if numeric else [], dtype=np.float32).ravel()
