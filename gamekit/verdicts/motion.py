"""What the moves do. A path is (samples, size), and its latest samples are consecutive."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from gamekit.verdicts.orbit import WINDOW

#: Moves repeat if they come back within this share of the largest step between rounds.
REPEAT = 1e-4
#: A side that moves by this share of its size stands still, up to rounding.
STILL = 1e-9
#: A cycle must hold for two periods, and for this many rounds or half the match.
EVIDENCE = 24
#: The least autocorrelation of a noisy cycle, a period apart.
CORRELATION = 0.5
#: A swing passes this share of the way from the middle of the path to its edge.
SWING = 0.25
#: Periods that drift change by a steady factor: in their logarithms, up to this much.
STEADY = 0.35
#: A path is smooth if its steps change by less than this share of their size.
SMOOTH = 0.5
#: An oscillation is dying out if its last quarter spans this share of its second quarter.
DAMPED = 0.5
#: Moves that have grown by this factor in the last three quarters of a match may be diverging.
GROWTH = 2.0


class Motion(NamedTuple):
    kind: Literal["still", "cycle", "oscillating", "damped", "diverging", "moving"]
    period: int | None = None


def motion(rounds: np.ndarray, sides: Sequence[np.ndarray]) -> Motion:
    if not all(np.isfinite(side).all() for side in sides):
        return Motion("diverging")
    # In units of its own size, so that squares fit a float and neither side drowns the other.
    sides = [side / (np.abs(side).max(initial=0) or 1) for side in sides]
    latest = [side[-WINDOW:] for side in sides]
    if period := exact_period(latest):
        return Motion("cycle", period)
    if any(_grows(rounds, side) for side in sides):
        return Motion("diverging")
    # The defender's path is tried first: an attack often follows the signs of tiny weights.
    for path in reversed(sides):
        if _extent(rounds, path, 1 / 10, 1) > STILL:
            recent = path[-WINDOW:][-max(3 * len(rounds) // 4, 1) :]
            if period := _noisy_period(recent) or _drifting_period(rounds, path):
                dying = _extent(rounds, path, 3 / 4, 1) < DAMPED * _extent(
                    rounds, path, 1 / 4, 1 / 2
                )
                return Motion(
                    "damped" if dying and period < rounds[-1] / 4 else "oscillating", period
                )
    still = len(rounds) > 4 and all(_extent(rounds, path, 3 / 4, 1) <= STILL for path in sides)
    return Motion("still" if still else "moving")


def _extent(rounds: np.ndarray, path: np.ndarray, start: float, end: float) -> float:
    """How far the path ranges between these shares of the match."""
    part = path[(rounds >= start * rounds[-1]) & (rounds <= end * rounds[-1])]
    return float(np.ptp(part, axis=0).max()) if part.size else 0.0


def exact_period(sides: Sequence[np.ndarray]) -> int | None:
    """The shortest period, of two or more, with which both sides' latest moves repeat."""
    played = len(sides[0])
    periods = np.arange(2, played // 2 + 1)
    # For each side and period: the largest step within the last period, and what counts as none.
    steps = [np.linalg.norm(np.diff(side[::-1], axis=0), axis=1) for side in sides]
    strides = np.array([np.maximum.accumulate(step)[periods - 2] for step in steps])
    slack = REPEAT * strides + [[STILL * np.abs(side[-1]).max(initial=0)] for side in sides]
    back = np.array([np.linalg.norm(side[-1 - periods] - side[-1], axis=1) for side in sides])
    for i in np.flatnonzero((strides > slack).any(0) & (back <= slack).all(0)):
        period = int(periods[i])
        span = max(2 * period, min(played // 2, EVIDENCE))
        errors = [side[period - span :] - side[-span:-period] for side in sides]
        if ([np.linalg.norm(error, axis=1).max() for error in errors] <= slack[:, i]).all():
            return period
    return None


def _grows(rounds: np.ndarray, path: np.ndarray) -> bool:
    """Whether the largest move rises from quarter to quarter, and not by less and less."""
    quarters = np.searchsorted(rounds, rounds[-1] * np.arange(4) / 4, "right")
    if len(rounds) < 8 or len(set(quarters)) < 4:
        return False
    peaks = np.maximum.reduceat(np.linalg.norm(path, axis=1), quarters)
    rises = np.diff(peaks)
    return bool(peaks[-1] >= GROWTH * peaks[0] and rises.min() > 0 and rises[-1] > 0.8 * rises[0])


def _noisy_period(path: np.ndarray) -> int | None:
    """The first lag at which the autocorrelation, having been negative, peaks high enough."""
    count = len(path)
    if count < 10:
        return None
    time = np.linspace(-1, 1, count)
    path = path - path.mean(0) - np.outer(time, time @ path) / (time @ time)
    power = np.square(np.abs(np.fft.rfft(path, 2 * count, axis=0))).sum(1)
    products = np.fft.irfft(power)[: count // 3 + 2]
    if not products[0] > count * STILL**2:
        return None
    r = products / products[0] * count / (count - np.arange(len(products)))
    lags = np.arange(1, len(r) - 1)
    # Noise alone reaches about 1 / √count at each lag, and this is three times that.
    enough = max(CORRELATION, min(3 / np.sqrt(count), 0.8))
    peaks = (r[lags] > enough) & (r[lags] >= r[lags - 1]) & (r[lags] >= r[lags + 1])
    found = lags[peaks & (np.minimum.accumulate(r)[lags] < -CORRELATION / 4)]
    return int(found[0]) if len(found) else None


def _drifting_period(rounds: np.ndarray, path: np.ndarray) -> int | None:
    """The latest period of a path that swings back and forth, along its widest coordinate."""
    late = rounds >= rounds[-1] / 10
    line = path[:, np.ptp(path[late], axis=0).argmax()]
    line = line - (line[late].max() + line[late].min()) / 2
    (outer,) = (np.abs(line) > SWING * line[late].max()).nonzero()
    turns = outer[1:][np.diff(np.sign(line[outer])) != 0][-7:]
    if len(turns) < 5 or np.diff(turns[-5:]).min() < 4:
        return None
    times = rounds[turns]
    periods = times[2:] - times[:-2]
    if rounds[-1] - times[-1] > periods[-1] * max(periods[-1] / periods[-3], 1):
        return None  # It has stopped.
    # A random walk swings too. But it is not smooth, and its periods follow no rule.
    steps = np.diff(line[-WINDOW:])
    smooth = np.abs(np.diff(steps)).sum() < SMOOTH * np.abs(steps).sum()
    growths = np.log(periods[2:] / periods[:-2])
    steady = len(growths) > 1 and np.ptp(growths) < STEADY
    return int(periods[-1]) if smooth or steady else None
