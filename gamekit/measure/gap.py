"""The gap of any game with best responses, and the size of payoff that it is judged against."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from gamekit.abilities import Differentiable, Responsive
from gamekit.strategies import Mixture, Role, Strategy, support

#: How many moves are tried in the search for one that refutes a claim of convexity.
PROBES = 64
#: Best responses this near the moves, in the moves' own units, have all but reached them.
NEAR = 1e-4
#: The scale of a game at such a point. With the verdict's tolerance it allows a gap of 1e-8.
FLOOR = 1e-4


class Convex(Responsive, Differentiable, Protocol):
    """A game in which each side's loss is convex in its own move."""


def least_loss(game: Responsive, role: Role, opponent: Strategy) -> float:
    """The loss of the game's best response."""
    return game.loss(role, game.best_response(role, opponent), opponent)


def proven_loss(game: Convex, role: Role, opponent: Strategy) -> float:
    """A lower bound on every move's loss, which holds however poor the best response is.

    A convex loss lies above its tangent at that response, and the tangent's least value over the
    space is the Frank-Wolfe bound. It is tight if the response is exact.
    """
    space, best = game.space(role), game.best_response(role, opponent)
    slopes = [share * space.slope(game.gradient(role, best, o)) for o, share in support(opponent)]
    slope = np.sum(slopes, axis=0)
    shortfall = float(slope @ (space.point(best) - space.lowest(slope)))
    return game.loss(role, best, opponent) - max(shortfall, 0.0)


def refuted(game: Convex, role: Role, opponent: Strategy) -> bool:
    """Whether a move drawn from the space beats `proven_loss`, which disproves convexity."""
    space, rng = game.space(role), np.random.default_rng(0)
    size = space.point(game.best_response(role, opponent)).shape
    corners = np.array([space.lowest(rng.normal(size=size)) for _ in range(PROBES)])
    inner = corners + rng.random((PROBES, 1)) * (rng.permutation(corners) - corners)
    losses = [game.loss(role, game.admit(role, space.move(x)), opponent) for x in inner]
    bound = proven_loss(game, role, opponent)
    return bool(min(losses) < bound - 1e-9 * (abs(bound) + np.ptp(losses)))


def scale(game: Responsive, strategies: tuple[Strategy, Strategy]) -> float:
    """How much a side's own choice matters around these strategies, on the side where it is less.

    Nothing else counts: not the openings, the size of the space, or what only the opponent decides.
    Near a smooth optimum this shrinks as fast as the gap does, and `FLOOR` takes over.
    """
    best = [game.best_response(role, strategies[role.other]) for role in Role]
    stakes = [
        max(
            abs(game.loss(role, strategies[role], other) - game.loss(role, best[role], other))
            for other in (strategies[role.other], best[role.other])
        )
        for role in Role
    ]
    near = all(
        not isinstance(own, Mixture)
        and np.linalg.norm(game.signature(role, own) - game.signature(role, best[role])) <= NEAR
        for role, own in zip(Role, strategies, strict=True)
    )
    return max(min(filter(None, stakes), default=0.0), FLOOR * near)
