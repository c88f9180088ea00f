"""Plays the runs of a stack as one match, and gives each its own result when asked."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from gamekit.base import arrays
from gamekit.batch.abilities import Stackable
from gamekit.batch.stacking import Generators, stacked, taken
from gamekit.dynamics.base import Dynamics
from gamekit.game import Game
from gamekit.match import Match
from gamekit.player import Player
from gamekit.result import Result
from gamekit.runner import Log
from gamekit.strategies import ADVERSARY, Role
from gamekit.verdicts.judging import Assessing, assess
from gamekit.verdicts.motion import motions
from gamekit.verdicts.orbit import Orbit
from gamekit.verdicts.verdict import Assessment, Verdict, verdicts_of
from gamekit.view import State


class Run(NamedTuple):
    game: Game
    adversary: Player
    defender: Player
    dynamics: Dynamics
    seed: int


class Played:
    """A finished stack."""

    def __init__(
        self, runs: Sequence[Run], rounds: int, every: int, record: bool, device: str | None
    ) -> None:
        games, adversaries, defenders, _, seeds = zip(*runs, strict=True)
        self.runs, self.game = runs, cast(Stackable, games[0]).stack(games, device)
        like = self.game.opening(ADVERSARY)
        players = stacked(adversaries, like), stacked(defenders, like)
        self.match = Match(self.game, *players, runs[0].dynamics, 0, record)
        self.rngs = [Generators(seeds, role) for role in Role]
        self.match.rngs = cast("tuple[np.random.Generator, ...]", tuple(self.rngs))
        self.log = Log(every, [], None)
        self.outcome = self.log.extend(self.match.begin(), rounds)

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """(runs, measured rounds) of each metric."""
        rows, found = self.log.rows, {}
        for name in list(rows[0]):
            values = np.empty((len(rows), len(self.runs), 1), int if name == "round" else float)
            for place, row in enumerate(rows):
                # Until a rule has had something to learn from, one number can stand for all runs.
                values[place] = arrays.on_host(row.pop(name))
            found[name] = np.ascontiguousarray(values[..., 0].T)
        if "worst_case_loss" in found and not np.isnan(value := self.game.minimax_values()).all():
            found["defender_excess"] = np.maximum(found["worst_case_loss"] - value[:, None], 0)
        return found

    @cached_property
    def verdicts(self) -> list[Verdict]:
        rounds, kept = self.match.orbit.rounds(self.match.played), len(self.match.orbit.latest)
        # The earlier rounds that are among the latest too stand there a second time.
        samples = np.r_[: len(rounds) - kept, -kept:0]
        moves = motions(rounds, [side.take(samples, 1).mT.copy() for side in self._signatures])
        averaged = self.match.dynamics.outcome != "last"
        return verdicts_of(self.columns, self._assessments, averaged, moves)

    def result(self, number: int) -> Result:
        """An ordinary result, which can be resumed and saved."""
        run, runs = self.runs[number], len(self.runs)
        values = zip(*(column[number].tolist() for column in self.columns.values()), strict=True)
        rows = [dict(zip(self.columns, row, strict=True)) for row in values]
        state, outcome = taken(self._state, number, runs), taken(self.outcome, number, runs)
        if self._single_coordinate:
            whole = partial(taken, run=number, runs=runs, scalars=False)
            ledger = self._state["ledger"]
            state["players"] = whole(self._state["players"])
            state["ledger"] |= {name: whole(ledger[name]) for name in (*map(str, Role), "notes")}
            moves = whole((self.outcome.adversary, self.outcome.defender))
            outcome.adversary, outcome.defender = moves
        rough = self.match.ledger.certificate.rough  # Then the last row was measured again.
        in_play = taken(self.match.row, number, runs) if rough else rows[-1]
        state |= {
            "orbit": self._orbit(number),
            "row": {} if self.match.played % self.log.measure_every else in_play,
            "rngs": tuple(copy.deepcopy(rng.of(run.seed)) for rng in self.rngs),
        }
        match = Match(*run, self.match.record).restore(state)
        paths = self.log.paths and {name: path[number] for name, path in self.log.paths.items()}
        return Log(self.log.measure_every, rows, paths).judge(match, outcome)

    @cached_property
    def _assessments(self) -> list[Assessment]:
        ends = self.outcome.adversary, self.outcome.defender
        if self.game.offers(ADVERSARY, Assessing):
            return cast(Assessing, self.game).assessments(*ends)
        runs = self.runs
        return [assess(run.game, *taken(ends, n, len(runs))) for n, run in enumerate(runs)]

    @cached_property
    def _single_coordinate(self) -> bool:
        """Whether a side's moves are (runs, 1), the shape of a number for each run."""
        return any(history.last.shape[-1] == 1 for history in self.match.ledger.histories)

    @cached_property
    def _state(self) -> State:
        state = self.match.state()
        return {name: state[name] for name in state.keys() - {"orbit", "row", "rngs"}}

    @cached_property
    def _signatures(self) -> list[np.ndarray]:
        """Each side's (runs, kept rounds, size), so that a run's are taken in one step."""
        orbit = self.match.orbit
        sides = zip(*orbit.earlier.values(), *orbit.latest, strict=True)
        return [np.stack(list(map(arrays.on_host, side)), 1) for side in sides]

    def _orbit(self, number: int) -> Orbit:
        pairs = list(zip(*(side[number].copy() for side in self._signatures), strict=True))
        orbit = Orbit(earlier=dict(zip(self.match.orbit.earlier, pairs, strict=False)))
        orbit.latest.extend(pairs[len(orbit.earlier) :])
        return orbit
