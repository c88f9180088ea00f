"""Defenders that minimise their loss exactly."""

from __future__ import annotations

from attrs import field, frozen

from gamekit import Defender, View
from gamekit.base.validate import count, positive, rule
from gamekit.solver import MAX_STEPS, TOLERANCE
from gamekit.strategies import Move
from games.abilities import Fittable


@frozen
class ExactSVM(Defender):
    """The best response to what it is shown, to a certified relative gap of `tolerance`.

    It warns if `max_steps` steps are too few.
    """

    tolerance: float = field(default=TOLERANCE, validator=rule(positive))
    max_steps: int = field(default=MAX_STEPS, validator=rule(count))

    needs = (Fittable,)

    def move(self, view: View[Fittable]) -> Move:
        return view.game.fit(
            view.opponent, memory=view.state, tolerance=self.tolerance, max_steps=self.max_steps
        )
