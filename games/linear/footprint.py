"""What the parts of a linear game take in memory at their peak, so that too much is refused."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gamekit import Unsupported
from games.compute import memory
from games.linear.moves import Shift

if TYPE_CHECKING:
    from games.linear.game import LinearGame

#: The bytes that the solver works with for each margin and each weight.
WORKING = 200
#: The most entries that a mixture of attacks may take to hold.
MAX_MIXTURE = 2**28


def require_rows(
    data: Tensor, name: str, dtype: torch.dtype, bounded: bool, device: torch.device
) -> None:
    """The signed rows. Bounds add a middle and a radius for each entry, and a move among them."""
    n, d = data.shape
    held = 100 * len(data.values()) if data.is_sparse else n * d * (dtype.itemsize + 32 * bounded)
    what = f"a game on {name}, of {n:,} rows and {d:,} features,"
    memory.require(held + WORKING * (n + d), what, "use fewer of either", device)


def require_attack_by_row(game: LinearGame) -> None:
    """A match holds six at once, with the previous one and the means. Bounds add float64 copies."""
    n, d = game.shape
    size = n * d * (6 * game.dtype.itemsize + 16 * (game.budget.bounds is not None))
    what = f"an attack on each of {n:,} rows of {d:,} features"
    memory.require(size, what, "use WorstCase, which is exact and needs none", game.device)


def require_mixture(game: LinearGame, count: int, attacks: Any) -> None:
    """A mixture of `count` attacks, each as large as the largest of `attacks`."""
    by_row = game.budget.bounds is not None or any(
        np.ndim(move.u if isinstance(move, Shift) else move) > 1 for move in attacks
    )
    n, d = game.shape
    what = f"a mixture of {count:,} attacks on {n:,} × {d:,} data"
    advice = "play fewer rounds, or use belief='mean'"
    if count * (n * d if by_row else n + d) > MAX_MIXTURE:
        raise Unsupported(f"{what} passes the limit of {MAX_MIXTURE:,} entries: {advice}")
    size = count * (WORKING * n + 24 * (n * d if by_row else d))
    memory.require(size, what, advice, game.device)
