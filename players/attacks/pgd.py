"""Projected gradient attacks."""

from __future__ import annotations

from attrs import field, frozen

from gamekit import Adversary, View
from gamekit.strategies import Move
from gamekit.validate import count, flag, positive, rule
from games.ascent import Ascent, climb


@frozen
class PGD(Adversary):
    """Projected steepest ascent on each row's negative margin (Madry et al.).

    steps: ascent steps in each round.
    random_start: start uniformly in the ball, and not at δ = 0.
    step: the length of a step in the budget's norm. By default the game chooses.
    restarts: how many times to climb. Each row keeps its worst case.
    """

    steps: int = field(default=10, validator=rule(count))
    random_start: bool = field(default=True, validator=rule(flag))
    step: float | None = field(default=None, validator=rule(positive, optional=True))
    restarts: int = field(default=1, validator=rule(count))

    needs = ("ascent",)

    def move(self, view: View) -> Move:
        ascent: Ascent = view.game.ascent(view.opponent)
        widest = float(ascent.budget.eps.max())
        return climb(
            ascent,
            view.rng,
            self.steps,
            step=self.step / widest if self.step and widest else None,
            random_start=self.random_start,
            restarts=self.restarts,
        )
