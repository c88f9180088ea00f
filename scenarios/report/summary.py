"""The sentences that open a report. They are made from the tables alone, and read no run."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from gamekit.base.sides import SideNames
from scenarios.report.tables import CI, printable
from scenarios.spec.plan import Plan
from scenarios.spec.settings import Labels, sets_game, title

#: The most settings or methods that are told apart, and the most that one sentence names.
GROUPS, NAMES = 12, 6
#: The most games in each of which the best method is named. Beyond that, wins are counted.
GAMES = 3
#: Means that differ by less than this share of the runs' largest gap are equal up to rounding.
TIE = 1e-9

_DID = {
    "converged": "converged",
    "stationary": "stopped at a local equilibrium",
    "unstable": "stopped at a stationary point that is no local equilibrium",
    "cycle": "went round a cycle",
    "oscillating": "oscillated",
    "diverged": "diverged",
    "still": "stood still without being shown to converge",
    "undecided": "remained undecided",
    "failed": "failed",
}


def is_opening(key: str) -> bool:
    """Whether a key of the grid sets where play starts, which is no part of a method."""
    return key.rpartition(".")[2] == "opening"


def sentences(plan: Plan, keys: list[str], runs: pd.DataFrame, table: pd.DataFrame) -> list[str]:
    """What the methods did, which is best, how fast their gaps fall, and what failed.

    keys, runs, table: as `Results` has them.
    """
    runs = runs.assign(_setting=[run.setting for run in plan.runs])
    labels = {
        index: {key: value for key, value in setting.labels.items() if key in keys}
        for index, setting in enumerate(plan.settings)
        if not setting.solved
    }
    played = runs[runs["_setting"].isin(list(labels))]
    groups = _groups(plan, played, labels)
    best = _best(played, table, labels, plan.side_names)
    found = [*_verdicts(groups), *best, *_rates(groups), *_failures(runs)]
    return [printable(sentence[0].upper() + sentence[1:]) for sentence in found]


def _groups(plan: Plan, runs: pd.DataFrame, labels: dict[int, Labels]) -> dict[str, pd.DataFrame]:
    """The runs of each setting. If those are too many, the grid's numbers are pooled, then all."""
    pooled = {i: {k: v for k, v in own.items() if not is_opening(k)} for i, own in labels.items()}
    named = {i: {k: own[k] for k in own if isinstance(own[k], str)} for i, own in pooled.items()}
    for chosen in (pooled, named):
        names = {i: _name(own or {"method": plan.settings[i].method}) for i, own in chosen.items()}
        if len(set(names.values())) <= GROUPS:
            parts = runs.groupby(runs["_setting"].map(names), sort=False)
            return {str(name): part for name, part in parts}
    return {"play": runs}


def _verdicts(groups: dict[str, pd.DataFrame]) -> Iterator[str]:
    alike: dict[str, list[str]] = {}
    for name, runs in groups.items():
        alike.setdefault(_did(runs), []).append(name)
    if len(alike) == 1 and len(groups) > 2:
        alike = {_did(pd.concat(groups.values())): ["play"]}
    for deed, names in alike.items():
        yield f"{listed(names)} {deed}."


def _did(runs: pd.DataFrame) -> str:
    """Such as "converged in 3 of 5 runs and oscillated with a period of about 7 in 2"."""
    read = ["verdict", "moves", "period", "rate", "factor", "local_equilibrium"]
    runs = runs.reindex(columns=read)  # Or all failed.
    kinds = runs["verdict"].str.partition(" ")[0]
    # The averages go on improving after the moves have come to rest.
    stuck = (runs["moves"] == "still") & runs["rate"].isna() & runs["factor"].isna()
    kinds = kinds.mask((kinds == "undecided") & stuck, "still")
    kinds = kinds.mask((kinds == "stationary") & (runs["local_equilibrium"] == 0), "unstable")
    deeds: list[str] = []
    for kind, count in Counter(kinds).most_common():
        deed = _DID[kind]
        if periods := sorted(set(map(int, runs["period"][kinds == kind].dropna()))):
            span = f"{periods[0]} to {periods[-1]}" if periods[1:] else periods[0]
            deed += f" of period {span}" if kind == "cycle" else f" with a period of about {span}"
        if count < len(runs):
            deed += f" in {count:,}" + ("" if deeds else f" of {len(runs):,} runs")
        elif count > 1:
            deed += " in both runs" if count == 2 else f" in all {count:,} runs"
        deeds.append(deed)
    return listed(deeds, len(deeds))


def _best(
    runs: pd.DataFrame, table: pd.DataFrame, labels: dict[int, Labels], side_names: SideNames
) -> Iterator[str]:
    """Methods are compared within one game, and only by a figure that all their runs have."""
    if "gap" not in runs or any(is_opening(key) for own in labels.values() for key in own):
        return
    games: dict[str, dict[int, str]] = {}
    for index, own in labels.items():
        game = title({key: value for key, value in own.items() if sets_game(key)})
        games.setdefault(game, {})[index] = _name({k: own[k] for k in own if not sets_game(k)})
    gap = "gap" if runs["certified"].dropna().all() else "estimated gap"
    measures = {"gap": f"final {gap}"}
    if "defender_excess" in runs and "robust_accuracy" in runs:  # The model is what is wanted.
        measures["defender_excess"] = side_names.heading("defender_excess")
    if (robust := "estimated_robust_accuracy") in runs:  # A network's gap says little about it.
        runs = runs.assign(robust_error=1 - runs[robust])
        table = table.assign(
            **{"robust_error": 1 - table[robust], "robust_error" + CI: table[robust + CI]}
        )
        measures = {"robust_error": "estimated error rate under attack"}
    if "swap_gap" in runs and not any(is_opening(key) for key in runs):
        measures["swap_gap"] = "final swap gap"
    for column, measure in measures.items():
        measure = f"mean {measure}" if len(runs) > len(labels) else measure
        whole = runs[column].notna().groupby(runs["_setting"]).all()
        if not whole.all():
            measure += " of those that have one in every run"
        rounding = TIE * runs["gap"][runs["gap"] < math.inf].max()
        rankings = {}
        for game, names in games.items():
            rows = table.loc[[i for i in names if whole[i]]].sort_values(column, kind="stable")
            if len(rows) > 1:
                rankings[game] = rows.set_axis([names[i] for i in rows.index])
        if len(rankings) > GAMES:
            wins = Counter(n for r in rankings.values() for n in _leaders(r, column, rounding))
            name, count = wins.most_common(1)[0]
            yield (
                f"{name} has the smallest {measure}, alone or jointly, "
                f"in {count:,} of {len(rankings):,} games."
            )
            continue
        for game, rows in rankings.items():
            yield f"{f'At {game}, ' if game else ''}{_lead(rows, column, measure, rounding)}"


def _leaders(rows: pd.DataFrame, column: str, rounding: float) -> list[str]:
    """The first of some sorted settings, and those level with it: by rounding, or by converging."""
    tied = rows[column] <= rows[column].iloc[0] + rounding
    converged = rows["verdict"] == "converged"
    tied |= converged & converged.iloc[0]
    return [rows.index[0], *rows.index[1:][tied[1:]]]


def _lead(rows: pd.DataFrame, column: str, measure: str, rounding: float) -> str:
    leaders = _leaders(rows, column, rounding)
    if len(leaders) > 1:
        most = rows.loc[leaders, column].max()
        bound = f"with none above {most:.3g}" if most else "at 0"
        return f"{listed(leaders)} tie for the smallest {measure}, {bound}."
    (first, second), halves = rows[column].iloc[:2], rows[column + CI].iloc[:2]
    text = f"{leaders[0]} has the smallest {measure}, {first:.3g}"
    if column == "defender_excess" and (least := rows["worst_case_loss"].iloc[0] - first) > 0:
        text += f": its worst-case loss is {first / least:.1%} above the least possible"
    text += f". The next is {rows.index[1]}, with {second:.3g}"
    if first > rounding and 1.1 <= second / first < 1000:
        text += f", which is {float(f'{second / first:.2g}'):g} times as much"
    return text + (", but their 95% intervals overlap." if second - first < halves.sum() else ".")


def _rates(groups: dict[str, pd.DataFrame]) -> Iterator[str]:
    """For each group in which most gaps fall by one law, the median of their fitted rates."""
    laws = []
    for name, runs in groups.items():
        for column in runs.columns.intersection(["rate", "factor"]):
            if 2 * (count := runs[column].count()) > len(runs):
                value = runs[column].median()
                law = f"as t^{value:.2f}" if column == "rate" else f"by {_percent(value)} a round"
                share = f" (in {count:,} of {len(runs):,} runs)" if count < len(runs) else ""
                laws.append(f"{law} for {name}{share}")
    if laws:
        median = " of the median run" * any(len(runs) > 1 for runs in groups.values())
        fitted = "By a fit to the last nine tenths of the rounds"
        gaps = [runs["gap"].notna().any() for runs in groups.values()]
        what = "gap" if all(gaps) else "gap or gradient norm" if any(gaps) else "gradient norm"
        yield f"{fitted}, the {what}{median} falls {listed(laws, GROUPS)}."


def _failures(runs: pd.DataFrame) -> Iterator[str]:
    if "error" in runs and (errors := Counter(runs["error"].dropna())):
        cause = "The error" if len(errors) == 1 else "The commonest error"
        yield (
            f"{errors.total():,} of {len(runs):,} run{'s' * (len(runs) > 1)} failed. "
            f"{cause} was “{errors.most_common(1)[0][0]}”."
        )


def _percent(factor: float) -> str:
    return f"{float(f'{100 * (1 - factor):.2g}'):g}%"


def _name(labels: Labels) -> str:
    """In quotes, since a name may hold commas, and must keep its case at a sentence's start."""
    return f"“{title(labels)}”"


def listed(items: Sequence[str], most: int = NAMES) -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
