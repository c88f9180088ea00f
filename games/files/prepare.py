"""Steps between a file's rows and a game's: complete rows, the classes, a split, standard units."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import scipy.sparse
from attrs import evolve

from gamekit.base import validate
from games.datasets.dataset import Dataset, counted
from games.files.cells import parse
from games.files.table import Label, Matrix, Table, folded, some, whole

RAW_UNITS = "units: eps is in the units of the file"


def complete(
    table: Table, features: Sequence[int], others: Sequence[int | None], missing: str
) -> tuple[Table, list[str]]:
    """The rows to use when cells are `missing`, and notes. Only `features` can be filled."""
    needed = [j for j in others if j is not None]
    if missing == "refuse":
        advice = "use --missing drop to leave out such rows"
        table.require_filled(features, f"{advice}, or --missing fill to fill such cells")
        table.require_filled(needed, advice)
        return table, []
    lacking = table.gaps([*needed, *features] if missing == "drop" else needed).sum(1) > 0
    if lacking.all():
        raise table.error("every row has a missing cell; use --missing fill, or --drop a column")
    table, notes = table.take(~lacking), []
    if lacking.any():
        notes.append(f"left out for missing cells: {lacking.sum():,} rows of {table.path}")
    if filled := table.gaps(features).sum():
        notes.append(
            f"filled: {filled:,} missing cells of {table.path}, numbers with the median of the "
            "training rows and text with a level of its own"
        )
    return table, notes


def chosen_classes(
    table: Table, y: np.ndarray, column: int | None, asked: Sequence[Label] | None
) -> list[Label]:
    """The labels to use, as the file spells them."""
    values, firsts, counts = np.unique(y, return_index=True, return_counts=True)
    found = values.tolist()
    if asked is None:
        if len(found) < 2:
            raise table.error(f"there is only one class, {_tally(y)}", column=column)
        if len(found) > 2 and (doubt := _doubt(values, counts)):
            raise table.error(
                f"there are {len(found):,} classes, {_tally(y)}, but {doubt}; the rarest is first "
                f"met at {table.place(int(firsts[counts.argmin()]))}; choose the classes with "
                "--classes"
                + ", or another column with --label (they count from 1)"
                * (column is not None),
                column=column,
            )
        return found
    if np.ndim(asked) != 1 or len(asked) < 2:
        raise ValueError(f"classes must be two or more labels, not {asked!r}")
    try:
        chosen = [spelled_label(label, y) for label in asked]
    except ValueError as cause:
        raise table.error(str(cause), column=column) from cause
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"classes must be different labels, not {asked!r}")
    return chosen


def spelled_label(label: Label, y: np.ndarray) -> Label:
    """The label as y has it, from the text of an option."""
    found, text = np.unique(y).tolist(), str(label).strip()
    value = text if isinstance(found[0], str) else parse(pa.chunked_array([[text]]), ".")[0][0]
    if value not in found:
        raise ValueError(f"no row has the label {label!r}; there are {_tally(y)}")
    return found[found.index(value)]


def among(y: np.ndarray, classes: list[Label]) -> np.ndarray:
    return np.isin(y.astype(object), np.array(classes, object))


def held_out(y: np.ndarray, share: float, seed: int) -> np.ndarray:
    """(n,) mask of a random `share` of each class."""
    validate.positive("split", share)
    validate.count("seed", seed, 0)
    if share >= 1:
        raise ValueError(f"split is the share of rows to test on, so it must be below 1: {share}")
    rng, held = np.random.default_rng(seed), np.zeros(len(y), bool)
    for label in dict.fromkeys(y.tolist()):  # Not sorted: spelling must not matter.
        (rows,) = (y == label).nonzero()
        if not 0 < (count := round(share * len(rows))) < len(rows):
            raise ValueError(f"class {label!r} has {len(rows)} rows, too few for split {share}")
        held[rng.choice(rows, count, replace=False)] = True
    return held


def standardized(data: Dataset) -> Dataset:
    """Each feature in standard deviations of the training rows.

    Sparse rows are not centred, and indicators stay 0 or 1.
    """
    from sklearn.preprocessing import StandardScaler

    sparse = scipy.sparse.issparse(data.X)
    with np.errstate(all="ignore"):
        scaler = StandardScaler(with_mean=not sparse).fit(data.X, sample_weight=data.sample_weight)
    if not np.isfinite(scaler.var_).all():
        raise ValueError(f"{data.name} cannot be standardised: a variance is not finite")
    if data.fixed is not None:
        scaler.mean_[data.fixed], scaler.scale_[data.fixed] = 0, 1
    centre = np.zeros_like(scaler.scale_) if sparse else scaler.mean_
    data = evolve(mapped(data, scaler.transform), scaling=(centre, scaler.scale_))
    units = "units: eps is in standard deviations of each feature over the training rows"
    return noted(data, units + " (sparse, so not centred)" * sparse)


def mapped(data: Dataset, change: Callable[[Matrix], Matrix]) -> Dataset:
    """The same change to the training rows and the test rows."""
    return evolve(data, X=change(data.X), test=data.test and (change(data.test[0]), data.test[1]))


def noted(data: Dataset, note: str) -> Dataset:
    return evolve(data, notes=(*data.notes, note))


def _tally(y: np.ndarray) -> str:
    values, counts = np.unique(y, return_counts=True)
    return some(zip(values.tolist(), counts, strict=True), lambda pair: counted(*pair))


def _doubt(values: np.ndarray, counts: np.ndarray) -> str | None:
    """Why more than two labels may be slips of the hand, or measurements."""
    if values.dtype.kind == "f" and not whole(values):
        return "they are not whole numbers"
    if len({folded(str(value)) for value in values}) < len(values):
        return "some differ only in letter case"
    return "one has a single row" if counts.min() == 1 else None
