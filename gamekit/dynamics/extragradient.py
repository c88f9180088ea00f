"""The extragradient method (Korpelevich), and its form with Hedge, mirror-prox (Nemirovski)."""

from __future__ import annotations

from attrs import field, frozen

from gamekit.copying import copied
from gamekit.dynamics.averaged import Learning, outcomes
from gamekit.dynamics.base import Scheduler
from gamekit.strategies import Role


@frozen(kw_only=True)
class Extragradient(Learning):
    """Both sides try a step, and then step from where they were by the gradient that they found.

    With z the moves and F both gradients, a round plays z and looks ahead to w = step(z, F(z)).
    The next plays step(z, F(w)). Averages and regrets are over w, for which the bounds hold.

    outcome: "last" or "average", the strategies that are measured and judged.
    recency, feedback, noise: as for `NoRegret`.
    """

    outcome: str = field(default="last", validator=outcomes)

    batched = True

    def play(self, match: Scheduler, round: int, weight: float) -> None:
        ledger, game = match.ledger, match.ledger.game
        views = [match.view(role, round) for role in Role]
        for view in views if "ahead" in ledger.notes else ():
            ahead = ledger.notes["ahead"]
            view.ahead, view.opponent = ahead[view.role], ahead[view.role.other]
        moves = [match.move(view) for view in views]
        for role in Role:
            match.reveal(role, moves[role], weight)

        # A look-ahead is the move that a player would make next, and it leaves no trace.
        ledger.notes["ahead"] = ahead = []
        for role, view in zip(Role, views, strict=True):
            state = copied(view.state, kept=(game, *match.players))
            trial = ledger.view(role, moves[role.other], None, round + 1, view.rng, state)
            trial.last = moves[role]
            ahead.append(match.ask(trial))
        for role in Role:
            match.reveal(role, ahead[role], weight)

        match.enter(ahead, weight)
        match.enter(moves, 0.0)
        for history, view in zip(ledger.histories, views, strict=True):
            history.previous = view.last if round > 1 else history.last
