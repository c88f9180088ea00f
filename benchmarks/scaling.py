"""Time at ten times the rows, features or rounds, and how it compares with the usual job's.

The data is mostly noise, the hard case: more features put more rows on the margin.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import data
from benchmarks.harness import Measurement, amount, in_turns
from gamekit import FictitiousPlay, NoRegret, play
from games import LinearGame
from players import SGD, ExactSVM, WorstCase

ROWS, FEATURES, ROUNDS = 5000, 200, 5
LARGER = {"rows": 10 * ROWS, "features": 10 * FEATURES, "rounds": 10 * ROUNDS}
JOBS: dict[str, Callable[[LinearGame, int], object]] = {
    "`solve()`": lambda game, _: game.solve(),
    "WorstCase v SGD, NoRegret": lambda game, rounds: play(
        game, WorstCase(), SGD(), NoRegret(), rounds=rounds
    ),
    "WorstCase v ExactSVM, FictitiousPlay": lambda game, rounds: play(
        game, WorstCase(), ExactSVM(), FictitiousPlay(), rounds=rounds
    ),
}


def cases() -> Iterator[Measurement]:
    for name in JOBS:
        for axis in list(LARGER)[: 2 if name == "`solve()`" else 3]:
            usual, seconds = in_turns([sized(name), sized(name, **{axis: LARGER[axis]})], 3)
            note = f"{seconds / usual:.1f} times the usual job's {amount(usual)}"
            yield Measurement(f"{name}, {LARGER[axis]:,} {axis}", seconds, note)


def sized(
    name: str, rows: int = ROWS, features: int = FEATURES, rounds: int = ROUNDS
) -> Callable[[], object]:
    """One of the jobs, with its data ready and its game still to be built."""
    game = partial(LinearGame, *data.gaussian(rows, features, 1.0), 0.05, device="cpu")
    return lambda: JOBS[name](game(), rounds)
