"""What the moves do, in one run or in many.

Paths are (runs, size, samples), and their latest samples are consecutive. A period of 0 is none.
"""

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
#: It takes so many rounds to see moves grow, and to see them oscillate.
GROWING, SWINGING = 8, 14
#: Moves of no more entries than this are not worth searching for unused ones.
FEW = 16


class Motion(NamedTuple):
    kind: Literal["still", "cycle", "oscillating", "damped", "diverging", "moving"]
    period: int | None = None


def motions(rounds: np.ndarray, sides: Sequence[np.ndarray]) -> list[Motion]:
    """Each run gets the first description that fits it."""
    scaled, finite = [], np.ones(len(sides[0]), bool)
    for side in sides:
        # Most of a large game's actions are never played, and their zeros change no description.
        if side.shape[1] > FEW and not (used := side.any((0, 2))).all():
            side = side[:, used]
        # In units of its own size, so that squares fit a float and neither side drowns the other.
        peaks = np.abs(side).max((1, 2), initial=0, keepdims=True)
        finite &= peaks.ravel() < np.inf
        scaled.append((side, peaks + (peaks == 0)))
    kept = slice(None) if finite.all() else finite
    paths = [np.divide(side[kept], unit[kept], order="C") for side, unit in scaled]
    found = iter(_finite_motions(rounds, paths))
    return [next(found) if bounded else Motion("diverging") for bounded in finite.tolist()]


def _finite_motions(rounds: np.ndarray, sides: Sequence[np.ndarray]) -> list[Motion]:
    periods = _exact_periods([side[..., -WINDOW:] for side in sides]).tolist()
    found = {run: Motion("cycle", period) for run, period in enumerate(periods) if period}
    for paths in sides if len(rounds) >= GROWING else ():
        for run in np.flatnonzero(_grow(rounds, paths)).tolist():
            found.setdefault(run, Motion("diverging"))
    still = np.full(len(periods), len(rounds) > 4)
    # The defender's path is tried first: an attack often follows the signs of tiny weights.
    for paths in reversed(sides):
        if len(found) == len(periods):
            break
        last = _extents(rounds, paths, 3 / 4, 1)
        still &= last <= STILL
        if len(rounds) < SWINGING:
            continue
        moving = np.flatnonzero(_extents(rounds, paths, 1 / 10, 1) > STILL).tolist()
        left = [run for run in moving if run not in found]
        if not left:
            continue
        dying = last < DAMPED * _extents(rounds, paths, 1 / 4, 1 / 2)
        recent = paths[left, :, -min(WINDOW, 3 * len(rounds) // 4) :]
        for run, noisy in zip(left, _noisy_periods(recent).tolist(), strict=True):
            if period := noisy or _drifting_period(rounds, paths[run]):
                damped = dying[run] and period < rounds[-1] / 4
                found[run] = Motion("damped" if damped else "oscillating", period)
    return [found.get(run) or Motion("still" if s else "moving") for run, s in enumerate(still)]


def _extents(rounds: np.ndarray, paths: np.ndarray, start: float, end: float) -> np.ndarray:
    """How far each path ranges between these shares of the match."""
    first = rounds.searchsorted(start * rounds[-1])
    part = paths[..., first : rounds.searchsorted(end * rounds[-1], "right")]
    return (part.max(2) - part.min(2)).max(1) if part.size else np.zeros(len(paths))


def _lengths(vectors: np.ndarray) -> np.ndarray:
    """(..., size, samples) -> (..., samples)."""
    return np.sqrt(np.einsum("...it,...it->...t", vectors, vectors))


def _exact_periods(sides: Sequence[np.ndarray]) -> np.ndarray:
    """The shortest period, of two or more, with which both sides' latest moves repeat."""
    runs, _, played = sides[0].shape
    latest = [side[..., -1 - played // 2 :][..., ::-1] for side in sides]
    found = np.zeros(runs, int)
    if latest[0].shape[2] < 3:
        return found
    # (sides, runs, periods): the largest step within the last period, and what counts as none.
    strides = np.maximum.accumulate(
        [_lengths(side[..., 1:] - side[..., :-1]) for side in latest], 2
    )[..., :-1]
    sizes = np.array([np.abs(side[..., :1]).max(1, initial=0) for side in latest])
    slack = REPEAT * strides + STILL * sizes
    back = np.array([_lengths(side[..., 2:] - side[..., :1]) for side in latest])
    for run, i in np.argwhere((strides > slack).any(0) & (back <= slack).all(0)).tolist():
        if not found[run]:
            period = i + 2
            span = max(2 * period, min(played // 2, EVIDENCE))
            errors = [s[run, :, period - span :] - s[run, :, -span:-period] for s in sides]
            if ([_lengths(error).max() for error in errors] <= slack[:, run, i]).all():
                found[run] = period
    return found


def _grow(rounds: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """Whether the largest move rises from quarter to quarter, and not by less and less."""
    quarters = np.searchsorted(rounds, rounds[-1] * np.arange(4) / 4, "right")
    if len(set(quarters)) < 4:
        return np.zeros(len(paths), bool)
    peaks = np.maximum.reduceat(_lengths(paths), quarters, 1).T
    rises = peaks[1:] - peaks[:-1]
    return (peaks[-1] >= GROWTH * peaks[0]) & (rises.min(0) > 0) & (rises[-1] > 0.8 * rises[0])


def _noisy_periods(paths: np.ndarray) -> np.ndarray:
    """The first lag at which the autocorrelation, having been negative, peaks high enough."""
    count = paths.shape[2]
    time = np.linspace(-1, 1, count)
    paths = paths - paths.mean(2, keepdims=True) - (paths @ time / (time @ time))[..., None] * time
    spectra = np.fft.rfft(paths, 2 * count)
    power = (np.square(spectra.real) + np.square(spectra.imag)).sum(1)
    products = np.fft.irfft(power)[:, : count // 3 + 2]
    # A path that is a straight line, up to rounding, gets no correlation at any lag.
    energy = np.where(products[:, :1] > count * STILL**2, products[:, :1], np.inf)
    r = products / energy * count / (count - np.arange(products.shape[1]))
    # Noise alone reaches about 1 / √count at each lag, and this is three times that.
    enough, inner = max(CORRELATION, min(3 / np.sqrt(count), 0.8)), r[:, 1:-1]
    peaks = (inner > enough) & (inner >= r[:, :-2]) & (inner >= r[:, 2:])
    found = peaks & (np.minimum.accumulate(r, 1)[:, 1:-1] < -CORRELATION / 4)
    return np.where(found.any(1), found.argmax(1) + 1, 0)


def _drifting_period(rounds: np.ndarray, path: np.ndarray) -> int | None:
    """The latest period of a path that swings back and forth, along its widest coordinate."""
    late = path[:, rounds.searchsorted(rounds[-1] / 10) :]
    high, low = late.max(1), late.min(1)
    widest = (high - low).argmax()
    middle = (high[widest] + low[widest]) / 2
    line = path[widest] - middle
    (outer,) = (np.abs(line) > SWING * (high[widest] - middle)).nonzero()
    above = line[outer] > 0
    turns = outer[1:][above[1:] != above[:-1]][-7:]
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
