"""How much of a sweep a figure shows, and how its panels are named and arranged."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gamekit import plots
from scenarios.report.results import Results
from scenarios.report.summary import is_opening
from scenarios.spec.plan import Run
from scenarios.spec.settings import title

T = TypeVar("T")
Drawing = Callable[[Axes], Axes]

#: The most that one figure shows. The tables and rounds.csv hold everything.
LINES, FACETS, PANELS, RUNS = 12, 4, 6, 100


def name(sweep: Results, run: Run, without: Sequence[str] = ()) -> str:
    """A run's labels, but for these keys. Runs that differ only in their openings share a name."""
    labels = {k: v for k, v in sweep.labels(run).items() if k not in without and not is_opening(k)}
    return title(labels) or sweep.plan.settings[run.setting].method


def spread(items: Sequence[T], most: int) -> list[T]:
    """Up to `most` items, evenly spaced from the first to the last."""
    return [items[round(i)] for i in np.linspace(0, len(items) - 1, min(most, len(items)))]


def panels(
    entries: Sequence[tuple[str, Drawing]], size: tuple[float, float], across: int = 3
) -> Figure:
    """A titled panel for each drawing, at most `across` in a row."""
    columns = min(2 if len(entries) == 4 else len(entries), across)
    figure, axes = plots.panels(math.ceil(len(entries) / columns), columns, size)
    for ax, (heading, draw) in zip(axes.flat, entries, strict=False):
        draw(ax).set_title(plots.text(heading, round(9.5 * size[0])), fontsize="medium")
    for ax in axes.flat[len(entries) :]:
        ax.remove()
    return figure


def shared_legend(figure: Figure) -> Figure:
    """One legend under all the panels, where it covers no data, in place of their own."""
    entries: dict[str, Artist] = {}
    for ax in figure.axes:
        entries |= {
            label: line for line, label in zip(*ax.get_legend_handles_labels(), strict=True)
        }
        if legend := ax.get_legend():
            legend.remove()
    columns = int(figure.get_figwidth() * 13 // (max(map(len, entries), default=0) + 9))
    columns = max(1, min(columns, len(entries)))
    figure.set_figheight(figure.get_figheight() + 0.25 * math.ceil(len(entries) / columns))
    lines, names = list(entries.values()), list(entries)
    figure.legend(lines, names, loc="outside lower center", ncols=columns, frameon=False)
    return figure
