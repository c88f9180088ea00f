"""From runs to tables, and from tables to text."""

import html
import math
import re
from collections import Counter

import numpy as np
import pandas as pd

from gamekit.base.sides import UNNAMED, SideNames
from gamekit.measure.intervals import half_width
from gamekit.storage.identity import Json
from scenarios.run.measured import Measured
from scenarios.spec.scenario import Part
from scenarios.spec.settings import short

#: The ending of a column that holds half the width of another's 95% interval.
CI = "_ci"
_REGRETS = ("adversary_regret", "defender_regret")
#: Columns that mean something only for a match that was played.
OF_PLAY = (*_REGRETS, "weight_change", "rounds_to_gap", "seconds_to_gap", "moves")
#: Columns that are in the CSV file only.
_DETAILS = {*_REGRETS, "seeds", "failed", "reached", "rounds", "seconds"}
_DETAILS |= {"factor", "moves", "period", "moves_period"}
_DETAILS |= {"adversary_swap_regret", "defender_swap_regret"}
#: Columns for which a page has room, and a terminal has none.
_WIDE = {"adversary_gain", "defender_gain", "weight_change", "nonrobust_weight", "correlated_gap"}
#: Columns that follow the verdict, in this order.
_FIRST = ("gap", "defender_excess", "adversary_gain", "defender_gain", "last_gap", "average_gap")
_NOT_AVERAGED = ("run", "seed", "verdict", "certified", "error", "opening", "moves", "moves_period")


def summarise(runs: Measured, target: float | None, extra: dict[str, Part]) -> list[Json]:
    """Each run on one row."""
    metrics = dict(runs.columns)
    rounds, seconds = metrics.pop("round"), metrics.pop("seconds")
    columns = {name: values[:, -1] for name, values in metrics.items()}
    for name, column in extra.items():
        values, t = metrics.get(column["metric"], np.full(rounds.shape, np.nan)), rounds[0]
        chosen = t == column["at"] if "at" in column else t > t[-1] - column["last"]
        columns[name] = values[:, chosen].mean(1) if chosen.any() else np.full(len(rounds), np.nan)
    targets = [[verdict["threshold"] if target is None else target] for verdict in runs.verdicts]
    within = metrics["gap"] <= targets
    first = np.arange(len(within)), within.argmax(1)
    for name, values in {"rounds": rounds, "seconds": seconds}.items():
        columns[name] = values[:, -1]
        columns[f"{name}_to_gap"] = np.where(within[first], values[first], np.nan)
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [
        _judgement(verdict) | dict(zip(columns, row, strict=True))
        for verdict, row in zip(runs.verdicts, rows, strict=True)
    ]


def _judgement(verdict: Json) -> Json:
    """Files of format 1 say nothing of the moves or the rate."""
    kind, local = verdict["kind"], verdict.get("local_equilibrium")
    return {
        "verdict": f"cycle of {verdict['period']}" if kind == "cycle" else kind,
        "certified": verdict["certified"],
        "moves": verdict.get("moves"),
        **{n: verdict.get(n) or np.nan for n in ("period", "moves_period", "rate", "factor")},
        "gap": verdict["gap"],
        **({"local_equilibrium": float(local)} if kind == "stationary" else {}),
    }


def over_seeds(runs: pd.DataFrame, settings: list[int], keys: list[str]) -> pd.DataFrame:
    """A row for each setting. A time to the target is the mean of the runs that `reached` it."""
    groups = runs.groupby(setting := np.array(settings))
    table = groups[keys].first()
    table["verdict"] = groups["verdict"].agg(_tally)
    if "moves" in runs:
        table["moves"] = groups["moves"].agg(lambda s: _tally(s.dropna()) if s.count() else None)
    table["seeds"] = groups.size()
    table["failed"] = groups["verdict"].agg(lambda verdicts: (verdicts == "failed").sum())
    table["reached"] = groups["rounds_to_gap"].count() if "rounds_to_gap" in runs else 0
    names = list(runs.columns.drop([*keys, *_NOT_AVERAGED], errors="ignore"))
    # A grid of openings is no random sample, so only the seeds give the interval.
    seeds = runs.groupby([setting, "seed"])[names].mean().groupby(level=0)
    means, halves = groups[names].mean(), half_width(seeds.std().values, seeds.count().values)
    columns = dict(table.items())
    for name, half in zip(names, halves.T, strict=True):
        columns |= {name: means[name], name + CI: half}
    return pd.DataFrame(columns).reset_index(drop=True)


def brief(table: pd.DataFrame, wide: bool = True) -> pd.DataFrame:
    """A table as text to read, with each interval beside its mean."""
    ours = "reached" in table and "verdict" in table
    shown = {}
    for name in _chosen(table, wide) if ours else table.columns:
        column = table[name]
        halves = table.get(f"{name}{CI}", pd.Series(np.nan, table.index))
        digits = 7 if name in ("utility", "value") or (ours and f"{name}{CI}" not in table) else 4
        shown[name] = [_cell(*pair, digits) for pair in zip(column, halves, strict=True)]
    if ours and "period" in table:
        shown["verdict"] = [
            f"{cell}, period {period:.0f}" if cell == "oscillating" else cell
            for cell, period in zip(shown["verdict"], table.period, strict=True)
        ]
    if ours and "rounds_to_gap" in shown:
        shown["rounds_to_gap"] = [
            f"{cell} ({reached}/{seeds})" if 0 < reached < seeds else cell
            for cell, reached, seeds in zip(
                shown["rounds_to_gap"], table.reached, table.seeds, strict=True
            )
        ]
    return pd.DataFrame(shown)


def _chosen(table: pd.DataFrame, wide: bool) -> list[str]:
    """The columns of a sweep's table that are worth their room, the most telling first."""
    names = [name for name in table.columns if table[name].notna().any()]
    hidden = {*_DETAILS, *(() if wide else _WIDE)}
    if "defender_excess" in names or not wide:  # The two differ by the value of the game.
        hidden.add("worst_case_loss")
    if "defender_mean_payoff" in names and not wide:  # They say more than the last round's.
        hidden |= {"utility", "defender_utility"}
    if "payoff_mismatch" in names and not (table["payoff_mismatch"] > table["gap"]).any():
        hidden.add("payoff_mismatch")  # It decided no verdict.
    if (table["verdict"] == "converged").all():
        hidden.add("rate")  # Such gaps mostly fall geometrically, and the rest would mislead.
    hidden |= {n for n in ("last_gap", "average_gap") if n in names and table[n].equals(table.gap)}
    keys = names[: names.index("verdict") + 1]
    rest = [n for n in (*_FIRST, *names) if n in names and n not in hidden and not n.endswith(CI)]
    return list(dict.fromkeys(keys + rest))


def as_text(
    table: pd.DataFrame, remarks: list[str], most: int = 60, side_names: SideNames = UNNAMED
) -> str:
    """Plain text, with each heading on two lines so that the table fits a terminal."""
    shown = brief(table.head(most), wide=False)
    columns = [[*_fold(side_names.heading(str(name))), *cells] for name, cells in shown.items()]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    lines = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
    more = [f"and {len(table) - most:,} more rows"] * (len(table) > most)
    return "\n".join([*filter(None, lines), *more, "", *remarks]).rstrip()


def as_html(table: pd.DataFrame, remarks: list[str], side_names: SideNames = UNNAMED) -> str:
    shown = brief(table).rename(columns=lambda name: side_names.column(str(name)))
    return shown.to_html(index=False) + "".join(f"<p>{html.escape(x)}</p>" for x in remarks)


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _fold(name: str) -> tuple[str, str]:
    words = re.split(r" (?!\d+ )", name)  # A side's number stays with it, as in "firm 1".
    return " ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])


def _tally(verdicts: pd.Series) -> str:
    counts = Counter(verdicts).most_common()
    return counts[0][0] if len(counts) == 1 else ", ".join(f"{n} × {kind}" for kind, n in counts)


def _cell(value: object, half: float, digits: int) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if not isinstance(value, float):
        return printable(short(value))
    if half > 1e-12 * abs(value):
        return f"{value:.4g} ± {float(f'{half:.2g}'):g}"
    return f"{value:.0f}" if value.is_integer() and abs(value) < 1e9 else f"{value:.{digits}g}"
