"""Projected gradient ascent in which each row has a step length of its own."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from gamekit.kernel import NORMS
from games.ascent import DIAMETER
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.worst_cases import WorstCases
from games.neural.network.rows import require_numbers

#: A row's steps shrink to this share whenever one of them lowers its score.
SHRINK = 0.7
#: A row has converged when a step changes its score by no more than this many roundings.
ROUNDINGS = 4
#: Finished rows leave the batch once they are this share of it, since regrouping has its cost.
FINISHED = 0.2
#: An ascent that goes on from a good point shortens its steps to this share.
REFINEMENT = 0.1
#: The share of a restart's steps that follow a smoothed gradient.
SMOOTHED = 0.5
#: For each norm, how far the noise that smooths a gradient reaches along one feature, in units of
#: ε. Under L1 and L2 it is divided by √d.
NOISE = {"inf": 1.7, "2": 5.0, "1": 3.0}


def adaptive_pgd(
    batch: NeuralAscent, v: Tensor, steps: int, goal: float = math.inf, length: float = 1.0
) -> tuple[Tensor, Tensor]:
    """Each row's best v on the way from the given one, and its score.

    The steps start at `length` times the longest, and shrink along a cosine. On the CPU a row stops
    once it has converged or passed the goal. On a card that would wait for the card.
    """
    places, rounding = torch.arange(len(v), device=v.device), ROUNDINGS * torch.finfo(v.dtype).eps
    ends, reached = torch.empty_like(v), torch.empty_like(v[:, 0])
    lengths = torch.full_like(reached, length * batch.longest_step)
    best, highest = v, torch.full_like(reached, -math.inf)
    last = highest
    for step in range(steps + 1):
        values, gradient = batch.gradient(v) if step < steps else (batch.objective(v), v)
        values = values.to(v.dtype)
        best = best.lerp(v, (values >= highest).to(v.dtype)[:, None])
        highest = highest.maximum(values)
        if step == steps:
            break
        lengths = torch.where(values < last, lengths * SHRINK, lengths)
        finished = (values > goal) | ((values - last).abs_() <= rounding * values.abs())
        decay, last = (1 + math.cos(math.pi * step / steps)) / 2, values
        v = batch.project(v.addcmul(batch.steepest(v, gradient), lengths[:, None], value=decay))
        if not v.is_cuda and finished.sum() >= FINISHED * len(v):
            ends[places], reached[places] = best, highest
            if not len(going := (~finished).nonzero()[:, 0]):
                return ends, require_numbers(reached)
            batch = batch.only(going)
            places, v, best, highest, last, lengths = (
                x.index_select(0, going) for x in (places, v, best, highest, last, lengths)
            )
    ends[places], reached[places] = best, highest
    return ends, require_numbers(reached)


def restart(
    batch: NeuralAscent, rng: np.random.Generator, steps: int, goal: float
) -> tuple[Tensor, Tensor]:
    """`adaptive_pgd`, after some steps that take the gradient at a random point near v.

    A feature that feeds only dead units, such as a black pixel, has no gradient until noise wakes
    them. That traps an ascent in L1 above all, which moves few features.
    """
    v, smoothed = batch.empty().zero_(), math.ceil(SMOOTHED * steps)
    for left in np.linspace(1, 0, smoothed, endpoint=False).tolist():
        near = v.add(noise(batch, rng), alpha=left)
        direction = batch.steepest(v, batch.gradient(near.clamp_(*batch.limits))[1])
        v = batch.project(v.add_(direction, alpha=max(DIAMETER * left, 1)))
    return adaptive_pgd(batch, v, steps - smoothed, goal)


def noise(batch: NeuralAscent, rng: np.random.Generator) -> Tensor:
    """A random change to every entry of v. It is larger than the budget."""
    norm, uniform = batch.budget.norm, NORMS["inf"].fill(batch.empty(), rng)
    return uniform.mul_(NOISE[norm.name] / (1 if norm.separable else math.sqrt(len(batch.eps))))


def random_start(batch: NeuralAscent, rng: np.random.Generator) -> Tensor:
    return batch.project(batch.budget.norm.fill(batch.empty(), rng))


def ascend(
    worst: WorstCases,
    guide: NeuralAscent,
    rng: np.random.Generator,
    steps: int,
    rows: Tensor | None = None,
    goal: float = math.inf,
) -> None:
    """Follow the guide's gradient from a random start, on those of these rows that stand."""
    for index in worst.batches(rows):
        batch = guide.only(index)
        worst.try_moves(index, adaptive_pgd(batch, random_start(batch, rng), steps, goal)[0])


def refine(worst: WorstCases, guide: NeuralAscent, steps: int) -> None:
    """Go on with short steps from the best point of each row that stands."""
    for index in worst.batches():
        v, _ = adaptive_pgd(guide.only(index), worst.v[index], steps, length=REFINEMENT)
        worst.try_moves(index, v)


def maximise(ascent: NeuralAscent, rng: np.random.Generator, steps: int) -> Tensor:
    """(n, d): the best v that one ascent from a random start meets."""
    batches = map(ascent.only, ascent.batches())
    return torch.cat([adaptive_pgd(b, random_start(b, rng), steps)[0] for b in batches])
