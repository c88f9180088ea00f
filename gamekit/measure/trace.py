"""A record of the strategies of a match, small enough to keep and to draw."""

from __future__ import annotations

from typing import Protocol

import numpy as np
from attrs import Factory, define

from gamekit.base.schema import stored
from gamekit.strategies import Mixture, Profile, Role, Strategy

#: The most rounds, and the most numbers, that a trace keeps.
ROUNDS, ENTRIES = 20_000, 2**20
#: The longest vector that is kept: eight of them fill a trace.
LONGEST = ENTRIES // 8


class Played(Protocol):
    """A round, as callbacks are given it."""

    @property
    def number(self) -> int: ...
    @property
    def adversary(self) -> Strategy: ...
    @property
    def defender(self) -> Strategy: ...
    @property
    def outcome(self) -> Profile | None: ...


@stored("trace", "outcome", "rounds", "vectors", "cut")
@define(eq=False)
class Trace:
    """A callback for `play` that keeps both sides' moves as vectors.

    When it is full it keeps the first rounds and the latest. To keep every so many would turn a
    cycle into a point, and a spiral into chords.

    outcome: keep the strategies that are judged, such as the averages, in measured rounds.
    """

    outcome: bool = False
    rounds: list[int] = Factory(list)
    vectors: list[tuple[np.ndarray, np.ndarray]] = Factory(list)
    #: If rounds were left out, how many of those kept come before them.
    cut: int | None = None

    def __call__(self, latest: Played) -> None:
        pair = latest.outcome if self.outcome else latest
        if pair is None:
            return
        self.rounds.append(latest.number)
        self.vectors.append((vector(pair.adversary), vector(pair.defender)))
        most = max(8, min(ROUNDS, ENTRIES // max(1, sum(map(len, self.vectors[-1])))))
        if len(self.rounds) > most:
            self.cut = most // 2
            middle = slice(self.cut, self.cut + most // 8)  # Many at a time, for the cost of one.
            del self.rounds[middle], self.vectors[middle]

    def path(self, role: Role) -> np.ndarray:
        """(kept rounds, entries): one side's strategies."""
        if not self.rounds:
            raise ValueError("this trace is empty: pass it to play(..., callbacks=[trace])")
        return np.stack([pair[role] for pair in self.vectors])

    def stretches(self) -> list[slice]:
        """The one or two parts of `path` within which no round is left out."""
        return [slice(self.cut), slice(self.cut, None)] if self.cut else [slice(None)]


def vector(move: Strategy, dtype: type = np.float32) -> np.ndarray:
    """A move's `vector`, or the move itself if it is numbers.

    Any other move, and a tensor too large to keep, gives an empty vector.
    """
    if isinstance(move, Mixture):
        return move.weights @ np.stack([vector(part, dtype) for part in move.moves])
    values: Strategy = getattr(move, "vector", move)
    if hasattr(values, "numel"):
        values = values.cpu().double().numpy(force=True) if values.numel() <= LONGEST else None
    numeric = isinstance(values, np.ndarray | np.number | int | float)
    return np.array(values if numeric else [], dtype=dtype).ravel()
