"""The scheduler. It owns the order of play, the seeds and the check that each move is legal."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gamekit.abilities import overrides
from gamekit.base import validate
from gamekit.copying import copied
from gamekit.dynamics.base import Dynamics
from gamekit.game import Game
from gamekit.measure.certificate import BothGaps
from gamekit.measure.ledger import Ledger
from gamekit.player import Player, admitted, seat, started
from gamekit.strategies import ADVERSARY, DEFENDER, Move, Profile, Role
from gamekit.verdicts.orbit import Orbit
from gamekit.view import State, View

MAX_ROUNDS = 100_000_000


def generators(seed: int) -> tuple[np.random.Generator, ...]:
    """Each side's random numbers."""
    return tuple(
        np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(r,))) for r in (0, 1)
    )


class Round(NamedTuple):
    """One round: its moves and, if it was measured, its outcome and its row of metrics."""

    number: int
    adversary: Move
    defender: Move
    outcome: Profile | None
    metrics: dict[str, float]


class Match:
    """A game in progress. It holds all that the next round depends on."""

    def __init__(
        self,
        game: Game,
        adversary: Player,
        defender: Player,
        dynamics: Dynamics,
        seed: int,
        record: bool = False,
    ) -> None:
        """Seat both players. Then `begin` the match, or `restore` it."""
        self.game, self.dynamics, self.seed, self.record = game, dynamics, seed, record
        self.players = adversary, defender
        for role in Role:
            seat(game, self.players[role], role)
        if not isinstance(dynamics, Dynamics):
            raise TypeError(f"dynamics must be an object such as NoRegret(), not {dynamics!r}")
        dynamics.check(game)
        self._feedback = dynamics.make_feedback()
        if self._feedback:
            for role in Role:
                self._feedback.check(game, self.players[role], role)
        validate.count("seed", seed, 0)
        self.ledger = game.ledger(dynamics.keeps_moves, dynamics.outcome == "average")
        self.ledger.include([*adversary.judged_by, *defender.judged_by, *["record"] * record])
        if record:
            self.ledger.meters.append(BothGaps(self.ledger.certificate))
        self.states: tuple[State, State] = {}, {}
        self.orbit = Orbit()
        self.played = 0
        #: The latest round's row as it was measured in play. Empty if it was not.
        self.row: dict[str, float] = {}
        self._shows = None if overrides(dynamics, Dynamics, "show") else dynamics.shows
        #: Openings that are moves of round one, and so are hidden until then.
        self._hidden: dict[Role, Move] = {}

    @cached_property
    def rngs(self) -> tuple[np.random.Generator, ...]:
        return generators(self.seed)

    def begin(self) -> Self:
        """Start both players, and take their opening moves."""
        defaults = [self.game.opening(role) for role in Role]
        simultaneous = any(len(turn) > 1 for turn in self.dynamics.turns(1))
        for role, rng, state in zip(Role, self.rngs, self.states, strict=True):
            view = View(self.game, role, defaults[role.other], defaults[role], 0, rng, state)
            seen = self._feedback.inform(view, self.ledger) if self._feedback else view
            opening = started(self.players[role], seen)
            if opening is not None and simultaneous:
                self._hidden[role], opening = opening, None
            self.ledger.histories[role].open(defaults[role] if opening is None else opening)
        return self

    def state(self) -> State:
        """All that has been learnt and measured, under the names of the saved format."""
        return {
            "rounds": self.played,
            "row": self.row,
            "rngs": self.rngs,
            "players": self.states,
            "orbit": self.orbit,
            "ledger": self.ledger.state(),
        }

    def restore(self, state: State) -> Self:
        self.played, self.row, self.rngs = state["rounds"], state["row"], state["rngs"]
        self.states, self.orbit = state["players"], state["orbit"]
        self.ledger.restore(state["ledger"])
        return self

    def unplayed(self) -> Match:
        """The same match before it began."""
        return Match(self.game, *self.players, self.dynamics, self.seed, self.record)

    def fork(self) -> Match:
        """A match that goes on from here and leaves this one as it is."""
        state = copied(self.state(), kept=(self.game, self.dynamics, *self.players))
        return self.unplayed().restore(state)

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
        row: State = {"round": self.played}
        ledger.measure(outcome, row)
        return outcome, row

    # The steps of a round: see `Scheduler`.

    def take_turns(self, round: int, weight: float) -> None:
        histories, waiting = self.ledger.histories, [ADVERSARY, DEFENDER]
        move = self.move if self._hidden else self.ask
        for turn in self.dynamics.turns(round):
            chosen = []  # All are chosen before any is seen.
            for role in turn:
                chosen.append((role, move(self.view(role, round))))
            for role, own in chosen:
                if role not in waiting:
                    raise ValueError(f"the dynamics gives the {role} two turns in round {round}")
                waiting.remove(role)
                if self._hidden:
                    self._unhide(role)
                histories[role].record(own, weight)
                if self._feedback:
                    self.reveal(role, own, weight)
        for role in waiting:
            histories[role].record(histories[role].last, weight)
            self.reveal(role, histories[role].last, weight)
        for meter in self.ledger.meters:
            meter.update(weight)

    def view(self, role: Role, round: int) -> View:
        ledger = self.ledger
        shown = self.dynamics.show(ledger, role)
        return ledger.view(role, shown, self._shows, round, self.rngs[role], self.states[role])

    def ask(self, view: View) -> Move:
        player = self.players[view.role]
        seen = self._feedback.inform(view, self.ledger) if self._feedback else view
        return admitted(player, view, player.move(seen))

    def move(self, view: View) -> Move:
        return self._hidden[view.role] if view.role in self._hidden else self.ask(view)

    def reveal(self, role: Role, move: Move, weight: float) -> None:
        if self._feedback:
            self._feedback.observe(self.ledger, role, move, weight, self.rngs[role])

    def enter(self, moves: Sequence[Move], weight: float) -> None:
        for role, move in zip(Role, moves, strict=True):
            self._unhide(role)
            self.ledger.histories[role].record(move, weight)
        for meter in self.ledger.meters:
            meter.update(weight)

    def _unhide(self, role: Role) -> None:
        if role in self._hidden:
            self.ledger.histories[role].open(self._hidden.pop(role))

    def _play_round(self, measure_every: int) -> Round:
        number, ledger, histories = self.played + 1, self.ledger, self.ledger.histories
        weight = self.dynamics.weight(number)
        if not 0 < weight < math.inf:
            raise ValueError(f"round {number} has the weight {weight}: it must be positive")
        self.dynamics.play(self, number, weight)
        self.dynamics.update(ledger)
        self.played = number
        attack, defence = histories[ADVERSARY].last, histories[DEFENDER].last
        signature = self.game.signature
        self.orbit.add(number, (signature(ADVERSARY, attack), signature(DEFENDER, defence)))
        outcome, self.row = (None, {}) if number % measure_every else self.measure(ledger)
        return Round(number, attack, defence, outcome, self.row or {})
