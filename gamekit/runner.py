"""The two ways to run a match: round by round, or collected into a result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from tqdm import tqdm

from gamekit import validate
from gamekit.dynamics import Dynamics
from gamekit.game import Game
from gamekit.match import Match, Round
from gamekit.player import Player
from gamekit.result import Result
from gamekit.verdict import TOLERANCE, decide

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
    return Match.begin(game, adversary, defender, dynamics, seed).rounds(rounds, measure_every)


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
) -> Result:
    """Play a match and judge it.

    rounds: how many to play. All are played unless `stop_at_gap` is given.
    seed: the source of every random choice. Global random state is neither read nor changed.
    stop_at_gap: stop at the first measured gap this small, which then counts as converged.
    measure_every: measure every so many rounds, and the final one.
    callbacks: functions called with each `Round`.
    progress: whether to show a bar. By default one is shown on a terminal.
    """
    match = Match.begin(game, adversary, defender, dynamics, seed)
    return _collect(match, [], rounds, stop_at_gap, measure_every, callbacks, progress)


def resume(
    result: Result,
    *,
    rounds: int,
    stop_at_gap: float | None = None,
    callbacks: Iterable[Callback] = (),
    progress: bool | None = None,
) -> Result:
    """Play `rounds` more rounds, ending as one longer match would. `result` stays as it is."""
    match, every = result.match.fork(), result.measure_every
    rows = result.rows[:-1] + [match.row] * bool(match.row)
    return _collect(match, rows, rounds, stop_at_gap, every, callbacks, progress)


def _collect(
    match: Match,
    rows: list[dict[str, float]],
    rounds: int,
    stop_at_gap: float | None,
    measure_every: int,
    callbacks: Iterable[Callback],
    progress: bool | None,
) -> Result:
    if stop_at_gap is not None:
        validate.non_negative("stop_at_gap", stop_at_gap)
    callbacks = tuple(callbacks)
    hidden = None if progress is None else not progress
    played = match.rounds(rounds, measure_every)
    first, measured = match.played + 1, len(rows) + rounds // measure_every
    if stop_at_gap is None and measured > MAX_MEASURED:
        raise ValueError(
            f"{measured:,} measured rounds pass the limit of {MAX_MEASURED:,}: "
            "raise measure_every, or use stream()"
        )
    with tqdm(played, total=rounds, unit="round", leave=False, delay=0.5, disable=hidden) as bar:
        for latest in bar:
            if latest.number == first and stop_at_gap is None:
                match.ledger.afford(first - 1 + rounds)  # Only now is a move's size known.
            for callback in callbacks:
                callback(latest)
            if latest.outcome is not None:
                rows.append(latest.metrics)
                if stop_at_gap is not None and latest.outcome.gap <= stop_at_gap:
                    break
    outcome = latest.outcome
    if outcome is None or match.ledger.rough:
        outcome, row = match.measure(match.ledger.closing())
        rows[len(rows) - bool(match.row) :] = [row]
    if stop_at_gap is None:
        stop_at_gap = TOLERANCE * match.game.scale(outcome.adversary, outcome.defender)
    gaps = [row["gap"] for row in rows]
    averaged = match.dynamics.outcome != "last"
    verdict = decide(gaps, stop_at_gap, match.game.certified, averaged, match.signatures)
    return Result(match, rows, measure_every, outcome, verdict)
