"""How a saved run knows its game: by what defines the game, and by numbers that it must repeat."""

from __future__ import annotations

from typing import Protocol, runtime_checkable

import numpy as np
import torch

from gamekit.game import Game
from gamekit.match import Match
from gamekit.record import Record
from gamekit.storage.codec import NotAllowed
from gamekit.storage.identity import Json, definition, fingerprint, name_of
from gamekit.strategies import DEFENDER, Move, Role

#: How closely a number must repeat. Other threads or another processor round float32 differently.
TOLERANCE = 1e-4
#: The same where a card took part, which convolves in a format of three digits.
CARD_TOLERANCE = 1e-2
#: The hexadecimal digits kept of each input's SHA-256.
DIGITS = 32
#: How closely a probe in float32 must repeat. Normalising a small batch magnifies rounding.
PROBE_TOLERANCE = 1e-2


@runtime_checkable
class Probed(Protocol):
    """A game with code that its utility does not run."""

    def probes(self, defender: Move) -> dict[str, np.ndarray]:
        """What that code computes, under names that are equal only where the numbers must be."""


def device(game: Game) -> torch.device:
    return torch.device(getattr(game, "device", "cpu"))


def description(game: Game) -> Json:
    """The `game` of run.json."""
    return {
        "class": name_of(type(game)),
        "inputs": _digests(game),
        "device": device(game).type,
    }


def require_defined_alike(file: object, saved: Json, game: Game) -> None:
    """An input that only one side knows of is passed over, since a release may add one."""
    if saved["class"] != name_of(type(game)):
        raise _another(file, f"that was a {saved['class']}")
    now = _digests(game) if "inputs" in saved else {}
    for name, digest in saved.get("inputs", {}).items():
        if now.get(name, digest) != digest:
            raise _another(file, f"its `{name}` differs")


def require_same_numbers(file: object, saved: Json, record: Record) -> None:
    """Inputs do not show what code does, such as a network's `forward`. The last round does."""
    game, row, outcome = record.match.game, record.measured[-1], record.outcome
    cards = "cuda" in (saved.get("device"), device(game).type)
    tolerance = CARD_TOLERANCE if cards else TOLERANCE
    moves = [history.last for history in record.match.ledger.histories]
    strategies = outcome.adversary, outcome.defender
    measures = {"utility": lambda: game.utility(*moves)}
    if "inputs" not in saved:
        # Format 1 has one hash, of attributes that are gone, so more numbers stand in for it.
        try:
            list(map(game.admit, Role, moves))
        except ValueError as cause:
            raise _another(file, f"its last moves are illegal here ({cause})") from cause
        if game.certifies(*strategies):
            measures["gap"] = lambda: game.gap(*strategies)
        if "accuracy" in row:
            measures["accuracy"] = lambda: float(game.metrics(*strategies)["accuracy"])
    for name, measure in measures.items():
        was, now = row[name], measure()
        if not abs(now - was) > tolerance * abs(was):
            continue
        # A figure near zero is judged by the game's scale, and a noisy one proves nothing.
        if abs(now - was) > tolerance * game.scale(*strategies) and now == measure():
            raise _another(file, f"the {name} of its last round was {was:.6g}, and is {now:.6g}")


def probes(match: Match) -> dict[str, np.ndarray]:
    game, move = match.game, match.ledger.histories[DEFENDER].last
    return game.probes(move) if isinstance(game, Probed) else {}


def require_same_probes(file: object, saved: dict[str, np.ndarray], match: Match) -> None:
    for name, now in probes(match).items() if saved else ():
        was = saved.get(name, now)
        tolerance = TOLERANCE if now.dtype == was.dtype == np.float64 else PROBE_TOLERANCE
        differs = np.abs(now - was).max() > tolerance * np.abs(was).max()
        if differs and np.array_equal(now, probes(match)[name]):
            raise _another(file, f"its {name} gives other numbers")


def _digests(game: Game) -> dict[str, str]:
    return {name: fingerprint(value)[:DIGITS] for name, value in definition(game).items()}


def _another(file: object, reason: str) -> NotAllowed:
    return NotAllowed(f"{file} was played on another game: {reason}")
