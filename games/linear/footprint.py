"""What the parts of a linear game take in memory at their peak, so that too much is refused."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gamekit import Unsupported
from gamekit.base import memory
from gamekit.strategies import Move
from games.budget import Region
from games.linear.moves import Shift

#: The bytes that the solver works with for each margin and each weight.
WORKING = 200
#: The most entries that a mixture of attacks may take to hold.
MAX_MIXTURE = 2**28
#: More matches than this gain little more from sharing their passes.
AT_ONCE = 64
#: What they may take on a card, which others may be using too.
CARD_BYTES = 2**33


def matches_at_once(shape: tuple[int, int], dtype: torch.dtype, device: torch.device) -> int:
    """Each may be in the midst of a solve or of an attack on each row, which copy the data."""
    free = CARD_BYTES if device.type == "cuda" else memory.free()
    return max(1, min(AT_ONCE, free // (3 * shape[0] * shape[1] * dtype.itemsize)))


def require_rows(
    data: Tensor, name: str, dtype: torch.dtype, bounded: bool, device: torch.device, copy: bool
) -> None:
    """Any copy of the rows. Bounds add a middle, a radius and a move for each entry."""
    n, d = data.shape
    entry = dtype.itemsize * (copy or data.dtype != dtype) + 32 * bounded
    held = n * d * entry if data.layout == torch.strided else 100 * len(data.values())
    what = f"a game on {name}, of {n:,} rows and {d:,} features,"
    memory.require(held + WORKING * (n + d), what, "use fewer of either", device)


def require_attack_by_row(n: int, budget: Region, dtype: torch.dtype) -> None:
    """A round makes an attack and two new means of attacks. Bounds add float64 copies."""
    d = len(budget.eps)
    size = n * d * (3 * dtype.itemsize + 16 * (budget.bounds is not None))
    what = f"an attack on each of {n:,} rows of {d:,} features"
    memory.require(size, what, "use WorstCase, which is exact and needs none", budget.eps.device)


def require_pairs(classes: int, shape: Sequence[int], device: torch.device) -> None:
    """Many classes have a margin for each row and class, and a shift for each pair of classes."""
    size = classes * (WORKING * shape[0] + 32 * classes * shape[1])
    memory.require(size, f"a game of {classes:,} classes", "use fewer classes or features", device)


def require_mixture(
    n: int, budget: Region, count: int, attacks: Sequence[Move], scores: int = 1
) -> None:
    """A mixture of `count` attacks, each as large as the largest of `attacks`.

    A model gives each row so many `scores`.
    """
    by_row = budget.bounds is not None or any(
        np.ndim(move.u if isinstance(move, Shift) else move) == 2 for move in attacks
    )
    d = len(budget.eps)
    what = f"a mixture of {count:,} attacks on {n:,} × {d:,} data"
    advice = "play fewer rounds, or use belief='mean'"
    shifts = n * d if by_row else scores**2 * d
    if count * (shifts if by_row else n * scores + shifts) > MAX_MIXTURE:
        raise Unsupported(f"{what} passes the limit of {MAX_MIXTURE:,} entries: {advice}")
    memory.require(count * (WORKING * n * scores + 24 * shifts), what, advice, budget.eps.device)
