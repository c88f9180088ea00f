"""A small network that learns to answer as a module does, and lends attacks its gradient.

It needs only the module's answers (Papernot et al.), and what it learns on one row helps on all.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np
import torch
from attrs import evolve
from torch import Tensor, nn

from gamekit.kernel.norms import TINY
from games.neural.attacks import scores
from games.neural.attacks.adaptive import noise, restart
from games.neural.attacks.ascent import NeuralAscent
from games.neural.network.outputs import Classifier, Reading
from games.neural.network.state import differentiable

#: The units in each of its two hidden layers, the points in a step of Adam, and Adam's first rate.
WIDTH, BATCH, RATE = 128, 256, 3e-3
#: More steps than this in all, or than this for each feature and rival class, teach it little.
MOST_STEPS, STEPS_PER_WEIGHT = 3000, 3
#: The points lie around attacks of so many steps on the substitute, made anew after so many steps
#: of training. They reach up to this multiple of the budget, so that they cross the boundary.
ATTACK_STEPS, REFRESH, REACH = 6, 12, 2.0
#: Logits are scaled to this spread, so that a saturated output and a faint one teach alike.
SPREAD = 4.0


class _Substitute(nn.Module):
    def __init__(self, x: Tensor, eps: Tensor, classes: int) -> None:
        super().__init__()
        self.centre, spread = x.mean(0), x.std(0, correction=0)
        # Features are measured in their budgets, and all together brought to about unit size.
        unit = eps.where(eps > 0, spread).clamp(min=TINY)
        self.scale = unit * (spread / unit).square().mean().sqrt().clamp(min=x.shape[1] ** -0.5)
        hidden = nn.Linear(x.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        self.layers = nn.Sequential(*hidden, nn.Linear(WIDTH, classes)).to(x.device, x.dtype)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers((x.flatten(1) - self.centre) / self.scale)


@differentiable()
def substitute(
    ascent: NeuralAscent, network: Classifier, rng: np.random.Generator, queries: int
) -> Classifier:
    """Imitate the network around the ascent's rows, with at most about so many queries."""
    rows, classes = ascent.rows, max(network.reading.width, 2)
    module = _Substitute(rows.x, ascent.eps, classes)
    copy = Classifier(module, Reading((), "logit", classes, overwrites=False, detaches=False))
    guide = evolve(ascent, score=partial(scores.loss, [(copy, 1.0)], True))
    optimiser = torch.optim.Adam(module.parameters(), RATE, fused=True)
    useful = min(MOST_STEPS, STEPS_PER_WEIGHT * rows.x.shape[1] * (classes - 1))
    steps = min(math.ceil(queries / BATCH), useful)
    for step in range(steps):
        if step % REFRESH == 0:
            batch = guide.only(torch.randint(len(rows), (BATCH,)).to(rows.x.device))
            v, _ = restart(batch, rng, ATTACK_STEPS, math.inf)
        along, around = torch.rand(2, BATCH, 1).to(v)
        x = batch.point(REACH * along * v + around * noise(batch, rng))
        with torch.no_grad():
            answers = [network(rows.shaped(part)) for part in x.split(ascent.batch_size)]
        logits = scores.two_or_more(torch.cat(answers)).nan_to_num(0, 0, 0)
        spread = logits.std(1, correction=0).mean().clamp(min=TINY)
        loss = nn.functional.cross_entropy(module(x), (logits / spread * SPREAD).softmax(1))
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / steps)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    module.requires_grad_(False)
    return copy
