"""The attack that measures robust accuracy. Nothing is trained against it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from attrs import evolve, field, frozen
from torch import Tensor

from gamekit.validate import count, rule
from games.ascent import pgd
from games.neural.attacks.ascent import Networks, NeuralAscent
from games.neural.attacks.search import glance, search
from games.neural.network.rows import Rows, require_numbers, spread

#: The steps of a first, short attack. Most rows that can fall do so here.
QUICK_STEPS = 10
#: The likeliest networks of a mixture are also attacked one by one.
SINGLED_OUT = 8
#: A gradient that looks sound is still put to a trial: a short search on a few rows.
TRIAL_ROWS, TRIAL_QUERIES = 8, 72
#: It fails if the search adds this share to what PGD had gained, or fools one more network of a
#: mixture on this share of the rows.
TRIAL_GAIN = 0.05
#: For a mixture, the score counts the networks that are fooled. Margins break ties, by this much.
TIE_BREAK = 1e-6


@frozen
class Judge:
    """Attacks in turn, each on the rows that still stand: short PGD, long PGD, and a search.

    steps: the steps of the long PGD.
    queries: about how often the search may run the network on one row. It needs no gradient, and
        runs only where the gradient is missing, zero, NaN or no better than chance.
    """

    steps: int = field(default=50, validator=rule(count))
    queries: int = field(default=5000, validator=rule(count))

    @torch.no_grad()
    def accuracies(self, networks: Networks, ascent: NeuralAscent) -> tuple[float, float]:
        """The share of the ascent's rows that the networks get right, without attack and with."""
        # The seed is fixed, so that measuring neither varies nor disturbs a match.
        rng = np.random.default_rng(0)
        with ascent.seeded(rng):
            worst = _WorstCases(networks, ascent)
            clean = worst.correct()
            if ascent.exact:
                worst.attack(lambda part, v: pgd(part, rng, 1))
            elif ascent.eps.any():
                self._climb(worst, rng)
                self._search(worst, rng)
            # Scored afresh, so that a noisy network is not judged by its unluckiest draw.
            return float(clean.mean()), float(worst.correct().minimum(clean).mean())

    def _climb(self, worst: _WorstCases, rng: np.random.Generator) -> None:
        def run(steps: int, part: NeuralAscent, v: Tensor, **changes: object) -> Tensor:
            return pgd(evolve(part, **changes), rng, steps)  # type: ignore[arg-type]

        # The soft margin heeds every rival class, and the long attack only the nearest.
        worst.attack(partial(run, min(QUICK_STEPS, self.steps), soft=True))
        worst.attack(partial(run, self.steps, fool_all=True))
        if len(networks := worst.ascent.networks) > 1:
            for network, _ in sorted(networks, key=lambda pair: -pair[1])[:SINGLED_OUT]:
                worst.attack(partial(run, QUICK_STEPS, networks=[(network, 1.0)]))

    def _search(self, worst: _WorstCases, rng: np.random.Generator) -> None:
        ascent, standing = worst.ascent, worst.standing()
        if not len(standing):
            return
        networks, part = ascent.networks, ascent.only(standing)
        # In a mixture, one network's sound gradient could hide another's useless one.
        doubts = [evolve(part, networks=[(network, 1.0)]).doubtful() for network, _ in networks]
        doubtful = torch.stack(doubts).any(0)
        if not doubtful.all() and self._beaten(worst, standing[~doubtful], rng):
            doubtful[:] = True
        queries = max(self.queries // len(networks), TRIAL_QUERIES)
        worst.attack(
            lambda part, v: search(part, worst.score, v, ascent.data, rng, queries, goal=0),
            standing[doubtful],
        )

    def _beaten(self, worst: _WorstCases, index: Tensor, rng: np.random.Generator) -> bool:
        """Whether chance adds much to what the gradient found, on a few of these rows."""
        # No gradient tells which networks of a mixture can be fooled together: try every row.
        if not (mixed := len(worst.networks) > 1):
            index = index[spread(len(index), TRIAL_ROWS, index.device)]
        before = worst.scores[index]
        worst.attack(lambda part, v: glance(part, worst.score, v, rng, TRIAL_QUERIES), index)
        gained, climbed = worst.scores[index] - before, before - worst.clean[index]
        if mixed:
            return bool((gained > TIE_BREAK).sum() > TRIAL_GAIN * len(index))
        return bool(gained.sum() > TRIAL_GAIN * climbed.sum())


class _WorstCases:
    """Each row's best attack so far, and its score. A row has fallen once that is zero or more."""

    def __init__(self, networks: Networks, ascent: NeuralAscent) -> None:
        self.networks, self.ascent, self.v = networks, ascent, ascent.empty().zero_()
        self.score = partial(_score, networks)
        self.clean = _measure(self.score, ascent, self.v)
        self.scores = self.clean.clone()

    def standing(self) -> Tensor:
        return (self.scores < 0).nonzero()[:, 0]

    def correct(self) -> Tensor:
        return _measure(partial(_correct, self.networks), self.ascent, self.v)

    def attack(
        self, attack: Callable[[NeuralAscent, Tensor], Tensor], index: Tensor | None = None
    ) -> None:
        """Run an attack on these rows, or on all that stand, and keep what it does better."""
        if not len(index := self.standing() if index is None else index):
            return
        part = self.ascent.only(index)
        v = attack(part, self.v[index])
        scores = _measure(self.score, part, v)
        better = scores > self.scores[index]
        self.v[index[better]], self.scores[index[better]] = v[better], scores[better]


def _measure(of: Callable[[Rows, Tensor], Tensor], ascent: NeuralAscent, v: Tensor) -> Tensor:
    parts = [of(ascent.data[rows], ascent.point(rows, v[rows])) for rows in ascent.batches()]
    return require_numbers(torch.cat(parts))


def _correct(networks: Networks, rows: Rows, x: Tensor, tie_break: float = 0.0) -> Tensor:
    """(b,): the chance that the network drawn is right at x. NaN stays NaN."""
    total = torch.zeros_like(x[:, 0], dtype=torch.float64)
    for network, share in networks:
        lead = rows.margins(network, x).double().relu()
        total += share * ((lead > 0) + tie_break * (1 - 1 / (1 + lead)))
    return total


def _score(networks: Networks, rows: Rows, x: Tensor) -> Tensor:
    if len(networks) > 1:
        return -_correct(networks, rows, x, TIE_BREAK)
    return -rows.margins(networks[0][0], x)
