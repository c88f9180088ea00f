"""When a search ends."""

from __future__ import annotations

import math
from collections.abc import Callable

from attrs import frozen

from gamekit.solver.certificate import Solution

#: A search has stalled when so many steps leave this share of its gap.
STALL, STALL_SHARE = 200, 0.9
#: A refinement asks for a gap this many times smaller, in at most so many more steps.
FINER, FINER_STEPS = 1e3, 10

Test = Callable[[Solution], bool]


@frozen
class Goal:
    tolerance: float
    max_steps: int
    #: Whether the gap is within the tolerance, or small enough for the caller.
    done: Test
    #: Whether to go on for a few steps beyond the tolerance.
    refine: bool = False


class StallDetector:
    """Tells when a gap has stopped falling."""

    def __init__(self, steps: int) -> None:
        self.gap, self.since = math.inf, steps

    def stalled(self, gap: float, steps: int) -> bool:
        if 0 < gap < STALL_SHARE * self.gap:
            self.gap, self.since = gap, steps
        return steps - self.since >= STALL
