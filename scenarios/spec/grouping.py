"""Which runs of a plan can be played at once, and how many of them fit in memory."""

import math
from collections.abc import Hashable
from typing import NamedTuple, cast

import numpy as np
from attrs import Factory, define

from gamekit import ADVERSARY, Game, Role
from gamekit.batch.abilities import Stackable
from gamekit.batch.many import ROW_BYTES, batch_key
from gamekit.batch.stack import Run as Match
from games.datasets import Dataset
from scenarios.spec.builder import Source

#: What the measured rounds of a stack may take, and the games of runs that share their data.
#: They are fixed, so that a scenario is cut into the same batches on every machine.
STACK_BYTES, SHARED_BYTES = 2**27, 2**31
#: More runs than this gain little more from sharing a pass over the data.
MOST_SHARING = 32
#: A recorded entry is in the last and the average strategy, and each is held twice.
ENTRY_BYTES = 32


class Group(NamedTuple):
    """Runs with equal groups can be played at once."""

    number: int
    #: Whether they are played as one match. If not, they share their passes over the data.
    stacked: bool
    #: The most runs in one batch.
    most: int


@define
class Grouping:
    record: bool
    _groups: dict[Hashable, Group] = Factory(dict)

    def of(
        self, match: Match, source: Source, rounds: int, every: int, alike: Hashable
    ) -> Group | None:
        """alike: whatever else the runs of a batch must have in common."""
        if (key := batch_key(match)) is None:
            return None
        # A run's seconds are its share of its batch's, so unlike players stay apart.
        key = key, tuple(map(type, match[:4])), rounds, every, alike
        if key not in self._groups:
            stacked = match.game.offers(ADVERSARY, Stackable)
            most = self._stack(match.game, rounds / every) if stacked else _sharing(source)
            self._groups[key] = Group(len(self._groups), stacked, most)
        return self._groups[key]

    def _stack(self, game: Game, measured: float) -> int:
        entries = sum(game.vector(game.opening(role)).size for role in Role) * self.record
        fit = STACK_BYTES // (math.ceil(measured) * (ROW_BYTES + ENTRY_BYTES * entries))
        return min(fit, cast(Stackable, game).stack_size(None))


def _sharing(source: Source) -> int:
    """Each game that is made of a data set holds its own copy, of up to eight bytes an entry."""
    sets = [source.X, *(source.test or ())[:1]] if isinstance(source, Dataset) else []
    size = sum(8 * math.prod(np.shape(rows)) for rows in sets)
    return min(MOST_SHARING, SHARED_BYTES // max(size, 1))
