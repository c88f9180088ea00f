"""The protocol of a match, and its simplest form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Protocol

from attrs import frozen

from gamekit.dynamics.feedback import Feedback
from gamekit.game import Game
from gamekit.measure.ledger import Ledger
from gamekit.player import Player
from gamekit.strategies import ADVERSARY, DEFENDER, Move, Profile, Role, Strategy
from gamekit.view import View

#: A round is a sequence of turns. The roles in one turn move without seeing each other, and
#: a role that has no turn stands by its last move.
Turns = tuple[tuple[Role, ...], ...]

#: The turns, by the side that moves second.
ORDERS: dict[str | None, Turns] = {
    None: ((ADVERSARY, DEFENDER),),
    "defender": ((ADVERSARY,), (DEFENDER,)),
    "adversary": ((DEFENDER,), (ADVERSARY,)),
}


class Scheduler(Protocol):
    """The steps of a match, from which a dynamics makes its round."""

    ledger: Ledger
    players: tuple[Player, Player]

    def take_turns(self, round: int, weight: float) -> None:
        """Play and record the round by the dynamics' `turns`."""

    def view(self, role: Role, round: int) -> View:
        """What `role` would know with full feedback."""

    def ask(self, view: View) -> Move:
        """The player's answer to what its feedback leaves of this view, checked by the game."""

    def move(self, view: View) -> Move:
        """The player's opening if that is still to be played, and otherwise its answer."""

    def reveal(self, role: Role, move: Move, weight: float) -> None:
        """Let a move count in the feedback from now on."""

    def enter(self, moves: Sequence[Move], weight: float) -> None:
        """Enter both sides' moves in the ledger. With no weight they only become the latest."""


class Dynamics:
    """The protocol of a match. As it stands: the adversary moves first, each side sees the
    other's latest move, and the last moves are the outcome. Subclasses override what differs.
    """

    #: Which strategies are measured and judged: "last", "average", or a name for what a
    #: subclass's `judge` returns.
    outcome: str = "last"
    #: Whether it also works on moves with a leading axis of runs. It is not inherited.
    batched: ClassVar[bool] = False

    @property
    def shows(self) -> str:
        """What `show` gives of the opponent: its "last" move, its "mean" or its "mixture"."""
        return "last"

    @property
    def keeps_moves(self) -> bool:
        """Whether the ledger must keep every move, and not only the last and the mean."""
        return self.shows == "mixture"

    def check(self, game: Game) -> None:
        """Raise Unsupported if this game cannot be played so."""

    def make_feedback(self) -> Feedback | None:
        """What limits the players' sight of what `show` gives, if anything does."""
        return None

    def play(self, match: Scheduler, round: int, weight: float) -> None:
        """Play one round. Override this only for a round that `turns` cannot describe."""
        match.take_turns(round, weight)

    def turns(self, round: int) -> Turns:
        return ORDERS["defender"]

    def weight(self, round: int) -> float:
        """How much this round counts in averages and regrets."""
        return 1.0

    def show(self, ledger: Ledger, role: Role) -> Strategy:
        """What `role` is shown of its opponent."""
        history, kind = ledger.histories[role.other], self.shows
        if kind == "mixture":
            return history.mixture()
        return history.mean if kind == "mean" else history.last

    def update(self, ledger: Ledger) -> None:
        """Called after each round. What must carry over to the next goes in `ledger.notes`."""

    def judge(self, ledger: Ledger) -> Profile:
        """The outcome so far: the strategies whose gap decides the verdict."""
        return ledger.average() if self.outcome == "average" else ledger.last()


@frozen
class AlternatingBestResponse(Dynamics):
    """The adversary moves, then the defender, each against the other's latest move.

    With best responders this is adversarial training (Balcan et al., section 3.2).
    """

    batched = True
