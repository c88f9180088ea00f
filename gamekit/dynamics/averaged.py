"""Dynamics that are judged by their average strategies."""

from __future__ import annotations

from attrs import field, frozen

from gamekit.abilities import overrides
from gamekit.base.errors import Unsupported
from gamekit.base.validate import non_negative, one_of, rule
from gamekit.dynamics.base import ORDERS, Dynamics, Turns
from gamekit.dynamics.feedback import Bandit, Feedback, Noisy, Sampled

#: Up to this, round ** recency fits a float in the longest match.
MAX_RECENCY = 30
#: The standard deviation of noisy feedback, unless another is given.
NOISE = 1.0

_second = rule(one_of, *ORDERS)
outcomes = rule(one_of, "last", "average")


@frozen(kw_only=True)
class Learning(Dynamics):
    """The options that the dynamics for learners share. Both sides move at once."""

    outcome: str = field(default="average", validator=outcomes)
    recency: float = field(default=0.0, validator=rule(non_negative))
    feedback: str = field(
        default="full", validator=rule(one_of, "full", "sampled", "noisy", "bandit")
    )
    noise: float | None = field(default=None, validator=rule(non_negative, optional=True))

    def __attrs_post_init__(self) -> None:
        if self.recency > MAX_RECENCY:
            raise ValueError(f"recency is {self.recency}; the limit is {MAX_RECENCY}")
        if self.noise and self.feedback not in ("noisy", "bandit"):
            raise ValueError(f"noise needs feedback 'noisy' or 'bandit', not {self.feedback!r}")

    def make_feedback(self) -> Feedback | None:
        if self.feedback == "full":
            return None
        if self.feedback == "noisy":
            return Noisy(NOISE if self.noise is None else self.noise)
        if overrides(self, Dynamics, "show"):
            name = type(self).__name__
            raise Unsupported(f"{self.feedback} feedback would bypass the `show` of {name}")
        if self.feedback == "sampled":
            return Sampled(frequencies=self.shows != "last")
        return Bandit(noise=self.noise or 0.0)

    def turns(self, round: int) -> Turns:
        return ORDERS[None]

    def weight(self, round: int) -> float:
        return float(round) ** self.recency


@frozen(kw_only=True)
class _Averaged(Learning):
    second: str | None = field(default=None, validator=_second)

    def turns(self, round: int) -> Turns:
        return ORDERS[self.second]


@frozen
class FictitiousPlay(_Averaged):
    """Each side answers the other's whole history.

    belief: "mean" shows the average move, in constant time per round. "mixture" shows every move
        played, which differs where the loss is not linear in the opponent's move.
    second: the side that also sees the current round's move; None for simultaneous play.
    outcome: "average" or "last", the strategies that are measured and judged.
    recency: round t counts t ** recency in the averages.
    feedback, noise: as for `NoRegret`. "sampled" shows the frequencies of the drawn actions.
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
    feedback: what a player sees. "full": the opponent's move. "sampled": an action drawn from that
        move. "noisy": its own gradient, with noise. "bandit": its own drawn action and payoff.
    noise: the standard deviation of that noise, by default 1, or of noise in a bandit's payoff.
    """

    batched = True
