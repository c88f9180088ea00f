"""The two ways to run a match: round by round, or collected into a result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from tqdm import tqdm

from gamekit import validate
from gamekit.dynamics.base import Dynamics
from gamekit.errors import Unsupported
from gamekit.game import Game
from gamekit.match import Match, Round
from gamekit.measure.verdict import TOLERANCE, decide, residual
from gamekit.player import Player
from gamekit.record import Record
from gamekit.result import Result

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
) -> Result:
    """Play a match and judge it.

    rounds: how many to play. All are played unless `stop_at_gap` is given.
    seed: the source of every random choice. Global random state is neither read nor changed.
    stop_at_gap: stop at the first measured gap this small, which then counts as converged.
    measure_every: measure every so many rounds, and the final one.
    callbacks: functions called with each `Round`.
    progress: whether to show a bar. By default one is shown on a terminal.
    """
    match = Match(game, adversary, defender, dynamics, seed).begin()
    return _collect(match, [], rounds, stop_at_gap, measure_every, callbacks, progress)


def resume(
    result: Record,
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


def require_gap(game: Game, name: str, gap: float) -> None:
    """Refuse a gap to aim for that is no gap, or that this game does not measure."""
    validate.non_negative(name, gap)
    if not game.has_gap:
        raise Unsupported(f"{name} needs a gap, and {type(game).__name__} has no `best_response`")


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
        require_gap(match.game, "stop_at_gap", stop_at_gap)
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
                for meter in match.ledger.meters:  # Only now is a move's size known.
                    meter.afford(first - 1 + rounds)
            for callback in callbacks:
                callback(latest)
            if latest.outcome is not None:
                rows.append(latest.metrics)
                if stop_at_gap is not None and residual(latest.metrics) <= stop_at_gap:
                    break
    outcome = latest.outcome
    if outcome is None or match.ledger.certificate.rough:
        outcome, row = match.measure(match.ledger.closing())
        rows[len(rows) - bool(match.row) :] = [row]
    if stop_at_gap is None:
        stop_at_gap = TOLERANCE * match.game.scale(outcome.adversary, outcome.defender)
    certified = match.game.certifies(outcome.adversary, outcome.defender)
    averaged = match.dynamics.outcome != "last"
    verdict = decide(rows, stop_at_gap, certified, averaged, match.signatures)
    return Result(match, rows, measure_every, outcome, verdict)
