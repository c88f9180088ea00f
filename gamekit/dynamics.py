"""Who moves when, who sees what, and which strategies count as the outcome."""

from __future__ import annotations

from attrs import field, frozen

from gamekit.game import Game
from gamekit.ledger import Ledger
from gamekit.strategies import ADVERSARY, DEFENDER, Mixture, Move, Profile, Role
from gamekit.validate import non_negative, one_of, rule

#: A round is a sequence of turns. The roles in one turn move without seeing each other, and
#: a role that has no turn stands by its last move.
Turns = tuple[tuple[Role, ...], ...]

#: Up to this, round ** recency fits a float in the longest match.
MAX_RECENCY = 30

_ORDERS: dict[str | None, Turns] = {
    None: ((ADVERSARY, DEFENDER),),
    "defender": ((ADVERSARY,), (DEFENDER,)),
    "adversary": ((DEFENDER,), (ADVERSARY,)),
}
_second = rule(one_of, *_ORDERS)
_outcome = rule(one_of, "last", "average")


class Dynamics:
    """The protocol of a match. As it stands: the adversary moves first, each side sees the
    other's latest move, and the last moves are the outcome. Subclasses override what differs.
    """

    #: Which strategies are measured and judged: "last", "average", or a name for what a
    #: subclass's `judge` returns.
    outcome: str = "last"

    @property
    def keeps_moves(self) -> bool:
        """Whether the ledger must keep every move, and not only the last and the mean."""
        return False

    def check(self, game: Game) -> None:
        """Raise Unsupported if this game cannot be played so."""

    def turns(self, round: int) -> Turns:
        return _ORDERS["defender"]

    def weight(self, round: int) -> float:
        """How much this round counts in averages and regrets."""
        return 1.0

    def show(self, ledger: Ledger, role: Role) -> Move | Mixture:
        """What `role` is shown of its opponent."""
        return ledger.histories[role.other].last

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


@frozen(kw_only=True)
class _Averaged(Dynamics):
    second: str | None = field(default=None, validator=_second)
    outcome: str = field(default="average", validator=_outcome)
    recency: float = field(default=0.0, validator=rule(non_negative))

    def __attrs_post_init__(self) -> None:
        if self.recency > MAX_RECENCY:
            raise ValueError(f"recency is {self.recency}; the limit is {MAX_RECENCY}")

    def turns(self, round: int) -> Turns:
        return _ORDERS[self.second]

    def weight(self, round: int) -> float:
        return float(round) ** self.recency


@frozen
class FictitiousPlay(_Averaged):
    """Each side answers the other's whole history.

    belief: "mean" shows the average move, in constant time per round. "mixture" shows every move
        played, which differs where the loss is not linear in the opponent's move.
    second: the side that also sees the current round's move; None for simultaneous play.
    outcome: "average" or "last", the strategies that are measured and judged.
    recency: round t counts t ** recency in the averages.
    """

    belief: str = field(default="mean", validator=rule(one_of, "mean", "mixture"))
    second: str | None = field(default="defender", validator=_second, kw_only=True)

    @property
    def keeps_moves(self) -> bool:
        return self.belief == "mixture"

    def show(self, ledger: Ledger, role: Role) -> Move | Mixture:
        history = ledger.histories[role.other]
        return history.mixture() if self.keeps_moves else history.mean


@frozen
class NoRegret(_Averaged):
    """Both sides move at once, each learning from the loss that it has just met.

    second: "adversary" or "defender" lets that side see the current round's move first.
    outcome: "average" or "last", the strategies that are measured and judged.
    recency: round t counts t ** recency in the averages and regrets.
    """
