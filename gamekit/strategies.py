"""Roles, and the ways in which moves combine into strategies."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from attrs import define, field, frozen

from gamekit.base.schema import stored

#: Each game says what its moves are, and players may hand in any form that it admits. Nobody
#: changes a move once it is played.
Move: TypeAlias = Any
#: A move, or a `Mixture` of moves.
Strategy: TypeAlias = Move


class PerRun(tuple):
    """A move for each run of a batch."""


class Role(IntEnum):
    """A side of the game. It indexes any (adversary, defender) pair."""

    ADVERSARY = 0
    DEFENDER = 1

    @cached_property
    def other(self) -> Role:
        return DEFENDER if self == ADVERSARY else ADVERSARY

    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


ADVERSARY, DEFENDER = Role


#: Losses that differ by this share of their size differ only by rounding.
TIE = 1e-12


def least(losses: np.ndarray) -> np.ndarray:
    """The positions of the least losses, counting as ties those that differ only by rounding."""
    lowest = losses.min()
    return np.flatnonzero(losses <= lowest + TIE * max(abs(lowest), np.median(np.abs(losses))))


def _shares(weights: Iterable[float]) -> np.ndarray:
    shares = np.array(weights, dtype=float)
    if not (np.isfinite(shares).all() and (shares >= 0).all() and shares.sum() > 0):
        raise ValueError("a mixture's weights must be finite, non-negative and not all zero")
    return shares / shares.sum()


@stored("mixture", "moves", "weights")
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


def support(strategy: Strategy) -> Iterable[tuple[Move, float]]:
    """The moves of a mixture, or a lone move, each with its chance."""
    return strategy if isinstance(strategy, Mixture) else [(strategy, 1.0)]


@stored("profile", "adversary", "defender", "gap", "gains", "worst_case_loss")
@define(eq=False)  # Not frozen, which would take a tenth of a round of fictitious play.
class Profile:
    """A strategy for each side, and how far the pair is from an equilibrium."""

    adversary: Strategy
    defender: Strategy
    gap: float
    #: What the adversary and the defender would each gain by deviating, if that was measured.
    gains: tuple[float, float] | None = field(default=None, kw_only=True, repr=False)
    #: In a zero-sum game, the most that the defender's strategy can lose.
    worst_case_loss: float | None = field(default=None, kw_only=True, repr=False)


@stored("equilibrium", "value", "converged")
@frozen(eq=False)
class Equilibrium(Profile):
    """What `solve()` returns. The game's value lies within `gap` of `value`."""

    value: float
    converged: bool = True
