"""Roles, and the ways in which moves combine into strategies."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from attrs import field, frozen

#: Each game says what its moves are. Nobody changes a move once it is played.
Move: TypeAlias = Any


class Role(IntEnum):
    """A side of the game. It indexes any (adversary, defender) pair."""

    ADVERSARY = 0
    DEFENDER = 1

    @cached_property
    def other(self) -> Role:
        return DEFENDER if self is ADVERSARY else ADVERSARY

    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


ADVERSARY, DEFENDER = Role


def least(losses: np.ndarray) -> np.ndarray:
    """The positions of the least losses, counting as ties those that differ only by rounding."""
    lowest = losses.min()
    return np.flatnonzero(losses <= lowest + 1e-12 * max(abs(lowest), np.median(np.abs(losses))))


def _shares(weights: Iterable[float]) -> np.ndarray:
    shares = np.array(weights, dtype=float)
    if not (np.isfinite(shares).all() and (shares >= 0).all() and shares.sum() > 0):
        raise ValueError("a mixture's weights must be finite, non-negative and not all zero")
    return shares / shares.sum()


@frozen(eq=False)
class Mixture:
    """A random choice among moves. Weights are scaled to sum to one."""

    moves: tuple[Move, ...] = field(converter=tuple)
    weights: np.ndarray = field(converter=_shares)

    def __attrs_post_init__(self) -> None:
        if self.weights.shape != (len(self.moves),):
            raise ValueError(f"a mixture has {len(self.moves)} moves, {self.weights.size} weights")

    def __iter__(self) -> Iterator[tuple[Move, float]]:
        return zip(self.moves, self.weights.tolist(), strict=True)


@frozen(eq=False)
class Profile:
    """A strategy for each side, and how far the pair is from an equilibrium."""

    adversary: Move
    defender: Move
    gap: float


@frozen(eq=False)
class Equilibrium(Profile):
    """What `solve()` returns. The game's value lies within `gap` of `value`."""

    value: float
    converged: bool = True
