"""One side's moves so far."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from attrs import Factory, define, field

from gamekit.base.schema import stored
from gamekit.strategies import Mixture, Move, Strategy


@stored("history", "last", "previous", "mean", "total", "moves", "weights")
@define(eq=False)
class History:
    """Before round one, `last` and `mean` are the opening move, which no average counts.

    Its size does not grow with the rounds unless it `keeps_moves`.
    """

    #: (mean, move, share) -> the average that gives the move this share.
    blend: Callable[[Move, Move, float], Move] = field(repr=False)
    keeps_moves: bool = False
    last: Move = None
    previous: Move = None
    mean: Move = None
    #: The sum of the rounds' weights.
    total: float = 0.0
    moves: list[Move] = Factory(list)
    weights: list[float] = Factory(list)

    def open(self, move: Move) -> None:
        self.last = self.mean = move

    def record(self, move: Move, weight: float) -> None:
        first = not self.total
        self.total += weight
        self.previous, self.last = self.last, move
        self.mean = self.next_mean(move, weight, first)
        if self.keeps_moves:
            self.moves.append(move)
            self.weights.append(weight)

    def next_mean(self, move: Move, weight: float, first: bool) -> Move:
        return move if first else self.blend(self.mean, move, weight / self.total)

    def mixture(self) -> Strategy:
        """Every move played, for a history that keeps them."""
        return Mixture(self.moves, self.weights) if self.moves else self.last

    def average(self) -> Strategy:
        """The mixture of the moves if they are kept, and else their mean."""
        return self.mixture() if self.keeps_moves else self.mean


#: The adversary's and the defender's.
Histories: TypeAlias = tuple[History, History]
