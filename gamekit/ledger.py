"""The books of one match: what was played, and what it measures."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from attrs import Factory, define, field

from gamekit.strategies import ADVERSARY, DEFENDER, Mixture, Move, Profile, Role
from gamekit.view import View

if TYPE_CHECKING:
    from gamekit.game import Game

G = TypeVar("G", bound="Game")


@define(eq=False)
class History:
    """One side's moves so far. Before round one, `last` and `mean` are the opening move."""

    last: Move = None
    previous: Move = None
    mean: Move = None
    total: float = 0.0
    moves: list[Move] = Factory(list)
    weights: list[float] = Factory(list)

    def enter(self, move: Move, weight: float, keep: bool) -> None:
        """Add a move to all but the mean."""
        self.total += weight
        self.previous, self.last = self.last, move
        if keep:
            self.moves.append(move)
            self.weights.append(weight)

    def mixture(self) -> Move | Mixture:
        """Every move played, for a ledger that keeps them."""
        return Mixture(self.moves, self.weights) if self.moves else self.last


@define(eq=False)
class Ledger(Generic[G]):
    """Measures a match from outside, so that no player marks its own work.

    Its size does not grow with the rounds unless `keep_moves` is set. Measuring may rebind a
    field, but never changes what a field holds: a shallow copy can be measured without trace.
    """

    game: G = field(repr=False)
    keep_moves: bool = False
    histories: tuple[History, History] = Factory(lambda: (History(), History()))
    #: Whatever the dynamics carries from round to round.
    notes: dict[str, Any] = Factory(dict)

    @property
    def rough(self) -> bool:
        """Whether `closing()` measures more exactly than this ledger does."""
        return False

    def closing(self) -> Ledger[G]:
        """The copy by which the end of a match is measured, so that resuming shows no trace."""
        return copy.copy(self)

    def afford(self, rounds: int) -> None:
        """Raise if this many rounds, of moves like the latest, would not fit in memory."""

    def open(self, role: Role, move: Move) -> None:
        """Enter an opening move, which no average counts."""
        history = self.histories[role]
        history.last = history.mean = move

    def view(
        self, role: Role, shown: Move | Mixture, round: int, rng: np.random.Generator, state: dict
    ) -> View:
        """What `role` moves by. A subclass can let it answer from figures already in the books."""
        return View(self.game, role, shown, self.histories[role].last, round, rng, state)

    def record(self, role: Role, move: Move, weight: float) -> None:
        """Enter a move as it is played."""
        history = self.histories[role]
        first = history.total == 0
        history.enter(move, weight, self.keep_moves)
        share = weight / history.total
        history.mean = move if first else self.game.blend(role, history.mean, move, share)

    def settle(self, weight: float) -> None:
        """Close a round in which both sides have moved."""

    def certify(self, adversary: Move | Mixture, defender: Move | Mixture) -> Profile:
        """Any pair of strategies, with its gap."""
        return Profile(adversary, defender, self.game.gap(adversary, defender))

    def last(self) -> Profile:
        """The latest moves."""
        return self.certify(*(history.last for history in self.histories))

    def average(self) -> Profile:
        """The average strategies: mixtures where the moves are kept, else mean moves."""
        return self.certify(*(h.mixture() if self.keep_moves else h.mean for h in self.histories))

    def measure(self, outcome: Profile) -> dict[str, float]:
        """This round's row: the utility of its moves, and what describes the outcome."""
        adversary, defender = self.histories[ADVERSARY].last, self.histories[DEFENDER].last
        return {
            "utility": self.game.utility(adversary, defender),
            "gap": outcome.gap,
            **self.game.metrics(outcome.adversary, outcome.defender),
        }
