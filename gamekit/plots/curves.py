"""Metrics by round, or by a parameter, with bands over seeds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias, TypedDict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from typing_extensions import Unpack

from gamekit.base.sides import UNNAMED
from gamekit.measure.intervals import half_width
from gamekit.plots.fonts import add_fonts
from gamekit.plots.runs import sides_of
from gamekit.plots.style import COLOURS, DASHES, label, panels, text
from gamekit.record import Record

Rows: TypeAlias = Record | pd.DataFrame
REGRETS = ("adversary_regret", "defender_regret")
ACCURACIES = ("robust_accuracy", "estimated_robust_accuracy", "accuracy")
#: Further columns that share a panel of the overview.
_PAIRS = [(f"adversary_{name}", f"defender_{name}") for name in ("mean_payoff", "swap_regret")]
#: A logarithmic axis goes down to this share of its largest value, and draws zero there.
FLOOR = 1e-12


class Options(TypedDict, total=False):
    """The keywords of `curve`."""

    x: str
    by: str | None
    log: bool
    legend: bool
    extremes: bool
    side_names: Sequence[str] | None


def curve(
    ax: Axes,
    rows: Rows,
    y: str | Sequence[str],
    *,
    x: str = "round",
    by: str | None = None,
    log: bool = False,
    legend: bool = True,
    extremes: bool = False,
    side_names: Sequence[str] | None = None,
) -> Axes:
    """The mean of the columns `y` at each `x`, within a 95% band where several rows share an x.

    by: a column whose values each get a colour. Several `y` then differ by their dashes.
    extremes: the band runs from the least to the greatest value, which suits two or three seeds.
    side_names: what the two sides are called. By default a result's game says.
    """
    frame, sides = _frame(rows), sides_of(rows, side_names)
    metrics = [y] if isinstance(y, str) else list(y)
    require_columns(frame, x, *metrics, by)
    floor = FLOOR * (frame[metrics].max(axis=None) or 1)
    groups: Iterable[tuple[object, pd.DataFrame]] = (
        frame.groupby(by, sort=False) if by else [(None, frame)]
    )
    for i, (group, part) in enumerate(groups):
        for j, metric in enumerate(metrics):
            stats = part.groupby(x)[metric].agg(["mean", "std", "count", "min", "max"])
            mean, half = stats["mean"], half_width(stats["std"], stats["count"])
            low, high = (stats["min"], stats["max"]) if extremes else (mean - half, mean + half)
            if log:  # An interval that reaches zero would fill the panel.
                low = low.where(low > 0, stats["min"])
                mean, low, high = (values.clip(lower=floor) for values in (mean, low, high))
            turn, colour = divmod(i if by else j, len(COLOURS))
            # Dashes keep lines that coincide, or are printed in grey, apart.
            dash = j if len(metrics) > 1 else i + turn
            ax.plot(
                mean,
                color=COLOURS[colour],
                linestyle=DASHES[dash % len(DASHES)],
                linewidth=1.4,
                marker="o" if len(mean) <= 12 else "",
                markersize=4,
                label=None if by and j else text(group if by else sides.heading(metric)),
            )
            ax.fill_between(mean.index, low, high, color=COLOURS[colour], alpha=0.2, linewidth=0)
    for j, metric in enumerate(metrics if by and len(metrics) > 1 else ()):
        ax.plot([], color="grey", linestyle=DASHES[j % 4], label=text(sides.heading(metric)))
    label(ax, x, metrics[0] if len(metrics) == 1 else _kind(metrics[0]), sides)
    ax.grid(alpha=0.25)
    if log and frame[metrics].notna().any(axis=None):
        _log_axis(ax)
    if set(metrics) <= set(ACCURACIES):
        ax.set_ylim(-0.03, 1.03)
    if x == "round":
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if legend and (by or len(metrics) > 1):
        ax.legend(frameon=False, fontsize="small")
    add_fonts(ax)
    return ax


def gap(ax: Axes, rows: Rows, **options: Unpack[Options]) -> Axes:
    """The gap by round, on a logarithmic axis."""
    options.setdefault("log", True)
    curve(ax, rows, "gap", **options)
    if isinstance(rows, Record):
        ax.set_ylabel("certified gap" if rows.verdict.certified else "estimated gap")
    return ax


def regret(ax: Axes, rows: Rows, **options: Unpack[Options]) -> Axes:
    """Each side's average regret by round."""
    return curve(ax, rows, REGRETS, **options)


def accuracy(ax: Axes, rows: Rows, **options: Unpack[Options]) -> Axes:
    """Robust and clean accuracy by round or, with `x="game.eps"`, by ε."""
    return curve(ax, rows, [y for y in ACCURACIES if y in _frame(rows)] or ACCURACIES, **options)


def overview(result: Record) -> Figure:
    """A panel for each thing that a match measured, under its verdict."""
    frame = result.to_frame().dropna(axis=1, how="all")
    pairs = [tuple(y for y in group if y in frame) for group in (ACCURACIES, REGRETS, *_PAIRS)]
    singles = [(name,) for name in frame if name != "round" and name not in sum(pairs, ())]
    shown = sorted([*filter(None, pairs), *singles], key=lambda names: names != ("gap",))
    columns = 2 if len(shown) == 4 else min(3, len(shown))
    figure, axes = panels(math.ceil(len(shown) / columns), columns, (3.8, 2.8))
    for ax, names in zip(axes.flat, shown, strict=False):
        if names == ("gap",):
            gap(ax, result)
        else:
            curve(
                ax,
                frame,
                names,
                log=names == ("gradient_norm",),
                side_names=result.match.game.side_names,
            )
    for ax in np.ravel(axes)[len(shown) :]:
        ax.remove()
    figure.suptitle(text(f"{result.title}: {result.verdict}", 40 * columns))
    return figure


def require_columns(frame: pd.DataFrame, *names: str | None) -> None:
    if missing := [name for name in names if name and name not in frame]:
        raise ValueError(f"there is no column {missing[0]!r}, only {', '.join(frame.columns)}")


def _kind(metric: str) -> str:
    """What it has in common with the columns beside it, such as "regret"."""
    side, _, rest = metric.partition("_")
    return rest if side in UNNAMED else metric.rpartition("_")[2]


def _log_axis(ax: Axes) -> None:
    """Ticks as plain numbers, at 1, 2 and 5 where the axis spans few powers of ten."""
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())


def _frame(rows: Rows) -> pd.DataFrame:
    return rows.to_frame() if isinstance(rows, Record) else rows
