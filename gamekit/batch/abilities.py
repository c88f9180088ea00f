"""The two ways in which games with one `batch_key` can be played at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, Self, TypeVar

import numpy as np

from gamekit.abilities import Rules
from gamekit.game import Game

T = TypeVar("T")


class Stack(Game):
    """Several games as one, whose moves and measurements have a leading axis of runs."""

    def minimax_values(self) -> np.ndarray:
        """(runs,): each game's `minimax_value`."""
        raise NotImplementedError


class Stackable(Rules, Protocol):
    def stack(self, games: Sequence[Self], device: str | None) -> Stack:
        """These games as one. It takes players and dynamics that are `batched`."""

    def stack_size(self, device: str | None) -> int:
        """How many games like this one are best played in one stack."""


class Sharing(Rules, Protocol):
    def share(self, games: Sequence[Self], jobs: Sequence[Callable[[], T]]) -> list[T]:
        """Do a job on each game, such that the jobs share their passes over the data."""
