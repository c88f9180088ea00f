"""An attack that needs no gradient: it only asks for a score at points of its choice.

It estimates the gradient by finite differences. Where the score is flat, as for hard labels, it
estimates the normal of the decision boundary instead (HopSkipJump, Chen et al.). It ends with
random changes to ever smaller windows of the input (Square attack, Andriushchenko et al.).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from gamekit.kernel import NORMS, Norm
from gamekit.kernel.norms import TINY
from games.budget import Budget
from games.neural.network.rows import Rows, require_numbers

#: From rows and a point for each to (b,) scores, which the attack raises.
Score = Callable[[Rows, Tensor], Tensor]

#: More queries than this for each feature find nothing new.
QUERIES_PER_FEATURE = 150
#: The share of the input that a window covers, in each phase of the random search.
WINDOWS = 0.5, 0.2, 0.1, 0.05, 0.02, 0.005
#: The most changes that a row tries at once. More would fill the batch, but waste queries.
TRIALS = 8
#: How many other rows are tried as a point beyond the decision boundary.
ANCHORS = 24
#: The halvings that place a point on the boundary, and how often its normal is estimated.
HALVINGS, NORMALS = 16, 3
#: How many entries an L1 corner is first tried with.
STEEPEST = 64


class Region(Protocol):
    """The legal moves v of some rows, in units of the budget."""

    data: Rows
    budget: Budget
    eps: Tensor
    batch_size: int

    def only(self, index: Tensor) -> Self: ...

    def confine(self, rows: slice, v: Tensor) -> Tensor: ...

    def corner(self, slope: Tensor) -> Tensor: ...

    def point(self, rows: slice, v: Tensor) -> Tensor: ...


@torch.no_grad()
def search(
    region: Region,
    score: Score,
    start: Tensor,
    others: Rows,
    rng: np.random.Generator,
    queries: int,
    goal: float = math.inf,
) -> Tensor:
    """(n, d): for each row, the best v found in about `queries` tries, and no worse than `start`.

    others: rows that show where the other classes lie.
    goal: a row whose score reaches this is left alone.
    """
    queries = min(queries, QUERIES_PER_FEATURE * start.shape[1])
    share = queries // (2 * len(WINDOWS))
    stages = [partial(_Search.differences, queries=queries // 2, others=others)]
    stages += [partial(_Search.scatter, queries=share)]
    stages += [partial(_Search.windows, queries=share, share=window) for window in WINDOWS]
    best, live = start.clone(), torch.arange(len(start), device=start.device)
    for stage in stages:
        going = []
        for index in live.split(region.batch_size):
            state = _Search(region.only(index), score, best[index], rng)
            stage(state)
            best[index] = state.best
            # A score that is the same near the row and far from it gives nothing to go by.
            informative = state.varies | (stage is not stages[0])
            going.append(index[(state.top < goal) & informative])
        if not len(live := torch.cat(going)):
            break
    return best


@torch.no_grad()
def glance(
    region: Region, score: Score, start: Tensor, rng: np.random.Generator, queries: int
) -> Tensor:
    """A short random search from `start`, to see whether a long one would pay."""
    found = []
    for index in torch.arange(len(start), device=start.device).split(region.batch_size):
        state = _Search(region.only(index), score, start[index], rng)
        state.scatter(queries // 3)
        for share in WINDOWS[:2]:
            state.windows(queries // 3, share)
        found.append(state.best)
    return torch.cat(found)


def corner(norm: Norm, slope: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    """The v in the unit ball, and from low to high, with the greatest v·slope in each row."""
    if not isinstance(low, Tensor) or not isinstance(high, Tensor):
        return norm.maximiser(slope)
    if norm.separable:
        return slope.sign().clamp_(low, high)
    room = (high * slope.sign()).maximum(low * slope.sign())
    if norm.order == 1:
        # Fill the steepest entries first. A few use up the ball, which saves sorting them all.
        count, width = STEEPEST, slope.shape[1]
        while True:
            gains, order = slope.abs().topk(min(count, width))
            rooms = room.gather(1, order)
            if count >= width or ((rooms.sum(1) >= 1) | (gains[:, -1] == 0)).all():
                break
            count *= 4
        taken = (1 - rooms.cumsum(1) + rooms).relu_().minimum(rooms)
        return torch.zeros_like(slope).scatter_(1, order, taken.copysign_(slope.gather(1, order)))
    # Lengthen the slope until the entries that have not met their bound use up the ball.
    gain = norm.maximiser(slope).abs_()
    order = (room / gain.clamp(min=TINY)).argsort(1)
    rooms, gains = room.gather(1, order).square_(), gain.gather(1, order).square_()
    left, free = 1 - rooms.cumsum(1) + rooms, gains.flip(1).cumsum(1).flip(1)
    length = (left / free.clamp(min=TINY)).amax(1, keepdim=True).sqrt()
    return room.minimum(length * gain) * slope.sign()


class _Search:
    """One batch of rows, each with its best v so far."""

    def __init__(self, region: Region, score: Score, start: Tensor, rng: np.random.Generator):
        self.region, self.score, self.rng, self.best = region, score, rng, start
        self.norm, self.free = region.budget.norm, region.eps > 0
        self.top = require_numbers(score(region.data, region.point(slice(None), start)))
        self.varies = torch.zeros_like(self.top, dtype=torch.bool)
        self._repeated = {1: region}

    def differences(self, queries: int, others: Rows) -> None:
        """Head for the corner that finite differences point to, at first from the row itself."""
        width, level = self.best.shape[1], self.top
        slope = self._estimate(torch.zeros_like(self.best), 1.0, queries // 2)
        self._offer(self.region.corner(slope)[None])
        if (2 * (slope != 0).sum(1) < self.free.sum()).any():
            self._follow_boundary(self._beyond(level, others), level, queries // NORMALS)
        for radius in (0.5, 0.25) if 6 * width <= queries else ():
            goal = self.region.corner(self._estimate(self.best, radius, width))
            for end in goal, goal.lerp(self.best, 0.5):
                self._offer(self.region.confine(slice(None), end.clone())[None])

    def scatter(self, queries: int) -> None:
        """Try random points, most of them on the edge of the ball, for a higher hill elsewhere."""
        for first in range(0, queries, self._copies):
            trials = min(self._copies, queries - first)
            v = self.norm.fill(self.best.repeat(trials, 1), self.rng).mul_(2)
            self._offer(self._repeat(trials).confine(slice(None), v).view(trials, *self.best.shape))

    def windows(self, queries: int, share: float) -> None:
        """Push random windows of the input up or down, and keep each change that is no worse."""
        trials = min(TRIALS, self._copies)
        region, count = self._repeat(trials), trials * len(self.best)
        for _ in range(math.ceil(queries / trials)):
            step = self._window(count, share) * self.free
            # In a box the best point is mostly a corner. In a round ball it needs finer steps.
            lengths = self.rng.uniform(0, 8 if self.norm.separable else 1, (count, 1)).clip(max=2)
            step *= self._tensor(lengths) / self.norm.size(step)[:, None].clamp(min=TINY)
            tried = region.confine(slice(None), step.add_(self.best.repeat(trials, 1)))
            self._offer(tried.view(trials, *self.best.shape))

    def _beyond(self, level: Tensor, others: Rows) -> Tensor:
        """For each row, the nearest of some far points that scores above `level`, or else zero."""
        rows, target = self.region.data, others.target.numpy(force=True)
        chances = 1 / np.bincount(target)[target]  # A rare class is met as often as a common one.
        count = min(ANCHORS, len(target))
        chosen = self.rng.choice(len(target), count, replace=False, p=chances / chances.sum())
        points = list(others.x[torch.from_numpy(chosen).to(rows.x.device)])
        signs = [np.ones(rows.x.shape[1]), *self.rng.choice([-1, 1], (3, rows.x.shape[1]))]
        for step in self._tensor(np.array(signs)):
            points += [self.region.point(slice(None), far * step) for far in (4, -4, 32, -32)]
        nearest, least = torch.zeros_like(self.best), torch.full_like(self.best[:, 0], math.inf)
        for point in points:
            v = self.region.budget.units(point - rows.x)
            size = self.norm.size(v)
            nearer = (self._scores(v[None])[0] > level) & (size < least)
            nearest, least = torch.where(nearer[:, None], v, nearest), size.where(nearer, least)
        return nearest

    def _follow_boundary(self, beyond: Tensor, level: Tensor, pairs: int) -> None:
        """Find where the score passes `level` on the way to `beyond`, and head along the normal."""
        if not beyond.any():
            return
        self._offer(self.region.corner(beyond)[None])
        normal = torch.zeros_like(beyond)
        for _ in range(NORMALS):
            share = torch.ones_like(beyond[:, :1])
            for k in range(1, HALVINGS + 1):
                share -= 2.0**-k * (self._scores((beyond * (share - 2.0**-k))[None]) > level).T
            beyond = beyond * share
            # Along an axis, a hard label shows only the sign. That is enough only in a box.
            estimate = self._estimate(beyond, 0.5, pairs, axes=self.norm.separable)
            normal += NORMS["2"].maximiser(estimate)
            self._offer((goal := self.region.corner(normal))[None])
            ray = goal * self.norm.size(beyond)[:, None]
            beyond = torch.where((self._scores(ray[None]) > level).T, ray, beyond)

    def _estimate(self, v: Tensor, radius: float, pairs: int, axes: bool = True) -> Tensor:
        """The gradient at v up to scale, by differences along the axes or in random directions."""
        width, slope = v.shape[1], torch.zeros_like(v)
        axes = axes and width <= pairs
        total = width if axes else pairs
        for first in range(0, total, self._copies):
            count = min(self._copies, total - first)
            if axes:
                ways = np.eye(count, width, first)
            else:
                ways = self.rng.normal(size=(count, width))
                ways /= 1 if self.norm.separable else math.sqrt(width)
            steps = self._tensor(radius * ways)
            rise = self._scores(v + steps[:, None]) - self._scores(v - steps[:, None])
            slope += rise.nan_to_num(0, 1, -1).T.to(v.dtype) @ steps
        # A bound shortens the step that an entry really takes.
        ends = (self.region.point(slice(None), v + side) for side in (radius, -radius))
        span = self.region.budget.units(next(ends) - next(ends))
        return torch.where(span > 0, slope / span, 0)

    def _window(self, count: int, share: float) -> Tensor:
        """(count, d): ±1 in a random window of the last two axes, with a sign for each channel."""
        shape = self.region.data.shape
        sides = shape[-2:]
        channels = math.prod(shape) // math.prod(sides)
        window = self.rng.choice([-1.0, 1.0], (count, channels))
        mask = self._tensor(window)
        for side in sides:
            length = max(1, round(side * share ** (1 / len(sides))))
            # It wraps around, so that the edges are covered as often as the middle.
            inside = (np.arange(side) - self.rng.integers(side, size=(count, 1))) % side < length
            mask = (mask[:, :, None] * self._tensor(inside)[:, None]).flatten(1)
        return mask

    def _offer(self, tried: Tensor) -> None:
        """Keep the best of (m, b, d) legal moves, unless it is worse than a row's own."""
        top, which = require_numbers(self._scores(tried)).max(0)
        chosen = tried[which, torch.arange(len(which), device=which.device)]
        self.best = torch.where((top >= self.top)[:, None], chosen, self.best)
        self.top = self.top.maximum(top)

    def _scores(self, v: Tensor) -> Tensor:
        """(m, b) for (m, b, d) moves, which need not lie in the ball."""
        region = self._repeat(len(v))
        scores = self.score(region.data, region.point(slice(None), v.flatten(0, 1))).view(
            len(v), -1
        )
        self.varies |= (scores != self.top).any(0)
        return scores

    @property
    def _copies(self) -> int:
        return max(self.region.batch_size // len(self.best), 1)

    def _repeat(self, times: int) -> Region:
        if times not in self._repeated:
            index = torch.arange(len(self.best), device=self.best.device)
            self._repeated[times] = self.region.only(index.repeat(times))
        return self._repeated[times]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.best)
