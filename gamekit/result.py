"""A finished match, as users hold it."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable
from functools import cached_property
from typing import IO, TYPE_CHECKING

import numpy as np
from attrs import astuple, frozen

from gamekit import replay
from gamekit.abilities import overrides
from gamekit.dynamics.base import Dynamics
from gamekit.game import Game
from gamekit.player import Player
from gamekit.record import Record
from gamekit.strategies import Profile

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@frozen(eq=False, repr=False)
class Result(Record):
    """A finished match: its metrics by round, its strategies and its verdict."""

    @classmethod
    def of(cls, record: Record) -> Result:
        return cls(*astuple(record, recurse=False))

    @cached_property
    def last(self) -> Profile:
        """The final round's moves."""
        return self.outcome if self._judged("last") else self.match.ledger.closing().last()

    @cached_property
    def average(self) -> Profile:
        """The average strategies."""
        return self.outcome if self._judged("average") else self.match.ledger.closing().average()

    @cached_property
    def joint(self) -> np.ndarray:
        """(m, n): how often each pair of actions was played. The match may be played again."""
        return replay.joint_play(self.match)

    @cached_property
    def mean_payoffs(self) -> tuple[float, float]:
        """What the adversary and the defender each earned in a round, on average."""
        return replay.mean_payoffs(self.match)

    def summary(self) -> str:
        """The verdict and the final row, as text."""
        column = self.match.game.side_names.column
        final = {column(name): value for name, value in self.rows[-1].items() if name != "round"}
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
        from gamekit.storage.archive import save

        save(self, path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        import pandas as pd

        heading = html.escape(self.summary().partition("\n")[0])
        rows = pd.DataFrame(self.rows[-5:]).rename(columns=self.match.game.side_names.column)
        latest = rows.to_html(index=False, float_format="{:.4g}".format)
        return f"<p><strong>{heading}</strong></p>{latest}"

    def _judged(self, kind: str) -> bool:
        dynamics = self.match.dynamics
        return dynamics.outcome == kind and not overrides(dynamics, Dynamics, "judge")


def load(
    file: str | os.PathLike | IO[bytes],
    game: Game,
    *,
    adversary: Player | None = None,
    defender: Player | None = None,
    dynamics: Dynamics | None = None,
    classes: Iterable[type] = (),
) -> Result:
    """A saved result, ready for `resume`. Nothing that the file names is imported or run.

    game: the game that was played. Any other is refused.
    adversary, defender, dynamics: needed for plug-ins only. Each must match the saved one.
    classes: attrs classes of moves or state that are neither built in nor defined in the module
        of the game or of a plug-in.
    """
    from gamekit.storage.archive import Saved

    parts = {"adversary": adversary, "defender": defender, "dynamics": dynamics}
    return Result.of(Saved.read(file).restore(game, classes, **parts)[0])
