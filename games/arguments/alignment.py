"""Matches what users give by feature name, or by row label, to the order of the data.

A Series, a mapping and a DataFrame carry names. Lists, arrays and tensors go by position.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from gamekit.base.names import unknown
from games.arguments import inputs

#: The names of the features as text, or None where they have none.
Names: TypeAlias = Sequence[str] | None


def names_of(values: Any) -> tuple[str, ...] | None:
    """The columns of a table, or the keys of a Series or a mapping."""
    if isinstance(values, Tensor | np.ndarray) or hasattr(values, "tocsr"):
        return None  # A sparse matrix may be a dict of its entries.
    # An Arrow table's `columns` are its data.
    keys = getattr(values, "column_names" if hasattr(values, "num_rows") else "columns", None)
    if keys is None and hasattr(values, "keys"):
        keys = values.keys()
    return None if keys is None else tuple(map(str, keys))


def unnamed(values: Any) -> Any:
    """A mapping's values, in the order of `names_of`. Anything else is returned as it is."""
    return list(values.values()) if isinstance(values, Mapping) else values


def order(given: Names, wanted: Names, what: str, *, others: bool = False) -> list[int] | None:
    """The place in `given` of each wanted name, or None if they go by position.

    `others` allows names that are not wanted. Spaces around a name do not count.
    """
    if given is None or wanted is None or given is wanted or tuple(given) == tuple(wanted):
        return None
    given, wanted = ([name.strip() for name in names] for names in (given, wanted))
    places = {name: j for j, name in enumerate(given)}
    missing = [name for name in wanted if name not in places]
    numbered = missing and (_only_numbered(given, wanted) or _only_numbered(wanted, given))
    if given == wanted or numbered:
        return None
    known = set(wanted)
    if not others and (strange := [name for name in given if name not in known]):
        raise ValueError(f"{what} has an {unknown('feature', strange[0], wanted[:100])}")
    if missing:
        raise ValueError(
            f"{what} has no {'column' if others else 'value for'} {missing[0]!r}: give every "
            "feature by its name, or pass an array of the features in order"
        )
    counts = Counter(given) | Counter(wanted)
    if repeated := [name for name in wanted if counts[name] > 1]:
        raise ValueError(
            f"{what} cannot be matched by name, since {repeated[0]!r} occurs more than once"
        )
    return [places[name] for name in wanted]


def per_feature(
    values: Any, names: Names, width: int, what: str, rest: Tensor | None = None
) -> Tensor:
    """One number, or one for each feature, as a fresh (width,) float64 tensor in their order.

    Features without names are known by their numbers from 0. Given the `rest`, (width,), a mapping
    may leave features out, which take their values from that, unless it has NaN for them.
    """
    given = names_of(values)
    if given is None:
        return inputs.vector(values, width, what, "feature")
    names = names or [str(j) for j in range(width)]
    if all(map(str.isdecimal, names)) and (
        text := [name for name in given if not name.isdecimal()]
    ):
        raise ValueError(
            f"{what} names features, such as {text[0]!r}, but the columns of X have no names. "
            "Pass X as a DataFrame (in a Pipeline, call set_output(transform='pandas')), or "
            f"{what} as an array in the order of the columns"
        )
    left_out = []
    if rest is not None:
        named = {name.strip() for name in given}
        optional = (~rest.isnan()).nonzero()[:, 0].tolist()
        left_out = [j for j in optional if names[j].strip() not in named]
        given += tuple(names[j] for j in left_out)
    if set(given) != set(names) == set(map(str, range(width))):
        raise ValueError(
            f"{what} is for the features {', '.join(given[:10])}, but the columns of X are "
            f"numbered from 0 to {width - 1}"
        )
    places = order(given, names, what)
    data = inputs.numbers(unnamed(values), what)
    if hasattr(values, "columns") and len(data) == 1:
        data = data[0]
    if rest is not None and data.ndim == 1:
        data = torch.cat([data.to(rest), rest[left_out]])
    return inputs.vector(data if places is None else data[..., places], width, what, "feature")


def mask(chosen: Any, names: Names, width: int, what: str) -> Tensor:
    """(width,): some features, given as a mask or by their names."""
    listed = [chosen] if isinstance(chosen, str) else chosen
    if names_of(listed) is None and np.iterable(listed) and all(isinstance(x, str) for x in listed):
        rest = torch.zeros(width, dtype=torch.float64)
        return per_feature(dict.fromkeys(listed, 1.0), names, width, what, rest) != 0
    return per_feature(chosen, names, width, what) != 0


def columns(X: Any, names: Names, what: str = "X") -> Any:
    """The table's columns of these names, in this order. An array is returned as it is."""
    given = names_of(X)
    if isinstance(X, Mapping) or (places := order(given, names, what, others=True)) is None:
        return X
    assert given is not None
    if hasattr(X, "iloc"):
        return X.take(places, axis=X.ndim - 1)
    return X.select([given[j] for j in places])  # Polars and Arrow


def per_row(values: Any, X: Any, what: str) -> Any:
    """Labels or weights in the order of X's rows.

    They go by position, unless both have a pandas index and these hold the same labels in
    different orders. An index that only counts from 0 may be a row's label or may have been
    reset, and nothing tells which, so that case is refused.
    """
    if not (hasattr(values, "iloc") and hasattr(X, "iloc")):
        return values
    own, rows = values.index, X.index
    if len(own) != len(rows) or own.equals(rows):
        return values
    if not (own.isin(rows).all() and rows.isin(own).all()):
        return values
    if not own.is_unique or any(index.tolist() == [*range(len(own))] for index in (own, rows)):
        raise ValueError(
            f"{what} has the index of X in another order. Pass {what}.loc[X.index] to match rows "
            f"by their index, or {what}.to_numpy() to match them by position"
        )
    return values.reindex(rows)


def weights(sample_weight: Any, X: Any, rows: int) -> Tensor | None:
    """(rows,) weights in the order of X's rows, if there are any."""
    if sample_weight is None:
        return None
    return inputs.vector(per_row(sample_weight, X, "sample_weight"), rows, "sample_weight", "row")


def _only_numbered(given: list[str], wanted: list[str]) -> bool:
    """Whether these are the numbers that pandas gives to columns that have no names."""
    if len(given) != len(wanted) or not all(name.isdecimal() for name in given):
        return False
    numbers = list(map(int, given))
    if any(name.isdecimal() for name in wanted):
        return numbers == [*range(len(given))]
    return numbers == sorted(numbers)
