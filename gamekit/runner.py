"""The two ways to run a match: round by round, or collected into a result."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from attrs import define
from tqdm import tqdm

from gamekit.base import validate
from gamekit.base.errors import Unsupported
from gamekit.dynamics.base import Dynamics
from gamekit.game import Game
from gamekit.match import Match, Round
from gamekit.measure.paths import Paths, Recorder
from gamekit.player import Player
from gamekit.record import Record
from gamekit.result import Result
from gamekit.strategies import Profile
from gamekit.verdicts.judging import assess, verdict_of
from gamekit.verdicts.verdict import residual

Callback = Callable[[Round], object]

#: The most rows of metrics that a result may hold.
MAX_MEASURED = 5_000_000


def stream(
    game: Game,
    adversary: Player,
    defender: Player,
    dynamics: Dynamics,
    *,
    rounds: int = 50,
    seed: int = 0,
    measure_every: int = 1,
) -> Iterator[Round]:
    """The rounds of a match, each played when it is asked for."""
    return Match(game, adversary, defender, dynamics, seed).begin().rounds(rounds, measure_every)


def play(
    game: Game,
    adversary: Player,
    defender: Player,
    dynamics: Dynamics,
    *,
    rounds: int = 50,
    seed: int = 0,
    stop_at_gap: float | None = None,
    measure_every: int = 1,
    callbacks: Iterable[Callback] = (),
    progress: bool | None = None,
    record: bool = False,
) -> Result:
    """Play a match and judge it.

    rounds: how many to play. All are played unless `stop_at_gap` is given.
    seed: the source of every random choice. Global random state is neither read nor changed.
    stop_at_gap: stop at the first measured gap this small, which then counts as converged.
    measure_every: measure every so many rounds, and the final one.
    callbacks: functions called with each `Round`.
    progress: whether to show a bar. By default one is shown on a terminal.
    record: keep the last and the average strategies of each measured round, for `trajectory`,
        and measure the gap of both.
    """
    match = Match(game, adversary, defender, dynamics, seed, record).begin()
    log = Log(measure_every, [], None)
    return log.judge(
        match, log.extend(match, rounds, stop_at_gap, callbacks, progress), stop_at_gap
    )


def resume(
    result: Record,
    *,
    rounds: int,
    stop_at_gap: float | None = None,
    callbacks: Iterable[Callback] = (),
    progress: bool | None = None,
) -> Result:
    """Play `rounds` more rounds, ending as one longer match would. `result` stays as it is."""
    match = result.match.fork()
    # The closing measurement gives way to the one that was made in play, if there was one.
    rows = result.measured[:-1] + [match.row] * bool(match.row)
    log = Log(result.measure_every, rows, result.paths)
    return log.judge(
        match, log.extend(match, rounds, stop_at_gap, callbacks, progress), stop_at_gap
    )


def require_gap(game: Game, name: str, gap: float) -> None:
    """Refuse a gap to aim for that is no gap, or that this game does not measure."""
    validate.non_negative(name, gap)
    if not game.has_gap:
        raise Unsupported(f"{name} needs a gap, and {type(game).__name__} has no `best_response`")


def _with_bar(
    played: Iterator[Round], total: int, shown: bool | None
) -> AbstractContextManager[Iterable[Round]]:
    if not (sys.stderr and sys.stderr.isatty() if shown is None else shown):
        return nullcontext(played)  # Even a hidden bar costs as much as several rounds.
    return tqdm(played, total=total, unit="round", leave=False, delay=0.5)


@define(eq=False)
class Log:
    """The measured rounds of one match, or of a batch of them."""

    measure_every: int
    rows: list[dict[str, float]]
    paths: Paths | None

    def extend(
        self,
        match: Match,
        rounds: int,
        stop_at_gap: float | None = None,
        callbacks: Iterable[Callback] = (),
        progress: bool | None = False,
    ) -> Profile:
        """Play more rounds, and return the outcome."""
        if stop_at_gap is not None:
            require_gap(match.game, "stop_at_gap", stop_at_gap)
        rows, played = self.rows, match.rounds(rounds, self.measure_every)
        first, measured = match.played + 1, len(rows) + rounds // self.measure_every
        if stop_at_gap is None and measured > MAX_MEASURED:
            raise ValueError(
                f"{measured:,} measured rounds pass the limit of {MAX_MEASURED:,}: "
                "raise measure_every, or use stream()"
            )
        recorder = Recorder(match.ledger.histories, match.game.vector, self.paths, len(rows))
        callbacks = tuple(callbacks)
        with _with_bar(played, rounds, progress) as bar:
            for latest in bar:
                if latest.number == first and stop_at_gap is None:
                    for meter in match.ledger.meters:  # Only now is a move's size known.
                        meter.afford(first - 1 + rounds)
                    if match.record:
                        recorder.afford(measured)
                for callback in callbacks:
                    callback(latest)
                if latest.outcome is not None:
                    rows.append(latest.metrics)
                    if match.record:
                        recorder.add()
                    if stop_at_gap is not None and residual(latest.metrics) <= stop_at_gap:
                        break
        outcome = latest.outcome
        if match.record and outcome is None:
            recorder.add()
        if outcome is None or match.ledger.certificate.rough:
            outcome, row = match.measure(match.ledger.closing())
            rows[len(rows) - bool(match.row) :] = [row]
        self.paths = recorder.paths()
        return outcome

    def judge(self, match: Match, outcome: Profile, threshold: float | None = None) -> Result:
        averaged = match.dynamics.outcome != "last"
        # The game is asked now, since a user's function may answer otherwise later.
        found = assess(match.game, outcome.adversary, outcome.defender)
        verdict = partial(verdict_of, found, self.rows, match.orbit, averaged, threshold)
        return Result(match, self.rows, self.measure_every, outcome, verdict, self.paths)
