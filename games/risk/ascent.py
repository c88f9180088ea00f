"""Attacks that leave a base classifier's answer as it was."""

from __future__ import annotations

from collections.abc import Callable

import torch
from attrs import define, evolve
from torch import Tensor

from gamekit.kernel.norms import TINY
from games.ascent import DIAMETER
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.scores import Score

#: Halvings in the search for the last point on a ray at which g is unchanged.
RETREATS = 10
#: Halvings in the search for a step. A tangent plane is only a guide, so it needs few digits. For
#: a linear pair it is exact, and gets all that the dtype has.
HALVINGS, EXACT_HALVINGS = 8, {torch.float32: 22, torch.float64: 50}


def best_within(
    gain: Tensor, cost: Tensor, slack: Tensor, vertex: Callable[[Tensor], Tensor], halvings: int
) -> Tensor:
    """For each row, the v in a convex set that maximises gain·v subject to cost·v ≤ slack.

    gain and cost are (b, d), slack (b, 1), and `vertex(a)` maximises a·v over the set. By duality
    the answer maximises ((1 - t) gain - t cost)·v for one t in [0, 1]. Bisection finds the vertices
    on either side of that t, and the answer is the blend of them that spends the slack exactly.
    """

    def spent(v: Tensor) -> Tensor:
        return (cost * v).sum(1, keepdim=True)

    greedy = vertex(gain)
    if not (spent(greedy) > slack).any():
        return greedy
    up, down = (a / a.abs().amax(1, keepdim=True).clamp(min=TINY) for a in (gain, -cost))
    t = torch.zeros_like(slack)
    for k in range(1, halvings + 1):
        t += 2.0**-k * (spent(vertex(up.lerp(down, t + 2.0**-k))) > slack)
    over, under = vertex(up.lerp(down, t)), vertex(up.lerp(down, t + 2.0**-halvings))
    share = (slack - spent(under)) / (spent(over) - spent(under)).clamp(min=TINY)
    return torch.where(spent(greedy) > slack, under.lerp(over, share.clamp(0, 1)), greedy)


@define(eq=False, slots=False)
class RespectingAscent(NeuralAscent):
    """The ascent within {δ: g(x + δ) = g(x)}. The rows' targets are g's answers.

    Each Frank–Wolfe step heads for the best point under the tangent planes of f and g.
    """

    #: g's negative margin, which must stay negative.
    constraint: Score
    #: How far from zero it stays, so that rounding cannot change its sign.
    floor: float
    #: Whether f and g are both linear, so that the first step lands on the worst case.
    linear_pair: bool

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.box, self.longest_step, self.exact = False, DIAMETER, self.linear_pair

    def steepest(self, v: Tensor, gradient: Tensor) -> Tensor:
        values, normal = evolve(self, score=self.constraint).gradient(v)
        gain, cost = gradient * self.eps, normal * self.eps
        slack = ((cost * v).sum(1) - values - self.floor)[:, None]
        halvings = EXACT_HALVINGS[v.dtype] if self.exact else HALVINGS
        return (best_within(gain, cost, slack, self.vertex, halvings) - v) / DIAMETER

    def project(self, v: Tensor) -> Tensor:
        """Where g has changed, retreat towards x until it has not."""

        @torch.no_grad()
        def kept(v: Tensor) -> Tensor:
            return self.constraint(self.rows, self.point(v))[:, None] <= -self.floor / 2

        v = super().project(v)
        if (legal := kept(v)).all():
            return v
        share = torch.zeros_like(v[:, :1])
        for k in range(1, RETREATS + 1):
            share += 2.0**-k * kept(v * (share + 2.0**-k))
        return torch.where(legal, v, v * share)
