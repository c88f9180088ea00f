"""Projected steepest ascent: what a game offers a gradient attack, and the climb itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from games.budget import Budget


class Ascent(Protocol):
    """A height for each row, as a function of that row's move v in units of the budget.

    One whose legal moves are not a whole ball may add `direction(rows, v)`, a step of unit length
    to take in place of the steepest. One that is `straight`, a plane within a box, takes all its
    steps as one, since they end at the same point. One that is `adaptive` chooses each row's steps
    in `settle(rows, v, steps)`, unless their length is given. One that draws random numbers has a
    context `seeded(rng)`. One whose gradient may be of no use has `improve(v, rng, steps)`, which
    goes on without it.
    """

    @property
    def budget(self) -> Budget: ...

    def default_step(self, steps: int) -> float | Sequence[float]:
        """The length of every step, or of each, in units of the budget."""

    def empty(self) -> Tensor:
        """(n, d) room for the attack."""

    def batches(self) -> Iterator[slice]:
        """The rows that climb together."""

    def confine(self, rows: slice, v: Tensor) -> Tensor:
        """A legal point near v. It may overwrite v."""

    def gradient(self, rows: slice, v: Tensor) -> Tensor:
        """(rows or 1, d): the way up."""

    def height(self, rows: slice, v: Tensor) -> Tensor:
        """(rows,)."""

    def move(self, v: Tensor) -> Any:
        """The attack as a move of the game. It may overwrite v."""


def climb(
    ascent: Ascent,
    rng: np.random.Generator,
    steps: int,
    *,
    step: float | None = None,
    random_start: bool = True,
    restarts: int = 1,
) -> Any:
    """The move that PGD finds, and then a search wherever the gradient is of no use."""
    with getattr(ascent, "seeded", nullcontext)(rng):
        v = pgd(ascent, rng, steps, step=step, random_start=random_start, restarts=restarts)
        if hasattr(ascent, "improve"):
            v = ascent.improve(v, rng, steps * restarts)
    return ascent.move(v)


def pgd(
    ascent: Ascent,
    rng: np.random.Generator,
    steps: int,
    *,
    step: float | None = None,
    random_start: bool = True,
    restarts: int = 1,
) -> Tensor:
    """(n, d): each row's v at the highest end of its `restarts` climbs."""
    norm = ascent.budget.norm
    lengths = np.broadcast_to(step or ascent.default_step(steps), steps).tolist()
    if getattr(ascent, "straight", False):
        lengths = [sum(lengths)]

    direction = getattr(
        ascent, "direction", lambda rows, v: norm.maximiser(ascent.gradient(rows, v))
    )

    def once(rows: slice, v: Tensor) -> Tensor:
        v = ascent.confine(rows, norm.fill(v, rng) if random_start else v.zero_())
        if step is None and getattr(ascent, "adaptive", False):
            return ascent.settle(rows, v, steps)  # type: ignore[attr-defined]
        for length in lengths:
            v = ascent.confine(rows, v.add_(direction(rows, v), alpha=length))
        return v

    attack = ascent.empty()
    for rows in ascent.batches():
        best = once(rows, attack[rows])
        for _ in range(1, restarts):
            other = once(rows, torch.empty_like(best))
            higher = ascent.height(rows, other) > ascent.height(rows, best)
            best = torch.where(higher[:, None], other, best)
        attack[rows] = best
    return attack
