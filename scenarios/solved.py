"""The equilibrium as a player, so that it is measured and saved like any other method."""

from __future__ import annotations

import inspect
from typing import Any

from attrs import frozen

from gamekit import Player, View

#: Tight enough for the seven digits of the value that tables show.
TOLERANCE = 1e-8


@frozen
class Solved(Player):
    """Plays its side of `game.solve()`."""

    needs = ("solve",)

    def move(self, view: View) -> Any:
        iterative = "tolerance" in inspect.signature(view.game.solve).parameters
        equilibrium = view.game.solve(**{"tolerance": TOLERANCE} if iterative else {})
        return (equilibrium.adversary, equilibrium.defender)[view.role]
