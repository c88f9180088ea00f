"""Chooses and draws the figures that suit a sweep."""

import math
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gamekit import Game, Role, plots
from gamekit.measure.trace import Trace
from gamekit.plots.curves import ACCURACIES, REGRETS
from games import LinearGame, MatrixGame
from games.datasets import Dataset
from scenarios.report.results import Results
from scenarios.spec.builder import Source
from scenarios.spec.plan import Run
from scenarios.spec.settings import title

T = TypeVar("T")
Drawing = partial[Axes]

#: The most that one figure shows. The tables and rounds.csv hold everything.
LINES, FACETS, PANELS, SEEDS, POINTS = 12, 4, 6, 50, 500
GOLDEN = (5**0.5 - 1) / 2
SERIES = "series "  # No metric or key of the grid ends in a space.


def curves(sweep: Results) -> dict[str, Figure]:
    """The metrics by round, and by each numeric key of the grid."""
    return dict([*_by_round(sweep), *_by_key(sweep)])


def _by_round(sweep: Results) -> Iterator[tuple[str, Figure]]:
    """A line for each method, and a row of panels for each value of the numeric keys."""
    runs = [run for run in sweep.finished if not sweep.is_equilibrium(run)]
    numeric = _numeric_keys(sweep)
    if len({_title(sweep, run, numeric, False) for run in runs}) == 1:
        numeric = []
    facets: dict[str, dict[str, list[Run]]] = {}
    for run in runs:
        facet = facets.setdefault(_title(sweep, run, numeric, True), {})
        facet.setdefault(_title(sweep, run, numeric, False), []).append(run)
    frames = {
        name: pd.concat(
            _thin(sweep.rounds([run.number])).assign(**{SERIES: line})
            for line in _spread(list(facets[name]), LINES)
            for run in facets[name][line][:SEEDS]
        )
        for name in _spread(list(facets), FACETS)
    }
    groups = {
        "gap": ["gap"],
        "regret": REGRETS,
        "accuracy": ACCURACIES,
        "weight-change": ["weight_change"],
    }
    for name, group in groups.items():
        metrics = [
            y
            for y in group
            if frames and all(y in f and f[y].notna().any() for f in frames.values())
        ]
        if metrics:
            shown = _with_equilibria(sweep, frames, numeric) if name == "accuracy" else frames
            yield name, _lines(shown, metrics, "round", sweep.estimated)


def _with_equilibria(
    sweep: Results, frames: dict[str, pd.DataFrame], numeric: list[str]
) -> dict[str, pd.DataFrame]:
    """Each panel's equilibrium as a level line, to judge the methods by."""
    parts = {name: [frame] for name, frame in frames.items()}
    for run in filter(sweep.is_equilibrium, sweep.finished):
        if (name := _title(sweep, run, numeric, True)) in parts and len(parts[name]) <= SEEDS:
            level = sweep.rounds([run.number]).drop(columns="round")
            level[SERIES] = _title(sweep, run, numeric, False)
            parts[name].append(level.merge(frames[name][["round"]].drop_duplicates(), how="cross"))
    return {name: pd.concat(some) for name, some in parts.items()}


def _by_key(sweep: Results) -> Iterator[tuple[str, Figure]]:
    """The final metrics against each numeric key of the grid, such as ε."""
    runs = sweep.finished
    metrics = [y for y in (*ACCURACIES, "gap") if y in sweep.runs and sweep.runs[y].notna().any()]
    for key in _numeric_keys(sweep) if metrics else ():
        frame = sweep.runs.loc[[run.number for run in runs]]
        frame = frame.assign(**{SERIES: [_title(sweep, run, [key], False) for run in runs]})
        frame = frame[frame[key].notna()].astype({key: float})
        frame = frame[frame[SERIES].isin(_spread(list(frame[SERIES].unique()), LINES))]
        if len(frame):
            yield f"by-{key}", _lines({"": frame}, metrics, key, sweep.estimated)


def strategies(sweep: Results) -> tuple[dict[str, Figure], dict[str, bytes]]:
    """Figures and animations of what the first seed of a few settings played."""
    runs = [run for run in sweep.finished if run.traced and not sweep.is_equilibrium(run)]
    drawings: dict[str, list[tuple[str, Drawing]]] = {}
    for run in _spread(runs, PANELS):
        result, trace = sweep.restore(run.number)
        if trace is not None and trace.rounds:
            for name, draw in _drawings(result.match.game, sweep.plan.source(run), trace):
                drawings.setdefault(name, []).append((title(sweep.labels(run)), draw))
    figures = {name: _panels(some, name == "weight-images") for name, some in drawings.items()}
    return figures, {"boundary": _gif(*drawings["boundary"][0])} if "boundary" in drawings else {}


def _drawings(game: Game, data: Source, trace: Trace) -> Iterator[tuple[str, Drawing]]:
    """The ways to draw a trace that suit this game."""
    if isinstance(game, MatrixGame):
        for role in Role:
            simplex = partial(plots.simplex, trace=trace, role=role, names=game.actions(role))
            weights = partial(plots.weights, trace=trace, role=role)
            yield f"{role}-strategy", simplex if game.shape[role] == 3 else weights
    elif isinstance(game, LinearGame) and isinstance(data, Dataset) and data.image_shape:
        yield "weight-images", partial(plots.weight_images, trace=trace, shape=data.image_shape)
    elif isinstance(game, LinearGame) and isinstance(data, Dataset) and game.shape[1] == 2:
        rows = data.X.toarray() if hasattr(data.X, "toarray") else data.X
        yield "boundary", partial(plots.boundary, trace=trace, X=rows, y=data.y)
    elif len(sizes := {pair[1].size for pair in trace.vectors}) == 1 and sizes != {0}:
        yield "weights", partial(plots.weights, trace=trace)


def _lines(frames: dict[str, pd.DataFrame], metrics: list[str], x: str, estimated: bool) -> Figure:
    """Facets go down and metrics across, unless there is only one metric."""
    shape = (len(frames), len(metrics)) if len(metrics) > 1 else (1, len(frames))
    figure, axes = plots.panels(*shape, size=(4.4 if shape[1] > 1 else 6.4, 3.2))
    cells = [(name, frame, y) for name, frame in frames.items() for y in metrics]
    for ax, (name, frame, y) in zip(axes.flat, cells, strict=True):
        plots.curve(ax, frame, y, x=x, by=SERIES, log=y == "gap", legend=False)
        ax.set_title(plots.text(name), fontsize="medium")
        if y == "gap":
            ax.set_ylabel("estimated gap" if estimated else "certified gap")
    lines, names = axes[0, 0].get_legend_handles_labels()
    columns = int(figure.get_figwidth() * 13 // (max(map(len, names)) + 9))
    columns = max(1, min(columns, len(names)))
    figure.set_figheight(figure.get_figheight() + 0.25 * math.ceil(len(names) / columns))
    figure.legend(lines, names, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _panels(entries: list[tuple[str, Drawing]], strips: bool) -> Figure:
    columns = 1 if strips else 2 if len(entries) == 4 else min(3, len(entries))
    size = (9, 1.7) if strips else (4.2, 3.2)
    figure, axes = plots.panels(math.ceil(len(entries) / columns), columns, size)
    for ax, (name, draw) in zip(axes.flat, entries, strict=False):
        draw(ax).set_title(plots.text(name, 80 if strips else 40), fontsize="medium")
    for ax in axes.flat[len(entries) :]:
        ax.remove()
    return figure


def _gif(name: str, boundary: Drawing) -> bytes:
    _, ((ax,),) = plots.panels(size=(4.8, 3.8))
    ax.set_title(plots.text(name), fontsize="medium")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "boundary.gif")
        plots.animate(ax, **boundary.keywords).save(path, writer="pillow", dpi=90)
        return path.read_bytes()


def _numeric_keys(sweep: Results) -> list[str]:
    return [
        key
        for key, values in sweep.plan.scenario.grid.items()
        if len(values) > 1 and all(type(value) in (int, float) for value in values)
    ]


def _title(sweep: Results, run: Run, keys: list[str], among: bool) -> str:
    """A run's labels that are, or are not, among these keys."""
    labels = sweep.labels(run)
    chosen = title({key: value for key, value in labels.items() if (key in keys) == among})
    return chosen if among else chosen or sweep.plan.settings[run.setting].method


def _spread(items: list[T], most: int) -> list[T]:
    """Up to `most` items, evenly spaced from the first to the last."""
    return [items[round(i)] for i in np.linspace(0, len(items) - 1, min(most, len(items)))]


def _thin(rows: pd.DataFrame) -> pd.DataFrame:
    """Fewer rounds, the same for runs of about one length, and always the first and the last.

    Steps of the golden ratio meet every phase of any cycle, where a fixed stride would meet one.
    """
    share = 2.0 ** -max(0, math.ceil(math.log2(len(rows) / POINTS)))
    kept = np.arange(len(rows)) * GOLDEN % 1 < share
    kept[-1] = True
    return rows[kept]
