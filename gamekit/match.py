"""The scheduler. It owns the order of play, the seeds and the check that each move is legal."""

from __future__ import annotations

import copy
import math
from collections import deque
from collections.abc import Iterator

import numpy as np
from attrs import Factory, define, frozen

from gamekit import validate
from gamekit.dynamics import Dynamics
from gamekit.game import Game
from gamekit.ledger import Ledger
from gamekit.player import Player, admitted, opening, seat
from gamekit.strategies import ADVERSARY, DEFENDER, Move, Profile, Role
from gamekit.view import View

#: How many of the latest rounds are searched for a cycle.
WINDOW = 256
MAX_ROUNDS = 100_000_000


@frozen(eq=False)
class Round:
    """One round: its moves and, if it was measured, its outcome and its row of metrics."""

    number: int
    adversary: Move
    defender: Move
    outcome: Profile | None
    metrics: dict[str, float]


@define(eq=False)
class Match:
    """A game in progress. It holds all that the next round depends on."""

    game: Game
    players: tuple[Player, Player]
    dynamics: Dynamics
    seed: int
    ledger: Ledger
    rngs: tuple[np.random.Generator, ...]
    states: tuple[dict, dict] = Factory(lambda: ({}, {}))
    signatures: deque[tuple[np.ndarray, np.ndarray]] = Factory(lambda: deque(maxlen=WINDOW))
    played: int = 0
    #: The latest round's row as it was measured in play. Empty if it was not.
    row: dict[str, float] = Factory(dict)

    @classmethod
    def begin(
        cls, game: Game, adversary: Player, defender: Player, dynamics: Dynamics, seed: int
    ) -> Match:
        """Seat both players and take their opening moves."""
        players = adversary, defender
        for role in Role:
            seat(game, players[role], role)
        if not isinstance(dynamics, Dynamics):
            raise TypeError(f"dynamics must be an object such as NoRegret(), not {dynamics!r}")
        dynamics.check(game)
        validate.count("seed", seed, 0)
        rngs = tuple(np.random.default_rng(seed).spawn(2))
        match = cls(game, players, dynamics, seed, game.ledger(dynamics.keeps_moves), rngs)
        defaults = [game.opening(role) for role in Role]
        for role in Role:
            state = match.states[role]
            view = View(game, role, defaults[role.other], defaults[role], 0, rngs[role], state)
            match.ledger.open(role, opening(players[role], view))
        return match

    def fork(self) -> Match:
        """A match that goes on from here and leaves this one as it is."""
        shared = (self.game, self.dynamics, *self.players)
        return copy.deepcopy(self, {id(part): part for part in shared})

    def rounds(self, count: int, measure_every: int = 1) -> Iterator[Round]:
        """Play `count` more rounds, measuring those whose number `measure_every` divides."""
        validate.count("rounds", count)
        validate.count("measure_every", measure_every)
        if count > MAX_ROUNDS:
            raise ValueError(f"rounds is {count:,}; the limit is {MAX_ROUNDS:,}")
        return (self._play_round(measure_every) for _ in range(count))

    def measure(self, ledger: Ledger) -> tuple[Profile, dict[str, float]]:
        """The outcome so far and its row of metrics, by the match's ledger or a copy of it."""
        outcome = self.dynamics.judge(ledger)
        return outcome, {"round": self.played, **ledger.measure(outcome)}

    def _play_round(self, measure_every: int) -> Round:
        number, ledger = self.played + 1, self.ledger
        weight = self.dynamics.weight(number)
        if not 0 < weight < math.inf:
            raise ValueError(f"round {number} has the weight {weight}: it must be positive")
        waiting = [ADVERSARY, DEFENDER]
        for turn in self.dynamics.turns(number):
            for role, move in [(role, self._ask(role, number)) for role in turn]:
                if role not in waiting:
                    raise ValueError(f"the dynamics gives the {role} two turns in round {number}")
                waiting.remove(role)
                ledger.record(role, move, weight)
        for role in waiting:
            ledger.record(role, ledger.histories[role].last, weight)
        ledger.settle(weight)
        self.dynamics.update(ledger)
        self.played = number
        attack, defence = ledger.histories[ADVERSARY].last, ledger.histories[DEFENDER].last
        signature = self.game.signature
        self.signatures.append((signature(ADVERSARY, attack), signature(DEFENDER, defence)))
        outcome, self.row = (None, {}) if number % measure_every else self.measure(ledger)
        return Round(number, attack, defence, outcome, self.row or {})

    def _ask(self, role: Role, number: int) -> Move:
        player, shown = self.players[role], self.dynamics.show(self.ledger, role)
        view = self.ledger.view(role, shown, number, self.rngs[role], self.states[role])
        return admitted(player, view, player.move(view))
