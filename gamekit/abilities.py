"""What a game may offer its players. A player names these in `needs`, and uses nothing else."""

from __future__ import annotations

from functools import cache
from typing import Protocol

from typing_extensions import get_protocol_members

from gamekit.spaces import Space
from gamekit.strategies import Equilibrium, Move, Role, Strategy


class Rules(Protocol):
    """What every game has."""

    def opening(self, role: Role) -> Move: ...

    def admit(self, role: Role, move: Move) -> Move: ...

    def utility(self, adversary: Move, defender: Move) -> float: ...

    def loss(self, role: Role, move: Strategy, opponent: Strategy) -> float: ...

    def scale(self, adversary: Strategy, defender: Strategy) -> float: ...

    def signature(self, role: Role, move: Move) -> Move: ...

    def simplify(self, role: Role, mixture: Strategy) -> Strategy: ...

    def offers(self, role: Role, ability: Ability) -> bool: ...

    def require(self, role: Role, user: str, *abilities: Ability) -> None: ...


class Responsive(Rules, Protocol):
    def best_response(self, role: Role, opponent: Strategy) -> Move:
        """The move of least `loss` against `opponent`."""


class Differentiable(Rules, Protocol):
    def gradient(self, role: Role, move: Move, opponent: Strategy) -> Move:
        """The gradient of `loss` in `move`."""

    def space(self, role: Role) -> Space:
        """The moves of `role` as a convex set, in which learners take their steps."""


class Finite(Differentiable, Protocol):
    """Moves are probabilities over actions, so a gradient lists the loss of each action."""

    def actions(self, role: Role) -> tuple[str, ...]:
        """The names of the pure actions."""


class Solvable(Rules, Protocol):
    def solve(self) -> Equilibrium:
        """An exact equilibrium."""


#: A protocol such as `Finite`, or the name of one of its methods, such as "actions".
Ability = type | str


@cache
def members(ability: Ability) -> tuple[str, ...]:
    """The names that a game must have to offer this ability."""
    if isinstance(ability, str):
        return (ability,)
    return tuple(sorted(get_protocol_members(ability) - get_protocol_members(Rules)))


def overrides(thing: object, base: type, *methods: str) -> bool:
    """Whether `thing` has its own version of any of these methods, which no shortcut may skip."""
    own = getattr(thing, "__dict__", ())
    return any(name in own or getattr(type(thing), name) != getattr(base, name) for name in methods)
