"""The moves of a matrix game: read-only probability vectors."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

#: How far from one the probabilities may sum. It allows for float32.
SLACK = 1e-5


class Actions:
    """One side's pure actions.

    Each has one vector, made once, so a pure move is known by its identity and costs no pass over
    its entries. All are windows on one buffer, which keeps their memory linear in their number.
    """

    def __init__(self, names: tuple[str, ...]) -> None:
        size = len(names)
        buffer = read_only(np.eye(1, 2 * size - 1, size - 1)[0])
        self.names = names
        self.vectors = tuple(buffer[size - 1 - i :][:size] for i in range(size))
        #: From the id of a pure move's vector to its action's number.
        self.numbers = {id(vector): i for i, vector in enumerate(self.vectors)}

    def admit(self, move: Any) -> np.ndarray:
        """Probabilities, or the number or name of an action, as a checked vector."""
        if id(move) in self.numbers:
            return move
        size = len(self.names)
        if isinstance(move, str):
            if move not in self.names:
                raise ValueError(f"no action is named {move!r}")
            return self.vectors[self.names.index(move)]
        if isinstance(move, Integral):
            if not 0 <= int(move) < size:
                raise ValueError(f"actions are numbered 0 to {size - 1}, and {move} is not one")
            return self.vectors[int(move)]
        x = np.asarray(move, dtype=float)
        if x.shape != (size,):
            raise ValueError(f"a strategy has {size} probabilities, not shape {x.shape}")
        least, total = x.item(x.argmin()), float(x.sum())
        if not least >= -1e-12:
            raise ValueError(f"the probability of action {x.argmin()} is {least}")
        if not abs(total - 1) <= SLACK:
            raise ValueError(f"the probabilities sum to {total:.6g}, not 1")
        if np.count_nonzero(x) == 1:
            return self.vectors[x.argmax()]
        return read_only((np.maximum(x, 0) if least < 0 else x) / total)


def read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array
