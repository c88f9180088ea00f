"""Confidence intervals over seeds."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import stdtrit

LEVEL = 0.95


def half_width(deviation: Any, count: Any) -> Any:
    """Half of Student's interval for a mean, from the sample deviation. NaN for one sample."""
    return stdtrit(count - 1, (1 + LEVEL) / 2) * deviation / np.sqrt(np.maximum(count, 1))
