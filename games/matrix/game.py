"""The rules of a matrix game."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from attrs import field, frozen

from gamekit import (
    ADVERSARY,
    DEFENDER,
    ConvergenceWarning,
    Equilibrium,
    Game,
    Mixture,
    Role,
    Simplex,
    Unsupported,
)
from gamekit.minimax import minimax, spread
from games import memory
from games.matrix.ledger import MatrixLedger, gain
from games.matrix.moves import Actions, read_only

#: `solve` promises a gap within this share of the game's scale.
TOLERANCE = 1e-6
#: The largest payoff. Its square, and its sum over any number of rounds, are still finite.
MAX_PAYOFF = 1e150


@frozen(eq=False, init=False, repr=False)
class MatrixGame(Game):
    """The adversary picks a row and the defender a column. Strategies are probability vectors.

    A: (m, n) payoffs to the adversary, who maximises them.
    B: (m, n) payoffs to the defender, who maximises them. By default -A: the game is zero-sum.
    rows, columns: names for the actions. By default a DataFrame's labels, or "0", "1", ...
    title: a name for the game.
    """

    A: np.ndarray = field()
    B: np.ndarray = field()
    rows: tuple[str, ...] = field()
    columns: tuple[str, ...] = field()
    title: str = field()

    def __init__(
        self,
        A: Any,
        B: Any = None,
        *,
        rows: Iterable[Any] | None = None,
        columns: Iterable[Any] | None = None,
        title: str = "",
    ) -> None:
        a = _payoffs(A, "A")
        b = read_only(-a) if B is None else _payoffs(B, "B")
        if a.shape != b.shape:
            raise ValueError(f"A has shape {a.shape} and B {b.shape}: both must be rows × columns")
        if hasattr(A, "columns"):
            if hasattr(B, "columns") and not all(map(np.array_equal, A.axes, B.axes)):
                raise ValueError("A and B must have the same row and column labels, in one order")
            rows = A.index if rows is None else rows
            columns = A.columns if columns is None else columns
        names = _names(rows, a.shape[0], "rows"), _names(columns, a.shape[1], "columns")
        self.__attrs_init__(a, b, *names, str(title))

    def __repr__(self) -> str:
        title = f"{self.title!r}, " if self.title else ""
        kind = "zero-sum" if self.zero_sum else "general-sum"
        return f"MatrixGame({title}{self.shape[0]} × {self.shape[1]}, {kind})"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.A.shape

    @cached_property
    def zero_sum(self) -> bool:
        """Whether A + B is constant, up to rounding."""
        total, slack = self.A + self.B, 1e-15 * (np.abs(self.A) + np.abs(self.B))
        return bool((total - slack).max() <= (total + slack).min())

    # The rules

    def opening(self, role: Role) -> np.ndarray:
        return self.admit(role, np.full(self.shape[role], 1 / self.shape[role]))

    def admit(self, role: Role, move: Any) -> np.ndarray:
        """A move is a probability vector, or the number or name of a pure action."""
        return self.pure[role].admit(move)

    def utility(self, adversary: Any, defender: Any) -> float:
        return -self.loss(ADVERSARY, adversary, defender)

    def loss(self, role: Role, move: Any, opponent: Any) -> float:
        return float(self._vector(role, move) @ self.losses(role, opponent))

    def losses(self, role: Role, opponent: Any) -> np.ndarray:
        """The loss of each of `role`'s actions: -Ay for the adversary, -xB for the defender."""
        return self.relative_losses(role, opponent) + self.floors[role]

    def relative_losses(self, role: Role, opponent: Any) -> np.ndarray:
        """The losses less `role`'s floor, which would cost their differences digits."""
        vector, table = self._vector(role.other, opponent), self.inflicted[role.other]
        number = self.pure[role.other].numbers.get(id(vector))
        return vector @ table if number is None else table[number]

    def gradient(self, role: Role, move: Any, opponent: Any) -> np.ndarray:
        return self.losses(role, opponent)

    def best_response(self, role: Role, opponent: Any) -> np.ndarray:
        """The first of the best pure actions."""
        return self.pure[role].vectors[self.relative_losses(role, opponent).argmin()]

    def space(self, role: Role) -> Simplex:
        return Simplex()

    def actions(self, role: Role) -> tuple[str, ...]:
        return self.pure[role].names

    def offers(self, role: Role, ability: str) -> bool:
        return super().offers(role, ability) and (ability != "solve" or self.zero_sum)

    def gains(self, adversary: Any, defender: Any) -> tuple[float, float]:
        """What the adversary and the defender would each gain by deviating alone."""
        x, y = self._vector(ADVERSARY, adversary), self._vector(DEFENDER, defender)
        against_y, against_x = map(self.relative_losses, Role, (y, x))
        return gain(x, against_y), gain(y, against_x)

    def gap(self, adversary: Any, defender: Any) -> float:
        return sum(self.gains(adversary, defender))

    def scale(self, adversary: Any, defender: Any) -> float:
        """The typical distance of a payoff from the median, on the side where that is less.

        Where it is less among the actions in play and the best answers to them, that counts:
        huge penalties for actions that nobody takes must not hide a gap.
        """
        strategies, live = tuple(map(self._vector, Role, (adversary, defender))), []
        for role in Role:
            own, answer = strategies[role], self.best_response(role, strategies[role.other])
            live.append(own + answer >= 1e-3 * own.max())
        return min(self._scale, self._spread(np.ix_(*live)) or math.inf)

    def signature(self, role: Role, move: np.ndarray) -> np.ndarray:
        return move

    def ledger(self, keep_moves: bool) -> MatrixLedger:
        return MatrixLedger(self, keep_moves)

    # What users ask

    def solve(self) -> Equilibrium:
        """An exact equilibrium of a zero-sum or constant-sum game, by linear programming."""
        if not self.zero_sum:
            raise Unsupported(
                "solve() needs a zero-sum game, and here A + B is not constant: "
                "play the game, or measure given strategies with gap() and gains()"
            )
        what = f"the linear programme of {self!r}"
        memory.require(250 * self.A.size, what, "play the game, or use DoubleOracle")
        x, y = map(self.admit, Role, minimax(self.A))
        gap = self.gap(x, y)
        converged = gap <= TOLERANCE * self.scale(x, y) + 1e-14 * float(x @ np.abs(self.A) @ y)
        if not converged:
            message = f"the payoffs span too many orders of magnitude: the gap is {gap:.3g}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return Equilibrium(x, y, gap, self.utility(x, y), converged)

    def correlated_gap(self, joint: Any) -> float:
        """How far (m, n) probabilities of joint play are from a coarse correlated equilibrium.

        It is the sum of what each side gains, if anything, by leaving them for one fixed action.
        """
        p = _payoffs(joint, "joint")
        if p.shape != self.shape or p.min() < 0 or abs(p.sum() - 1) > 1e-6:
            raise ValueError(f"joint must be probabilities of shape {self.shape} that sum to 1")
        # For each side, the probabilities and its losses, with a row for each opposing action.
        tables = (p.T, self.inflicted[DEFENDER]), (p, self.inflicted[ADVERSARY])
        return sum(max(float((q * t).sum() - (q.sum(1) @ t).min()), 0.0) for q, t in tables)

    # Internals

    @cached_property
    def pure(self) -> tuple[Actions, Actions]:
        """Each side's pure actions."""
        return Actions(self.rows), Actions(self.columns)

    @cached_property
    def floors(self) -> tuple[float, float]:
        """For each side, a loss that it meets whatever is played."""
        return 0 - _common(self.A), 0 - _common(self.B)

    @cached_property
    def inflicted(self) -> tuple[np.ndarray, np.ndarray]:
        """For each side, row i is the other side's relative losses against action i."""
        a, b = (0 - floor for floor in self.floors)
        return read_only(b - self.B), read_only(np.subtract(a, self.A.T, order="C"))

    @cached_property
    def _scale(self) -> float:
        return self._spread(...) or 1.0

    def _spread(self, part: Any) -> float:
        sides = [self.A] if self.zero_sum else [self.A, self.B]
        return min(filter(None, (spread(side[part]) for side in sides)), default=0.0)

    def _vector(self, role: Role, strategy: Any) -> np.ndarray:
        # Payoffs are linear in each side's probabilities, so here a mixture is its mean.
        if isinstance(strategy, Mixture):
            return strategy.weights @ np.array([self.admit(role, m) for m in strategy.moves])
        return self.admit(role, strategy)


def _common(payoffs: np.ndarray) -> float:
    """The payoff nearest zero if all are within twice it, so that subtracting it is exact."""
    near, far = sorted([float(payoffs.min()), float(payoffs.max())], key=abs)
    return near if abs(far - near) <= abs(near) else 0.0


def _payoffs(values: Any, name: str) -> np.ndarray:
    # A and B are each held by rows and by columns, and passes over them take three more.
    size = 56 * math.prod(getattr(values, "shape", ()))
    memory.require(size, f"a game on {name}", "use fewer actions")
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        table = np.asarray(values, dtype=float).copy()
    except (TypeError, ValueError, OverflowError, RuntimeError) as cause:
        raise ValueError(f"{name} must be equal rows of real numbers: {cause}") from cause
    if np.ma.is_masked(values):
        table[values.mask] = np.nan
    if table.ndim != 2 or not table.size:
        raise ValueError(f"{name} must have rows and columns; its shape is {table.shape}")
    if len(bad := np.argwhere(~(np.abs(table) <= MAX_PAYOFF))):
        i, j = bad[0]
        value = "NaN" if np.isnan(table[i, j]) else table[i, j]
        raise ValueError(f"{name} has {value} at row {i}, column {j}; the limit is ±{MAX_PAYOFF:g}")
    return read_only(table)


def _names(given: Iterable[Any] | None, count: int, side: str) -> tuple[str, ...]:
    names = tuple(map(str, range(count) if given is None else given))
    if len(names) != count or len(set(names)) != count:
        raise ValueError(f"the {count} {side} need {count} different names, not {names}")
    return names
