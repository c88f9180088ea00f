"""R + λ·G_adv and R + λ·R_adv, as risks of a neural game."""

from __future__ import annotations

from functools import partial

import torch
from attrs import evolve, frozen
from torch import Tensor, nn

from games.neural.attacks import scores
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.perturbation import Perturbation
from games.neural.data.stream import Stream
from games.neural.network.copies import has_hooks
from games.neural.network.outputs import Classifier
from games.neural.network.rows import Function, Rows, negative_margins
from games.neural.risk import Risk
from games.risk.ascent import RespectingAscent


@frozen(eq=False)
class UsualRisk(Risk):
    """R + weight · G_adv."""

    weight: float

    def losses(self, network: Function, rows: Rows, x: Tensor) -> Tensor:
        loss = partial(super().losses, network, rows)
        return loss(rows.x) + self.weight * loss(x)


@frozen(eq=False)
class RelativeRisk(Risk):
    """R + weight · R_adv. An attack keeps the margin of g, the base, above `floor`."""

    weight: float
    base: Classifier
    floor: float
    batch_size: int

    def losses(self, network: Function, rows: Rows, x: Tensor) -> Tensor:
        loss, relabelled = partial(super().losses, network), self._relabel(rows)
        # δ = 0 is always open to the adversary, so no attack counts for less than nothing.
        excess = (loss(relabelled, x) - loss(relabelled, rows.x)).relu()
        return loss(rows, rows.x) + self.weight * excess

    def ascent(self, plain: NeuralAscent, networks: scores.Networks) -> RespectingAscent:
        plain = super().ascent(plain, networks)
        constraint = partial(scores.error, [(self.base, 1.0)])
        linear = len(networks) == 1 and _linear(self.base) and _linear(networks[0][0])
        parts = self._relabel(plain.rows), plain.budget, plain.eps, plain.bounds, plain.batch_size
        return RespectingAscent(
            plain.score, *parts, constraint, self.floor, linear, networks=plain.networks
        )

    def check(self, attack: Perturbation, rows: Rows | Stream) -> None:
        for place, part in rows.read(self.batch_size):
            moved = evolve(part, x=attack.displace(part.x, place))
            if len(bad := (self._relabel(moved).target != self._relabel(part).target).nonzero()):
                row = place.start + int(bad[0])
                raise ValueError(f"it changes the base classifier's answer at row {row}")

    def _relabel(self, rows: Rows) -> Rows:
        """The rows with g's answers for labels."""
        return evolve(rows, target=(base_logits(self.base, rows, self.batch_size) > 0).long())


@torch.no_grad()
def base_logits(base: Classifier, rows: Rows | Stream, batch_size: int) -> Tensor:
    """(n,): how far g prefers the later class."""
    parts = (part for _, part in rows.read(batch_size))
    return torch.cat([negative_margins(base(p.shaped(p.x)), p.target * 0) for p in parts])


def _linear(classifier: Classifier) -> bool:
    return type(classifier.forward) is nn.Linear and not has_hooks(classifier.forward)
