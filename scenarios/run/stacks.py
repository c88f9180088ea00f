"""Plays runs as one stack, whole. None of this touches a file."""

import math
import time
from collections.abc import Sequence

import attrs
import numpy as np
import pyarrow as pa

from gamekit import Game, Results, play_many
from gamekit.measure.paths import NAMES
from scenarios.run import measured
from scenarios.run.playing import REPLAYED_ROUNDS, Step, close
from scenarios.spec.plan import Run
from scenarios.spec.scenario import SIDES


def play(runs: Sequence[Run], games: Sequence[Game], rounds: int | None = None) -> Results:
    first = runs[0]
    sides = [run.fresh_sides() if run.code else run.sides for run in runs]
    adversaries, defenders, dynamics = ([own[side] for own in sides] for side in SIDES)  # type: ignore[literal-required]
    return play_many(
        *(games, adversaries, defenders, dynamics),
        rounds=rounds or first.rounds,
        seeds=[run.seed for run in runs],
        measure_every=first.measure_every,
        record=first.record,
        progress=False,
    )


def advance(
    runs: Sequence[Run], games: Sequence[Game], saved: Sequence[bytes | None]
) -> list[Step]:
    """One step, which finishes all the runs. Each round of each has an equal share of the time."""
    began, first = time.perf_counter(), runs[0]
    results = play(runs, games)
    pace = (time.perf_counter() - began) / (len(runs) * first.rounds)
    arrays = {name: results.column(name) for name in results.columns}
    # Further digits would mean nothing, and would cost time and room in rounds.csv.
    arrays["seconds"] = np.tile((pace * arrays["round"][0]).round(9), (len(runs), 1))
    record = {
        "numbers": [run.number for run in runs],
        "keys": [run.key for run in runs],
        "code": first.code,
        "columns": list(arrays),
        "verdicts": [attrs.asdict(verdict, recurse=False) for verdict in results.verdicts],
    }
    if first.record:
        arrays |= {name: results.trajectory(*name.split()) for name in NAMES}
    return [Step(measured.packed(record, arrays), first.rounds, done=True)]


def verify(runs: Sequence[Run], games: Sequence[Game], saved: Sequence[bytes | None]) -> list[Step]:
    """A step that is done only if the first rounds come out as they were saved."""
    every, before = runs[0].measure_every, measured.unpacked(pa.BufferReader(saved[0]), len(runs))
    results = play(runs, games, min(runs[0].rounds, every * math.ceil(REPLAYED_ROUNDS / every)))
    return [Step(done=repeats(before, results))]


def repeats(before: dict[str, np.ndarray], results: Results) -> bool:
    """Whether these results are the first rounds of those that were saved."""
    now = {name: results.column(name) for name in results.columns}
    return all(n in before and close(before[n][:, : x.shape[1]], x) for n, x in now.items())
