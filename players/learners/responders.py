"""Players of either side that learn nothing."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import cast

import numpy as np
from attrs import field, frozen

from gamekit.abilities import Finite, Responsive, Solvable
from gamekit.base.validate import one_of, positive, rule
from gamekit.player import Player
from gamekit.strategies import Equilibrium, Move, least
from gamekit.view import View
from players.learners.learner import opening_move, plain


@frozen
class BestResponse(Player):
    """The best answer to what it is shown. Under FictitiousPlay it follows the leader.

    tie: which of several best answers to play. "first" is the game's own choice: the first action
        of a matrix game. "keep" repeats the last move if it is still among the best. Where actions
        are finite, "random" draws one of the best and "uniform" mixes them evenly.
    opening: its move in round one. By default it answers the other side's opening.
    """

    tie: str = field(default="first", validator=rule(one_of, "first", "keep", "random", "uniform"))
    opening: Move = field(default=None, converter=plain, kw_only=True)

    needs = (Responsive,)
    reacts = False

    @property
    def batched(self) -> bool:  # type: ignore[override]
        return self.tie == "first"

    def start(self, view: View) -> Move:
        if self.tie in ("random", "uniform"):
            view.game.require(view.role, repr(self), Finite)
        return opening_move(self.opening, view)

    def move(self, view: View[Responsive]) -> Move:
        if view.round == 1 and self.opening is not None:
            return view.last
        if self.tie == "first":
            return view.best_response()
        if self.tie == "keep":
            moves = view.last, view.best_response()
            return moves[least(np.array([view.loss(move) for move in moves]))[0]]
        losses = cast("View[Finite]", view).gradient(view.last)
        best = least(losses)
        if self.tie == "random":
            best = best[[view.rng.integers(len(best))]]
        return np.bincount(best, minlength=len(losses)) / len(best)


@frozen
class Nash(Player):
    """Plays its side of the game's exact equilibrium, whatever it is shown.

    tolerance: the relative gap to ask of a game whose `solve` takes one.
    """

    tolerance: float | None = field(default=None, validator=rule(positive, optional=True))

    needs = (Solvable,)
    reacts = False

    def start(self, view: View[Solvable]) -> Move:
        solve: Callable[..., Equilibrium] = view.game.solve
        asked = self.tolerance and "tolerance" in inspect.signature(solve).parameters
        equilibrium = solve(tolerance=self.tolerance) if asked else solve()
        return (equilibrium.adversary, equilibrium.defender)[view.role]

    def move(self, view: View) -> Move:
        return view.last


@frozen(eq=False)
class Fixed(Player):
    """Always plays `strategy`."""

    strategy: Move

    reacts, batched = False, True

    def start(self, view: View) -> Move:
        return self.strategy

    def move(self, view: View) -> Move:
        return view.last
