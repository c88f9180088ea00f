"""Rates of convergence, on logarithmic axes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from gamekit.plots.curves import FLOOR, require_columns
from gamekit.plots.fonts import add_fonts
from gamekit.plots.runs import Many, sides_of
from gamekit.plots.style import COLOURS, DASHES, label, legend_below, text
from gamekit.record import Record

Source: TypeAlias = Record | Many | pd.DataFrame

#: A long curve is cut into this many spans of equal width in log t.
SPANS = 200
#: A span of fewer rounds is drawn whole: the mean of so few would beat against a short cycle.
FEWEST = 8
#: The factor left free between the curves and the reference slopes, or the edge of the Axes.
MARGIN = 1.5


class Band(NamedTuple):
    rounds: np.ndarray
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray


def rates(
    ax: Axes,
    rows: Source | Mapping[str, Source],
    y: str = "gap",
    by: str | None = None,
    slopes: Sequence[float] = (-0.5, -1),
    *,
    band: tuple[float, float] = (0.25, 0.75),
    side_names: Sequence[str] | None = None,
) -> Axes:
    """The median of `y` over runs by round, on log-log axes, beside lines of known slope.

    rows: a result, the results of `play_many` or a DataFrame; or a dict of those, by name.
    by: a column whose values each get a colour.
    slopes: the powers of t that are drawn for reference.
    band: the two quantiles between which the runs are shaded.
    side_names: what the two sides are called. By default a result's game says.

    Values of zero or less lie on the bottom edge, under triangles.
    """
    if not 0 <= band[0] <= band[1] <= 1:
        raise ValueError(f"band must be two quantiles in order, such as (0.1, 0.9), not {band!r}")
    curves = [(name, _thinned(_quantiles(t, v, band))) for name, t, v in _tables(rows, y, by)]
    if not any(len(curve.rounds) for _, curve in curves):
        raise ValueError(f"there is nothing to draw: no round has a finite {y!r}")
    rounds, _, medians, highs = map(np.concatenate, zip(*(c for _, c in curves), strict=True))
    start = max(next(iter(curve.high[curve.high > 0]), 0) for _, curve in curves) or 1.0
    # The axis spans the medians that are more than rounding, and the reference slopes.
    seen = [*medians[medians > FLOOR * start], highs[np.isfinite(highs)].max(initial=start)]
    ax.set(xscale="log", yscale="log")
    span = np.array([rounds.min(), rounds.max()])
    for slope in slopes if span[0] < span[1] else ():
        seen += [*_reference(ax, span, MARGIN * start, slope)]
    bottom = min(seen) / MARGIN**2
    for i, (name, curve) in enumerate(curves):
        _draw(ax, curve, bottom, i, name)
    # The right margin holds the slopes' labels.
    reach = max(span[1] / span[0], 2) ** (0.15 if len(slopes) else 0.02)
    ax.set(xlim=(span[0], span[1] * reach), ylim=(bottom, MARGIN * max(seen)))
    if span[1] < 10 * span[0]:  # Too short to be read from powers of ten.
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.xaxis.set_minor_locator(NullLocator())
    label(ax, "round", y, sides_of(rows, side_names))
    ax.grid(alpha=0.25)
    legend_below(ax)
    add_fonts(ax)
    return ax


def _tables(
    rows: Source | Mapping[str, Source], y: str, by: str | None
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each curve's name, its rounds, and its values (rounds, runs), in which NaN is no value."""
    if isinstance(rows, Mapping):
        for key, part in rows.items():
            for name, rounds, values in _tables(part, y, by):
                yield f"{key}, {name}" if name else str(key), rounds, values
    elif isinstance(rows, pd.DataFrame):
        require_columns(rows, "round", y, by)
        rounds, values = rows["round"].to_numpy(), rows[y].to_numpy(float, na_value=np.nan)
        codes, names = pd.factorize(rows[by], use_na_sentinel=False) if by else (0, [""])
        for code, name in enumerate(names):
            own = np.broadcast_to(codes == code, len(rows))
            yield str(name), *_by_round(rounds[own], values[own])
    elif isinstance(rows, Record) or by:
        yield from _tables(rows.to_frame(), y, by)
    else:
        yield "", rows.column("round")[0], rows.column(y).T


def _by_round(rounds: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rounds, and a row of values for each, padded with NaN."""
    codes, distinct = pd.factorize(rounds, sort=True)
    counts = np.bincount(codes)
    table = np.full((len(counts), counts.max(initial=1)), np.nan)
    order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")
    table[np.arange(table.shape[1]) < counts[:, None]] = values[order]
    return distinct, table


def _quantiles(rounds: np.ndarray, values: np.ndarray, band: tuple[float, float]) -> Band:
    """As `np.nanquantile` gives them, which would loop over the rounds in Python."""
    ordered, last = np.sort(values), (~np.isnan(values)).sum(1, keepdims=True) - 1
    places = last.clip(0) * np.array([band[0], 0.5, band[1]])
    below, above = (
        np.take_along_axis(ordered, whole(places).astype(int), 1) for whole in (np.floor, np.ceil)
    )
    with np.errstate(invalid="ignore"):  # Runs that overflowed are infinite.
        found = below + places % 1 * (above - below)
    kept = np.isfinite(found[:, 1]) & (rounds > 0)
    return Band(rounds[kept].astype(float), *found[kept].T)


def _thinned(curve: Band) -> Band:
    """The mean of the line, and the extremes of the band, in each span of log t.

    To pick one round from each span would turn a cycle into a slower one, or into none.
    """
    if (count := len(curve.rounds)) <= SPANS:
        return curve
    edges = np.geomspace(curve.rounds[0], curve.rounds[-1], SPANS, endpoint=False)
    firsts = np.searchsorted(curve.rounds, edges)
    short = firsts[np.diff(firsts, append=count) < FEWEST]
    whole = min(short.max(initial=-FEWEST) + FEWEST, count)
    # The last round stands alone, so that the curve ends where the runs do.
    firsts = np.unique([*range(whole), *firsts, count - 1])
    sizes = np.diff(firsts, append=count)
    return Band(
        np.add.reduceat(curve.rounds, firsts) / sizes,
        np.minimum.reduceat(curve.low, firsts),
        np.add.reduceat(curve.median, firsts) / sizes,
        np.maximum.reduceat(curve.high, firsts),
    )


def _draw(ax: Axes, curve: Band, bottom: float, number: int, name: str) -> None:
    turn, shade = divmod(number, len(COLOURS))
    colour, dash = COLOURS[shade], DASHES[(number + turn) % len(DASHES)]
    low, median, high = (values.clip(min=bottom) for values in curve[1:])
    ax.plot(
        curve.rounds,
        median,
        color=colour,
        linestyle=dash,
        linewidth=1.4,
        marker="o" if len(median) <= 12 else "",
        markersize=4,
        label=text(name) if name else None,
    )
    ax.fill_between(curve.rounds, low, high, color=colour, alpha=0.15, linewidth=0)
    if (zero := median == bottom).any():
        marks = curve.rounds[zero], median[zero]
        ax.plot(*marks, "v", color=colour, markersize=4, markevery=0.05, clip_on=False, zorder=3)


def _reference(ax: Axes, span: np.ndarray, start: float, slope: float) -> np.ndarray:
    """Draw t ** slope, named at its end, and give its first and last values."""
    values, power = start * (span / span[0]) ** slope, Fraction(slope).limit_denominator(4)
    ax.plot(span, values, color="#555555", linewidth=0.7, linestyle=(0, (6, 3)), zorder=1.5)
    name = f"$t^{{{power if np.isclose(float(power), slope) else format(slope, 'g')}}}$"
    ax.annotate(name, (span[1], values[1]), (3, 0), textcoords="offset points", va="center")
    return values
