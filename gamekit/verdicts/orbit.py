"""What a match remembers of its moves, so that cycles of any length can be seen."""

from __future__ import annotations

from collections import deque
from typing import TypeAlias

import numpy as np
from attrs import Factory, define

from gamekit.base.schema import stored

#: The adversary's and the defender's `Game.signature`.
Signatures: TypeAlias = tuple[np.ndarray, np.ndarray]

#: Every one of this many latest rounds is kept.
WINDOW = 256
#: Of earlier rounds, at most every so-manyth is kept.
STRIDE = 8
#: An earlier round stands for about this share of its distance from the start or from the end.
RESOLUTION = 1 / 16


@stored("orbit", "latest", "earlier")
@define(eq=False)
class Orbit:
    """Its size grows with the logarithm of the rounds."""

    latest: deque[Signatures] = Factory(lambda: deque(maxlen=WINDOW))
    #: By round. They are densest at both ends, because periods may grow as play goes on.
    earlier: dict[int, Signatures] = Factory(dict)

    def add(self, round: int, signatures: Signatures) -> None:
        self.latest.append(signatures)
        if not round % STRIDE:
            self.earlier[round] = signatures
            if not round % WINDOW:
                self.earlier = {t: s for t, s in self.earlier.items() if _kept(t, round)}

    def rounds(self, played: int) -> np.ndarray:
        """(k,): the rounds that are kept, in order."""
        first = played - len(self.latest) + 1
        return np.array([*(t for t in self.earlier if t < first), *range(first, played + 1)])

    def samples(self, played: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """(k,) rounds, and each side's (k, size) signatures in them."""
        rounds = self.rounds(played)
        old = list(self.earlier.values())[: len(rounds) - len(self.latest)]
        sides = zip(*old, *self.latest, strict=True)
        return rounds, [np.array(side).reshape(len(rounds), -1) for side in sides]


def _kept(t: int, now: int) -> bool:
    spacing = int(RESOLUTION * min(t, now - t))
    return spacing == 0 or t % (1 << spacing.bit_length() - 1) == 0
