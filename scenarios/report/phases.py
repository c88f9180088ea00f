"""Phase portraits, vector fields and basins of attraction, for small games that were recorded."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from attrs import frozen
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gamekit import Role, plots
from gamekit.base.sides import SideNames
from gamekit.plots.attraction import ELSEWHERE, UNSETTLED, classify
from gamekit.plots.runs import on_plane
from games import MatrixGame
from scenarios.report import layout
from scenarios.report.page import Captioned
from scenarios.report.results import Results
from scenarios.report.summary import listed
from scenarios.report.tables import printable
from scenarios.spec.plan import Run

#: Along each edge of a grid of openings, the most arrows of a field and the most paths.
ARROWS, PATHS = 15, 5
SIZE = (4.2, 4.2)

_SQUARE = " The adversary's strategy goes across the square, and the defender's up."
_TRIANGLE = (
    " The triangle holds the {}'s strategies, and a point nearer to a corner plays that action "
    "more often."
)
_BASINS = (
    "Where play ends from each opening. A dot is an end, and the region in its colour holds the "
    "openings that lead there, which are its basin of attraction. From a light grey region, play "
    "had not settled by the last round."
)
_PORTRAIT = "Paths of play, each from a ring at its opening to a dot at its last round."
_FIELD = " Each grey arrow is the first step from an opening, and a longer arrow is a faster step."


def read(sweep: Results) -> list[Paths]:
    """The paths of a few settings."""
    if not sweep.plan.scenario.record:
        return []
    groups: dict[str, list[Run]] = {}
    for run in sweep.finished:
        # Other seeds may play other games, and would only repeat a grid of openings.
        if run.seed == sweep.plan.scenario.seeds[0] and not sweep.is_equilibrium(run):
            groups.setdefault(layout.name(sweep, run), []).append(run)
    chosen = (_read(sweep, n, groups[n]) for n in layout.spread(list(groups), layout.PANELS))
    return [paths for paths in chosen if paths]


def sentences(found: list[Paths]) -> list[str]:
    """Where play ends, for each setting that was played from a grid of openings."""
    return [paths.ends() for paths in found if paths.places is not None]


def figures(found: list[Paths]) -> dict[str, Captioned[Figure]]:
    """A panel for each setting."""
    drawn = {}
    planes = "".join(dict.fromkeys(paths.plane for paths in found))
    if grids := [(paths.title, paths.basins) for paths in found if paths.places is not None]:
        drawn["basins"] = Captioned(layout.panels(grids, SIZE), _BASINS + planes)
    if found:
        figure = layout.panels([(paths.title, paths.portrait) for paths in found], SIZE)
        drawn["phase-portrait"] = Captioned(figure, _PORTRAIT + _FIELD * bool(grids) + planes)
    return drawn


@frozen(eq=False)
class Paths:
    """What one setting played, from each of its openings."""

    title: str
    #: Each side's strategies, (runs, rounds, actions), and the names of its actions.
    sides: Sequence[np.ndarray]
    names: Sequence[Sequence[str]]
    #: (runs, 2): each run's row and column in a grid of openings, if its path starts there.
    places: np.ndarray | None
    side_names: SideNames

    @property
    def plane(self) -> str:
        three = [role for role in Role if len(self.names[role]) == 3]
        return self.side_names.prose(_TRIANGLE.format(three[-1]) if three else _SQUARE)

    def ends(self) -> str:
        plane, states = on_plane(self._some(math.inf), None, "last", self.names)
        classes, ends = classify(plane, states)
        deeds = {number: f"ends at {plane.describe(end)}" for number, end in enumerate(ends)}
        deeds |= {ELSEWHERE: "ends elsewhere", UNSETTLED: "has not settled"}
        counts = [f"{deeds[c]} from {n:,}" for c, n in Counter(classes.tolist()).most_common()]
        counts[0] += f" of {len(classes):,} openings"
        return printable(f"“{self.title}” {listed(counts, len(counts))}.")

    def basins(self, ax: Axes) -> Axes:
        return plots.basins(ax, self._some(math.inf), names=self.names, side_names=self.side_names)

    def portrait(self, ax: Axes) -> Axes:
        if self.places is not None:
            plots.field(ax, self._some(ARROWS), names=self.names, colour="#999999")
        return plots.portrait(ax, self._some(PATHS), names=self.names, side_names=self.side_names)

    def _some(self, most: float) -> tuple[np.ndarray, np.ndarray]:
        """The runs of a coarser grid, with at most so many openings along an edge."""
        adversary, defender = self.sides
        if self.places is None:
            return adversary, defender
        stride = max(1, math.ceil((self.places.max() + 1) / most))
        kept = (self.places % stride == stride // 3).all(1)
        return (adversary[kept], defender[kept]) if kept.any() else (adversary, defender)


def _read(sweep: Results, title: str, runs: list[Run]) -> Paths | None:
    """None unless the game fits a square or a triangle."""
    game, edge = sweep.plan.game(first := runs[0]), sweep.plan.scenario.openings
    if not isinstance(game, MatrixGame) or not (game.shape == (2, 2) or 3 in game.shape):
        return None
    gridded = edge and first.measure_every == 1
    numbers = [run.number for run in (runs if gridded else layout.spread(runs, layout.LINES))]
    sides = [_held(sweep.trajectory(role, "last", numbers)) for role in Role]
    pure = all((side[:, 1:].max(-1) == 1).all() for side in sides)
    if pure and first.sides["dynamics"].outcome == "average":  # Pure moves only jump about.
        sides = [_held(sweep.trajectory(role, "average", numbers)) for role in Role]
        title += " (averages)"
    places = None
    if edge and gridded and sides[0].shape[1] > 1:
        i, j = np.triu_indices(edge)
        grid = np.argwhere(np.ones((edge, edge))) if game.shape == (2, 2) else np.c_[i, j - i]
        places = grid[[run.opening or 0 for run in runs]]
    return Paths(title, sides, [game.actions(role) for role in Role], places, game.side_names)


def _held(paths: np.ndarray) -> np.ndarray:
    """A run that stopped early stays where it stopped."""
    played = np.isfinite(paths[..., 0]).cumsum(1).clip(min=1)
    return np.take_along_axis(paths, played[..., None] - 1, 1)
