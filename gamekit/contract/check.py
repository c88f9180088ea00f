"""Tests anyone's player against the contract that the scheduler relies on."""

from __future__ import annotations

import copy
import random
import sys
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from attrs import frozen

from gamekit.base.errors import BrokenPlayer, IllegalMove
from gamekit.contract.batched import check_batched
from gamekit.dynamics.averaged import FictitiousPlay, NoRegret
from gamekit.dynamics.base import AlternatingBestResponse, Dynamics
from gamekit.game import Game
from gamekit.match import Match
from gamekit.player import Player, admitted, seat
from gamekit.storage.snapshot import changes, opaque, snapshot
from gamekit.strategies import Move, Role
from gamekit.view import View

DYNAMICS = AlternatingBestResponse(), FictitiousPlay(), NoRegret()
KEEP_STATE = "Keep what it learns in view.state, which is made afresh for each match."
USE_RNG = "Draw every random number from view.rng."
COPY = "Work on a copy: write x = x + step, not x += step."


def check_player(
    player: Player,
    game: Game,
    *,
    role: Role | None = None,
    opponent: Player | None = None,
    dynamics: Iterable[Dynamics] = DYNAMICS,
    rounds: int = 6,
) -> None:
    """Play a few short matches, and raise BrokenPlayer, with what to fix, at the first fault.

    The player must make legal moves, change neither itself nor its inputs nor global random
    state, repeat its moves under the same seed, and keep a state that can be saved. One that
    says that it is `batched` must play in a batch as it does alone.

    role: the side to test. By default, each that the player can take.
    opponent: by default, a best responder where the game allows one.
    """
    dynamics = tuple(dynamics)
    for side in getattr(player, "roles", Role) if role is None else [role]:
        seat(game, player, side)
        for protocol in dynamics:
            try:
                _check(player, game, side, opponent or _Responder(), protocol, rounds)
                check_batched(player, game, side, protocol, rounds)
            except BrokenPlayer as fault:
                setting = f"as the {side} under {type(protocol).__name__}"
                raise BrokenPlayer(f"{type(player).__name__}, {setting}, {fault}") from fault


def _check(
    player: Player, game: Game, role: Role, opponent: Player, dynamics: Dynamics, rounds: int
) -> None:
    players: list[Player] = [opponent, opponent]
    players[role] = _Watched(player)
    rules = snapshot(game, "view.game")

    def moves(seed: int) -> Iterator[dict[str, object]]:
        match = Match(game, players[0], players[1], dynamics, seed).begin()
        for latest in match.rounds(rounds, rounds + 1):
            yield snapshot((latest.adversary, latest.defender)[role], "move")

    # The replay takes turns with another match, which shows up any memory that the two share.
    runs = list(moves(0)), [move for move, _ in zip(moves(0), moves(1), strict=True)]
    # A game may fill a cache on first use, so only what was there before is compared.
    if changed := changes(rules, snapshot(game, "view.game"), new=False):
        raise BrokenPlayer(f"changed {changed}, which belongs to the game. {COPY}")
    for number, (first, second) in enumerate(zip(*runs, strict=True), 1):
        if first != second:
            raise BrokenPlayer(
                f"played another move in round {number} when the match was replayed with the same "
                f"seed. {USE_RNG} Keep nothing in class or module variables. {KEEP_STATE}"
            )


@frozen
class _Responder(Player):
    def move(self, view: View) -> Move:
        return view.best_response() if view.game.offers(view.role, "best_response") else view.last


@frozen
class _Watched(Player):
    """The player under test, with a check around each call."""

    player: Player

    def start(self, view: View) -> Move | None:
        move = self._call(self.player.start, view)
        return None if move is None else self._legal(move, view)

    def move(self, view: View) -> Move:
        return self._legal(self._call(self.player.move, view), view)

    def _legal(self, move: Move, view: View) -> Move:
        try:
            return admitted(self.player, view, move)
        except IllegalMove as illegal:
            raise BrokenPlayer(
                f"made an illegal move in round {view.round}: {illegal.__cause__}. "
                "Return a move that view.game.admit accepts."
            ) from illegal

    def _call(self, method: Callable[[View], Move], view: View) -> Move:
        # Each entry: what must not change, by its name, and what to do if it does.
        watched = [
            (lambda: snapshot(self.player, "self"), KEEP_STATE),
            # Noisy and bandit feedback hide the opponent.
            (lambda: snapshot(getattr(view, "opponent", None), "view.opponent"), COPY),
            (lambda: snapshot(view.last, "view.last"), COPY),
            (_global_random_state, USE_RNG),
        ]
        before = [look() for look, _ in watched]
        try:
            move = method(copy.copy(view))  # To rebind a field of the view harms nothing.
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            raise BrokenPlayer(
                f"wrote to a read-only input in round {view.round}. {COPY}"
            ) from error
        for old, (look, advice) in zip(before, watched, strict=True):
            if changed := changes(old, look()):
                raise BrokenPlayer(f"changed {changed} in round {view.round}. {advice}")
        if place := opaque(view.state, "view.state"):
            raise BrokenPlayer(
                f"keeps {place}, so its runs could not be saved. Keep only numbers, strings, "
                "arrays, tensors, torch modules and optimisers, and containers or attrs classes "
                "of those."
            )
        return move


def _global_random_state() -> dict[str, object]:
    states: dict[str, object] = {
        "Python's": random.getstate(),
        "NumPy's": snapshot(np.random.get_state(legacy=False), ""),  # noqa: NPY002
    }
    if "torch" in sys.modules:
        torch = sys.modules["torch"]
        cards = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        states["torch's"] = [s.numpy().tobytes() for s in (torch.get_rng_state(), *cards)]
    return {f"{owner} global random state": state for owner, state in states.items()}
