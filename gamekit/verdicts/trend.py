"""Whether a gap falls, and how fast."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

#: The fit covers the last nine tenths of a match, in this many stretches of equal ratio.
SPAN, STRETCHES = 10, 6
#: A gap falls if it does so at least as fast as the round number to this power.
SLOWEST = -0.15
#: It must still be falling at the end: the last stretch is at most this share of the middle one.
STILL_FALLING = 0.9


class Trend(NamedTuple):
    """Either the gap goes as t ** `rate`, or each round multiplies it by `factor`."""

    rate: float | None = None
    factor: float | None = None


def falling(rounds: np.ndarray, gaps: np.ndarray) -> Trend | None:
    """The better of the two fits to a falling gap. None if it does not fall, or may not."""
    t, peaks = _envelope(rounds, gaps)
    if len(t) < 3 or not peaks[-1] <= STILL_FALLING * peaks[len(t) // 2 - 1 :].max():
        return None
    if (peaks[1:] > np.maximum.accumulate(peaks)[:-1])[len(t) // 2 :].any():
        return None
    (rate, power_error), (slope, error) = (_line(x, np.log(peaks)) for x in (np.log(t), t))
    if rate > SLOWEST:
        return None
    # A noisy power can pass for a slow exponential, so that has to fit far better.
    geometric = error < power_error / (1 if rate < -2 else 20)
    return Trend(factor=float(np.exp(slope))) if geometric else Trend(rate)


def rising(rounds: np.ndarray, gaps: np.ndarray) -> bool:
    peaks = _envelope(rounds, gaps)[1]
    return len(peaks) >= 3 and bool(peaks[-1] > peaks[:-1].max())


def _envelope(rounds: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest gap of each stretch, and its round. A gap may dip to zero in passing."""
    edges = rounds[-1] / SPAN ** np.linspace(1, 0, STRETCHES, endpoint=False)
    starts = np.unique(np.searchsorted(rounds, edges)).tolist()
    tops = [a + int(gaps[a:b].argmax()) for a, b in zip(starts, [*starts[1:], None], strict=True)]
    tops = [top for top in tops if 0 < gaps[top] < np.inf]
    return rounds[tops].astype(float), gaps[tops]


def _line(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The slope by least squares, and the sum of the squared residuals."""
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (x @ x)
    return float(slope), float(np.square(y - slope * x).sum())
