"""The formulas in the paper's conditions. Means are (..., d), and variances (d,)."""

from __future__ import annotations

import numpy as np

#: The pieces into which `worst_hurdle` cuts each step of its path.
PIECES = 64


def least_norm(mean: np.ndarray, variance: np.ndarray, lam: float) -> np.ndarray:
    """Lemma 6: a lower bound on ‖w‖ for the SVM on features with these moments."""
    size, spread = _moments(mean, variance)
    return (1 - _shortfall(size, spread, lam)) / np.sqrt(size)


def hurdle(size: np.ndarray | float, spread: np.ndarray | float, lam: float) -> np.ndarray:
    """What 1 - p must exceed, for `size` ‖μ‖² and `spread` σ̄: conditions (2) and (6)."""
    return _shortfall(size, spread, lam) + np.sqrt(2 / lam) * spread / 2


def clean_hurdle(mean: np.ndarray, variance: np.ndarray, lam: float) -> np.ndarray:
    """Condition (6)."""
    return hurdle(*_moments(mean, variance), lam)


def worst_hurdle(mean: np.ndarray, variance: np.ndarray, eps: float, lam: float) -> float:
    """Condition (7): an upper bound on the largest hurdle of μ + εs over s in {-1, 0, 1}ᵈ.

    The hurdle depends on s through A = Σ m² and B = Σ m²σ² alone, and grows with B. For each A,
    B is greatest when features go from their least m² to their greatest in order of falling
    variance. So one path of d steps stands for all 3ᵈ choices, and its corners are among them.
    """
    order = np.argsort(-variance)
    squares = (mean[order] + eps * np.array([[-1], [0], [1]])) ** 2
    least, rise = squares.min(0), np.ptp(squares, axis=0)
    places = np.linspace(0, len(mean), PIECES * len(mean) + 1)
    A, B = (
        least @ scale
        + np.interp(places, np.arange(len(mean) + 1), np.r_[0, (rise * scale).cumsum()])
        for scale in (np.ones(len(mean)), variance[order])
    )
    if A[0] == 0:
        return np.inf
    spread = np.sqrt(B / A)
    return float(hurdle(A[:-1], np.maximum(spread[:-1], spread[1:]), lam).max())


def _moments(mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = np.maximum((mean**2).sum(-1), 1e-100)
    return size, np.sqrt(mean**2 @ variance / size)


def _shortfall(size: np.ndarray | float, spread: np.ndarray | float, lam: float) -> np.ndarray:
    return (spread / np.sqrt(size) + lam / (2 * size)) / 2
