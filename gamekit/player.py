"""Players, and the checks on them and on their moves."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from gamekit.abilities import Ability
from gamekit.base.errors import IllegalMove, Unsupported
from gamekit.game import Game
from gamekit.strategies import ADVERSARY, DEFENDER, Mixture, Move, Role, Strategy
from gamekit.view import View


class Player(ABC):
    """A rule for choosing moves. It holds configuration only; what it learns is `view.state`."""

    roles: ClassVar[tuple[Role, ...]] = (ADVERSARY, DEFENDER)
    #: What it uses of the game: protocols such as `Finite`, or methods such as "gradient".
    needs: ClassVar[tuple[Ability, ...]] = ()
    #: Whether it is a rule for repeated play, like tit-for-tat, which a tournament plays again
    #: against each opponent. If not, a tournament takes the strategy that it trained. Left unset,
    #: it reacts unless the game is one in which a model is trained.
    reacts: ClassVar[bool | None] = None
    #: Whether its rule also works on moves with a leading axis of runs. It is not inherited.
    batched: ClassVar[bool] = False
    #: Columns that are measured only on request, such as "swap_gap", which its matches then have.
    judged_by: ClassVar[tuple[str, ...]] = ()

    def require_seat(self, game: Game, role: Role) -> None:
        """Raise Unsupported unless it can take this side of this game."""
        name = type(self).__name__
        if role not in self.roles:
            raise Unsupported(f"{name} cannot be the {role}: it plays the {role.other}")
        game.require(role, name, *self.needs)

    def start(self, view: View) -> Move | None:
        """Prepare for a match: fill `view.state`, and return an opening move if there is one."""
        return None

    @abstractmethod
    def move(self, view: View) -> Move:
        """This round's move."""


class Adversary(Player):
    """A player of the side that maximises the utility."""

    roles = (ADVERSARY,)


class Defender(Player):
    """A player of the side that minimises it."""

    roles = (DEFENDER,)


def seat(game: Game, player: Player, role: Role) -> None:
    """Refuse a player who cannot take this side of this game."""
    if not isinstance(game, Game):
        hint = ". MatrixGame(game) takes payoffs, and games of Nashpy, QuantEcon and OpenSpiel"
        raise TypeError(f"the game must be a Game, not {type(game).__name__}{hint}")
    if not isinstance(player, Player):
        hint = f": write {player.__name__}()" if isinstance(player, type) else ""
        raise TypeError(f"the {role} must be a Player object, not {player!r}{hint}")
    player.require_seat(game, role)


def admitted(player: Player, view: View, move: Move) -> Move:
    """The player's move in the game's form, or an error that names the player and the round."""
    try:
        if move is None:
            raise ValueError("it returned None")
        return view.game.admit(view.role, move)
    except (ValueError, TypeError) as cause:
        raise IllegalMove(
            f"{type(player).__name__}, the {view.role}, made an illegal move "
            f"in round {view.round}: {cause}"
        ) from cause


def started(player: Player, view: View) -> Move | None:
    """Start a player, and return its opening move if it has one."""
    move = player.start(view)
    return None if move is None else admitted(player, view, move)


def respond(
    game: Game, player: Player, opponent: Strategy, *, role: Role | None = None, seed: int = 0
) -> Move:
    """One fresh move against a given move or mixture: an attack on a model, say.

    A player that can take either side needs its `role`.
    """
    if role is None:
        if len(player.roles) != 1:
            raise Unsupported(f"{type(player).__name__} plays either side: give its role")
        (role,) = player.roles
    seat(game, player, role)
    if isinstance(opponent, Mixture):
        shown = Mixture([game.admit(role.other, m) for m in opponent.moves], opponent.weights)
    else:
        shown = game.admit(role.other, opponent)
    view = View(game, role, shown, game.opening(role), 0, np.random.default_rng(seed), {})
    if (opening := started(player, view)) is not None:
        view.last = opening
    view.round = 1
    return admitted(player, view, player.move(view))
