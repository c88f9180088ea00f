"""What a match leaves behind."""

from __future__ import annotations

import html
from functools import cached_property
from typing import TYPE_CHECKING

from attrs import frozen

from gamekit.match import Match
from gamekit.strategies import Profile
from gamekit.verdict import Verdict

if TYPE_CHECKING:
    import os

    import pandas as pd
    from matplotlib.figure import Figure


@frozen(eq=False, repr=False)
class Result:
    """A finished match: its metrics by round, its strategies and its verdict."""

    match: Match
    rows: list[dict[str, float]]
    measure_every: int
    #: The strategies that the dynamics is judged by: the last moves, or the averages.
    outcome: Profile
    verdict: Verdict

    @property
    def rounds(self) -> int:
        return self.match.played

    @cached_property
    def last(self) -> Profile:
        """The final round's moves."""
        if self.match.dynamics.outcome == "last":
            return self.outcome
        return self.match.ledger.closing().last()

    @cached_property
    def average(self) -> Profile:
        """The average strategies."""
        if self.match.dynamics.outcome == "average":
            return self.outcome
        return self.match.ledger.closing().average()

    @property
    def title(self) -> str:
        adversary, defender = (type(player).__name__ for player in self.match.players)
        return f"{adversary} v {defender}, {type(self.match.dynamics).__name__}"

    def to_frame(self) -> pd.DataFrame:
        """A row for each measured round."""
        import pandas as pd

        return pd.DataFrame(self.rows)

    def summary(self) -> str:
        """The verdict and the final row, as text."""
        final = {name: value for name, value in self.rows[-1].items() if name != "round"}
        width = max(map(len, final))
        return "\n".join(
            [
                f"{self.title}, {self.rounds} round{'s' * (self.rounds != 1)}: {self.verdict}",
                *(f"  {name:<{width}}  {value:.6g}" for name, value in final.items()),
            ]
        )

    def plot(self) -> Figure:
        """A figure of the metrics by round."""
        from gamekit.plots import overview

        return overview(self)

    def save(self, path: str | os.PathLike) -> None:
        """Write the run to a file, for `gamekit.load`."""
        from gamekit.storage import save

        save(self, path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        import pandas as pd

        heading = html.escape(self.summary().partition("\n")[0])
        latest = pd.DataFrame(self.rows[-5:]).to_html(index=False, float_format="{:.4g}".format)
        return f"<p><strong>{heading}</strong></p>{latest}"
