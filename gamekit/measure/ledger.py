"""The record of one match: its histories, its certificate and its meters."""

from __future__ import annotations

import copy
from collections.abc import Container, Mapping
from typing import Self

import numpy as np
from attrs import Factory, define, evolve, field

from gamekit.abilities import Rules
from gamekit.base import schema
from gamekit.base.arrays import Scalar
from gamekit.measure.certificate import Certificate
from gamekit.measure.history import Histories
from gamekit.measure.meters import Meter
from gamekit.strategies import Profile, Role, Strategy
from gamekit.view import State, View


@define(eq=False)
class Ledger:
    """What a dynamics reads to show each side its opponent, and to judge the outcome."""

    game: Rules = field(repr=False)
    histories: Histories
    certificate: Certificate
    #: In the order of their columns.
    meters: list[Meter]
    #: Whatever the dynamics carries from round to round.
    notes: State = Factory(dict)
    exact: bool = False
    #: Meters too costly for every match, by what asks for them: a player's column, or "record".
    on_request: dict[str, Meter] = Factory(dict)

    def include(self, requests: Container[str]) -> None:
        """Add the meters that these requests ask for, each once."""
        self.meters += dict.fromkeys(m for name, m in self.on_request.items() if name in requests)

    def certify(self, adversary: Strategy, defender: Strategy) -> Profile:
        """Any pair of strategies, with its gap."""
        return self.certificate.of(adversary, defender, self.exact)

    def last(self) -> Profile:
        """The latest moves."""
        return self.certificate.last(self.exact)

    def average(self) -> Profile:
        """The average strategies."""
        return self.certificate.average(self.exact)

    def view(
        self,
        role: Role,
        opponent: Strategy,
        kind: str | None,
        round: int,
        rng: np.random.Generator,
        state: State,
    ) -> View:
        """What `role` moves by. `kind` says if `opponent` is the "last", "mean" or "mixture".

        With that, a game's own ledger can let the view answer from figures that it already has.
        """
        return View(self.game, role, opponent, self.histories[role].last, round, rng, state)

    def measure(self, outcome: Profile, row: dict[str, Scalar]) -> None:
        """Add every meter's columns to the row."""
        for meter in self.meters:
            row.update(meter.read(outcome, self.exact))

    def closing(self) -> Self:
        """The copy by which the end of a match is measured, so that resuming shows no trace."""
        return evolve(self, certificate=copy.copy(self.certificate), exact=True)

    def state(self) -> State:
        """All that it remembers, under the names of the saved format."""
        return {name: schema.state(part) for name, part in self._parts()} | {"notes": self.notes}

    def restore(self, state: Mapping[str, State]) -> None:
        for name, part in self._parts():
            schema.restore(part, state.get(name, {}))
        self.notes = state["notes"]

    def _parts(self) -> list[tuple[str, object]]:
        named = [(schema.name_in_files(type(part)), part) for part in self.meters]
        return [
            *zip(map(str, Role), self.histories, strict=True),
            ("certificate", self.certificate),
            *((name, meter) for name, meter in named if name),
        ]
