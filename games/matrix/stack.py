"""Matrix games of one shape as one game, whose moves are (runs, m) and (runs, n)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Protocol, cast

import numpy as np

from gamekit.base import arrays
from gamekit.base.arrays import Array, Scalar
from gamekit.batch.abilities import Stack
from gamekit.equilibria import simplex
from gamekit.measure.ledger import Ledger
from gamekit.spaces import Simplex
from gamekit.strategies import ADVERSARY, DEFENDER, Move, PerRun, Role, Strategy, support
from games.matrix import tables
from games.matrix.meters import gain, matrix_ledger
from games.matrix.moves import SLACK, UNDERSHOOT, Actions, read_only

#: With no more actions than this, NumPy's inner loops are quicker along the runs.
FEW_ACTIONS = 24
#: The entries of a stack's moves. Fewer cost more calls, and far more would leave the cache.
MOVE_ENTRIES = 64_000
#: The most payoffs in a stack, on the CPU and on a card.
PAYOFFS = {"cpu": 2**21, "cuda": 2**26}


class Single(Protocol):
    """A matrix game, as far as a stack reads it."""

    A: np.ndarray
    B: np.ndarray

    @property
    def zero_sum(self) -> bool: ...

    @property
    def minimax_value(self) -> float: ...

    def scale(self, adversary: Strategy, defender: Strategy) -> float: ...


def stack_size(shape: tuple[int, ...], device: str | None) -> int:
    most = PAYOFFS[device or "cpu"] // (shape[0] * shape[1])
    return max(1, most if device == "cuda" else min(most, MOVE_ENTRIES // max(shape)))


class MatrixStack(Stack):
    def __init__(
        self, games: Sequence[Single], actions: tuple[Actions, Actions], device: str | None
    ) -> None:
        self._games, self._actions, self._device = games, actions, device
        # Runs that differ only in their players share one table, which makes a product of matrices.
        self._distinct = games[:1] if len(set(map(id, games))) == 1 else games
        self._A = np.array([game.A for game in self._distinct])
        self._floors, self._inflicted = tables.relative(
            self._A, np.array([game.B for game in self._distinct]), self._placed
        )

    @property
    def zero_sum(self) -> bool:
        return self._games[0].zero_sum

    def opening(self, role: Role) -> Array:
        size = len(self.actions(role))
        return self.admit(role, np.full(size, 1 / size))

    def admit(self, role: Role, move: Move) -> Array:
        """A move for each run, as probabilities or as actions' numbers, or one move for all."""
        actions, runs = self._actions[role], len(self._games)
        if isinstance(move, PerRun):
            return self._placed(np.array([actions.admit(one) for one in move]))
        if getattr(move, "shape", ()) != (runs, *actions.shape):
            if np.shape(move) in ((runs,), (runs, 1)) and "int" in str(getattr(move, "dtype", "")):
                return self.admit(role, PerRun(arrays.on_host(move).ravel()))
            return self._placed(np.tile(actions.admit(move), (runs, 1)))
        x = self._placed(move) if isinstance(move, np.ndarray) and self._device == "cuda" else move
        least, total = x.min(), cast(Array, arrays.total(x))
        if not (least >= -UNDERSHOOT and abs(total - 1).max() <= SLACK):
            self.admit(role, PerRun(arrays.on_host(x)))  # It names the cause.
        return read_only((arrays.nonnegative(x) if least < 0 else x) / total)

    def utility(self, adversary: Strategy, defender: Strategy) -> Scalar:  # type: ignore[override]
        return -self.loss(ADVERSARY, adversary, defender)

    def loss(self, role: Role, move: Strategy, opponent: Strategy) -> Scalar:  # type: ignore[override]
        return arrays.dot(self._mean(role, move), self.gradient(role, move, opponent))

    def gradient(self, role: Role, move: Move, opponent: Strategy) -> Array:
        return self._losses(role, opponent) + self._floors[role]

    def best_response(self, role: Role, opponent: Strategy) -> Array:
        return arrays.one_hot_min(self._losses(role, opponent))

    def space(self, role: Role) -> Simplex:
        return Simplex()

    def actions(self, role: Role) -> tuple[str, ...]:
        return self._actions[role].names

    def gains(self, adversary: Strategy, defender: Strategy) -> tuple[Scalar, Scalar]:  # type: ignore[override]
        x, y = self._mean(ADVERSARY, adversary), self._mean(DEFENDER, defender)
        return gain(x, self._losses(ADVERSARY, y)), gain(y, self._losses(DEFENDER, x))

    def scale(self, adversary: Array, defender: Array) -> Scalar:  # type: ignore[override]
        runs = zip(self._games, arrays.on_host(adversary), arrays.on_host(defender), strict=True)
        return self._placed(np.array([[game.scale(x, y)] for game, x, y in runs]))

    def signature(self, role: Role, move: Array) -> Array:
        return move

    def vector(self, move: Array) -> Array:
        return move

    def ledger(self, keeps_moves: bool, averaged: bool) -> Ledger:
        return matrix_ledger(
            self, self._inflicted, self._floors, self._actions, keeps_moves, averaged
        )

    def minimax_values(self) -> np.ndarray:
        small = self._A[0].size <= tables.MAX_VALUED
        found = simplex.values(self._A) if small else np.full(len(self._A), np.nan)
        for failed in np.flatnonzero(np.isnan(found)).tolist():
            found[failed] = self._distinct[failed].minimax_value
        return np.broadcast_to(found, len(self._games))

    def _mean(self, role: Role, strategy: Strategy) -> Array:
        parts = [share * self.admit(role, move) for move, share in support(strategy)]
        return sum(parts[1:], parts[0])

    def _losses(self, role: Role, opponent: Strategy) -> Array:
        return arrays.product(self._mean(role.other, opponent), self._inflicted[role.other])

    @cached_property
    def _order(self) -> Literal["C", "F"]:
        return "F" if max(len(actions.names) for actions in self._actions) <= FEW_ACTIONS else "C"

    def _placed(self, values: np.ndarray) -> Array:
        if self._device != "cuda":
            return read_only(np.array(values, order=self._order))
        import torch

        from games.compute.devices import choose_device

        return cast(Array, torch.tensor(values, device=choose_device("cuda")))
