"""The gap of any game with best responses, and the size of payoff that it is judged against."""

from __future__ import annotations

from typing import Protocol, cast

import numpy as np

from gamekit.abilities import Differentiable, Responsive
from gamekit.strategies import Mixture, Move, Role, Strategy, support

#: How many moves are tried in the search for one that refutes a claim of convexity.
PROBES = 64
#: Best responses this near the moves have all but reached them. Small moves must come nearer.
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

    A distant opening, a wide space and what only the opponent decides do not make it larger.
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
        and np.linalg.norm(game.signature(role, own) - game.signature(role, best[role]))
        <= NEAR * min(_size(game, role, best[role]), 1.0)
        for role, own in zip(Role, strategies, strict=True)
    )
    return max(min(filter(None, stakes), default=0.0), FLOOR * near)


def _size(game: Responsive, role: Role, best: Move) -> float:
    """How large a side's moves are, as far as the game shows."""
    sizes = [float(np.linalg.norm(game.signature(role, x))) for x in (best, game.opening(role))]
    if game.offers(role, "space"):
        sizes.append(cast(Differentiable, game).space(role).diameter)
    return max(sizes)
