"""The path of a game in which each side picks a number."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from gamekit.base.sides import UNNAMED, SideNames
from gamekit.measure.trace import Trace
from gamekit.plots.fonts import add_fonts
from gamekit.plots.style import COLOURS, text
from gamekit.strategies import ADVERSARY, DEFENDER, Role


def pair_path(ax: Axes, trace: Trace, *, side_names: Sequence[str] = UNNAMED) -> Axes:
    """The adversary's first coordinate across, and the defender's up, from a ring to a dot."""
    path = np.stack([trace.path(role)[:, 0] for role in Role], 1).astype(float)
    for part in trace.stretches():
        ax.plot(*path[part].T, color=COLOURS[0], linewidth=0.9)
    ax.plot(*path[0], "o", color="black", markerfacecolor="white")
    ax.plot(*path[-1], "o", color="black")
    names = SideNames.of(side_names)
    ax.set(xlabel=text(names[ADVERSARY]), ylabel=text(names[DEFENDER]))
    ax.ticklabel_format(scilimits=(-3, 4))
    ax.grid(alpha=0.25)
    add_fonts(ax)
    return ax
