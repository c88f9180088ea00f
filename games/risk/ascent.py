"""Attacks that leave a base classifier's answer as it was."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from attrs import define
from torch import Tensor

from gamekit.kernel.norms import TINY
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.search import corner
from games.neural.network.rows import Function

#: Halvings in the search for the last point on a ray at which g is unchanged.
RETREATS = 10


def best_within(
    gain: Tensor, cost: Tensor, room: Tensor, corner: Callable[[Tensor], Tensor], halvings: int
) -> Tensor:
    """For each row, the v in a convex set that maximises gain·v subject to cost·v ≤ room.

    gain and cost are (b, d), room (b, 1), and `corner(a)` maximises a·v over the set. By duality
    the answer maximises ((1 - t) gain - t cost)·v for one t in [0, 1]. Bisection finds the corners
    on either side of that t, and the answer is the blend of them that spends the room exactly.
    """

    def spent(v: Tensor) -> Tensor:
        return (cost * v).sum(1, keepdim=True)

    greedy = corner(gain)
    if not (spent(greedy) > room).any():
        return greedy
    up, down = (a / a.abs().amax(1, keepdim=True).clamp(min=TINY) for a in (gain, -cost))
    t = torch.zeros_like(room)
    for k in range(1, halvings + 1):
        t += 2.0**-k * (spent(corner(up.lerp(down, t + 2.0**-k))) > room)
    over, under = corner(up.lerp(down, t)), corner(up.lerp(down, t + 2.0**-halvings))
    share = (room - spent(under)) / (spent(over) - spent(under)).clamp(min=TINY)
    return torch.where(spent(greedy) > room, under.lerp(over, share.clamp(0, 1)), greedy)


@define(eq=False)
class RespectingAscent(NeuralAscent):
    """The ascent within {δ: g(x + δ) = g(x)}. The rows' targets are g's answers.

    Each step heads for the best point under the tangent planes of f and g. If both are linear,
    the first step lands on the exact worst case.
    """

    base: Function
    #: How far from zero g's logit stays, so that rounding cannot change its sign.
    floor: float
    #: Whether f and g are both known to be linear.
    linear: bool

    @property
    def exact(self) -> bool:
        return self.linear

    @property
    def adaptive(self) -> bool:
        return False

    def direction(self, rows: slice, v: Tensor) -> Tensor:
        gain = self.slope(self._height, rows, v)[1] * self.eps
        lead, slope = self.slope(self._lead, rows, v)
        cost, box, norm = -slope * self.eps, self.box(rows), self.budget.norm
        room = (lead - self.floor + (cost * v).sum(1))[:, None]
        # Exact for a linear pair. A tangent plane is only a guide, so it needs few digits.
        halvings = (50 if v.dtype == torch.float64 else 22) if self.linear else 8
        goal = best_within(gain, cost, room, lambda a: corner(norm, a, *box), halvings)
        return (goal - v) / 2  # A step as long as the ball's diameter goes all the way.

    def default_step(self, steps: int) -> list[float]:
        """The whole way to the goal at first, and then ever less of it."""
        return np.geomspace(2.0, 2.0 / steps, steps).tolist()

    def confine(self, rows: slice, v: Tensor) -> Tensor:
        """Where g has changed, retreat towards x until it has not."""

        @torch.no_grad()
        def kept(v: Tensor) -> Tensor:
            return self._lead(rows, self.point(rows, v))[:, None] >= self.floor / 2

        v = super().confine(rows, v)
        if (legal := kept(v)).all():
            return v
        share = torch.zeros_like(v[:, :1])
        for k in range(1, RETREATS + 1):
            share += 2.0**-k * kept(v * (share + 2.0**-k))
        return torch.where(legal, v, v * share)

    def _lead(self, rows: slice, x: Tensor) -> Tensor:
        return self.data[rows].margins(self.base, x)
