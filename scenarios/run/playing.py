"""Plays a run, whole or for a while. None of this touches a file."""

import io
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import cast

import numpy as np
import pandas as pd
from attrs import frozen

from gamekit import Game, Result, Round, play, resume
from gamekit.batch.abilities import Sharing
from gamekit.measure.trace import Trace
from gamekit.storage import Saved, Unsaveable, save
from gamekit.verdicts.verdict import residual
from scenarios.run.clock import SharedClock
from scenarios.spec.identity import snapshot
from scenarios.spec.plan import Run, Sides

#: A run is handed back to be saved after about this many of its own seconds ...
CHECKPOINT_SECONDS = 2.0
#: ... unless saving would then take more than this share of its time.
OVERHEAD = 0.05
#: The first rounds may be the quick ones, so a stretch is at most this many times the last.
GROWTH = 16
#: Seconds that a round hardly exceeds in a run that could be stacked. Its first stretch can then
#: be long, which spares a short run the cost of pausing.
QUICK_ROUND = 0.02
#: How many rounds of the user's code must come out as they were saved, before more are trusted.
REPLAYED_ROUNDS = 8
#: How closely they must. The same code on the same machine repeats to the last bit.
REPLAY_TOLERANCE = 1e-9

close = partial(np.allclose, rtol=REPLAY_TOLERANCE, atol=0, equal_nan=True)
Clock = Callable[[], float]


@frozen
class Step:
    """How far a run got: its saved form, or the traceback that stopped it."""

    saved: bytes | None = None
    rounds: int = 0
    done: bool = False
    error: str | None = None


def advance_all(
    runs: Sequence[Run], games: Sequence[Game], saved: Sequence[bytes | None]
) -> list[Step]:
    """A step of each run. Several take turns, and share their passes over the data."""
    if len(runs) == 1:
        return [_advance(runs[0], games[0], saved[0], time.perf_counter)]
    clock = SharedClock()

    def job(run: Run, game: Game, before: bytes | None) -> Step:
        with clock.running():
            return _advance(run, game, before, clock)

    jobs = [partial(job, *one) for one in zip(runs, games, saved, strict=True)]
    sharing = cast(Sequence[Sharing], games)
    return sharing[0].share(sharing, jobs)


def verify_all(
    runs: Sequence[Run], games: Sequence[Game], saved: Sequence[bytes | None]
) -> list[Step]:
    return list(map(_verify, runs, games, saved))


def _advance(run: Run, game: Game, saved: bytes | None, clock: Clock) -> Step:
    """Start a run, or go on from its saved form. One that cannot pause is played in one go."""
    try:
        return _until_checkpoint(run, game, saved, clock)
    except Exception as error:
        # A pause copies the players' state, which can make code fail that works in `play`.
        if not (isinstance(error, Unsaveable) or (run.code and saved is None)):
            raise
    result, trace = whole(run, game, clock)
    if not run.code:
        with suppress(Unsaveable):
            return _step(run, result, trace)
    return _step(run, result, None, resumable=False)


def _verify(run: Run, game: Game, saved: bytes | None) -> Step:
    """A step that is done only if the first rounds come out as they were saved."""
    before, every = Saved.read(io.BytesIO(saved or b"")), run.measure_every
    rounds = min(before.record["rounds"], every * math.ceil(REPLAYED_ROUNDS / every))
    result = _play(run, game, run.fresh_sides(), None, rounds, None, time.perf_counter)
    # The closing row of a match is measured more exactly than the same round of a longer one.
    closed = rounds == before.record["rounds"]
    same = repeats(before, result.rows if closed else [*result.rows[:-1], result.match.row])
    return Step(done=True) if same else Step(error="its first rounds have changed")


def whole(run: Run, game: Game, clock: Clock = time.perf_counter) -> tuple[Result, Trace | None]:
    trace = Trace(outcome=True) if run.traced else None
    return _play(run, game, run.fresh_sides(), None, run.rounds, trace, clock), trace


def restored(saved: Saved, game: Game, sides: Sides) -> tuple[Result, Trace | None]:
    try:
        record, extra = saved.restore(game, **sides)
    except ValueError as cause:
        raise Unsaveable(str(cause)) from cause
    return Result.of(record), extra if isinstance(extra, Trace) else None


def repeats(saved: Saved, rows: list[dict[str, float]]) -> bool:
    """Whether these rows are the first of those that were saved."""
    now = pd.DataFrame(rows).drop(columns="seconds")
    was = pd.DataFrame(saved.columns).head(len(now)).reindex(columns=now.columns)
    return len(was) == len(now) and bool(close(was, now))


def _until_checkpoint(run: Run, game: Game, saved: bytes | None, clock: Clock) -> Step:
    began, sides = clock(), run.fresh_sides()
    before = snapshot(sides) if run.code else b""
    result, trace = None, Trace(outcome=True) if run.traced else None
    if saved is not None:
        result, trace = restored(Saved.read(io.BytesIO(saved)), game, sides)
    now = clock()
    deadline = now + max(CHECKPOINT_SECONDS, 2 * (now - began) / OVERHEAD)
    quick = run.group and run.group.stacked and not run.code
    left = run.rounds - (result.rounds if result else 0)
    count = max(1, min(left, int(CHECKPOINT_SECONDS / QUICK_ROUND))) if quick else 1
    while True:
        played = result.rows[-1]["seconds"] if result else 0.0
        result = _play(run, game, sides, result, count, trace, clock)
        # A pause ends with a measurement, which for a network can take longer than a round.
        pause = clock() - now - (result.rows[-1]["seconds"] - played)
        deadline = max(deadline, began + pause / OVERHEAD)
        pace, now = (clock() - now) / count, clock()
        if _finished(run, result) or now + pace > deadline:
            break
        count = min(GROWTH * count, int((deadline - now) / pace), run.rounds - result.rounds)
    if run.code and (before is None or snapshot(sides) != before):
        raise Unsaveable("a player may have changed its own attributes, which no file keeps")
    return _step(run, result, trace)


def _step(run: Run, result: Result, trace: Trace | None, resumable: bool = True) -> Step:
    file, done = io.BytesIO(), _finished(run, result)
    notes = {"done": done, "key": run.key, "code": run.code, **run.notes}
    save(result, file, notes=notes, extra=trace, resumable=resumable)
    return Step(file.getvalue(), result.rounds, done)


def _play(
    run: Run,
    game: Game,
    sides: Sides,
    result: Result | None,
    count: int,
    trace: Trace | None,
    clock: Clock,
) -> Result:
    """`count` more rounds, each row stamped with the seconds of play so far."""
    seconds = result.rows[-1]["seconds"] if result else 0.0
    origin = clock() - seconds

    def stamp(latest: Round) -> None:
        nonlocal seconds
        seconds = clock() - origin
        if latest.metrics:
            latest.metrics["seconds"] = seconds

    start = partial(
        play, game, **sides, seed=run.seed, measure_every=run.measure_every, record=run.record
    )
    result = (partial(resume, result) if result else start)(
        rounds=count,
        stop_at_gap=run.stop_at_gap,
        callbacks=[stamp, trace] if trace else [stamp],
        progress=False,
    )
    result.rows[-1]["seconds"] = seconds  # A pause's own closing measurement is not counted.
    return result


def _finished(run: Run, result: Result) -> bool:
    # A pause takes a closing measurement, and that gap must not end the run.
    row, stop = result.match.row, run.stop_at_gap
    return result.rounds == run.rounds or (stop is not None and bool(row) and residual(row) <= stop)
