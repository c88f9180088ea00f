"""An attack that needs no gradient: it only asks for a score at points of its choice.

It estimates the gradient by finite differences. Where the score is flat, as for hard labels, it
estimates the normal of the decision boundary instead (HopSkipJump, Chen et al.). It ends with
random changes to ever smaller windows of the input (Square attack, Andriushchenko et al.).
A noisy score is averaged over many draws (expectation over transformation, Athalye et al.).
"""

from __future__ import annotations

import math
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from gamekit.kernel import NORMS
from gamekit.kernel.norms import TINY
from games.ascent import DIAMETER
from games.budget import SLACK
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.masking import masked, masked_in_sample
from games.neural.attacks.worst_cases import WorstCases
from games.neural.network.rows import require_numbers
from games.neural.network.state import restored, seeded

#: Where the gradient is of no use, a gradient step is replaced by this many queries.
QUERIES_PER_STEP = 50
#: More queries than this for each feature find nothing new.
QUERIES_PER_FEATURE = 150
#: The share of the input that a window covers, in each phase of the random search.
WINDOWS = 0.5, 0.2, 0.1, 0.05, 0.02, 0.005
#: The most changes that a row tries at once. More would fill the batch, but waste queries.
TRIALS = 8
#: A point beyond the decision boundary is sought among this many other rows, and at these multiples
#: of the budget along this many random diagonals and the main one.
ANCHORS, DISTANCES, DIAGONALS = 24, (4, -4, 32, -32), 3
#: How finely a point is placed on the boundary, and how often the normal there is estimated.
RESOLUTION, NORMALS = 2.0**-16, 3
#: The radii, in units of the budget, of the finite differences that refine a point.
RADII = 0.5, 0.25
#: A score is noisy if, at one of so many points, it changes by more than rounding would explain.
NOISE_POINTS, NOISE = 256, 1e-4
#: Those points lie at so many even stations on the way to a row's best point.
STATIONS = 16
#: A noisy score is followed for so many steps, and points are compared by so many draws each.
NOISY_STEPS, DRAWS = 5, 32


def search_masked(ascent: NeuralAscent, v: Tensor, rng: np.random.Generator, steps: int) -> Tensor:
    """Search on from v, with the effort of so many gradient steps, where those are of no use."""
    # The full check would cost more than a single step. If that step took every row to the edge of
    # the ball, the gradient is at least not missing.
    if steps == 1 and ascent.budget.norm.size(v).min() >= 1 - SLACK:
        return v
    if masked_in_sample(ascent).any() and len(index := masked(ascent).nonzero()[:, 0]):
        search(worst := WorstCases(ascent, v), index, rng, QUERIES_PER_STEP * steps)
        if noisy(worst, index):
            search_noisy(worst, index, rng, QUERIES_PER_STEP * steps)
    return v


@torch.no_grad()
def search(worst: WorstCases, index: Tensor, rng: np.random.Generator, queries: int) -> None:
    """Improve these rows with about `queries` tries each."""
    queries = min(queries, QUERIES_PER_FEATURE * worst.v.shape[1]) // 2
    for batch in worst.batches(index):
        state = _Search(worst, batch, rng)
        state.differences(queries)
        # A score that is the same near the row and far from it gives nothing to go by.
        random_search(worst, batch[state.varies], rng, queries // len(WINDOWS), WINDOWS)


def noisy(worst: WorstCases, index: Tensor) -> bool:
    """Whether points on these rows' ways to their best get other scores when tried again.

    A hard label shows its noise only near the decision boundary, which those ways cross.
    """
    if not len(index):
        return False
    places = torch.arange(NOISE_POINTS, device=index.device)
    index = index[places * len(index) // NOISE_POINTS]
    v = worst.v[index] * (places[:, None] % STATIONS + 1) / STATIONS
    with seeded(0, v.device):
        first, again = map(worst.ascent.only(index).objective, (v, v))
    return not again.allclose(first, NOISE, NOISE)


@torch.no_grad()
def search_noisy(worst: WorstCases, index: Tensor, rng: np.random.Generator, queries: int) -> None:
    """Improve the mean score of these rows, whether or not one draw has reached the goal."""
    for batch in filter(len, index.split(worst.ascent.batch_size)):
        draws = _NoisySearch(worst, batch, rng).draws(worst.v[batch])
        if len(left := batch[(draws < worst.goal).any(0)]):
            _NoisySearch(worst, left, rng).differences(queries)


def random_search(
    worst: WorstCases,
    index: Tensor,
    rng: np.random.Generator,
    queries: int,
    windows: tuple[float, ...],
) -> None:
    """Try random points, and then windows of each size, with `queries` tries in each stage."""
    for batch in worst.batches(index):
        _Search(worst, batch, rng).scatter(queries)
    sides = worst.ascent.rows.shape[-2:]
    sizes = [
        tuple(max(1, round(side * share ** (1 / len(sides)))) for side in sides)
        for share in windows
    ]
    for size in dict.fromkeys(sizes):  # In a small input, many shares give the same window.
        for batch in worst.batches(index):
            _Search(worst, batch, rng).windows(queries, size)


class _Search:
    """The search on one batch of rows. Moves are (tries, rows, d), and scores (tries, rows)."""

    def __init__(self, worst: WorstCases, index: Tensor, rng: np.random.Generator) -> None:
        self.worst, self.index, self.rng = worst, index, rng
        self.batch, self.norm = worst.ascent.only(index), worst.ascent.budget.norm
        self.initial, self.width = worst.scores[index], worst.v.shape[1]
        self.varies = torch.zeros_like(index, dtype=torch.bool)
        #: How many tries of every row fit in one pass through the network.
        self.tries = max(self.batch.batch_size // len(index), 1)
        self._repeated = {1: self.batch}

    @property
    def best(self) -> Tensor:
        return self.worst.v[self.index]

    def differences(self, queries: int) -> None:
        """Head for the vertex that finite differences point to, at first from the row itself."""
        slope = self._estimate(torch.zeros_like(self.best), 1.0, queries // 2)
        self._offer(self.batch.vertex(slope)[None])
        if (2 * (slope != 0).sum(1) < self.batch.eps.count_nonzero()).any():
            self._follow_boundary(self._beyond(), queries // NORMALS)
        self._refine(queries)

    def scatter(self, queries: int) -> None:
        """Try random points, most of them on the edge of the ball, for a higher local maximum."""
        for first in range(0, queries, self.tries):
            v = self.norm.fill(self.best.repeat(min(self.tries, queries - first), 1), self.rng)
            self._offer(v.mul_(DIAMETER).view(-1, len(self.index), self.width))

    def windows(self, queries: int, size: tuple[int, ...]) -> None:
        """Push random windows of the input up or down, and keep each change that is no worse."""
        tries = min(TRIALS, self.tries)
        count = tries * len(self.index)
        for _ in range(math.ceil(queries / tries)):
            step = self._window(count, size) * (self.batch.eps > 0)
            # In a box the best point is mostly a vertex, so three steps in four go all the way.
            lengths = self.rng.uniform(0, 4 * DIAMETER if self.norm.separable else 1, (count, 1))
            step /= self.norm.size(step)[:, None].clamp(min=TINY)
            step *= self._tensor(lengths.clip(max=DIAMETER))
            self._offer(step.view(tries, -1, self.width).add_(self.best))

    def _refine(self, queries: int) -> None:
        # Each estimate takes two queries for each feature, and so did the first.
        for radius in RADII if 2 * self.width * (len(RADII) + 1) <= queries else ():
            vertex = self.batch.vertex(self._estimate(self.best, radius, self.width))
            for end in vertex, vertex.lerp(self.best, 0.5):
                self._offer(end[None])

    def _beyond(self) -> Tensor:
        """For each row, the nearest of some far moves that raises its score, or else zero."""
        batch, others = self.batch, self.worst.ascent.rows
        target = others.target.numpy(force=True)
        chances = 1 / np.bincount(target)[target]  # A rare class is met as often as a common one.
        count = min(ANCHORS, len(target))
        chosen = self.rng.choice(len(target), count, replace=False, p=chances / chances.sum())
        anchors = others.x[torch.from_numpy(chosen).to(others.x.device)]
        signs = [np.ones(self.width), *self.rng.choice([-1, 1], (DIAGONALS, self.width))]
        diagonals = self._tensor(np.multiply.outer(DISTANCES, signs)).flatten(0, 1)
        points = chain(
            (part[:, None] for part in anchors.split(self.tries)),
            (batch.point(part[:, None]) for part in diagonals.split(self.tries)),
        )
        nearest, least = torch.zeros_like(self.best), torch.full_like(self.best[:, 0], math.inf)
        for v in (batch.budget.units(point - batch.rows.x) for point in points):
            size, which = self.norm.size(v).where(self._scores(v) > self.initial, math.inf).min(0)
            nearest = _pick(v, which).where((size < least)[:, None], nearest)
            least = least.minimum(size)
        return nearest

    def _follow_boundary(self, beyond: Tensor, pairs: int) -> None:
        """Find where the score first rises on the way to `beyond`, and head along the normal."""
        if not beyond.any():
            return
        self._offer(self.batch.vertex(beyond)[None])
        normal = torch.zeros_like(beyond)
        for turn in range(NORMALS):
            # An entry at its bound moves only one way, which only one side of the boundary shows.
            sides = self._boundary(beyond)
            beyond = sides[0]
            # Along an axis, a hard label shows only the sign. That is enough only in a box.
            estimate = self._estimate(sides[turn % 2], RADII[0], pairs, axes=self.norm.separable)
            normal += NORMS["2"].maximiser(estimate)
            vertex = self._offer(self.batch.vertex(normal)[None])[0]
            ray = vertex * self.norm.size(beyond)[:, None]
            beyond = torch.where((self._scores(ray[None]) > self.initial).T, ray, beyond)

    def _boundary(self, beyond: Tensor) -> Tensor:
        """Two moves on the way to `beyond`: just past a rise in the score, and just before it."""
        cuts = min(TRIALS, self.tries)
        share, length = torch.ones_like(beyond[:, 0]), 1.0
        back = self._tensor(np.arange(1, cuts + 1))[:, None]
        while length > RESOLUTION:
            length /= cuts + 1
            risen = self._scores((share - length * back)[:, :, None] * beyond) > self.initial
            share -= length * (back * risen).amax(0)
        ends = torch.stack([share, share - length])[:, :, None] * beyond
        return self.batch.budget.units(self.batch.point(ends) - self.batch.rows.x)

    def _estimate(self, v: Tensor, radius: float, pairs: int, axes: bool = True) -> Tensor:
        """The gradient at v up to scale, by differences along the axes or in random directions."""
        width, slope = self.width, torch.zeros_like(v)
        axes = axes and width <= pairs
        total = width if axes else pairs
        for first in range(0, total, self.tries):
            count = min(self.tries, total - first)
            if axes:
                ways = np.eye(count, width, first)
            else:
                ways = self.rng.normal(size=(count, width))
                ways /= 1 if self.norm.separable else math.sqrt(width)
            steps = self._tensor(radius * ways)
            # The generators are put back after the first end, so that both meet the same noise.
            with restored(v.device):
                ahead = self._scores(v + steps[:, None])
            rise = ahead - self._scores(v - steps[:, None])
            slope += rise.nan_to_num(0, 1, -1).T.to(v.dtype) @ steps
        # A bound shortens the step that an entry really takes.
        ends = (self.batch.point(v + side) for side in (radius, -radius))
        span = self.batch.budget.units(next(ends) - next(ends))
        return torch.where(span > 0, slope / span, 0)

    def _window(self, count: int, size: tuple[int, ...]) -> Tensor:
        """(count, d): ±1 in a random window of the last two axes, with a sign for each channel."""
        sides = self.batch.rows.shape[-2:]
        mask = self._tensor(self.rng.choice([-1.0, 1.0], (count, self.width // math.prod(sides))))
        for side, length in zip(sides, size, strict=True):
            # It wraps around, so that the edges are covered as often as the middle.
            inside = (np.arange(side) - self.rng.integers(side, size=(count, 1))) % side < length
            mask = (mask[:, :, None] * self._tensor(inside)[:, None]).flatten(1)
        return mask

    def _offer(self, v: Tensor) -> Tensor:
        """Make the moves legal, offer each row's best, and return them all."""
        v = self._repeat(len(v)).project(v.flatten(0, 1)).view(v.shape)
        scores, which = require_numbers(self._scores(v)).max(0)
        self.worst.offer(self.index, _pick(v, which), scores)
        return v

    def _scores(self, v: Tensor) -> Tensor:
        """Of moves that need not be legal."""
        batch = self._repeat(len(v))
        scores = batch.score(batch.rows, batch.point(v.flatten(0, 1))).view(len(v), -1)
        self.varies |= (scores != self.initial).any(0)
        return scores

    def _repeat(self, times: int) -> NeuralAscent:
        if times not in self._repeated:
            self._repeated[times] = self.worst.ascent.only(self.index.repeat(times))
        return self._repeated[times]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.batch.eps)


class _NoisySearch(_Search):
    """A search that ranks moves by their mean score, and not by one lucky draw."""

    def differences(self, queries: int) -> None:
        """Use random directions first, since the noise can drown a step along one axis."""
        v, slope = self.best, torch.zeros_like(self.best)
        self.worst.scores[self.index] = self.draws(v).mean(0)
        for _ in range(NOISY_STEPS):
            slope += self._estimate(v, RADII[0], max(queries // (2 * NOISY_STEPS), 1), axes=False)
            v = self._offer(self.batch.vertex(slope)[None])[0]
        self._refine(queries)

    def draws(self, v: Tensor) -> Tensor:
        """(DRAWS, rows): scores of v. Every v meets the same draws, so that they compare fairly."""
        with seeded(0, v.device):
            parts = v.expand(DRAWS, -1, -1).split(self.tries)
            return require_numbers(torch.cat([self._scores(part) for part in parts]))

    def _offer(self, v: Tensor) -> Tensor:
        for move in (legal := torch.stack([self.batch.project(one) for one in v])):
            self.worst.offer(self.index, move, self.draws(move).mean(0))
        return legal


def _pick(v: Tensor, which: Tensor) -> Tensor:
    """(rows, d): each row's chosen try."""
    return v.take_along_dim(which[None, :, None], 0)[0]
