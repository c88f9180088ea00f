"""The strategies of each measured round, as `record=True` keeps them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from attrs import Factory, define

from gamekit.base import arrays, memory, validate
from gamekit.measure.history import Histories
from gamekit.strategies import Move, Role

#: By names such as "adversary last" and "defender average": (..., measured rounds, size).
Paths: TypeAlias = dict[str, np.ndarray]

KINDS = "last", "average"
NAMES = [f"{role} {kind}" for role in Role for kind in KINDS]


@define(eq=False)
class Recorder:
    histories: Histories
    vector: Callable[[Move], np.ndarray]
    #: What an earlier part of the match recorded, and how many of its rounds stay.
    earlier: Paths | None
    kept: int
    _rounds: list[list[np.ndarray]] = Factory(list)

    def add(self) -> None:
        moves = (move for history in self.histories for move in (history.last, history.mean))
        self._rounds.append([self.vector(move) for move in moves])

    def afford(self, rounds: int) -> None:
        """Raise unless this many measured rounds fit, beside the arrays that are made of them."""
        size = sum(self.vector(history.last).nbytes for history in self.histories)
        memory.require(4 * rounds * size, "record=True", "raise measure_every")

    def paths(self) -> Paths | None:
        if not self._rounds:
            return None
        found = {}
        for name, vectors in zip(NAMES, zip(*self._rounds, strict=True), strict=True):
            old = () if self.earlier is None else tuple(self.earlier[name][: self.kept])
            steps = [*old, *map(arrays.on_host, vectors)]
            alike = len({step.shape for step in steps}) == 1
            found[name] = np.stack(steps, -2) if alike else np.empty((len(steps), 0))
        return found


def path(paths: Paths | None, side: Role | str, kind: str) -> np.ndarray:
    validate.one_of("side", str(side), *map(str, Role))
    validate.one_of("kind", kind, *KINDS)
    if paths is None:
        raise ValueError("no strategies were kept: play with record=True")
    if not (found := paths[f"{side} {kind}"]).size:
        raise ValueError(
            f"the {side}'s moves are not vectors of one size, or are too large to keep"
        )
    return found
