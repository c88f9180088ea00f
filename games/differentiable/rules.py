"""What one differentiable game shares with a stack of them. Moves are (d,) or (runs, d)."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any, Self, cast

import numpy as np
import torch
from attrs import define

from gamekit.abilities import overrides
from gamekit.base import arrays
from gamekit.base.errors import Unsupported
from gamekit.game import Game
from gamekit.measure.certificate import Certificate
from gamekit.measure.ledger import Ledger
from gamekit.measure.meters import Row
from gamekit.spaces import Simplex, Space
from gamekit.strategies import ADVERSARY, DEFENDER, Mixture, Move, Profile, Role, Strategy, support
from gamekit.verdicts.verdict import Assessment
from gamekit.view import View
from games.compute import sketch
from games.differentiable.descent import STEPS, convex_gain, norm
from games.differentiable.local import Neighbourhood
from games.differentiable.payoffs import Payoffs, Tangent

#: How far outside its set a move may be, as a share of its size. It allows for float32.
SLACK = 1e-6


class SmoothGame(Game):
    """A number that it gives is a float for one game, and (runs, 1) for a stack."""

    convex_concave: bool
    _spaces: tuple[Space, Space]
    _openings: tuple[np.ndarray, np.ndarray]
    _payoffs: Payoffs

    @property
    def zero_sum(self) -> bool:
        return len(self._payoffs.functions) == 1

    # The rules

    def opening(self, role: Role) -> np.ndarray:
        return self._openings[role]

    def utility(self, adversary: Strategy, defender: Strategy) -> float:
        return 0 - cast(float, self._tangent(ADVERSARY, adversary, defender)[0])

    def loss(self, role: Role, move: Strategy, opponent: Strategy) -> float:
        if role == ADVERSARY or self.zero_sum:
            return super().loss(role, move, opponent)
        return cast(float, self._tangent(role, move, opponent)[0])

    def gradient(self, role: Role, move: Move, opponent: Strategy) -> np.ndarray:
        return self._tangent(role, move, opponent)[1]

    def space(self, role: Role) -> Space:
        return self._spaces[role]

    def parameters(self, role: Role, theta: torch.Tensor) -> list[torch.Tensor]:
        return self._payoffs.variables[role].split(theta)

    def actions(self, role: Role) -> tuple[str, ...]:
        """The corners of a simplex, on which Hedge is mirror descent."""
        return tuple(map(str, range(self._openings[role].shape[-1])))

    def best_response(self, role: Role, opponent: Strategy) -> np.ndarray:
        """By projected gradient steps, in a game that is `convex_concave`."""
        if not self.convex_concave:
            raise Unsupported("a best response needs a game that is declared convex_concave")
        return self._search(role, self._openings[role], opponent, STEPS)[1]

    def _offers(self, role: Role, name: str) -> bool:
        if name == "best_response" and not overrides(self, SmoothGame, name):
            return self.convex_concave
        simplex = isinstance(self._spaces[role], Simplex)
        return simplex if name == "actions" else super()._offers(role, name)

    # Measuring

    @property
    def has_gap(self) -> bool:
        return self._responsive or overrides(self, SmoothGame, "gap", "gains")

    def gains(self, adversary: Strategy, defender: Strategy) -> tuple[float, float]:
        """Upper bounds on what each side gains by deviating, in a game that is `convex_concave`."""
        if not self.convex_concave:
            return super().gains(adversary, defender)
        return self.bounded_gains(adversary, defender, STEPS)

    def bounded_gains(self, x: Strategy, y: Strategy, steps: int) -> tuple[float, float]:
        """The same after so many steps towards each best response. Fewer give looser bounds."""
        found = []
        for role, own, other in (ADVERSARY, x, y), (DEFENDER, y, x):
            gain = self._search(role, mean := self._mean(role, own), other, steps)[0]
            if isinstance(own, Mixture):
                gain = gain + self.loss(role, own, other) - self.loss(role, mean, other)
            found.append(_number(gain))
        return found[ADVERSARY], found[DEFENDER]

    @np.errstate(all="ignore")
    def metrics(self, adversary: Strategy, defender: Strategy) -> Row:
        """The length of both sides' projected gradients together."""
        slopes = []
        for role, own, other in (ADVERSARY, adversary, defender), (DEFENDER, defender, adversary):
            point = self._mean(role, own)
            slopes.append(
                self._spaces[role].projected_slope(point, self.gradient(role, point, other))
            )
        length = np.hypot(*map(norm, slopes))
        if not arrays.SQUARABLE < length.min() <= length.max() < np.inf:
            length = np.reshape(arrays.length(np.concatenate(slopes, -1)), length.shape)
        return {"gradient_norm": _number(length)}

    @np.errstate(all="ignore")
    def scale(self, adversary: Strategy, defender: Strategy) -> float:
        return _number(self._around(adversary, defender).scale())

    @np.errstate(all="ignore")
    def certifies(self, adversary: Strategy, defender: Strategy) -> bool:
        """Whether it is declared `convex_concave`, and no test has shown that to be wrong."""
        ours = self.certified is None and not overrides(self, SmoothGame, "gap", "gains")
        if not (ours and self.convex_concave and self._payoffs.seed is None):
            return bool(self.certified)
        around = self._around(adversary, defender)
        return _number(~(around.refutes_convexity(ADVERSARY) | around.refutes_convexity(DEFENDER)))

    @np.errstate(all="ignore")
    def assessments(self, adversary: Strategy, defender: Strategy) -> list[Assessment]:
        around = self._around(adversary, defender)
        stationary = stable = around.stationary()
        if stationary.any():
            stable = ~(around.improvable(ADVERSARY) | around.improvable(DEFENDER))
        parts = self.scale(adversary, defender), self.certifies(adversary, defender)
        columns = (c.ravel().tolist() for c in np.broadcast_arrays(*parts, stationary, stable))
        return [
            Assessment(scale, certified, local if still else None)
            for scale, certified, still, local in zip(*columns, strict=True)
        ]

    def simplify(self, role: Role, mixture: Mixture) -> Strategy:
        return super().simplify(role, mixture) if self.convex_concave else mixture

    def signature(self, role: Role, move: np.ndarray) -> np.ndarray:
        if move.shape[-1] <= sketch.LENGTH:
            return move
        return np.apply_along_axis(lambda x: sketch.sketch(torch.tensor(x)), -1, move)

    def vector(self, move: np.ndarray) -> np.ndarray:
        return move

    def ledger(self, keeps_moves: bool, averaged: bool) -> Ledger:
        game = self.paying(self._payoffs.remembering())
        plain = Game.ledger(game, keeps_moves, averaged)
        if self.convex_concave and not overrides(self, SmoothGame, "gap", "gains", "profile"):
            plain.certificate = _Tangents(plain.histories, game.profile, game)
        if self._payoffs.seed is None:
            return plain
        return _Drawing(game, plain.histories, plain.certificate, plain.meters)

    def paying(self, payoffs: Payoffs) -> Self:
        """The same game, with another way to call its functions."""
        twin = copy.copy(self)
        twin._payoffs = payoffs
        return twin

    # Internals

    @property
    def _convex(self) -> bool:
        return self.convex_concave

    def _inside(self, role: Role, point: np.ndarray) -> np.ndarray:
        """The point, if it is in its set. One that has overflowed passes, and shows divergence."""
        space = self._spaces[role]
        nearest = space.project(point.copy())
        if (nearest != point).any():
            excess = abs(nearest - point)
            if (outside := excess > SLACK * (1 + abs(point))).any():
                raise ValueError(
                    f"the {role}'s move lies outside its {type(space).__name__.lstrip('_')}, "
                    f"by {excess[outside].max():.3g}"
                )
        nearest.setflags(write=False)
        return nearest

    def _point(self, role: Role, move: Move) -> np.ndarray:
        """A gradient may be asked for outside the set, so a vector is taken as it is."""
        plain = type(move) is np.ndarray and move.shape == self._openings[role].shape
        return move.astype(float, copy=False) if plain else self.admit(role, move)

    def _mean(self, role: Role, strategy: Strategy) -> np.ndarray:
        if not isinstance(strategy, Mixture):
            return self._point(role, strategy)
        return np.sum([share * self._point(role, move) for move, share in strategy], 0)

    def _tangent(self, role: Role, move: Strategy, opponent: Strategy) -> Tangent:
        if isinstance(move, Mixture) or isinstance(opponent, Mixture):
            pairs = [(p * q, a, b) for a, p in support(move) for b, q in support(opponent)]
            parts = [[share * x for x in self._tangent(role, a, b)] for share, a, b in pairs]
            return cast(Tangent, tuple(map(sum, zip(*parts, strict=True))))
        own, other = self._point(role, move), self._point(role.other, opponent)
        return self._payoffs.tangent(role, *((own, other) if role == ADVERSARY else (other, own)))

    def _search(
        self, role: Role, start: np.ndarray, opponent: Strategy, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        loss = partial(self.loss, role, opponent=opponent)
        gradient = partial(self.gradient, role, opponent=opponent)
        return convex_gain(loss, gradient, self._spaces[role], start, self._payoffs.rounding, steps)

    def _around(self, adversary: Strategy, defender: Strategy) -> Neighbourhood:
        points = self._mean(ADVERSARY, adversary), self._mean(DEFENDER, defender)
        return Neighbourhood(self.loss, self.gradient, self._spaces, points, self._payoffs.rounding)


@define(eq=False)
class _Tangents(Certificate):
    """In play, the gap is bounded by the tangents at the strategies, which cost nothing more."""

    game: SmoothGame

    @property
    def rough(self) -> bool:
        return True

    def of(self, adversary: Strategy, defender: Strategy, exact: bool) -> Profile:
        gains = self.game.bounded_gains(adversary, defender, STEPS if exact else 0)
        worst = self.game.utility(adversary, defender) + gains[0] if self.game.zero_sum else None
        return Profile(adversary, defender, sum(gains), gains=gains, worst_case_loss=worst)


class _Drawing(Ledger):
    """A random function draws from the generator of the player who asks."""

    def view(self, *given: Any, **named: Any) -> View:
        view, game = super().view(*given, **named), cast(SmoothGame, self.game)
        view.game = game.paying(game._payoffs.drawing(view.rng))
        return view


def _number(values: np.ndarray) -> Any:
    return values.item() if values.ndim == 1 else values
