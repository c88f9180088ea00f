"""What an experiment hands to the command line."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import Factory, frozen

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@frozen(eq=False)
class Findings:
    """Tables to write as NAME.csv, of which the first is printed, and figures as NAME.png."""

    summary: str
    tables: dict[str, DataFrame]
    figures: dict[str, Figure]
    #: GIF files, written as NAME.gif.
    animations: dict[str, bytes] = Factory(dict)
