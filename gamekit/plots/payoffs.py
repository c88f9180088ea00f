"""Tables of payoffs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gamekit.base.sides import UNNAMED, SideNames
from gamekit.plots.fonts import add_fonts
from gamekit.plots.style import text

#: Up to this many rows and columns, each cell shows its number.
NUMBERED = 16


def heat_map(
    ax: Axes, payoffs: pd.DataFrame, name: str = "utility", side_names: Sequence[str] = UNNAMED
) -> Axes:
    """The adversary's strategies down the side, and the defender's along the bottom."""
    values = payoffs.to_numpy(float)
    image = ax.imshow(values, cmap="viridis", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=text(name))
    rows, columns = ([text(entry) for entry in side] for side in payoffs.axes)
    ax.set_yticks(range(len(rows)), rows, fontsize="small")
    ax.set_xticks(range(len(columns)), columns, fontsize="small", rotation=40, ha="right")
    down, across = map(text, SideNames.of(side_names))
    ax.set(ylabel=down, xlabel=across)
    if max(values.shape) <= NUMBERED:
        for (i, j), value in np.ndenumerate(values):
            colour = "black" if value > values.min() + 0.6 * np.ptp(values) else "white"
            ax.text(j, i, f"{value:.3g}", ha="center", va="center", color=colour, fontsize=8)
    add_fonts(ax)
    return ax
