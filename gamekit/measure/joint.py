"""Meters of what the two sides did together, and earned by it."""

from __future__ import annotations

from collections.abc import Callable

from attrs import define

from gamekit.base.arrays import Array, Scalar
from gamekit.base.schema import stored
from gamekit.measure.history import Histories
from gamekit.measure.meters import Meter
from gamekit.strategies import ADVERSARY, DEFENDER, Move, Role


@stored("joint play", "counts", "total")
@define(eq=False)
class JointPlay(Meter):
    """How often each pair of actions was played, where moves are probabilities over actions."""

    histories: Histories
    counts: Array | None = None  # (..., m, n): Σₜ weight × xₜ yₜᵀ
    #: The weight of the rounds that it has seen. It missed those of a file that is older than it.
    total: float = 0.0

    def update(self, weight: float) -> None:
        x, y = self.histories[ADVERSARY].last, self.histories[DEFENDER].last
        pairs = (x if weight == 1 else weight * x)[..., None] * y[..., None, :]
        self.counts = pairs if self.counts is None else self.counts + pairs
        self.total += weight

    @property
    def complete(self) -> bool:
        return self.total == self.histories[ADVERSARY].total


class Earnings(Meter):
    """A meter that knows what each side has earned."""

    def mean_payoffs(self) -> tuple[Scalar, Scalar]:
        """The adversary's and the defender's, with the rounds weighted as in the averages."""
        raise NotImplementedError


@define(eq=False)
class MeanPayoffs(Earnings):
    """For any game, by asking it for each round's losses."""

    histories: Histories
    loss: Callable[[Role, Move, Move], float]
    paid: tuple[float, float] = (0.0, 0.0)  # Σₜ weight × loss

    def update(self, weight: float) -> None:
        x, y = (history.last for history in self.histories)
        first, second = self.loss(ADVERSARY, x, y), self.loss(DEFENDER, y, x)
        self.paid = self.paid[0] + weight * first, self.paid[1] + weight * second

    def mean_payoffs(self) -> tuple[float, float]:
        total = self.histories[ADVERSARY].total
        return 0 - self.paid[0] / total, 0 - self.paid[1] / total
