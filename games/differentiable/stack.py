"""Games that differ only in where they start, as one game whose moves are (runs, d)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gamekit.batch.abilities import Stack
from gamekit.strategies import Move, PerRun, Role
from games.differentiable.rules import SmoothGame


class DifferentiableStack(SmoothGame, Stack):
    def __init__(self, games: Sequence[SmoothGame]) -> None:
        self._first, self.convex_concave = games[0], games[0].convex_concave
        self._spaces, self._payoffs = games[0]._spaces, games[0]._payoffs
        x, y = (np.array([game.opening(role) for game in games]) for role in Role)
        self._openings = x, y

    def admit(self, role: Role, move: Move) -> np.ndarray:
        """A move for each run, or one move for all."""
        shape = self._openings[role].shape
        if isinstance(move, PerRun):
            return np.array([self._first.admit(role, one) for one in move])
        if getattr(move, "shape", ()) != shape:
            return np.broadcast_to(self._first.admit(role, move), shape)
        return self._inside(role, np.asarray(move, dtype=float))

    def minimax_values(self) -> np.ndarray:
        return np.full(len(self._openings[0]), np.nan)
