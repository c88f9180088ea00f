"""Plays a run for a while. Every engine calls this, and none of it touches a file."""

from __future__ import annotations

import copy
import io
import threading
import time
import traceback
from typing import TYPE_CHECKING, Any

from attrs import Factory, define, evolve, frozen

from gamekit import Game, Result, Round, play, resume
from gamekit.measure.trace import Trace
from gamekit.measure.verdict import residual
from gamekit.storage import Saved, fingerprint, save

if TYPE_CHECKING:
    from scenarios.spec.plan import Run

#: A run is handed back to be saved about this often ...
CHECKPOINT_SECONDS = 2.0
#: ... unless saving would then take more than this share of its time.
OVERHEAD = 0.05


@frozen
class Step:
    """How far a run got: its saved form, or the traceback that stopped it."""

    saved: bytes | None = None
    rounds: int = 0
    done: bool = False
    error: str | None = None


@define(eq=False)
class Workplace:
    """One data set on a worker, and the game that each of its threads last made of it."""

    source: Any
    _latest: threading.local = Factory(threading.local)

    def advance(self, run: Run, saved: bytes | None) -> Step:
        """Start a run, or go on from its saved form."""
        try:
            if getattr(self._latest, "key", None) != run.game.key:
                self._latest.__dict__.clear()
                self._latest.game, self._latest.key = run.game.make(self.source), run.game.key
            # On copies, as in another process, so that no run can reach the next.
            return _advance(evolve(run, sides=copy.deepcopy(run.sides)), self._latest.game, saved)
        except (Exception, SystemExit):
            return Step(error=traceback.format_exc())


def _advance(run: Run, game: Game, saved: bytes | None) -> Step:
    began, before = time.perf_counter(), [fingerprint(part) for part in run.sides.values()]
    result, trace = None, Trace(outcome=True) if run.traced else None
    if saved is not None:
        record, extra = Saved.read(io.BytesIO(saved)).restore(game, **run.sides)
        result, trace = Result.of(record), extra if isinstance(extra, Trace) else None
    now = time.perf_counter()
    deadline = now + max(CHECKPOINT_SECONDS, 2 * (now - began) / OVERHEAD)
    count = 1
    while True:
        result = _play(run, game, result, count, trace)
        pace, now = (time.perf_counter() - now) / count, time.perf_counter()
        if (done := _finished(run, result)) or now + pace > deadline:
            break
        # The first rounds may be the quick ones, so the pace is trusted only so far.
        count = min(16 * count, int((deadline - now) / pace), run.rounds - result.rounds)
    for (side, part), was in zip(run.sides.items(), before, strict=True):
        if fingerprint(part) != was:
            raise ValueError(
                f"{type(part).__name__}, the {side}, changed during play, so it cannot be saved "
                "or resumed: keep what a player learns in view.state"
            )
    file = io.BytesIO()
    save(result, file, notes={"done": done, **run.notes}, extra=trace)
    return Step(file.getvalue(), result.rounds, done)


def _play(run: Run, game: Game, result: Result | None, count: int, trace: Trace | None) -> Result:
    """`count` more rounds, each row stamped with the seconds of play so far."""
    seconds = result.rows[-1]["seconds"] if result else 0.0
    origin = time.perf_counter() - seconds

    def stamp(latest: Round) -> None:
        nonlocal seconds
        seconds = time.perf_counter() - origin
        if latest.metrics:
            latest.metrics["seconds"] = seconds

    options: dict[str, Any] = {
        "rounds": count,
        "stop_at_gap": run.stop_at_gap,
        "callbacks": [stamp, trace] if trace else [stamp],
        "progress": False,
    }
    if result is None:
        result = play(game, **run.sides, seed=run.seed, measure_every=run.measure_every, **options)
    else:
        result = resume(result, **options)
    result.rows[-1]["seconds"] = seconds  # A pause's own closing measurement is not counted.
    return result


def _finished(run: Run, result: Result) -> bool:
    # A pause takes a closing measurement, and that gap must not end the run.
    row, stop = result.match.row, run.stop_at_gap
    return result.rounds == run.rounds or (stop is not None and bool(row) and residual(row) <= stop)
