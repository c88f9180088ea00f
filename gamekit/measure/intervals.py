"""Confidence intervals over seeds."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

LEVEL = 0.95


def half_width(deviation: ArrayLike, count: ArrayLike) -> np.ndarray:
    """Half of Student's interval for a mean, from the sample deviation. NaN for one sample."""
    return (
        stdtrit(np.subtract(count, 1), (1 + LEVEL) / 2) * deviation / np.sqrt(np.maximum(count, 1))
    )
