"""What a game offers an attack that moves each row on its own, such as PGD."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Protocol, Self, TypeVar

import numpy as np
from torch import Tensor

from gamekit.strategies import Move, Strategy
from games.abilities import Budgeted, Objective, Trainable
from games.budget import Region

#: Of the unit ball. A step this long crosses it from any start.
DIAMETER = 2.0


class Ascent(Protocol):
    """Each row's objective, which an attack raises by the move x + ε ∘ v. v is (rows, d)."""

    budget: Region
    #: (d,): ε in the dtype of v.
    eps: Tensor
    #: Whether the gradient is the same everywhere.
    linear: bool
    #: Whether each entry of v has an interval of its own, whatever the others are.
    box: bool
    #: The length at which a step along `direction` goes as far as is of any use.
    longest_step: float

    def empty(self) -> Tensor:
        """An uninitialised v."""

    def batches(self) -> Iterator[slice]:
        """The rows to attack together. The next five methods work on one batch."""

    def only(self, index: Tensor | slice) -> Self:
        """The same problem for some of the rows."""

    def objective(self, v: Tensor) -> Tensor:
        """(rows,)."""

    def gradient(self, v: Tensor) -> tuple[Tensor, Tensor]:
        """The objective, and its gradient in x, (rows or 1, d)."""

    def direction(self, v: Tensor) -> Tensor:
        """(rows or 1, d): the steepest step of unit length."""

    def project(self, v: Tensor) -> Tensor:
        """A legal point near v. It may overwrite v."""

    def seeded(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        """A context in which a model's own noise follows `rng`, without advancing it."""

    def move(self, v: Tensor) -> Move:
        """The attack as a move of the game. It may overwrite v."""


A = TypeVar("A", bound=Ascent, contravariant=True)
#: An algorithm that finds each row's v.
Attacker = Callable[[Ascent, np.random.Generator], Tensor]


class Attackable(Budgeted, Protocol):
    def ascent(self, defender: Strategy) -> Ascent:
        """The problem of attacking this model, or mixture of models."""


class Searchable(Protocol[A]):
    """A model's gradient may be masked, so the game can also attack without it."""

    def search(self, ascent: A, v: Tensor, rng: np.random.Generator, steps: int) -> Tensor:
        """v, improved with the effort of so many gradient steps wherever those are of no use."""


class AdversariallyTrainable(Trainable, Protocol):
    """The worst case has no closed form, so training meets a fresh attack on every batch."""

    #: The steps that this attack is meant to take.
    attack_steps: int

    def robust_objective(self, attacker: Attacker | None = None) -> Objective: ...
