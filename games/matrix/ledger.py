"""The books of a matrix game. A round of pure moves takes O(m + n), gap and regrets included."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from attrs import Factory, define, field

from gamekit import ADVERSARY, DEFENDER, History, Ledger, Profile, Role, View
from games import memory
from games.matrix.moves import read_only

if TYPE_CHECKING:
    from games.matrix.game import MatrixGame  # noqa: F401 (named in the base class)


def gain(strategy: np.ndarray, losses: np.ndarray) -> float:
    """What the best action saves over this strategy."""
    saved = float(strategy.dot(losses)) - losses.item(losses.argmin())
    return 0.0 if saved <= 0 else saved  # NaN stays NaN: it must never pass for an equilibrium.


@define(eq=False)
class Tally(History):
    """One side's moves, and the relative losses that they inflict on the other side's actions."""

    counts: Any = None  # Σₜ weight × move
    losses: Any = None  # of the latest move
    sums: Any = None  # Σₜ weight × losses
    #: What the other side lost in the latest round, and Σₜ weight × that.
    cost: float = 0.0
    costs: float = 0.0
    #: The latest mixture of all the moves. Losses are linear, so it inflicts what the mean does.
    mixed: Any = None

    def mixture(self) -> Any:
        self.mixed = super().mixture()
        return self.mixed

    def losses_of(self, strategy: Any) -> tuple[np.ndarray, float] | None:
        """The losses against the latest or the mean move, as a vector and its divisor."""
        if strategy is self.last:
            return self.losses, 1.0
        return (self.sums, self.total) if strategy is self.mean or strategy is self.mixed else None

    def regret(self) -> float:
        """The other side's mean regret against these moves."""
        return (self.costs - self.sums.item(self.sums.argmin())) / self.total


@define(eq=False)
class MatrixView(View):
    """Answers from the opponent's tally where it can, and so reads no matrix."""

    _tally: Tally = field(repr=False)

    def gradient(self, move: Any) -> np.ndarray:
        known = self._tally.losses_of(self.opponent)
        if known is None:
            return super().gradient(move)
        losses, floor = known[0] / known[1], self.game.floors[self.role]
        return losses + floor if floor else losses

    def best_response(self) -> np.ndarray:
        known = self._tally.losses_of(self.opponent)
        if known is None:
            return super().best_response()
        return self.game.pure[self.role].vectors[known[0].argmin()]


@define(eq=False)
class MatrixLedger(Ledger["MatrixGame"]):
    """Keeps sums and not means, so that whole-number payoffs tie exactly."""

    histories: tuple[Tally, Tally] = Factory(lambda: (Tally(), Tally()))

    def open(self, role: Role, move: np.ndarray) -> None:
        super().open(role, move)
        tally = self.histories[role]
        tally.losses = self.game.relative_losses(role.other, move)
        tally.counts, tally.sums = np.zeros_like(move), np.zeros_like(tally.losses)

    def view(
        self, role: Role, shown: Any, round: int, rng: np.random.Generator, state: dict
    ) -> MatrixView:
        last, tally = self.histories[role].last, self.histories[role.other]
        return MatrixView(self.game, role, shown, last, round, rng, state, tally)

    def record(self, role: Role, move: np.ndarray, weight: float) -> None:
        tally, table = self.histories[role], self.game.inflicted[role]
        number = self.game.pure[role].numbers.get(id(move))
        if number is None:
            tally.losses = move.dot(table)
            tally.counts += weight * move
        else:
            tally.losses = table[number]
            tally.counts[number] += weight
        tally.sums += tally.losses if weight == 1 else weight * tally.losses
        tally.enter(move, weight, self.keep_moves)
        tally.mean, tally.mixed = read_only(tally.counts * (1 / tally.total)), None

    def afford(self, rounds: int) -> None:
        if self.keep_moves:
            what, size = f"a mixture of {rounds:,} moves", 200 + 24 * sum(self.game.shape)
            memory.require(rounds * size, what, "use belief='mean', which is the same in this game")

    def settle(self, weight: float) -> None:
        rows, columns = self.histories
        for tally, other in (rows, columns), (columns, rows):
            tally.cost = float(other.last.dot(tally.losses))
            tally.costs += weight * tally.cost

    def certify(self, adversary: Any, defender: Any) -> Profile:
        return Profile(adversary, defender, sum(self._gains(adversary, defender)))

    def average(self) -> Profile:
        return self.certify(self.histories[ADVERSARY].mean, self.histories[DEFENDER].mean)

    def measure(self, outcome: Profile) -> dict[str, float]:
        rows, columns = self.histories
        regrets = columns.regret(), rows.regret()
        row = {
            "utility": 0 - columns.cost - self.game.floors[ADVERSARY],
            "gap": outcome.gap,
            "adversary_regret": regrets[ADVERSARY],
            "defender_regret": regrets[DEFENDER],
        }
        if not self.game.zero_sum:
            row["defender_utility"] = 0 - rows.cost - self.game.floors[DEFENDER]
            gains = self._gains(outcome.adversary, outcome.defender)
            row["adversary_gain"], row["defender_gain"] = gains
            row["correlated_gap"] = sum(max(regret, 0.0) for regret in regrets)
        return row

    def _gains(self, x: Any, y: Any) -> tuple[float, float]:
        rows, columns = self.histories
        against_x, against_y = rows.losses_of(x), columns.losses_of(y)
        if against_x is None or against_y is None:
            return self.game.gains(x, y)
        return gain(x, against_y[0]) / against_y[1], gain(y, against_x[0]) / against_x[1]
