"""The meter of the gap."""

from __future__ import annotations

import copy
from collections.abc import Callable

from attrs import define

from gamekit.measure.history import Histories
from gamekit.measure.meters import Meter, Row
from gamekit.strategies import Profile, Strategy


@define(eq=False)
class Certificate:
    """Gives strategies their gap. A game's own kind does so faster, from what the match knows.

    It may rebind a field as it measures, but never changes what a field holds. So a shallow copy
    can measure without a trace.
    """

    histories: Histories
    #: The game's own measurement of two strategies.
    profile: Callable[[Strategy, Strategy], Profile]

    @property
    def rough(self) -> bool:
        """Whether its gaps may be looser when they are not asked to be `exact`."""
        return False

    def of(self, adversary: Strategy, defender: Strategy, exact: bool) -> Profile:
        return self.profile(adversary, defender)

    def last(self, exact: bool) -> Profile:
        attacks, defences = self.histories
        return self.of(attacks.last, defences.last, exact)

    def average(self, exact: bool) -> Profile:
        attacks, defences = self.histories
        return self.of(attacks.average(), defences.average(), exact)


@define(eq=False)
class BothGaps(Meter):
    """The gap of the last moves beside that of the averages, whichever of them is judged."""

    certificate: Certificate

    def read(self, outcome: Profile, exact: bool) -> Row:
        aside = copy.copy(self.certificate)
        return {"last_gap": aside.last(exact).gap, "average_gap": aside.average(exact).gap}
