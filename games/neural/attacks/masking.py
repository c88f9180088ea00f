"""A check for gradient masking: a gradient that is missing, zero, NaN or at odds with the score."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vecdot, vector_norm

from games.neural.attacks.ascent import NeuralAscent
from games.neural.network.rows import require_numbers, spread
from games.neural.network.state import seeded

#: The gradient is checked on this many rows before it is checked on all.
SAMPLE = 16
#: The check takes a step of this share of the budget. It is short, so that an honest network is
#: nearly linear along it, and long enough to cross the ripples of a shattered gradient.
STEP = 0.125
#: The change over that step may miss the gradient's prediction by this share of a typical change.
TOLERANCE = 0.15
#: It may also miss by this many roundings of the score, which a deep network piles up.
ROUNDINGS = 32
#: A gradient also misses if the cosine between its two ends is below this. A shattered one has 0.
COSINE = 0.5
#: A gradient that misses on more than this share of the rows is trusted on none.
MISSES = 0.25


def masked_in_sample(ascent: NeuralAscent) -> Tensor:
    """`masked`, on a few rows. It takes one pass through a network whose gradient is sound."""
    sample = ascent.only(spread(len(ascent.rows), SAMPLE, ascent.eps.device))
    found = masked(sample, one_pass=2 * len(sample.rows) <= sample.batch_size)
    return masked(sample) if found.any() else found


def masked(ascent: NeuralAscent, one_pass: bool = False) -> Tensor:
    """(n,): whether each row's gradient is of no use.

    Over a short step, a score's change lies between what the gradients at the two ends predict.
    With `one_pass` the ends share a batch. That is quicker, but a network's noise then fails it.
    """
    rng = np.random.default_rng(0)
    found = [_check(ascent.only(rows), rng, one_pass) for rows in ascent.batches()]
    flat, missed = map(torch.cat, zip(*found, strict=True))
    return (flat | (missed.sum() > MISSES * len(missed))) & ascent.eps.any()


def _check(batch: NeuralAscent, rng: np.random.Generator, one_pass: bool) -> tuple[Tensor, Tensor]:
    """The rows whose gradient is zero, and those where it predicts the change wrongly."""
    (count, width), device = batch.rows.x.shape, batch.eps.device
    start, step = batch.budget.norm.fill(batch.eps.new_empty(2 * count, width), rng).split(count)
    start = batch.project(start)
    end = batch.project(start.add(step, alpha=STEP))
    if one_pass:
        twice = batch.only(torch.arange(2 * count, device=device) % count)
        values, gradients = twice.gradient(torch.cat([start, end]))
    else:
        gradient = seeded(0, device)(batch.gradient)
        values, gradients = map(torch.cat, zip(gradient(start), gradient(end), strict=True))
    slopes = (gradients * batch.eps).view(2, count, width)
    terms, (before, after) = slopes * (end - start), require_numbers(values).split(count)
    least, most = terms.sum(2).aminmax(dim=0)
    rounding = (before.abs() + 1) * (ROUNDINGS * torch.finfo(start.dtype).eps)
    allowed = rounding.add(vector_norm(terms, dim=2).amax(0), alpha=TOLERANCE)
    change = after - before
    missed = (change.clamp(least, most) - change).abs() > allowed
    missed |= vecdot(*slopes) < COSINE * vector_norm(slopes, dim=2).prod(0)
    return vector_norm(slopes, 1, dim=2).amax(0) <= rounding, missed
