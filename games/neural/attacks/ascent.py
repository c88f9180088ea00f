"""What a gradient attack climbs in a neural game."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Self

import numpy as np
import torch
from attrs import define, evolve, field
from torch import Tensor
from torch.nn.functional import softplus

from gamekit.kernel.matrices import allocate
from games.budget import SLACK, Budget
from games.neural.attacks.perturbation import Perturbation
from games.neural.attacks.search import corner, search
from games.neural.network.rows import Function, Rows, require_numbers, spread
from games.neural.network.state import differentiable, seeded

#: A mixture of networks, each with its chance.
Networks = list[tuple[Function, float]]

HUGE = 1e30
#: The first step of a climb, in units of the budget: twice the diameter of the ball.
LONGEST = 4.0
#: A row has arrived once a step promises less than this share, over steps², of its climb so far.
ARRIVED = 0.1
#: Beyond this margin m, the logistic loss is exp(-m) to within rounding.
CONFIDENT = 30.0
#: In an attack on all of a mixture, a network stops pulling once it is wrong by this margin.
FOOLED = 0.05
#: The gradient is checked on this many rows before it is checked on all.
SAMPLE = 16
#: The check takes a step of this share of the budget. It is short, so that an honest network is
#: nearly straight along it, and long enough to cross the ripples of a shattered one.
STRIDE = 0.125
#: The change over that step may miss the gradient's promise by this share of a typical change.
TOLERANCE = 0.15
#: It may also miss by this many roundings of the height, which a deep network piles up.
ROUNDINGS = 32
#: A gradient that misses on more than this share of the rows is trusted on none.
MISSES = 0.25
#: Where the gradient is useless, a step of PGD is replaced by this many queries of the network.
QUERIES_PER_STEP = 50


def bounds_in(budget: Budget, dtype: torch.dtype) -> tuple[Tensor, Tensor] | None:
    return budget.bounds and (budget.bounds[0].to(dtype), budget.bounds[1].to(dtype))


@define(eq=False)
class NeuralAscent:
    """Each row's negative margin at x + ε ∘ v. For a mixture of networks, its log mean loss.

    The loss falls as the margin grows, so both have the same worst case. The margin is climbed
    because the loss is flat, or underflows, where a network is confident.
    """

    networks: Networks
    data: Rows
    budget: Budget
    soft: bool
    batch_size: int
    #: For a mixture, whether to aim at fooling all its networks, and not at the greatest loss.
    fool_all: bool = field(default=False, kw_only=True)
    eps: Tensor = field(init=False)
    _box: tuple[slice, Tensor, Tensor] | None = field(init=False, default=None)

    def __attrs_post_init__(self) -> None:
        self.eps = self.budget.eps_in(self.data.x.dtype)

    def default_step(self, steps: int) -> list[float]:
        """Long steps cross the ball from any start, and short ones settle on the summit."""
        return np.geomspace(LONGEST, LONGEST / steps, steps).tolist()

    @property
    def adaptive(self) -> bool:
        return self.budget.norm.separable

    @property
    def exact(self) -> bool:
        """Whether the first step is known to land on the worst case."""
        return False

    def seeded(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        """A context in which a network's own noise follows `rng`, without advancing it."""
        return seeded(rng.spawn(1)[0], self.eps.device)

    def settle(self, rows: slice, v: Tensor, steps: int) -> Tensor:
        """Climb from corner to corner of the box, with shorter steps where the ground bends.

        A row's step halves whenever it gains under a quarter of what its gradient promised. On the
        CPU, rows that have arrived leave the batch. It may overwrite v.
        """
        ascent, ends, other = self, v, torch.empty_like(v)
        places, lengths = torch.arange(len(v), device=v.device), torch.full_like(v[:, 0], 2)
        expected = foot = torch.full_like(lengths, -math.inf)
        for left in reversed(range(steps)):
            height, slope = ascent.slope(ascent._height, rows, v)
            lengths = torch.where(height < expected, lengths / 2, lengths)
            torch.addcmul(v, torch.sign(slope, out=other), lengths[:, None], out=other)
            v, other = ascent.confine(rows, other), v
            if not left:
                break
            promise = other.sub_(v).mul_(slope).mv(self.eps).neg_()
            expected = height + promise / 4
            foot = height if left == steps - 1 else foot
            arrived = promise <= (height - foot).relu_() * (ARRIVED / steps**2)
            # Regrouping costs about a third of a step, and on a card it would wait for the card.
            # A row is not left alone, since some modules squeeze or normalise over the batch.
            count = 0 if v.is_cuda else int(arrived.sum())
            if 3 * left * count > len(v) and count != len(v) - 1:
                gone, going = arrived.nonzero()[:, 0], (~arrived).nonzero()[:, 0]
                ends.index_copy_(0, places[gone], v.index_select(0, gone))
                if not len(going):
                    return ends
                ascent, rows = ascent.only(going, rows), slice(None)
                v, places, lengths, expected, foot = (
                    x.index_select(0, going) for x in (v, places, lengths, expected, foot)
                )
                other = torch.empty_like(v)
        return v if len(v) == len(ends) else ends.index_copy_(0, places, v)

    def empty(self) -> Tensor:
        return allocate(self.data.x.shape, self.eps.dtype, self.eps.device)

    def batches(self) -> Iterator[slice]:
        return self.data.batches(self.batch_size)

    def confine(self, rows: slice, v: Tensor) -> Tensor:
        norm = self.budget.norm
        if not norm.separable:
            size = norm.size(v)
            # Scaling in place projects on an L2 ball. For L1 it saves a sort if rounding is all.
            scales = norm.order == 2 or (not v.is_cuda and size.max() <= 1 + SLACK)
            v = v.div_(size.clamp_(min=1)[:, None]) if scales else norm.project(v)
        return v.clamp_(*self.box(rows))

    def corner(self, slope: Tensor) -> Tensor:
        """The legal v that goes furthest along each row's slope."""
        everything = slice(None)
        return self.confine(everything, corner(self.budget.norm, slope, *self.box(everything)))

    def direction(self, rows: slice, v: Tensor) -> Tensor:
        if self.budget.norm.order != 1 or self.budget.bounds is None:
            return self.budget.norm.maximiser(self.gradient(rows, v))
        # The steepest L1 step moves one entry, and a bound would stop it with most of ε unspent.
        slope = self.slope(self._height, rows, v)[1] * self.eps
        return (corner(self.budget.norm, slope, *self.box(rows)) - v) / LONGEST

    def gradient(self, rows: slice, v: Tensor) -> Tensor:
        slope = self.slope(self._height, rows, v)[1]
        if self.budget.norm.separable:
            return slope  # Only its signs count, and ε changes none.
        slope = slope * self.eps
        if self.budget.bounds is not None:
            # Features share the step's length: spend none of it pushing against a bound.
            slope.clamp_(*((edge - v).mul_(HUGE) for edge in self.box(rows)))
        return slope

    @torch.no_grad()
    def height(self, rows: slice, v: Tensor) -> Tensor:
        return self._height(rows, self.point(rows, v))

    def move(self, v: Tensor) -> Perturbation:
        return Perturbation(v.mul_(self.eps), bounds_in(self.budget, v.dtype))

    def point(self, rows: slice, v: Tensor) -> Tensor:
        """Where v takes the rows. They stop at the bounds."""
        x, bounds = torch.addcmul(self.data.x[rows], v, self.eps), bounds_in(self.budget, v.dtype)
        return x if bounds is None else x.clamp_(*bounds)

    def box(self, rows: slice) -> tuple[Tensor, Tensor] | tuple[float, float]:
        """The least and the greatest v that keep each feature within its bounds."""
        if self.budget.bounds is None:
            return -1.0, 1.0
        if self._box is None or self._box[0] != rows:
            x = self.data.x[rows]
            units = self.budget.units(torch.ones_like(self.eps))
            ends = (b.to(x.dtype).nan_to_num() for b in self.budget.bounds)  # inf · 0 is NaN.
            low, high = (torch.sub(b, x).mul_(units) for b in ends)
            self._box = rows, low.clamp_(-1, 0), high.clamp_(0, 1)
        return self._box[1:]

    @differentiable()
    def slope(
        self, function: Callable[[slice, Tensor], Tensor], rows: slice, v: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A function of each row's point, (b,), and its gradient in the point, (b, d).

        A gradient that is missing or NaN is zero.
        """

        def at(x: Tensor) -> tuple[Tensor, Tensor]:
            values = function(rows, x.requires_grad_())
            if not values.requires_grad:
                return values, torch.zeros_like(x)
            return values.detach(), torch.autograd.grad(values.sum(), x, materialize_grads=True)[0]

        # Rounding can take a point just past a bound. That matters only to a module that is NaN
        # there, so the CPU saves the clamp until it sees one. A card would have to be waited for.
        if not v.is_cuda:
            values, slope = at(torch.addcmul(self.data.x[rows], v, self.eps))
            if math.isfinite(slope.sum()):
                return values, slope
        values, slope = at(self.point(rows, v))
        return values, slope.nan_to_num(0, HUGE, -HUGE)

    @differentiable()
    def only(self, index: Tensor, rows: slice = slice(None)) -> Self:
        """The same ascent on some of the rows."""
        return evolve(self, data=self.data[rows][index])

    def heights(self, part: Rows, x: Tensor) -> Tensor:
        """(b,): the height of any rows at the points x."""
        margins = [part.margins(network, x, self.soft) for network, _ in self.networks]
        if len(margins) == 1:
            return -margins[0]
        stacked, shares = torch.stack(margins, 1), x.new_tensor([s for _, s in self.networks])
        if self.fool_all:
            # The root makes a network pull harder as it nears its fall, and a hopeless one less.
            return -((stacked + FOOLED).relu() + FOOLED).sqrt() @ shares
        # The loss underflows at a large margin m, where its logarithm is -m.
        near = stacked.clamp(max=CONFIDENT)
        return (softplus(-near).log() - (stacked - near) + shares.log()).logsumexp(1)

    def sample(self) -> Self:
        """The ascent on a few rows, for a first look at its gradient."""
        return self.only(spread(len(self.data), SAMPLE, self.eps.device))

    @differentiable()
    def doubtful(self) -> Tensor:
        """(n,): the rows whose gradient is missing, zero, NaN, or at odds with the heights.

        Over a short step, the change in height lies between what the gradients at its ends say.
        """
        rng, norm, flat, missed = np.random.default_rng(0), self.budget.norm, [], []
        for rows in self.batches():
            start, step = (norm.fill(torch.empty_like(self.data.x[rows]), rng) for _ in range(2))
            start = self.confine(rows, start)
            end = self.confine(rows, torch.add(start, step, alpha=STRIDE))
            step, found = (end - start) * self.eps, []
            for v in start, end:
                with seeded(np.random.default_rng(0), v.device):  # The same noise at both ends.
                    found.append(self.slope(self._height, rows, v))
            heights, slopes = map(torch.stack, zip(*found, strict=True))
            terms, change = slopes * step, require_numbers(heights).diff(dim=0)[0]
            least, most = terms.sum(2).aminmax(dim=0)
            rounding = ROUNDINGS * torch.finfo(step.dtype).eps * (heights[0].abs() + 1)
            allowed = TOLERANCE * terms.norm(dim=2).amax(0) + rounding
            missed.append((change < least - allowed) | (change > most + allowed))
            flat.append(((slopes * self.eps).abs().sum(2) <= rounding).all(0))
        misleads = torch.cat(missed).float().mean() > MISSES
        return (torch.cat(flat) | misleads) & self.eps.any()

    def improve(self, v: Tensor, rng: np.random.Generator, steps: int) -> Tensor:
        """Search on from v, without the gradient, in the rows where it is of no use."""
        if self.sample().doubtful().any() and len(index := self.doubtful().nonzero()[:, 0]):
            queries = QUERIES_PER_STEP * steps
            v[index] = search(self.only(index), self.heights, v[index], self.data, rng, queries)
        return v

    def _height(self, rows: slice, x: Tensor) -> Tensor:
        return self.heights(self.data[rows], x)
