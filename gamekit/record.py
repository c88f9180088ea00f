"""What a match leaves behind, as storage and figures read it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

from gamekit.match import Match
from gamekit.measure.verdict import Verdict
from gamekit.strategies import Profile

if TYPE_CHECKING:
    import pandas as pd


@frozen(eq=False, repr=False)
class Record:
    match: Match
    rows: list[dict[str, float]]
    measure_every: int
    #: The strategies that the dynamics is judged by: the last moves, or the averages.
    outcome: Profile
    verdict: Verdict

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
