"""The meters of a matrix game. A round of pure moves takes O(m + n), gap and regrets included.

Losses here are relative to each side's floor. Moves are (..., m) and (..., n).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from attrs import define, field

from gamekit.abilities import overrides
from gamekit.base import arrays, memory
from gamekit.base.arrays import Array, Scalar, dot, nonnegative
from gamekit.base.schema import stored
from gamekit.game import Game
from gamekit.measure.certificate import Certificate
from gamekit.measure.history import History
from gamekit.measure.joint import Earnings, JointPlay
from gamekit.measure.ledger import Ledger
from gamekit.measure.meters import Meter, Metrics, Row, mismatch, of_outcome
from gamekit.strategies import ADVERSARY, DEFENDER, Profile, Role, Strategy
from gamekit.view import State, View
from games.matrix.moves import Actions, expected, read_only

#: With up to this many actions a side, `record=True` measures swap regret in a general-sum game.
FEW_SWAPS = 64


def paid(strategy: Array, losses: Array) -> Scalar:
    """A strategy's loss, given that of each action."""
    action = getattr(strategy, "action", None)
    return dot(strategy, losses) if action is None else losses.item(action)


def gain(strategy: Array, losses: Array) -> Scalar:
    """What the best action saves over this strategy."""
    return nonnegative(paid(strategy, losses) - arrays.smallest(losses))


@stored("tally", "counts", "losses", "sums", "least")
@define(eq=False, kw_only=True)
class Tally(History):
    """One side's moves, and the losses that they inflict on each of the other side's actions.

    It keeps sums and not means, so that whole-number payoffs tie exactly.
    """

    table: Array = field(repr=False)  # Row i is what action i inflicts.
    counts: Array = field(init=False)  # Σₜ weight × move
    losses: Array = field(init=False)  # of the latest move
    sums: Array = field(init=False)  # Σₜ weight × losses
    least: Scalar = 0.0  # of those sums

    def open(self, move: Array) -> None:
        super().open(move)
        self.losses = read_only(expected(move, self.table))
        self.counts, self.sums = 0 * move, 0 * self.losses

    def next_mean(self, move: Array, weight: float, first: bool) -> Array:
        if (action := getattr(move, "action", None)) is None:
            self.losses = read_only(arrays.product(move, self.table, repeatable=first))
            self.counts += move if weight == 1 else weight * move
        else:
            self.losses = self.table[action]
            self.counts[action] += weight
        self.sums += self.losses if weight == 1 else weight * self.losses
        self.least = arrays.smallest(self.sums)
        return read_only(self.counts * (1 / self.total))


Tallies: TypeAlias = tuple[Tally, Tally]


@define(eq=False)
class MatrixCertificate(Certificate):
    histories: Tallies = field()
    profile: Callable[[Strategy, Strategy], Profile] = field()
    #: The adversary's, in a zero-sum game.
    floor: Scalar | None = None

    def last(self, exact: bool) -> Profile:
        x, y = self.histories
        least = arrays.smallest(y.losses)
        first = nonnegative(paid(x.last, y.losses) - least)
        worst = None if self.floor is None else 0 - least - self.floor
        return _profile(x.last, y.last, first, gain(y.last, x.losses), worst)

    def average(self, exact: bool) -> Profile:
        """Payoffs are linear in each side's probabilities, so a mixture is its mean."""
        x, y = self.histories
        first = nonnegative((dot(x.mean, y.sums) - y.least) / y.total)
        second = nonnegative((dot(y.mean, x.sums) - x.least) / x.total)
        worst = None if self.floor is None else y.least / -y.total - self.floor
        return _profile(x.mean, y.mean, first, second, worst)


def _profile(x: Array, y: Array, first: Scalar, second: Scalar, worst: Scalar | None) -> Profile:
    """In a batch of matches these numbers have the batch's leading axes."""
    return Profile(x, y, first + second, gains=(first, second), worst_case_loss=worst)  # type: ignore[arg-type]


@stored("payoffs", "latest", "paid")
@define(eq=False)
class Payoffs(Earnings):
    """The round's utility, the gap, and each side's exact regret."""

    histories: Tallies
    floors: tuple[Scalar, Scalar]
    latest: tuple[Scalar, Scalar] = (0.0, 0.0)  # each side's loss in the latest round
    paid: tuple[Scalar, Scalar] = (0.0, 0.0)  # Σₜ weight × that

    def update(self, weight: float) -> None:
        (x, y), (first, second) = self.histories, self.paid
        self.latest = now = paid(x.last, y.losses), paid(y.last, x.losses)
        self.paid = first + weight * now[0], second + weight * now[1]

    def afford(self, rounds: int) -> None:
        x, y = self.histories
        if x.keeps_moves:
            size = rounds * (200 + 24 * (x.last.size + y.last.size))
            advice = "use belief='mean', which is the same in this game"
            memory.require(size, f"a mixture of {rounds:,} moves", advice)

    def regrets(self) -> tuple[Scalar, Scalar]:
        (x, y), (first, second) = self.histories, self.paid
        return (first - y.least) / y.total, (second - x.least) / x.total

    def mean_payoffs(self) -> tuple[Scalar, Scalar]:
        (first, second), total = self.paid, self.histories[ADVERSARY].total
        return 0 - self.floors[0] - first / total, 0 - self.floors[1] - second / total

    def read(self, outcome: Profile, exact: bool) -> Row:
        row = of_outcome(0 - self.floors[0] - self.latest[0], outcome)
        row["adversary_regret"], row["defender_regret"] = self.regrets()
        return row


@define(eq=False)
class GeneralSum(Meter):
    """What differs between the sides when one's gain is not the other's loss."""

    payoffs: Payoffs
    averaged: bool

    def read(self, outcome: Profile, exact: bool) -> Row:
        payoffs, (x, y) = self.payoffs, self.payoffs.histories
        row = {"defender_utility": 0 - payoffs.floors[DEFENDER] - payoffs.latest[DEFENDER]}
        row["adversary_mean_payoff"], row["defender_mean_payoff"] = payoffs.mean_payoffs()
        first, second = payoffs.regrets()
        row["correlated_gap"] = nonnegative(first) + nonnegative(second)
        if self.averaged:
            averaged = dot(x.mean, y.sums), dot(y.mean, x.sums)
            row |= mismatch(payoffs.paid, averaged, x.total)
        return row


@stored("swap regret")
@define(eq=False)
class SwapGap(JointPlay):
    """Each side's swap regret. It takes O(mn(m + n)) to read, so it is measured on request."""

    histories: Tallies = field(kw_only=True)

    def read(self, outcome: Profile, exact: bool) -> Row:
        if self.counts is None or not self.complete:
            return {}
        x, y = self.histories
        first = _swap_regret(self.counts @ y.table) / self.total
        second = _swap_regret(self.counts.mT @ x.table) / self.total
        regrets = {"adversary_swap_regret": first, "defender_swap_regret": second}
        return {"swap_gap": first + second} | regrets


def _swap_regret(losses: Array) -> Scalar:
    """At [..., i, k] is what action k would have lost in the rounds in which i was played."""
    return arrays.total(losses.diagonal(0, -2, -1) - arrays.namespace(losses).amin(losses, -1))


class MatrixView(View):
    """Answers from the opponent's tally, and so reads no matrix, unless it is shown another."""

    __slots__ = ("_opponent", "known")

    #: The losses against `opponent` as a vector and its divisor, the floor, and the actions.
    known: tuple[Array, float, Scalar, Actions] | None

    @property
    def opponent(self) -> Strategy:
        return self._opponent

    @opponent.setter
    def opponent(self, strategy: Strategy) -> None:
        self._opponent, self.known = strategy, None

    def gradient(self, move: Array) -> Array:
        if self.known is None:
            return super().gradient(move)
        losses, divisor, floor, _ = self.known
        losses = losses if divisor == 1 else losses / divisor
        return losses if isinstance(floor, float) and not floor else losses + floor

    def best_response(self) -> Array:
        return super().best_response() if self.known is None else self.known[3].best(self.known[0])


@define(eq=False, kw_only=True)
class MatrixLedger(Ledger):
    floors: tuple[Scalar, Scalar]
    actions: tuple[Actions, Actions]
    tallies: Tallies

    def view(
        self,
        role: Role,
        opponent: Strategy,
        kind: str | None,
        round: int,
        rng: np.random.Generator,
        state: State,
    ) -> View:
        own, other = self.histories[role], self.tallies[role.other]
        view = MatrixView(self.game, role, opponent, own.last, round, rng, state)
        if kind is not None:
            latest = kind == "last" or not other.total
            losses, divisor = (other.losses, 1.0) if latest else (other.sums, other.total)
            view.known = losses, divisor, self.floors[role], self.actions[role]
        return view


def matrix_ledger(
    game: Game,
    inflicted: tuple[Array, Array],
    floors: tuple[Scalar, Scalar],
    actions: tuple[Actions, Actions] | None,
    keeps_moves: bool,
    averaged: bool,
) -> Ledger:
    """The ledger of one game or of a stack. Without `actions`, views ask the game itself."""
    x, y = (Tally(partial(game.blend, role), keeps_moves, table=inflicted[role]) for role in Role)
    payoffs = Payoffs((x, y), floors)
    meters: list[Meter] = [payoffs]
    if not game.zero_sum:
        meters.append(GeneralSum(payoffs, averaged))
    if overrides(game, Game, "metrics"):
        meters.append(Metrics(game.metrics))
    floor = floors[ADVERSARY] if game.zero_sum else None
    parts = game, (x, y), MatrixCertificate((x, y), game.profile, floor), meters
    swaps = SwapGap(histories=(x, y))
    on_request: dict[str, Meter] = {"swap_gap": swaps}
    if not game.zero_sum and max(x.table.shape[-2:]) <= FEW_SWAPS:
        on_request["record"] = swaps
    if actions is None:
        return Ledger(*parts, on_request=on_request)
    return MatrixLedger(
        *parts, on_request=on_request, floors=floors, actions=actions, tallies=(x, y)
    )
