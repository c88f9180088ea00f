"""Steps between a file's rows and a game's: two classes, a split, standard units."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import scipy.sparse
from attrs import evolve

from gamekit.base import validate
from games.datasets.dataset import Dataset, counted
from games.files.cells import parse
from games.files.table import Label, Matrix, Table, some

RAW_UNITS = "units: eps is in the units of the file"


def two_classes(
    table: Table, y: np.ndarray, column: int | None, asked: Sequence[Label] | None
) -> list[Label]:
    """The two labels to use, as the file spells them."""
    values, firsts, counts = np.unique(y, return_index=True, return_counts=True)
    found = values.tolist()
    if asked is None and len(found) == 2:
        return found
    listed = some(range(len(found)), lambda k: counted(found[k], counts[k]))
    if asked is None:
        fault = f"there is only one class, {listed}"
        if len(found) > 2:
            rare = counts.argmin()
            fault = (
                f"there are {len(found):,} classes, {listed}, and the rarest is first met at "
                f"{table.place(int(firsts[rare]))}; choose two with --classes"
            ) + ", or another column with --label (they count from 1)" * (column is not None)
        raise table.error(fault, column=column)
    if np.shape(asked) != (2,):
        raise ValueError(f"classes must be a pair of labels, not {asked!r}")
    pair = []
    for label in asked:
        text = str(label).strip()
        value = text if isinstance(found[0], str) else parse(pa.chunked_array([[text]]), ".")[0][0]
        if value not in found:
            raise table.error(f"no row has the label {label!r}; there are {listed}", column=column)
        pair.append(found[found.index(value)])
    if pair[0] == pair[1]:
        raise ValueError(f"classes must be two different labels, not {asked!r}")
    return pair


def require_known(table: Table, y: np.ndarray, pair: list[Label]) -> None:
    if not (known := _among(y, pair)).all():
        row = int(known.argmin())
        raise table.error(
            f"the label is {y.tolist()[row]!r}, but the training classes are {some(pair)}", row
        )


def only_classes(data: Dataset, pair: list[Label]) -> Dataset:
    """The rows of two classes."""
    chosen = _among(data.y, pair)
    if data.test is not None:
        X, y = data.test
        if not (held := _among(y, pair)).any():
            raise ValueError(f"no test row has either of the labels {some(pair)}")
        data = evolve(data, test=(X[held], y[held]), test_row_numbers=data.test_row_numbers[held])
    return noted(_rows(data, chosen), f"left out: {(~chosen).sum():,} rows of other classes")


def hold_out(data: Dataset, share: float, seed: int) -> Dataset:
    """Make test rows of a random `share` of each class. Rows stay in the file's order."""
    validate.positive("split", share)
    validate.count("seed", seed, 0)
    if share >= 1:
        raise ValueError(f"split is the share of rows to test on, so it must be below 1: {share}")
    rng, held = np.random.default_rng(seed), np.zeros(len(data.y), bool)
    for label in dict.fromkeys(data.y.tolist()):  # Not sorted: spelling must not matter.
        (rows,) = (data.y == label).nonzero()
        if not 0 < (count := round(share * len(rows))) < len(rows):
            raise ValueError(f"class {label!r} has {len(rows)} rows, too few for split {share}")
        held[rng.choice(rows, count, replace=False)] = True
    test = _rows(data, held)
    rest = evolve(_rows(data, ~held), test=(test.X, test.y), test_row_numbers=test.row_numbers)
    return noted(rest, f"test rows: a share of {share:g} of each class, drawn with seed {seed}")


def standardized(data: Dataset) -> Dataset:
    """Each feature in standard deviations of the training rows. Sparse rows are not centred."""
    from sklearn.preprocessing import StandardScaler

    sparse = scipy.sparse.issparse(data.X)
    with np.errstate(all="ignore"):
        scaler = StandardScaler(with_mean=not sparse).fit(data.X, sample_weight=data.sample_weight)
    if not np.isfinite(scaler.var_).all():
        raise ValueError(f"{data.name} cannot be standardised: a variance is not finite")
    centre = np.zeros_like(scaler.scale_) if sparse else scaler.mean_
    data = evolve(mapped(data, scaler.transform), scaling=(centre, scaler.scale_))
    units = "units: eps is in standard deviations of each feature over the training rows"
    return noted(data, units + " (sparse, so not centred)" * sparse)


def mapped(data: Dataset, change: Callable[[Matrix], Matrix]) -> Dataset:
    """The same change to the training rows and the test rows."""
    return evolve(data, X=change(data.X), test=data.test and (change(data.test[0]), data.test[1]))


def noted(data: Dataset, note: str) -> Dataset:
    return evolve(data, notes=(*data.notes, note))


def _among(y: np.ndarray, pair: list[Label]) -> np.ndarray:
    return (y == pair[0]) | (y == pair[1])


def _rows(data: Dataset, chosen: np.ndarray) -> Dataset:
    weights = None if data.sample_weight is None else data.sample_weight[chosen]
    X, y, numbers = data.X[chosen], data.y[chosen], data.row_numbers[chosen]
    return evolve(data, X=X, y=y, sample_weight=weights, row_numbers=numbers)
