"""What a match leaves behind, as storage and figures read it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from attrs import frozen

from gamekit.match import Match
from gamekit.measure.paths import Paths, path
from gamekit.strategies import Profile, Role
from gamekit.verdicts.verdict import Verdict

if TYPE_CHECKING:
    import pandas as pd


@frozen(eq=False, repr=False)
class Record:
    match: Match
    #: The rows as the meters gave them.
    measured: list[dict[str, float]]
    measure_every: int
    #: The strategies that the dynamics is judged by: the last moves, or the averages.
    outcome: Profile
    #: Or how to reach it, which takes longer than a short match and so waits until it is wanted.
    _verdict: Verdict | Callable[[], Verdict]
    paths: Paths | None = None

    @cached_property
    def verdict(self) -> Verdict:
        return self._verdict if isinstance(self._verdict, Verdict) else self._verdict()

    @cached_property
    def rows(self) -> list[dict[str, float]]:
        """The metrics of each measured round.

        `defender_excess` needs the game solved, which can cost more than the match. So it is
        added here, when the rows are first wanted.
        """
        lacking = [
            r for r in self.measured if "worst_case_loss" in r and "defender_excess" not in r
        ]
        if (
            lacking
            and self.verdict.certified
            and not math.isnan(value := self.match.game.minimax_value)
        ):
            for row in lacking:
                row["defender_excess"] = max(row["worst_case_loss"] - value, 0.0)
        return self.measured

    def trajectory(self, side: Role | str, kind: str = "last") -> np.ndarray:
        """(measured rounds, size): one side's "last" moves or its "average", as vectors."""
        return path(self.paths, side, kind)

    @property
    def rounds(self) -> int:
        return self.match.played

    @property
    def title(self) -> str:
        adversary, defender = (type(player).__name__ for player in self.match.players)
        return f"{adversary} v {defender}, {type(self.match.dynamics).__name__}"

    def to_frame(self) -> pd.DataFrame:
        """A row for each measured round."""
        import pandas as pd

        return pd.DataFrame(self.rows)
