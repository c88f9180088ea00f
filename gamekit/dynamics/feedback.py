"""How much a player learns of a round. The ledger measures the moves, whatever the players see."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, Protocol, TypeVar, cast

import numpy as np
from attrs import define, frozen

from gamekit.abilities import Ability, members
from gamekit.base import arrays
from gamekit.base.arrays import Array, Scalar
from gamekit.base.schema import stored
from gamekit.game import Game
from gamekit.measure.ledger import Ledger
from gamekit.player import Player
from gamekit.strategies import Move, Role
from gamekit.view import GradientView, PayoffView, Unseen, View

P = ParamSpec("P")
T = TypeVar("T")

#: Random numbers are drawn for this many rounds at once, since each run of a batch takes a call.
BLOCK = 64
#: The methods of a game that say nothing of its payoffs.
MOVE_RULES = "actions", "admit", "opening", "signature", "space"


class Feedback(Protocol):
    """What stands between a player and the full view, in which it sees the opponent's strategy."""

    def check(self, game: Game, player: Player, role: Role) -> None:
        """Raise Unsupported if this player cannot play this game with such feedback."""

    def observe(
        self, ledger: Ledger, role: Role, move: Move, weight: float, rng: np.random.Generator
    ) -> None:
        """Take in a move, once the other side may know of it."""
        return

    def inform(self, view: View, ledger: Ledger) -> View:
        """What a player gets in place of the full view."""


@frozen
class Noisy(Feedback):
    """A player sees its gradient, with Gaussian noise of this standard deviation in each entry."""

    noise: float

    def check(self, game: Game, player: Player, role: Role) -> None:
        game.require(role, "noisy feedback", "gradient")

    def inform(self, view: View, ledger: Ledger) -> View:
        errors: list[Array] = []  # One for the turn, so that asking again cannot average it away.

        def gradient(move: Move) -> Move:
            exact = view.gradient(move)
            if not errors:
                draw = view.rng.standard_normal(tuple(np.shape(exact)))
                errors.append(arrays.like(exact, draw) if hasattr(exact, "device") else draw)
            return exact + self.noise * errors[0]

        return GradientView(view, gradient, "under noisy feedback")


@stored("draws", "uniforms", "count", "action", "move", "sums", "total", "payoff")
@define(eq=False)
class Draws:
    """The actions that were drawn from one side's moves."""

    uniforms: Array  # (..., BLOCK)
    count: int = 0
    action: int | Array = 0  # the latest
    move: Move = None  # that action as a vector
    sums: Scalar = 0.0  # Σₜ weight × move
    total: float = 0.0
    payoff: Scalar | None = None  # in the latest round that both sides have played


@frozen
class Sampled(Feedback):
    """An action is drawn from each move, and a player sees the opponent's in place of its move."""

    #: Whether it sees the frequencies of all the opponent's actions, and not only the latest.
    frequencies: bool = False

    def check(self, game: Game, player: Player, role: Role) -> None:
        game.require(role, f"{type(self).__name__.lower()} feedback", "actions")

    def observe(
        self, ledger: Ledger, role: Role, move: Move, weight: float, rng: np.random.Generator
    ) -> None:
        sides = ledger.notes.setdefault("draws", [None, None])
        own, other = sides[role] or Draws(np.empty(0)), sides[role.other]
        if not (place := own.count % BLOCK):
            own.uniforms = rng.random((*move.shape[:-1], BLOCK))
        own.action = drawn(move, own.uniforms[..., place, None])
        own.move = arrays.like(move, arrays.positions(move) == own.action)
        own.sums, own.total = own.sums + weight * own.move, own.total + weight
        own.count, sides[role] = own.count + 1, own
        if other and other.count == own.count:
            own.payoff = 0 - ledger.game.loss(role, own.move, other.move)
            other.payoff = 0 - ledger.game.loss(role.other, other.move, own.move)

    def inform(self, view: View, ledger: Ledger) -> View:
        sides = ledger.notes.get("draws", (None, None))
        if other := sides[view.role.other]:
            view.opponent = other.sums / other.total if self.frequencies else other.move
        if own := sides[view.role]:
            view.action, view.payoff = own.action, own.payoff
        return view


@frozen
class Bandit(Sampled):
    """An action is drawn from each move, and a player sees only its own action and payoff."""

    #: The standard deviation of Gaussian noise in the payoff.
    noise: float = 0.0

    def check(self, game: Game, player: Player, role: Role) -> None:
        super().check(game, player, role)
        MoveRules(game).require(role, type(player).__name__, *player.needs)

    def inform(self, view: View, ledger: Ledger) -> View:
        seen = PayoffView(super().inform(view, ledger), "under bandit feedback")
        seen.game = MoveRules(cast(Game, ledger.game))
        if self.noise and seen.payoff is not None:
            errors = arrays.like(seen.last, seen.rng.standard_normal((*seen.last.shape[:-1], 1)))
            seen.payoff = seen.payoff + self.noise * arrays.total(errors)
        return seen


class MoveRules:
    """A game without its payoffs."""

    def __init__(self, game: Game) -> None:
        offered = filter(partial(hasattr, game), MOVE_RULES)
        vars(self).update({name: _unbound(getattr(game, name)) for name in offered})

    def offers(self, role: Role, ability: Ability) -> bool:
        return vars(self).keys() >= set(members(ability))

    def require(self, role: Role, user: str, *abilities: Ability) -> None:
        for name in (name for ability in abilities for name in members(ability)):
            if not self.offers(role, name):
                raise Unseen(
                    f"{user} needs `{name}`, and under bandit feedback a player sees only its own "
                    "action and payoff: use Exp3, TsallisINF or a player that needs only "
                    "`actions`, or else feedback='sampled'"
                )

    def __getattr__(self, name: str) -> None:
        if not name.startswith("_"):
            self.require(Role.ADVERSARY, "this player", name)
        raise AttributeError(name)


def _unbound(method: Callable[P, T]) -> Callable[P, T]:
    """The same function, with no attribute that leads to its object."""
    return lambda *args, **options: method(*args, **options)


def drawn(chances: Array, uniform: Array) -> int | Array:
    """The action in whose share of [0, 1) a number falls: (..., n), (..., 1) -> (..., 1)."""
    ends = chances.cumsum(-1)
    number = arrays.total(ends <= arrays.like(chances, uniform) * ends[..., -1:])
    return int(number) if isinstance(number, float) else number
