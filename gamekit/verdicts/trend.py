"""Whether a gap falls, and how fast."""

from __future__ import annotations

import math
from statistics import linear_regression
from typing import NamedTuple

import numpy as np

#: The fit covers the last nine tenths of a match, in this many stretches of equal ratio.
SPAN, STRETCHES = 10, 6
#: A gap falls if it does so at least as fast as the round number to this power.
SLOWEST = -0.15
#: It must still be falling at the end: the last stretch is at most this share of the middle one.
STILL_FALLING = 0.9
#: It has levelled off if the last two stretches differ by less than this share.
LEVEL = 0.03

_DIVISORS = SPAN ** np.linspace(1, 0, STRETCHES, endpoint=False)


class Trend(NamedTuple):
    """Either the gap goes as t ** `rate`, or each round multiplies it by `factor`."""

    rate: float | None = None
    factor: float | None = None


class Envelope(NamedTuple):
    """The largest gap of each stretch, and its round. A gap may dip to zero in passing."""

    rounds: list[float]
    peaks: list[float]


def envelopes(rounds: np.ndarray, gaps: np.ndarray) -> list[Envelope]:
    """For each run of (runs, measured rounds) gaps."""
    edges = rounds[-1] / _DIVISORS
    starts = sorted(set(np.searchsorted(rounds, edges).tolist()))
    stretches = zip(starts, [*starts[1:], None], strict=True)
    tops = np.array([a + gaps[:, a:b].argmax(1) for a, b in stretches]).T
    peaks = gaps[np.arange(len(gaps))[:, None], tops]
    runs = zip(rounds[tops], peaks, (peaks > 0) & (peaks < np.inf), strict=True)
    return [Envelope(t[kept].tolist(), top[kept].tolist()) for t, top, kept in runs]


def falling(envelope: Envelope) -> Trend | None:
    """The better of the two fits to a falling gap. None if it does not fall, or may not."""
    t, peaks = envelope
    if len(t) < 3 or not peaks[-1] <= STILL_FALLING * max(peaks[len(t) // 2 - 1 :]):
        return None
    if any(peaks[i] > max(peaks[:i]) for i in range(len(t) // 2 + 1, len(t))):
        return None
    if len(t) == STRETCHES and abs(math.log(peaks[-1] / peaks[-2])) < LEVEL:
        return None
    logs = list(map(math.log, peaks))
    (rate, power_error), (slope, error) = _line(list(map(math.log, t)), logs), _line(t, logs)
    if rate > SLOWEST:
        return None
    # A noisy power can pass for a slow exponential, so that has to fit far better.
    geometric = error < power_error / (1 if rate < -2 else 20)
    return Trend(factor=math.exp(slope)) if geometric else Trend(rate)


def rising(envelope: Envelope) -> bool:
    peaks = envelope.peaks
    return len(peaks) >= 3 and peaks[-1] > max(peaks[:-1])


def _line(x: list[float], y: list[float]) -> tuple[float, float]:
    """The slope by least squares, and the sum of the squared residuals."""
    slope, intercept = linear_regression(x, y)
    return slope, sum((b - intercept - slope * a) ** 2 for a, b in zip(x, y, strict=True))
