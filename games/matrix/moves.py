"""The moves of a matrix game: read-only probability vectors."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral

import numpy as np

from gamekit.base import arrays
from gamekit.base.arrays import Array
from gamekit.strategies import Mixture, Move, Strategy

#: How far from one the probabilities may sum. It allows for float32.
SLACK = 1e-5
#: How far below zero rounding may take a probability.
UNDERSHOOT = 1e-12


class Pure(np.ndarray):
    """The vector of a pure action. It knows its number, so it costs no pass over its entries."""

    #: None in a copy or a slice, whose entries then decide.
    action: int | None = None

    def __array_wrap__(self, array: Array, _: object = None, scalar: bool = False, /) -> Array:  # type: ignore[override]
        """Arithmetic gives plain arrays."""
        return array[()] if scalar else array

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class Actions:
    """One side's pure actions."""

    def __init__(self, names: tuple[str, ...]) -> None:
        size = len(names)
        self.names, self.shape = names, (size,)
        # Windows on one buffer, which keeps their memory linear in their number.
        buffer = read_only(np.eye(1, 2 * size - 1, size - 1)[0])
        self.vectors = tuple(buffer[size - 1 - i :][:size].view(Pure) for i in range(size))
        for number, vector in enumerate(self.vectors):
            vector.action = number

    def best(self, losses: Array) -> Array:
        """The first action of least loss."""
        return self.vectors[losses.argmin()] if losses.ndim == 1 else arrays.one_hot_min(losses)

    def mean(self, strategy: Strategy) -> Array:
        """A move or a mixture as one vector, which pays the same since payoffs are linear."""
        if isinstance(strategy, Mixture):
            return strategy.weights @ np.array([self.admit(move) for move in strategy.moves])
        return self.admit(strategy)

    def admit(self, move: Move) -> Array:
        """Probabilities, in order or by name, or an action's number or name, as a vector."""
        if type(move) is Pure and move.action is not None and len(move) == len(self.vectors):
            return self.vectors[move.action]
        x = np.asarray(move if isinstance(move, np.ndarray) else self._vector(move), dtype=float)
        if x.shape != self.shape:
            raise ValueError(f"a strategy has {len(self.names)} probabilities, not shape {x.shape}")
        least, total = x.item(x.argmin()), float(x.sum())
        if not least >= -UNDERSHOOT:
            raise ValueError(f"the probability of action {x.argmin()} is {least}")
        if not abs(total - 1) <= SLACK:
            raise ValueError(f"the probabilities sum to {total:.6g}, not 1")
        if np.count_nonzero(x) == 1:
            return self.vectors[x.argmax()]
        return read_only((np.maximum(x, 0) if least < 0 else x) / total)

    def number(self, name: object) -> int:
        if str(name) not in self.names:
            raise ValueError(f"no action is named {name!r}")
        return self.names.index(str(name))

    def _vector(self, move: Move) -> Array:
        if isinstance(move, str):
            return self.vectors[self.number(move)]
        if isinstance(move, Integral):
            if not 0 <= int(move) < len(self.names):
                last = len(self.names) - 1
                raise ValueError(f"actions are numbered 0 to {last}, and {move} is not one")
            return self.vectors[int(move)]
        if not hasattr(move, "items"):
            return np.asarray(move.detach().cpu() if hasattr(move, "detach") else move, dtype=float)
        return self._by_name(move)

    def _by_name(self, chances: Mapping[object, float]) -> Array:
        """A dict or a Series. Its keys are names or, if they are not all names, numbers."""
        pairs, x = list(chances.items()), np.zeros(self.shape)
        named = {str(key) for key, _ in pairs} <= set(self.names)
        for key, chance in pairs:
            x += chance * self._vector(
                str(key) if named or not str(key).isdecimal() else int(str(key))
            )
        return x


def expected(move: Array, table: Array) -> Array:
    """The mean row of the table under a move. A pure move reads one row."""
    action = getattr(move, "action", None)
    return arrays.product(move, table, repeatable=True) if action is None else table[action]


def read_only(array: np.ndarray) -> np.ndarray:
    if isinstance(array, np.ndarray):  # A tensor has no such flag.
        # The flag is `write`. By name the call takes twice as long, in each round.
        array.setflags(False)  # type: ignore[call-arg]
    return array
