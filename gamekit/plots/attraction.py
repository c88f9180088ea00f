"""Basins of attraction."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.path import Path
from scipy.spatial import Voronoi

from gamekit.base import validate
from gamekit.plots.fonts import add_fonts
from gamekit.plots.planes import Plane
from gamekit.plots.runs import Names, Runs, on_plane, require_starts
from gamekit.plots.style import COLOURS, legend_below, text
from gamekit.strategies import Role

#: The most attractors that are told apart: the palette's colours, without black and grey.
MOST = 6
#: The classes of runs that have no attractor of their own.
UNSETTLED, ELSEWHERE = -1, -2
#: A run has settled only if its last quarter spans at most this share of its whole path. One
#: that creeps at a steady pace has 0.25 there, and one that goes round a small orbit has 1.
SLOWED = 0.1
#: A path that spans this share of the plane stands still, up to rounding.
STILL = 1e-9
#: By default, ends count as one within this share of the plane's width.
TOLERANCE = 0.05
#: Regions are this pale, so that paths and arrows show on them.
TINT = 0.5


def basins(
    ax: Axes,
    runs: Runs,
    *,
    side: Role | str | None = None,
    kind: str = "last",
    names: Names | None = None,
    side_names: Sequence[str] | None = None,
    tolerance: float = TOLERANCE,
) -> Axes:
    """Colours the region around each run's start by where the run ends, which a dot marks.

    tolerance: as a share of the plane's width, how far apart ends count as one, and how far a
        run that has settled may move in its last quarter. Paths of two rounds, a start and an
        end, are taken as settled unless the end is NaN.

    The other arguments are those of `portrait`.
    """
    validate.positive("tolerance", tolerance)
    plane, states = on_plane(runs, side, kind, names, side_names)
    require_starts(runs, states)
    plane.draw(ax)
    starts = plane.points(states[:, 0])
    outline = plane.outline(starts)
    low, width = outline.min(0), np.ptp(outline, axis=0)
    cells = [low + width * cell for cell in _cells((starts - low) / width)]
    classes, ends = classify(plane, states, tolerance)
    shown = {c: (plane.describe(end), COLOURS[c]) for c, end in enumerate(ends)}
    shown |= {ELSEWHERE: ("other ends", "black"), UNSETTLED: ("not settled", COLOURS[-1])}
    for number, (name, colour) in shown.items():
        if own := [cells[run] for run in np.flatnonzero(classes == number)]:
            pale = [TINT + (1 - TINT) * np.array(to_rgb(colour))]
            # Edges in the same colour hide the seams between cells.
            region = PolyCollection(own, color=pale, linewidths=0.6, snap=False)
            region.set_label(text(name, 60))
            ax.add_collection(region, autolim=False)
            region.set_clip_path(Path(outline), ax.transData)
    ax.update_datalim(outline)
    ax.autoscale_view()
    for end, colour in zip(ends, COLOURS, strict=False):
        ax.plot(*plane.points(end), "o", color=colour, mec="black", markersize=7, zorder=5)
    legend_below(ax)
    add_fonts(ax)
    return ax


def classify(
    plane: Plane, states: np.ndarray, tolerance: float = TOLERANCE
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The class of each run, as `attractors` numbers it, and the state at which each class ends."""
    paths = plane.points(states)
    outline = plane.outline(paths[:, 0])
    low, width = outline.min(0), np.ptp(outline, axis=0)
    classes = attractors((paths - low) / width, tolerance)
    ends = [np.median(states[classes == c, -1], axis=0) for c in range(classes.max() + 1)]
    # Without this, an end that is zero but for a trace would be named 3.1e-09.
    return classes, [np.where(np.abs(end) < 1e-3 * width.min(), 0, end) for end in ends]


def attractors(paths: np.ndarray, tolerance: float) -> np.ndarray:
    """(runs,): for each path (rounds, 2), the number of the group of ends that it settles in.

    The largest groups are numbered by their places, so that like figures get like colours.
    """
    rounds, ends = paths.shape[1], paths[:, -1]
    late = paths[:, max(1, min(3 * rounds // 4, rounds - 2)) :]
    with np.errstate(invalid="ignore"):  # A run that overflowed has not settled.
        recent, whole = (np.ptp(part, axis=1).max(1) for part in (late, paths))
    left = recent <= np.minimum(tolerance, SLOWED * whole + STILL)
    classes = np.where(left, ELSEWHERE, UNSETTLED)
    groups: list[tuple[tuple[float, ...], np.ndarray]] = []
    while left.any() and len(groups) < MOST:
        boxes = np.round(ends[left] / tolerance)
        _, box, counts = np.unique(boxes, axis=0, return_inverse=True, return_counts=True)
        fullest = box.ravel() == counts.argmax()
        centre = np.median(ends[left][fullest], axis=0)
        near = left & (np.abs(ends - centre).max(1) <= tolerance)
        groups.append((tuple(boxes[fullest][0]), near))
        left = left & ~near
    for number, (_, near) in enumerate(sorted(groups, key=lambda group: group[0])):
        classes[near] = number
    return classes


def _cells(points: np.ndarray) -> list[np.ndarray]:
    """For each point of the unit square, the polygon of what is nearer to it than to another."""
    # Four far points close the outer cells, well outside the square.
    diagram = Voronoi(np.vstack([points, [[-3, -3], [4, -3], [4, 4], [-3, 4]]]))
    return [diagram.vertices[diagram.regions[r]] for r in diagram.point_region[: len(points)]]
