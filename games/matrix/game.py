"""The rules of a matrix game."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from attrs import asdict, define, field, setters

from gamekit.abilities import overrides
from gamekit.base import memory
from gamekit.base.arrays import Array, Scalar
from gamekit.base.errors import ConvergenceWarning, Unsupported
from gamekit.equilibria import simplex
from gamekit.equilibria.correlated import CorrelatedEquilibrium, best_joint, deviations
from gamekit.equilibria.enumeration import extreme_equilibria
from gamekit.equilibria.lemke_howson import is_equilibrium, nash
from gamekit.equilibria.minimax import minimax, spread, typical
from gamekit.game import Game
from gamekit.measure.ledger import Ledger
from gamekit.spaces import Simplex
from gamekit.strategies import ADVERSARY, DEFENDER, Equilibrium, Move, Role, Strategy
from games.matrix import foreign, tables
from games.matrix.meters import gain, matrix_ledger
from games.matrix.moves import Actions, expected, read_only
from games.matrix.stack import MatrixStack, stack_size

#: `solve` promises a gap within this share of the game's scale.
TOLERANCE = 1e-6
#: An action is in play if it has this share of the likeliest action's probability.
IN_PLAY = 1e-3

_SIMPLEX = Simplex()


def _warn_of(gap: float) -> None:
    message = f"no exact equilibrium was found: the gap is {gap:.3g}"
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


@define(eq=False, init=False, repr=False, on_setattr=setters.frozen)
class MatrixGame(Game):
    """The adversary picks a row and the defender a column. Strategies are probability vectors.

    A: (m, n) payoffs to the adversary, who maximises them. Or a whole game of Nashpy, QuantEcon
        or OpenSpiel.
    B: (m, n) payoffs to the defender, who maximises them. By default -A: the game is zero-sum.
    rows, columns: names for the actions. By default a DataFrame's labels, or "0", "1", ...
    title: a name for the game.
    """

    A: np.ndarray = field()
    B: np.ndarray = field()
    rows: tuple[str, ...] = field()
    columns: tuple[str, ...] = field()
    title: str = field()
    _zero_sum: bool = field()

    def __init__(
        self,
        A: Any,
        B: Any = None,
        *,
        rows: Iterable[object] | None = None,
        columns: Iterable[object] | None = None,
        title: str = "",
    ) -> None:
        if foreign.package(A):
            if B is not None:
                raise ValueError("A is a whole game, with both sides' payoffs, so leave out B")
            whole = foreign.parts(A)
            A, B, title = whole.A, whole.B, title or whole.title
            rows = whole.rows if rows is None else rows
            columns = whole.columns if columns is None else columns
        a, labelled = tables.payoffs(A, "A"), hasattr(A, "columns")
        if labelled:
            B = tables.aligned(B, tuple(map(str, A.index)), tuple(map(str, A.columns)), "B")
        b, zero_sum = read_only(-a) if B is None else tables.payoffs(B, "B"), True
        if a.shape != b.shape:
            raise ValueError(f"A has shape {a.shape} and B {b.shape}: both must be rows × columns")
        if B is not None:
            rounding = max(tables.precision(A), tables.precision(B))
            zero_sum = (total := tables.constant_sum(a, b, rounding)) is not None
            if total is not None and rounding > tables.ROUNDING:
                b = read_only(total - a)  # Or float64 would see the rounding as a gap.
        rows = A.index if rows is None and labelled else rows
        columns = A.columns if columns is None and labelled else columns
        names = tables.names(rows, len(a), "rows"), tables.names(columns, a.shape[1], "columns")
        self.__attrs_init__(a, b, *names, str(title), zero_sum)

    def __repr__(self) -> str:
        title = f"{self.title!r}, " if self.title else ""
        kind = "zero-sum" if self.zero_sum else "general-sum"
        return f"MatrixGame({title}{self.shape[0]} × {self.shape[1]}, {kind})"

    def __getstate__(self) -> dict[str, object]:
        """A copy keeps the sides' names, and computes the rest again."""
        return asdict(self, recurse=False) | {"side_names": self.side_names}

    def __setstate__(self, state: dict[str, object]) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, value)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.A.shape

    @property
    def zero_sum(self) -> bool:
        """Whether A + B is constant, up to the rounding of the payoffs as they were given."""
        return self._zero_sum

    def definition(self) -> dict[str, object]:
        return {"A": self.A, "B": self.B, "rows": self.rows, "columns": self.columns}

    # The rules

    def opening(self, role: Role) -> np.ndarray:
        return self.admit(role, np.full(self.shape[role], 1 / self.shape[role]))

    def admit(self, role: Role, move: Move) -> np.ndarray:
        """A move is probabilities, in order or by name, or the number or name of a pure action."""
        return self._actions[role].admit(move)

    def utility(self, adversary: Strategy, defender: Strategy) -> float:
        loss = self._expected_loss if self._redefined == "utility" else self.loss
        return -loss(ADVERSARY, adversary, defender)

    def loss(self, role: Role, move: Strategy, opponent: Strategy) -> float:
        if self._redefined == "utility" and (role == ADVERSARY or self.zero_sum):
            return Game.loss(self, role, move, opponent)
        return self._expected_loss(role, move, opponent)

    def gradient(self, role: Role, move: Move, opponent: Strategy) -> np.ndarray:
        """The loss of each of `role`'s actions: -Ay for the adversary, -xB for the defender."""
        return self._losses(role, opponent) + (0 if self._redefined else self._relative[0][role])

    def best_response(self, role: Role, opponent: Strategy) -> np.ndarray:
        """The first of the best pure actions."""
        return self._actions[role].best(self._losses(role, opponent))

    def space(self, role: Role) -> Simplex:
        return _SIMPLEX

    def actions(self, role: Role) -> tuple[str, ...]:
        return self._actions[role].names

    def _offers(self, role: Role, name: str) -> bool:
        from_pure_actions = name in ("solve", "gradient") and not overrides(self, MatrixGame, name)
        return self._bilinear if from_pure_actions else hasattr(self, name)

    # Solving

    def payoff_tables(self) -> tuple[np.ndarray, np.ndarray]:
        """`A` and `B`, or the payoffs of the pure actions if a subclass has changed them."""
        if not self._bilinear:
            raise Unsupported(
                f"solving or writing a game needs payoffs that are linear in each side's "
                f"probabilities, and the {self._redefined} of {type(self).__name__} is not: "
                "write it as a Game"
            )
        return self._table(ADVERSARY), self._table(DEFENDER)

    def solve(self) -> Equilibrium:
        """One Nash equilibrium: by linear programming if zero-sum, and else by Lemke-Howson."""
        A, B = self.payoff_tables()
        memory.require(250 * A.size, f"solving {self!r}", "play the game, or use DoubleOracle")
        x, y = map(self.admit, Role, minimax(A) if self.zero_sum else nash(A, B))
        gap, allowed = self.gap(x, y), TOLERANCE * self.scale(x, y)
        B = -A if self.zero_sum else B
        converged = gap <= allowed or (not self._redefined and is_equilibrium(A, B, x, y))
        if not converged:
            _warn_of(gap)
        return Equilibrium(x, y, gap, self.utility(x, y), converged)

    def equilibria(self) -> list[Equilibrium]:
        """Every extreme Nash equilibrium, from those with the fewest actions in play.

        In a degenerate game there are others, each of which is a mixture of some of these.
        """
        A, B = self.payoff_tables()
        X, Y = map(read_only, extreme_equilibria(A, -A if self.zero_sum else B))
        if type(self) is not MatrixGame:
            return [
                Equilibrium(x, y, self.gap(x, y), self.utility(x, y))
                for x, y in zip(X, Y, strict=True)
            ]
        # One by one, the gaps would take as long as the search.
        losses = Y @ (A.max(0) - A).T, X @ (B.max(1, keepdims=True) - B)
        first, second = (loss - loss.min(1, keepdims=True) for loss in losses)
        gaps = np.vecdot(X, first) + np.vecdot(Y, second)
        return list(map(Equilibrium, X, Y, gaps.tolist(), np.vecdot(X @ A, Y).tolist()))

    def correlated_equilibrium(
        self, maximise: Any = None, *, coarse: bool = False
    ) -> CorrelatedEquilibrium:
        """The correlated equilibrium with the largest sum of payoffs, by linear programming.

        maximise: (m, n) values whose mean is maximised instead, such as `game.A`.
        coarse: choose among all the coarse correlated equilibria.
        """
        A, B = self.payoff_tables()
        objective = A + B if maximise is None else self._by_cell(maximise, "maximise")
        joint = read_only(best_joint(A, B, objective, coarse))
        gap = self.correlated_gap(joint) if coarse else self.swap_gap(joint)
        if gap > TOLERANCE * np.abs([A[joint > 0], B[joint > 0]]).max():
            _warn_of(gap)
        return CorrelatedEquilibrium(
            joint, gap, (float(np.vdot(joint, A)), float(np.vdot(joint, B)))
        )

    # Measuring

    def gains(self, adversary: Strategy, defender: Strategy) -> tuple[float, float]:
        """What the adversary and the defender would each gain by deviating alone."""
        if self._redefined:
            return Game.gains(self, adversary, defender)
        x, y = self._actions[ADVERSARY].mean(adversary), self._actions[DEFENDER].mean(defender)
        against_y, against_x = map(self._losses, Role, (y, x))
        return float(gain(x, against_y)), float(gain(y, against_x))

    def certifies(self, adversary: Strategy, defender: Strategy) -> bool:
        ours = not (self._redefined or overrides(self, MatrixGame, "gap", "gains"))
        return ours if self.certified is None else self.certified

    def correlated_gap(self, joint: Any) -> float:
        """How far (m, n) probabilities of joint play are from a coarse correlated equilibrium.

        It is the sum of what each side gains, if anything, by leaving them for one fixed action.
        """
        return sum(max(float(gains.sum(0).max()), 0.0) for gains in self._deviations(joint))

    def swap_gap(self, joint: Any) -> float:
        """How far (m, n) probabilities of joint play are from a correlated equilibrium.

        It is the sum of what each side gains by replacing each of its actions with the best one.
        """
        return sum(float(gains.max(1).sum()) for gains in self._deviations(joint))

    def scale(self, adversary: Strategy, defender: Strategy) -> float:
        """The typical distance of a payoff from the median, on the side where that is less.

        Where it is less among the actions in play and the best answers to them, that counts:
        huge penalties for actions that nobody takes must not hide a gap.
        """
        strategies, live = tuple(map(Actions.mean, self._actions, (adversary, defender))), []
        for role in Role:
            answer = self._actions[role].best(self._losses(role, strategies[role.other]))
            live.append(strategies[role] + answer >= IN_PLAY * strategies[role].max())
        return min(self._scale, self._spread(*live) or math.inf)

    def signature(self, role: Role, move: np.ndarray) -> np.ndarray:
        return move

    def ledger(self, keeps_moves: bool, averaged: bool) -> Ledger:
        if self._redefined or overrides(self, MatrixGame, "gap", "gains", "blend"):
            return Game.ledger(self, keeps_moves, averaged)
        floors, inflicted = self._relative
        shortcuts = not overrides(self, MatrixGame, "gradient", "best_response")
        actions = self._actions if shortcuts else None
        return matrix_ledger(self, inflicted, floors, actions, keeps_moves, averaged)

    @cached_property
    def minimax_value(self) -> float:
        """NaN also for a game so large that solving it would outweigh most matches."""
        if not (self.zero_sum and self._bilinear) or self.A.size > tables.MAX_VALUED:
            return math.nan
        value = simplex.values(self._table(ADVERSARY)[None]).item()
        return super().minimax_value if math.isnan(value) else value

    # Playing many at once

    def batch_key(self) -> Hashable:
        plain = type(self) is MatrixGame
        # With one action a move could not be told from a number for each run.
        return (
            (self.rows, self.columns, self._zero_sum) if plain and 1 not in self.A.shape else None
        )

    def stack(self, games: Sequence[MatrixGame], device: str | None) -> MatrixStack:
        return MatrixStack(games, self._actions, device)

    def stack_size(self, device: str | None) -> int:
        return stack_size(self.shape, device)

    # Internals

    @cached_property
    def _redefined(self) -> str | None:
        """The method, if any, by which a subclass gives payoffs that the tables may not hold."""
        return next((m for m in ("loss", "utility") if overrides(self, MatrixGame, m)), None)

    @cached_property
    def _bilinear(self) -> bool:
        """False if a subclass's payoff of mixed moves is seen not to be the mean of pure ones."""
        if not self._redefined:
            return True
        moves = [np.random.default_rng(0).dirichlet(np.ones(size)) for size in self.shape]
        for role, own, other in zip(Role, moves, moves[::-1], strict=True):
            pure, mixed = self._losses(role, other), self.loss(role, own, other)
            noisy = mixed != self.loss(role, own, other)
            if not noisy and abs(own @ pure - mixed) > TOLERANCE * np.abs(pure).max():
                return False
        return True

    @cached_property
    def _actions(self) -> tuple[Actions, Actions]:
        return Actions(self.rows), Actions(self.columns)

    @cached_property
    def _relative(self) -> tuple[tuple[Scalar, Scalar], tuple[Array, Array]]:
        return tables.relative(self.A[None], self.B[None])

    def _expected_loss(self, role: Role, move: Strategy, opponent: Strategy) -> float:
        losses = expected(self._actions[role.other].mean(opponent), self._relative[1][role.other])
        return float(self._actions[role].mean(move) @ (losses + self._relative[0][role]))

    def _losses(self, role: Role, opponent: Strategy) -> np.ndarray:
        """The loss of each action, up to a constant."""
        other = self._actions[role.other].mean(opponent)
        if self._redefined:
            return np.array([self.loss(role, own, other) for own in self._actions[role].vectors])
        return expected(other, self._relative[1][role.other])

    def _deviations(self, joint: Any) -> tuple[np.ndarray, np.ndarray]:
        p = self._by_cell(joint, "joint")
        if p.min() < 0 or abs(p.sum() - 1) > TOLERANCE:
            raise ValueError(f"joint must be probabilities of shape {self.shape} that sum to 1")
        return deviations(p, self._table(ADVERSARY)), deviations(p.T, self._table(DEFENDER).T)

    def _by_cell(self, values: Any, name: str) -> np.ndarray:
        table = tables.payoffs(tables.aligned(values, self.rows, self.columns, name), name)
        if table.shape != self.shape:
            raise ValueError(f"{name} must have the game's shape {self.shape}, not {table.shape}")
        return table

    def _table(self, role: Role) -> np.ndarray:
        """(m, n) payoffs to one side."""
        if not self._redefined:
            return (self.A, self.B)[role]
        table = -np.array([self._losses(role, e) for e in self._actions[role.other].vectors])
        return table.T if role == ADVERSARY else table

    @cached_property
    def _scale(self) -> float:
        return self._spread(*(np.ones(size, bool) for size in self.shape)) or 1.0

    def _spread(self, rows: np.ndarray, columns: np.ndarray) -> float:
        roles = [ADVERSARY] if self.zero_sum else Role
        parts = [self._table(role)[rows].compress(columns, 1) for role in roles]
        sizes = list(map(spread, parts))
        if not self.zero_sum:
            # What only the opponent decides, however large, is no measure of a side's own choice.
            stakes = [np.ptp(parts[role], axis=role) for role in Role]
            sizes += [typical(stake[stake > 0]) for stake in stakes]
        return min(filter(None, sizes), default=0.0)
