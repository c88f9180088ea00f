"""Chooses and draws the curves that suit a sweep."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gamekit import plots
from gamekit.base.sides import SideNames
from gamekit.plots.curves import ACCURACIES, REGRETS
from scenarios.report import layout
from scenarios.report.layout import FACETS, LINES, RUNS, spread
from scenarios.report.page import Captioned
from scenarios.report.results import Results
from scenarios.spec.plan import Run
from scenarios.spec.settings import title

#: A run's first so many measured rounds are all drawn, and ever fewer of the later ones.
POINTS = 500
#: The most rows that are read before they are thinned.
ROWS = 200_000
#: From this many rounds, which are two powers of ten, a rate can be read on log-log axes.
LONG = 100
GOLDEN = (5**0.5 - 1) / 2
SERIES = "series "  # No metric or key of the grid ends in a space.

_LOG_LOG = (
    "Both axes are logarithmic, so a gap that falls as a power of the round t is a straight line. "
    "Compare its slope with the thin dashed lines. A triangle on the bottom edge marks a gap of "
    "zero, up to rounding."
)
#: Each figure by round: its metrics, and its caption.
_BY_ROUND: dict[str, tuple[Sequence[str], str]] = {
    "gap": (
        ["gap"],
        "The gap in each round, on a logarithmic axis. It is how much the two sides could still "
        "gain by changing their strategies, so a line that keeps falling nears an equilibrium, and "
        "one that stays level or zigzags does not. A gap of zero is drawn at the bottom.",
    ),
    "rates": (["gap"], f"How fast the gap falls. {_LOG_LOG}"),
    "last-and-average": (
        ["last_gap", "average_gap"],
        "The gap of each round's moves (left) beside that of the average strategies (right). Where "
        "only the right one falls, the averages near an equilibrium and the moves do not. "
        + _LOG_LOG,
    ),
    "gradient-norm": (
        ["gradient_norm"],
        "The length of both sides' gradients in each round, on a logarithmic axis. A line that "
        "keeps falling nears a stationary point, which need not be an equilibrium.",
    ),
    "wasserstein": (
        ["wasserstein"],
        "The distance of the generator's samples from the true distribution. Lower is better.",
    ),
    "regret": (
        REGRETS,
        "Each side's regret per round: how much better its best single move would have done than "
        "the moves that it played. A no-regret learner's line tends to zero or lies below it.",
    ),
    "swap-gap": (
        ["correlated_gap", "swap_gap"],
        "The swap gap is how far joint play is from a correlated equilibrium. Learners with no "
        "swap regret take it to zero. Learners with no regret are only sure to do so for the "
        "correlated gap, which is how far it is from a coarse one. " + _LOG_LOG,
    ),
    "mean-payoff": (
        ["adversary_mean_payoff", "defender_mean_payoff"],
        "What each side has earned in a round, on average over the rounds so far.",
    ),
    "accuracy": (
        ACCURACIES,
        "The share of rows that the model classifies correctly in each round, under attack (robust "
        "accuracy) and with no attack. Higher is better. An equilibrium is a level line.",
    ),
    "weight-change": (
        ["weight_change"],
        "How far the model's weights move in each round. A line that falls to zero is a model that "
        "settles, and one that stays high is a model that each round overturns.",
    ),
}
_MEANS = " A line is the mean of {}, and its band is the 95% interval of that mean."
_MEDIANS = " A line is the median of {}, and its band holds the middle half of them."


def curves(sweep: Results) -> dict[str, Captioned[Figure]]:
    """The metrics by round, and by each numeric key of the grid."""
    return dict([*_by_round(sweep), *_by_key(sweep)])


def _by_round(sweep: Results) -> Iterator[tuple[str, Captioned[Figure]]]:
    """A line for each method, and a row of panels for each value of the numeric keys."""
    runs = [run for run in sweep.finished if not sweep.is_equilibrium(run)]
    if not runs:
        return
    numeric = _numeric_keys(sweep)
    if numeric and all(1 < run.rounds <= run.measure_every for run in runs):
        return  # Only the last round was measured, and the figures by key show it.
    if len(_lines_of(sweep, runs, numeric)[""]) == 1:
        numeric = []
    facets = _lines_of(sweep, runs, numeric, faceted=True)
    frames = {
        facet: pd.concat(
            _read(sweep, facets[facet][line]).assign(**{SERIES: line})
            for line in spread(list(facets[facet]), LINES)
        )
        for facet in spread(list(facets), FACETS)
    }
    most = max(len(line) for lines in facets.values() for line in lines.values())
    sample = "its runs" if most <= RUNS else f"{RUNS} of its runs, evenly chosen"
    cut = len(facets) > FACETS or max(map(len, facets.values())) > LINES
    for name, (group, caption) in _BY_ROUND.items():
        log_log = name in ("rates", "last-and-average", "swap-gap")
        metrics = [y for y in group if all(y in f and _drawable(f[y]) for f in frames.values())]
        if not metrics or (name == "rates" and max(run.rounds for run in runs) < LONG):
            continue
        if name == "swap-gap" and "swap_gap" not in metrics:
            continue
        if name in ("swap-gap", "mean-payoff") and sweep.plan.scenario.openings:
            continue  # A mean over openings mixes runs that end far apart.
        shown = _with_equilibria(sweep, frames, numeric) if name == "accuracy" else frames
        draw = partial(plots.rates, by=SERIES) if log_log else partial(_curve, x="round")
        caption += (_MEDIANS if log_log else _MEANS).format(sample) * (most > 1)
        caption += " Only some of the settings are drawn." * cut
        yield name, Captioned(_lines(shown, metrics, draw, sweep), caption)


def _lines_of(
    sweep: Results, runs: list[Run], numeric: list[str], faceted: bool = False
) -> dict[str, dict[str, list[Run]]]:
    """The runs of each line, in each row of panels."""
    settings: dict[int, list[Run]] = {}
    for run in runs:
        settings.setdefault(run.setting, []).append(run)
    facets: dict[str, dict[str, list[Run]]] = {}
    for own in settings.values():
        values = {key: v for key, v in sweep.labels(own[0]).items() if faceted and key in numeric}
        lines = facets.setdefault(title(values), {})
        lines.setdefault(layout.name(sweep, own[0], numeric), []).extend(own)
    return facets


def _read(sweep: Results, runs: list[Run]) -> pd.DataFrame:
    """Some rounds of some of these runs."""
    numbers = [run.number for run in spread(runs, RUNS)]
    size = max(1, ROWS // max(run.rounds // run.measure_every + 1 for run in runs))
    pieces = (numbers[start : start + size] for start in range(0, len(numbers), size))
    return pd.concat(_thin(sweep.rounds(piece)) for piece in pieces)


def _with_equilibria(
    sweep: Results, frames: dict[str, pd.DataFrame], numeric: list[str]
) -> dict[str, pd.DataFrame]:
    """Each panel's equilibrium as a level line, to judge the methods by."""
    solved = _lines_of(sweep, list(filter(sweep.is_equilibrium, sweep.finished)), numeric, True)
    joined = {}
    for facet, frame in frames.items():
        lines, rounds = solved.get(facet, {}), frame[["round"]].drop_duplicates()
        levels = (
            _read(sweep, lines[line]).drop(columns="round").assign(**{SERIES: line})
            for line in spread(list(lines), LINES)
        )
        joined[facet] = pd.concat([frame, *(level.merge(rounds, how="cross") for level in levels)])
    return joined


def _by_key(sweep: Results) -> Iterator[tuple[str, Captioned[Figure]]]:
    """The final metrics against each numeric key of the grid, such as ε."""
    runs = sweep.finished
    metrics = [
        y
        for y in (*ACCURACIES, "gap", "gradient_norm")
        if y in sweep.runs and sweep.runs[y].notna().any()
    ]
    for key in _numeric_keys(sweep) if metrics else ():
        frame = sweep.runs.loc[[run.number for run in runs]]
        frame = frame.assign(**{SERIES: [layout.name(sweep, run, [key]) for run in runs]})
        frame = frame[frame[key].notna()].astype({key: float})
        frame = frame[frame[SERIES].isin(spread(list(frame[SERIES].unique()), LINES))]
        if len(frame):
            figure = _lines({"": frame}, metrics, partial(_curve, x=key), sweep)
            caption = (
                f"Where each method ends, for each value of {key}. A lower gap is nearer to an "
                f"equilibrium{', and a higher accuracy is better' * (metrics != ['gap'])}."
            )
            several = bool(frame.duplicated([SERIES, key]).any())
            yield f"by-{key}", Captioned(figure, caption + _MEANS.format("its runs") * several)


def _curve(ax: Axes, frame: pd.DataFrame, y: str, x: str, side_names: SideNames) -> Axes:
    log = y in ("gap", "gradient_norm")
    return plots.curve(ax, frame, y, x=x, by=SERIES, log=log, legend=False, side_names=side_names)


def _lines(
    frames: dict[str, pd.DataFrame],
    metrics: list[str],
    draw: partial[Axes],
    sweep: Results,
) -> Figure:
    """Facets go down and metrics across, unless there is only one metric."""
    shape = (len(frames), len(metrics)) if len(metrics) > 1 else (1, len(frames))
    figure, axes = plots.panels(*shape, size=(4.4 if shape[1] > 1 else 6.4, 3.2))
    cells = [(name, frame, y) for name, frame in frames.items() for y in metrics]
    for ax, (name, frame, y) in zip(axes.flat, cells, strict=True):
        draw(ax, frame, y, side_names=sweep.plan.side_names)
        ax.set_title(plots.text(name), fontsize="medium")
        if y == "gap":
            ax.set_ylabel("estimated gap" if sweep.estimated else "certified gap")
    return layout.shared_legend(figure)


def _numeric_keys(sweep: Results) -> list[str]:
    return [
        key
        for key, values in sweep.plan.scenario.grid.items()
        if len(values) > 1 and all(type(value) in (int, float) for value in values)
    ]


def _drawable(values: pd.Series) -> bool:
    return bool(np.isfinite(values.to_numpy(float)).any())


def _thin(rows: pd.DataFrame) -> pd.DataFrame:
    """Fewer rounds, the same for every run, and always each run's last.

    Steps of the golden ratio meet every phase of any cycle, where a fixed stride would meet one.
    """
    place = rows.groupby("run").cumcount()
    return rows[(place * GOLDEN % 1 < POINTS / (place + 1)) | ~rows["run"].duplicated(keep="last")]
