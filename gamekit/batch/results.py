"""What `play_many` returns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, overload

import numpy as np
from attrs import frozen

from gamekit.batch.stack import Played
from gamekit.measure.paths import path
from gamekit.result import Result
from gamekit.strategies import Role
from gamekit.verdicts.verdict import Verdict

if TYPE_CHECKING:
    import pandas as pd

#: Where a run is: in a result of its own, or at a place in a stack.
Source = Result | tuple[Played, int]


@frozen(eq=False, repr=False)
class Results(Sequence[Result]):
    """The results of many matches. One that was played in a stack is made each time it is read."""

    _sources: list[Source]

    def __len__(self) -> int:
        return len(self._sources)

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> Results: ...
    def __getitem__(self, index: int | slice) -> Result | Results:
        if isinstance(index, slice):
            return Results(self._sources[index])
        source = self._sources[index]
        return source if isinstance(source, Result) else source[0].result(source[1])

    def column(self, name: str) -> np.ndarray:
        """(runs, measured rounds): one metric. It is NaN for a run that does not measure it."""
        if name not in self.columns:
            raise ValueError(f"there is no column {name!r}, only {', '.join(self.columns)}")
        parts = [_column(holder, places, name) for holder, places in self._stretches]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @property
    def verdicts(self) -> list[Verdict]:
        """Each run's verdict. This is much quicker than making each run's result."""
        return [s.verdict if isinstance(s, Result) else s[0].verdicts[s[1]] for s in self._sources]

    @property
    def columns(self) -> list[str]:
        holders = dict.fromkeys(holder for holder, _ in self._stretches)
        names = (h.rows[-1] if isinstance(h, Result) else h.columns for h in holders)
        return list(dict.fromkeys(name for some in names for name in some))

    def to_frame(self) -> pd.DataFrame:
        """A row for each measured round of each `run`."""
        import pandas as pd

        columns = {name: self.column(name).ravel() for name in self.columns}
        runs = np.repeat(np.arange(len(self)), len(columns["round"]) // len(self))
        return pd.DataFrame({"run": runs, **columns}, copy=False)

    def trajectory(self, side: Role | str, kind: str = "last") -> np.ndarray:
        """(runs, measured rounds, size): one side's "last" moves or its "average", as vectors."""
        paths = [
            s.trajectory(side, kind)
            if isinstance(s, Result)
            else path(s[0].log.paths, side, kind)[s[1]]
            for s in self._sources
        ]
        if len({one.shape for one in paths}) > 1:
            raise ValueError(f"the {side}'s moves differ in size between runs: take results[i]'s")
        return np.array(paths)

    def __repr__(self) -> str:
        return f"Results({len(self):,} runs)"

    @cached_property
    def _stretches(self) -> list[tuple[Result | Played, list[int]]]:
        """Neighbouring runs that are held together, with their places there."""
        pairs = ((s, 0) if isinstance(s, Result) else s for s in self._sources)
        return [(h, [place for _, place in some]) for h, some in groupby(pairs, lambda p: p[0])]


def _column(holder: Result | Played, places: list[int], name: str) -> np.ndarray:
    if isinstance(holder, Result):
        return np.array([[row.get(name, np.nan) for row in holder.rows]])[places]
    if name not in holder.columns:
        return np.full((len(places), holder.columns["round"].shape[1]), np.nan)
    return holder.columns[name][places]
