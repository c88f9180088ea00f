"""Compares a later file with the training rows, where only values can show what a column is."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from games.datasets.coding import Coding, Summary
from games.files.table import Table, matched, some

#: So many rows say something of a column as a whole. Fewer may all be unusual.
ENOUGH_ROWS = 10
#: About the most rows that are compared.
SAMPLE_ROWS = 1000
#: How far the columns may have been pushed along, as by a label or an ID that is put first.
SHIFTS = 1, -1, 2, -2
#: So many means must be off to suggest a shift. A file of one class has a few that are.
MANY_MEANS = 4


class Misplaced(ValueError):
    """A file's columns are not where training had them."""


def summaries(table: Table, columns: Sequence[int], X: np.ndarray) -> dict[str, Summary]:
    """Of these columns of numbers, whose values are X, (n, len(columns))."""
    sample = X[:: 1 + len(X) // SAMPLE_ROWS]
    with np.errstate(all="ignore"):
        figures = X.min(0), X.max(0), X.mean(0), (sample == sample.round()).mean(0)
    return {
        table.names[j]: Summary(low, high, mean, whole, table.units.get(j, ""))
        for j, low, high, mean, whole in zip(columns, *(x.tolist() for x in figures), strict=True)
    }


def unit_factor(table: Table, j: int, known: Summary) -> float:
    """What brings column j to its unit in training. Where one has %, 5 may mean 5% or 500%."""
    own, trained = table.units.get(j, ""), known.unit
    if own and trained and own != trained:
        raise table.error(f"it is in {own}, and the training rows were in {trained}", column=j)
    if own == trained or "%" not in (own, trained):
        return 1
    values = table.numbers[:, j]
    if not len(values := values[np.isfinite(values)]) or not values.any():
        return 1
    size = abs(known.mean) if known.low * known.high >= 0 else (known.high - known.low) / 4

    def plausible(factor: float) -> bool:
        alike = size / 10 < factor * np.abs(values).mean() < size * 10
        return _within(factor * values[values != 0], known) and (alike or len(values) < ENOUGH_ROWS)

    factors = list(filter(plausible, (1, 100 if own else 0.01)))
    if len(factors) == 1:
        return factors[0]
    if not own and table.spelling(j) is None:  # Numbers that come as numbers have no sign to lose.
        return 1
    raise table.error(
        f"it has {'a' if own else 'no'} % sign, unlike the training rows, and its values do not "
        f"show whether 5% stands for 5 or 0.05; write them {'without' if own else 'with'} the sign",
        column=j,
    )


def require_in_place(table: Table, coding: Coding, places: Sequence[int]) -> None:
    """Raise if the columns at these places look shifted or swapped.

    The places are those of the coding's columns, and then of the labels if the table has them.
    """
    if len(coding.summaries) + len(coding.levels) < len(coding.columns):
        return
    table = table.take(np.arange(len(table)) % (1 + len(table) // SAMPLE_ROWS) == 0)
    kinds = [coding.levels.get(name) or coding.summaries[name] for name in coding.columns]
    features, kinds = range(len(kinds)), [*kinds, coding.labels]

    @cache
    def foreign(i: int, shift: int = 0) -> bool:
        j = (places[i] + shift) % table.width
        # A column of missing cells speaks neither against its place nor for another.
        return bool(shift) if table.missing(j).all() else _foreign(table, j, kinds[i])

    def off(shift: int) -> list[int]:
        return [i for i in features if _off(table, (places[i] + shift) % table.width, kinds[i])]

    odd = [i for i in features if foreign(i)]
    if len(places) > len(features) and foreign(-1):
        cells = table.cells(places[-1])
        placeholder = len(cells) > 1 and (cells == cells[0]).all()
        odd = odd if placeholder else [-1, *odd]
    if odd:
        shifted = any(sum(foreign(i, shift) for i in features) < len(odd) for shift in SHIFTS)
        pairs = ((i, j) for i in odd[:ENOUGH_ROWS] for j in odd if len(table) >= ENOUGH_ROWS)
        if not (shifted or any(not foreign(i, places[j] - places[i]) for i, j in pairs)):
            return
    elif len(odd := off(0)) < MANY_MEANS or all(2 * len(off(k)) > len(odd) for k in SHIFTS):
        return
    kind, j = kinds[odd[0]], places[odd[0]]
    trained = kind.describe() if isinstance(kind, Summary) else some(kind)
    error = table.error(
        f"the columns seem to be in other places than in training: this one has "
        f"{some(table.cells(j)[:3].tolist())}, where training had {'the labels ' * (odd[0] < 0)}"
        f"{trained}. Put them in the order of training, or add a header that names "
        f"{some(coding.columns)}",
        column=j,
    )
    raise Misplaced(*error.args)


def _foreign(table: Table, j: int, kind: Summary | tuple[str, ...]) -> bool:
    """Whether most cells of column j are unlike any that a column of this kind had."""
    filled = ~table.missing(j)
    if not isinstance(kind, Summary):
        cells = table.cells(j)[filled].tolist()
        return bool((matched(map(str, cells), kind) < 0).mean() > 0.5)
    if kind.low == kind.high:  # A flag that training never set may still be set later.
        return False
    values = table.numbers[filled, j]
    if "%" in (kind.unit, table.units.get(j)):
        return not any(_within(factor * values, kind) for factor in (1, 100, 0.01))
    whole = (values == values.round()).mean()
    # A few rows that were typed by hand may be whole where training never was.
    other_type = whole < 0.5 if kind.whole == 1 else whole == 1 and kind.whole < 0.1
    return not _within(values, kind) or (other_type and (whole < 1 or len(values) > 2))


def _within(values: np.ndarray, known: Summary) -> bool:
    """Whether most values are no further outside the training range than it is wide."""
    width = known.high - known.low
    return bool(((known.low - width <= values) & (values <= known.high + width)).mean() >= 0.5)


def _off(table: Table, j: int, kind: Summary | tuple[str, ...]) -> bool:
    """Whether column j's mean is four standard errors off, even at the widest spread."""
    if not isinstance(kind, Summary) or kind.low == kind.high:
        return False
    error = (kind.high - kind.low) / 2 / len(table) ** 0.5
    return bool(abs(table.numbers[:, j].mean() - kind.mean) > 4 * error)
