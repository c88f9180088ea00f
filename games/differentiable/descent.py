"""One side's search for a better move. Points are (..., d), and numbers are (..., 1)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from gamekit.base import arrays
from gamekit.base.arrays import Scalar
from gamekit.spaces import Space

Map = Callable[[np.ndarray], np.ndarray]
Loss = Callable[[np.ndarray], Scalar]

#: The most steps towards a best response. The bound holds wherever they end.
STEPS = 200
#: They end once the gain is known to this share of itself.
PRECISION = 1e-7
#: How many roundings of a loss a difference of two losses may be off by.
ROUNDINGS = 4


def norm(x: np.ndarray) -> np.ndarray:
    return np.sqrt(inner(x, x))


def inner(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", x, y)[..., None]


def descent(
    gradient: Map, project: Map, point: np.ndarray, distance: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Points and their gradients, from this one on. The first step covers `distance`.

    The steps follow the curvature that they meet (Malitsky and Mishchenko), and need no losses.
    """
    slope = gradient(point)
    rate, growth = distance / np.where(norm(slope) > 0, norm(slope), 1), np.ones(1)
    while True:
        yield point, slope
        ahead = project(point - rate * slope)
        met = gradient(ahead)
        # A gradient can be infinite on the boundary, as an entropy's is.
        finite = np.isfinite(norm(met))
        ahead, met = np.where(finite, ahead, point), np.where(finite, met, slope)
        curved = rate * arrays.ratio(norm(met - slope), norm(ahead - point))
        limit = 1 / np.maximum(2 * curved**2 - 1, 0)
        growth = np.where(finite, np.sqrt(np.minimum(2 / 3 + growth, limit)), 1 / 4)
        point, slope, rate = ahead, met, rate * growth


@np.errstate(all="ignore")
def convex_gain(
    loss: Loss, gradient: Map, space: Space, start: np.ndarray, rounding: float, steps: int = STEPS
) -> tuple[np.ndarray, np.ndarray]:
    """An upper bound on loss(start) - min loss for a convex loss, and the best point found.

    The loss lies above its tangent at any point z, whose least value over the space is known. So
    every z gives a bound (Frank and Wolfe's), and the bound is tight at the best response.
    """
    first, best = loss(start) + 0 * norm(start), start
    bound, found, searching = first + np.inf, 0 * first, np.True_
    for point, slope in islice(descent(gradient, space.project, start, space.diameter), steps + 1):
        gain = first - loss(point)
        noise = ROUNDINGS * rounding * (abs(first) + abs(gain)) * (norm(point - start) > 0)
        most = gain + noise + inner(slope, point - space.lowest(slope))
        bound = np.where(searching & (most < bound), most, bound)
        better = searching & (gain >= found)
        best, found = np.where(better, point, best), np.where(better, gain, found)
        searching = searching & (bound - found > PRECISION * found + 2 * noise)
        if not searching.any():
            break
    return np.maximum(bound, 0), best
