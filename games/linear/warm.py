"""Warm starts for the solver within one match."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from gamekit.schema import stored
from gamekit.solver import Solution

#: Simultaneous best responses come round again after four rounds.
KEPT = 4


@stored("warm starts", "signatures", "solutions")
@frozen(eq=False)
class WarmStarts:
    """Recent solutions, by the signature of the attack that each answered.

    In a cycle the useful start is the nearest earlier round, which is seldom the latest.
    """

    signatures: tuple[np.ndarray, ...] = ()
    solutions: tuple[Solution, ...] = ()

    def nearest(self, signature: np.ndarray) -> Solution | None:
        if not self.solutions:
            return None
        distances = np.linalg.norm(np.stack(self.signatures) - signature, axis=1)
        return self.solutions[int(distances.argmin())]

    def plus(self, signature: np.ndarray, solution: Solution) -> WarmStarts:
        return WarmStarts((signature, *self.signatures)[:KEPT], (solution, *self.solutions)[:KEPT])
