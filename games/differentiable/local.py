"""What the gradients say of a pair of moves. Points are (..., d), and answers are (..., 1).

A large constant in a payoff would round differences away, so payoffs only check the gradients.
All is measured against how fast the gradients change nearby, so a payoff's units do not matter.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import islice, pairwise

import numpy as np
from attrs import define

from gamekit.base.arrays import Scalar, ratio
from gamekit.spaces import Box, Space
from gamekit.strategies import Role
from gamekit.verdicts.verdict import TOLERANCE
from games.differentiable.descent import descent, inner, norm

#: "Nearby" is this share of a unit, which is 1 or the diameter of a smaller set.
NEARBY = 1e-2
#: How many nearby points show how fast the gradients change.
PROBES = 4
#: How many roundings a gradient may be off by.
ROUNDINGS = 16
#: A search for a profitable step has so many random starts, and so many steps from each.
STARTS, STEPS = 2, 40
#: With at most this many coordinates it also starts along the Hessian's lowest eigenvector.
HESSIAN = 256
#: How many points across the set test a claim of convexity.
CHORDS = 24


@define(eq=False, slots=False)
class Neighbourhood:
    #: (role, own move, other move) -> the role's loss, and its gradient.
    loss: Callable[[Role, np.ndarray, np.ndarray], Scalar]
    gradient: Callable[[Role, np.ndarray, np.ndarray], np.ndarray]
    spaces: tuple[Space, Space]
    points: tuple[np.ndarray, np.ndarray]
    #: The precision in which the gradients are computed.
    rounding: float

    def scale(self) -> np.ndarray:
        """What a move of one unit changes a payoff by, on the side where that is less."""
        sizes = np.array([norm(self._scales[role]) * self._unit(role) for role in Role])
        least = np.where(sizes > 0, sizes, np.inf).min(0)
        return np.where(least < np.inf, least, 0)

    def stationary(self) -> np.ndarray:
        """Whether a step of the natural size would leave both sides all but where they are."""
        still = np.ones(1, bool)
        for role, space, scales in zip(Role, self.spaces, self._scales, strict=True):
            unit, scale = self._unit(role), scales.max(-1, keepdims=True)
            floor = scale * min(ROUNDINGS * self.rounding / TOLERANCE, 1)
            if isinstance(space, Box):  # A stiff coordinate must not hide another's gradient.
                scale = scales + floor
            step = unit * self._slopes[role] / np.where(scale > 0, scale, 1)
            moved = space.projected_slope(self.points[role], step)
            small = np.isfinite(scale) & (abs(moved) <= TOLERANCE * unit)
            still = still & small.all(-1, keepdims=True)
            if isinstance(space, Box):  # Nor must a valley's steep sides hide the slope along it.
                free = np.where(moved == step, self._slopes[role], 0)
                way = ratio(free, norm(free))
                along = abs(inner(self._changes[role], way)).max(0) + floor
                still = still & (norm(free) <= TOLERANCE * along * free.shape[-1] ** 0.5)
        return still

    def improvable(self, role: Role) -> np.ndarray:
        """Whether a small step is found that gains more than what is left of the slope explains.

        A loss that is convex nearby has no such step.
        """
        point, slope, space = self.points[role], self._slopes[role], self.spaces[role]
        radius, rng = NEARBY * self._unit(role), np.random.default_rng(0)
        noise = ROUNDINGS * self.rounding * norm(self._scales[role]) * (1 + norm(point)) * radius

        def nearby(x: np.ndarray) -> np.ndarray:
            step = space.project(x) - point
            return point + step / np.fmax(norm(step) / radius, 1)

        found = np.zeros_like(noise, bool)
        directions = [*rng.normal(size=(STARTS, point.shape[-1])), *self._least_curved(role)]
        for start in (nearby(point + radius * d / norm(d)) for d in directions):
            path = descent(lambda x: self._own_slope(role, x), nearby, start, radius)
            found |= self._under_tangent(role, start, 2 * noise + 2 * norm(slope) * radius)
            for x, met in islice(path, STEPS):
                change = inner(slope + met, x - point) / 2  # The trapezoid rule.
                found |= change < 2 * np.minimum(inner(slope, x - point), 0) - noise
        return found

    def refutes_convexity(self, role: Role) -> np.ndarray:
        """Whether the slope falls along some chord of the set, or the loss under its tangent."""
        point, space, rng = self.points[role], self.spaces[role], np.random.default_rng(0)
        corners = np.array([space.lowest(d) for d in rng.normal(size=(CHORDS, point.shape[-1]))])
        inside = corners + rng.random((CHORDS, 1)) * (rng.permutation(corners) - corners)
        # Half of them lie between those and the point, ever nearer to it.
        shares = np.minimum(2.0 ** (CHORDS // 2 - np.arange(CHORDS)), 1)
        places = [point + share * (x - point) for x, share in zip(inside, shares, strict=True)]
        met = [(x, self._own_slope(role, x)) for x in places]
        size = np.fmax.reduce([norm(slope) for _, slope in met]) + norm(self._scales[role])
        noise, found = ROUNDINGS * self.rounding * size * (1 + norm(point)), np.zeros(1, bool)
        for (x, g), (z, h) in (
            *pairwise(met),
            *((one, (point, self._slopes[role])) for one in met),
        ):
            found = found | (inner(g - h, x - z) < -noise * norm(x - z))
        for x in places:
            found = found | self._under_tangent(role, x, noise * (1 + norm(x - point)))
        return found

    def _under_tangent(self, role: Role, own: np.ndarray, slack: np.ndarray) -> np.ndarray:
        """The gradients miss a gain if autograd cannot follow a function, as with `x.item()`."""
        point, other = self.points[role], self.points[role.other]
        here, there = self.loss(role, point, other), self.loss(role, own, other)
        foreseen = here + inner(self._slopes[role], own - point)
        return there < foreseen - slack - ROUNDINGS * self.rounding * np.hypot(here, there)

    def _unit(self, role: Role) -> float:
        return min(self.spaces[role].diameter, 1.0) or 1.0

    def _slope(self, role: Role, own: np.ndarray, other: np.ndarray) -> np.ndarray:
        return self.spaces[role].slope(self.gradient(role, own, other))

    def _own_slope(self, role: Role, own: np.ndarray) -> np.ndarray:
        return self._slope(role, own, self.points[role.other])

    @cached_property
    def _slopes(self) -> list[np.ndarray]:
        return [self._own_slope(role, self.points[role]) for role in Role]

    @cached_property
    def _scales(self) -> list[np.ndarray]:
        """For each side, (..., d): how large each entry of its gradient gets within a unit."""
        return [abs(self._slopes[role]) + abs(self._changes[role]).max(0) for role in Role]

    @cached_property
    def _changes(self) -> list[np.ndarray]:
        """For each side, (PROBES, ..., d): how its gradient changes in a unit, as both move."""
        rng, changes = np.random.default_rng(0), []
        for _ in range(PROBES // 2):
            steps = [
                NEARBY * self._unit(r) * rng.normal(size=self.points[r].shape[-1]) for r in Role
            ]
            for sign in 1, -1:
                x = [self.spaces[r].project(self.points[r] + sign * steps[r]) for r in Role]
                changes.append([self._slope(r, x[r], x[r.other]) - self._slopes[r] for r in Role])
        sides = zip(*changes, strict=True)
        return [np.nan_to_num(side, posinf=0, neginf=0) / NEARBY for side in sides]

    def _least_curved(self, role: Role) -> list[np.ndarray]:
        """Both ways along the lowest eigenvector of the Hessian, which is taken by differences."""
        point, space = self.points[role], self.spaces[role]
        if point.shape[-1] > HESSIAN:
            return []
        steps = NEARBY * self._unit(role) * np.eye(point.shape[-1])
        rows = [
            self._own_slope(role, space.project(point + step))
            - self._own_slope(role, space.project(point - step))
            for step in steps
        ]
        hessian = np.nan_to_num(np.stack(rows, -2), posinf=0, neginf=0)
        lowest = np.linalg.eigh(hessian / 2 + hessian.mT / 2).eigenvectors[..., 0]
        return [lowest, -lowest]
