"""Tests a player's claim to be `batched`."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from gamekit.base.errors import BrokenPlayer
from gamekit.batch import stacking
from gamekit.batch.abilities import Stackable
from gamekit.batch.many import FEWEST, play_many
from gamekit.dynamics.base import Dynamics
from gamekit.game import Game
from gamekit.player import Player
from gamekit.runner import play, resume
from gamekit.strategies import Move, Role
from gamekit.view import View

ADVICE = (
    "Its moves then have a leading axis of runs: reduce with axis=-1 and keepdims=True, and give "
    "each draw a size that starts with that axis. Or remove `batched = True`."
)


@frozen
class _Erratic(Player):
    """Makes the runs differ, so that a rule which mixes them up shows it."""

    batched = True

    def move(self, view: View) -> Move:
        return view.game.space(view.role).project(view.rng.random(view.last.shape) ** 4)


def check_batched(player: Player, game: Game, role: Role, dynamics: Dynamics, rounds: int) -> None:
    if not (stacking.batched(player) and game.offers(role, Stackable)):
        return
    first, second = (player, _Erratic()) if role == Role.ADVERSARY else (_Erratic(), player)
    match, seeds = (game, first, second, dynamics), range(FEWEST)
    try:
        # The last round is played alone, from the state that is taken out of the batch.
        batch = [
            resume(r, rounds=1) for r in play_many(*match, rounds=rounds, seeds=seeds, record=True)
        ]
    except Exception as cause:
        raise BrokenPlayer(
            f"failed in a batch ({type(cause).__name__}: {cause}). {ADVICE}"
        ) from cause
    for seed, found in zip(seeds, batch, strict=True):
        alone = play(*match, rounds=rounds + 1, seed=seed, record=True)
        if not np.allclose(found.trajectory(role), alone.trajectory(role), atol=1e-9):
            raise BrokenPlayer(f"played other moves in a batch than alone. {ADVICE}")
