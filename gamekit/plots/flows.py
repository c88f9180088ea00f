"""Phase portraits and vector fields."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.spatial import KDTree

from gamekit.base import validate
from gamekit.plots.fonts import add_fonts
from gamekit.plots.runs import Names, Runs, on_plane, require_starts
from gamekit.plots.style import COLOURS, legend_below, text
from gamekit.strategies import Role

#: Up to this many runs, a portrait has full-sized marks and several arrowheads on each.
FEW = 12
#: A path needs this length, as a share of the plane's width, for each arrowhead on it.
ARROW_SPACE = 0.12
#: The longest arrow of a field, as a share of the plane's width, however coarse its grid.
LONGEST = 0.15


def portrait(
    ax: Axes,
    runs: Runs,
    *,
    side: Role | str | None = None,
    kind: str = "last",
    names: Names | None = None,
    side_names: Sequence[str] | None = None,
    label: str | None = None,
    colour: str | None = None,
) -> Axes:
    """The path of each run, from a ring to a dot, with arrowheads on the way.

    runs: recorded results, one side's array (runs, rounds, size), or a tuple of both sides'.
        Three actions are drawn on the simplex. Two for each side, or a number, on the square.
    side: whose simplex is drawn. By default the defender's, if it has three actions.
    kind: of results, the "last" moves or their "average".
    names: of the actions: a list, or a list for each side. By default the game's.
    side_names: what the two sides are called. By default the game's.
    label, colour: for several portraits on one Axes. By default each takes the next colour.
    """
    plane, states = on_plane(runs, side, kind, names, side_names)
    plane.draw(ax)
    paths = plane.points(np.where(np.isfinite(states), states, np.nan))
    earlier = sum(isinstance(drawn, LineCollection) for drawn in ax.collections)
    colour, size = colour or COLOURS[earlier % len(COLOURS)], 1.0 if len(paths) <= FEW else 0.7
    lines = LineCollection(list(paths), colors=colour, linewidths=size, zorder=2)
    lines.set_label(None if label is None else text(label))
    ax.add_collection(lines)
    for end, face, edge in ((0, "white", colour), (-1, colour, "black")):
        ax.plot(*paths[:, end].T, "o", mfc=face, mec=edge, ms=5 * size, mew=size, zorder=4)
    width = np.array([np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())])
    heads = np.concatenate([_arrowheads(p, width, 3 if len(paths) <= FEW else 1) for p in paths])
    x, y, across, up = heads.T
    # Each arrow is one unit long, as its head is, so it has no shaft.
    length, unit = np.hypot(across, up), 0.1 * size
    ax.quiver(
        x,
        y,
        across / length,
        up / length,
        color=colour,
        angles="xy",
        pivot="mid",
        units="inches",
        scale_units="inches",
        scale=1 / unit,
        width=unit / 5,
        headwidth=4,
        headlength=5,
        zorder=3,
    )
    legend_below(ax)
    add_fonts(ax)
    return ax


def field(
    ax: Axes,
    runs: Runs,
    *,
    side: Role | str | None = None,
    kind: str = "last",
    names: Names | None = None,
    side_names: Sequence[str] | None = None,
    steps: int = 1,
    colour: str = "#555555",
) -> Axes:
    """An arrow at each run's start, in proportion to its mean velocity in its first `steps` steps.

    Runs from a grid of openings give the vector field of any learner under any dynamics. The
    other arguments are those of `portrait`.
    """
    validate.count("steps", steps)
    plane, states = on_plane(runs, side, kind, names, side_names)
    require_starts(runs, states)
    if steps >= states.shape[1]:
        raise ValueError(f"{steps} steps need {steps + 1} rounds, and there are {states.shape[1]}")
    plane.draw(ax)
    starts = plane.points(states[:, 0])
    velocities = np.ma.masked_invalid(plane.points(states[:, steps]) - starts) / steps
    width = np.ptp(plane.outline(starts), axis=0)
    places = np.unique(starts / width, axis=0)
    spacing = min(float(np.median(KDTree(places).query(places, [2])[0])), LONGEST)
    fastest = np.hypot(*(velocities / width).filled(0).T).max() or 1.0
    ax.quiver(
        *starts.T,
        *velocities.T,
        color=colour,
        angles="xy",
        pivot="mid",
        scale_units="xy",
        scale=fastest / spacing,
        width=0.005,
        headwidth=3.5,
        headlength=4,
        headaxislength=3.6,
        zorder=1.8,
    )
    add_fonts(ax)
    return ax


def _arrowheads(path: np.ndarray, width: np.ndarray, most: int) -> np.ndarray:
    """(heads, 4): points evenly along a path (rounds, 2), each with the step that it lies on."""
    steps = np.diff(path, axis=0)
    lengths = np.nan_to_num(np.hypot(*(steps / width).T))
    count = min(most, int(lengths.sum() / ARROW_SPACE))
    reached, wanted = lengths.cumsum(), lengths.sum() * (np.arange(count) + 0.45) / max(count, 1)
    on = np.searchsorted(reached, wanted)
    short = (reached[on] - wanted) / lengths[on]
    return np.hstack([path[on + 1] - short[:, None] * steps[on], steps[on]])
