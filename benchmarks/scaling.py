"""Time at ten times the rows, features or rounds, beside ten times that of the usual job.

The data is mostly noise, the hard case: more features put more rows on the margin.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import data
from benchmarks.harness import Comparison, in_turns
from gamekit import FictitiousPlay, NoRegret, play
from games import LinearGame
from players import SGD, ExactSVM, WorstCase

ROWS, FEATURES, ROUNDS = 5000, 200, 5
JOBS: dict[str, Callable[[LinearGame, int], object]] = {
    "`solve()`": lambda game, _: game.solve(),
    "WorstCase v SGD, NoRegret": lambda game, rounds: play(
        game, WorstCase(), SGD(), NoRegret(), rounds=rounds
    ),
    "WorstCase v ExactSVM, FictitiousPlay": lambda game, rounds: play(
        game, WorstCase(), ExactSVM(), FictitiousPlay(), rounds=rounds
    ),
}


def cases() -> Iterator[Comparison]:
    for name, job in JOBS.items():
        larger = {"rows": 10 * ROWS, "features": 10 * FEATURES, "rounds": 10 * ROUNDS}
        for axis in list(larger)[: 2 if name == "`solve()`" else 3]:
            usual, seconds = in_turns([_sized(job), _sized(job, **{axis: larger[axis]})], 3)
            work = f"{name}, {larger[axis]:,} {axis}"
            yield Comparison(work, "10 × the usual job", seconds, 10 * usual, 1)


def _sized(
    job: Callable[[LinearGame, int], object],
    rows: int = ROWS,
    features: int = FEATURES,
    rounds: int = ROUNDS,
) -> Callable[[], object]:
    game = partial(LinearGame, *data.gaussian(rows, features, 1.0), 0.05, device="cpu")
    return lambda: job(game(), rounds)
