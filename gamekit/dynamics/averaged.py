"""Dynamics that are judged by their average strategies."""

from __future__ import annotations

from attrs import field, frozen

from gamekit.base.validate import non_negative, one_of, rule
from gamekit.dynamics.base import ORDERS, Dynamics, Turns

#: Up to this, round ** recency fits a float in the longest match.
MAX_RECENCY = 30

_second = rule(one_of, *ORDERS)
_outcome = rule(one_of, "last", "average")


@frozen(kw_only=True)
class _Averaged(Dynamics):
    second: str | None = field(default=None, validator=_second)
    outcome: str = field(default="average", validator=_outcome)
    recency: float = field(default=0.0, validator=rule(non_negative))

    def __attrs_post_init__(self) -> None:
        if self.recency > MAX_RECENCY:
            raise ValueError(f"recency is {self.recency}; the limit is {MAX_RECENCY}")

    def turns(self, round: int) -> Turns:
        return ORDERS[self.second]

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

    batched = True

    @property
    def shows(self) -> str:
        return self.belief


@frozen
class NoRegret(_Averaged):
    """Both sides move at once, each learning from the loss that it has just met.

    second: "adversary" or "defender" lets that side see the current round's move first.
    outcome: "average" or "last", the strategies that are measured and judged.
    recency: round t counts t ** recency in the averages and regrets.
    """

    batched = True
