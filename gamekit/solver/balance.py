"""An intercept asks of α that each class gives its rivals as much as it takes from them."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

#: A class is balanced within this share of the largest flow: a few units of rounding.
ROUNDING = 4 * np.finfo(np.float64).eps


def circulation(flows: Tensor) -> Tensor:
    """Factors in [0, 1] that balance the flows Σ pᵢαᵢₖ from each class c to each rival k: (K, K).

    Any flow is a balanced one plus paths from classes with a surplus to classes with a deficit.
    Taking those paths away costs at most K times the imbalance, however weak some links are.
    """
    given = flows.numpy(force=True).astype(np.float64)
    left = given.copy()
    surplus = left.sum(1) - left.sum(0)
    noise = ROUNDING * left.sum()
    while surplus[source := int(surplus.argmax())] > noise:
        if (path := _path_to_deficit(left, surplus, source)) is None:
            surplus[source] = 0  # What seemed a surplus was rounding.
            continue
        edges = path[:-1], path[1:]
        amount = min(surplus[source], -surplus[path[-1]], left[edges].min())
        left[edges] -= amount
        surplus[[source, path[-1]]] += -amount, amount
    factors = np.divide(left, given, out=np.zeros_like(left), where=given > 0)
    return torch.from_numpy(factors).to(flows)


def _path_to_deficit(flows: np.ndarray, surplus: np.ndarray, source: int) -> list[int] | None:
    """The classes on a shortest such path, trying the larger flows first."""
    paths, seen = [[source]], {source}
    for path in paths:
        out = flows[path[-1]]
        for k in np.argsort(-out)[: np.count_nonzero(out)].tolist():
            if surplus[k] < 0:
                return [*path, k]
            if k not in seen:
                seen.add(k)
                paths.append([*path, k])
    return None
