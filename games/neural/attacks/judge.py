"""The attack that measures robust accuracy and the gap. It is not the one that players train on."""

from __future__ import annotations

import math
from functools import partial
from itertools import combinations

import numpy as np
import torch
from attrs import evolve, field, frozen
from torch import Tensor

from gamekit.base.validate import count, rule
from games.neural.attacks import scores
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.masking import masked
from games.neural.attacks.scores import Networks
from games.neural.attacks.search import WINDOWS, noisy, random_search, search, search_noisy
from games.neural.attacks.worst_cases import WorstCases
from games.neural.network.inner import InnerClassifier
from games.neural.network.rows import spread

#: The steps of a short ascent. Most rows that can fall do so in these.
QUICK_STEPS = 10
#: Rows are scored after every so many steps, at about half the cost of one step.
CHECKPOINT = 5
#: A batch has converged when a step moves no row by this share of the step's length.
TOLERANCE = 1e-3
#: An ascent that goes on from the best point so far shortens its steps to this share.
REFINEMENT = 0.125
#: So many of a mixture's likeliest networks are attacked one by one, and so many in every
#: combination. That takes more steps, since they may all be wrong only in a narrow wedge.
SINGLED_OUT, COMBINED, SUBSET_STEPS = 8, 4, 20
#: A gradient that looks sound is still put to a trial: a random search on this many rows, with
#: this many queries in each of its three stages.
TRIAL_ROWS, TRIAL_QUERIES = 8, 24
#: It fails if the search adds this share to what the gradient had gained, or fools one more
#: network of a mixture on this share of the rows.
TRIAL_GAIN = 0.05


@frozen
class Judge:
    """Attacks in turn, each on the rows that still stand: gradient ascents, and then a search.

    steps: the steps that follow a first short ascent, over two restarts and a refinement.
    queries: about how often the search may run the network on one row. It needs no gradient, and
        runs only where the gradient is missing, zero, NaN or no better than chance.
    """

    steps: int = field(default=50, validator=rule(count))
    queries: int = field(default=5000, validator=rule(count))

    @torch.no_grad()
    def accuracies(
        self, ascent: NeuralAscent, networks: Networks, guides: Networks
    ) -> tuple[float, float]:
        """The share of the ascent's rows that the networks get right, without attack and with.

        guides: the same networks, in the form whose gradients are quickest.
        """
        # The seed is fixed, so that measuring neither varies nor disturbs a match.
        rng, v = np.random.default_rng(0), ascent.empty().zero_()
        accuracy = evolve(ascent, score=partial(scores.accuracy, networks)).objective
        with ascent.seeded(rng):
            clean = accuracy(v)
            worst = WorstCases(evolve(ascent, score=partial(scores.error, networks)), v, goal=0)
            initial = worst.scores.clone()
            if ascent.exact:
                ascend(worst, ascent, rng, 1)
            elif ascent.eps.any():
                self._ascend(worst, guides, rng)
                sound = self._search(worst, guides, initial, rng)
                # A row that fell may have done so by the draw of the noise alone.
                if not sound and noisy(worst, index := (initial < 0).nonzero()[:, 0]):
                    index = index[_masked(worst.ascent.only(index), guides)]
                    search_noisy(worst, index, rng, self.queries // len(networks))
            # Scored afresh, so that a noisy network is not judged by its unluckiest draw.
            return float(clean.mean()), float(accuracy(worst.v).minimum(clean).mean())

    def _ascend(self, worst: WorstCases, networks: Networks, rng: np.random.Generator) -> None:
        # The soft margin heeds every rival class, and the other only the nearest.
        soft = evolve(worst.ascent, score=partial(scores.loss, networks, True))
        hard = evolve(soft, score=partial(scores.smooth_error, networks), signs=len(networks) == 1)
        third = math.ceil(self.steps / 3)
        ascend(worst, soft, rng, min(QUICK_STEPS, self.steps))
        ascend(worst, hard, rng, third)
        if len(networks) == 1:
            ascend(worst, soft, rng, third)
        else:
            _attack_subsets(worst, sorted(networks, key=lambda pair: -pair[1])[:SINGLED_OUT], rng)
        ascend(worst, hard, rng, third, refine=True)

    def _search(
        self, worst: WorstCases, networks: Networks, initial: Tensor, rng: np.random.Generator
    ) -> bool:
        """Returns whether the gradient proved sound, for which some row must still stand."""
        if not len(index := worst.standing()):
            return False
        useless, mixed = _masked(worst.ascent.only(index), networks), len(networks) > 1
        if useless.any():
            inner: Networks = [(InnerClassifier(f.forward, f.reading), p) for f, p in networks]
            self._ascend(worst, inner, rng)
        # A mixture's score moves in jumps, which a few rows would not show.
        tried = index[~useless]
        tried = tried if mixed else tried[spread(len(tried), TRIAL_ROWS, tried.device)]
        before = worst.scores[tried]
        random_search(worst, tried, rng, TRIAL_QUERIES, WINDOWS[:2])
        gained = worst.scores[tried] - before
        if mixed:
            useless |= (gained > scores.TIE_BREAK).sum() > TRIAL_GAIN * len(tried)
        else:
            useless |= gained.sum() > TRIAL_GAIN * (before - initial[tried]).sum()
        search(worst, index[useless], rng, max(self.queries // len(networks), 3 * TRIAL_QUERIES))
        return not useless.any()


def _masked(ascent: NeuralAscent, networks: Networks) -> Tensor:
    """In a mixture, one network's sound gradient could hide another's useless one."""
    each = [masked(evolve(ascent, score=partial(scores.error, [one]))) for one in networks]
    return torch.stack(each).any(0)


def _attack_subsets(worst: WorstCases, networks: Networks, rng: np.random.Generator) -> None:
    """No gradient tells which networks of a mixture can be fooled together, so try each subset."""
    index, fallible = worst.standing(), []
    for network in networks:
        alone = evolve(worst.ascent, score=partial(scores.error, [network]))
        ascend(own := WorstCases(alone, worst.v.clone(), goal=0), alone, rng, QUICK_STEPS, index)
        worst.offer(slice(None), own.v, worst.ascent.objective(own.v))
        fallible.append((network, own.scores >= 0))
    for size in range(2, COMBINED + 1):
        for subset in combinations(fallible[:COMBINED], size):
            members, falls = zip(*subset, strict=True)
            # Only where each member can fall, and where that would beat the best attack so far.
            better = worst.scores + 1 < sum(share for _, share in members) - scores.TIE_BREAK
            index = (torch.stack(falls).all(0) & better).nonzero()[:, 0]
            score = partial(scores.smooth_error, [*members])
            ascend(worst, evolve(worst.ascent, score=score, signs=False), rng, SUBSET_STEPS, index)


def ascend(
    worst: WorstCases,
    guide: NeuralAscent,
    rng: np.random.Generator,
    steps: int,
    rows: Tensor | None = None,
    refine: bool = False,
) -> None:
    """Follow the guide's gradient on the rows that stand, with steps that shrink along a cosine.

    It starts at random, or if it is to `refine`, at each row's best point. Each checkpoint offers
    its points to `worst`, and drops the rows that have reached the goal.
    """
    norm, longest = guide.budget.norm, guide.longest_step * (REFINEMENT if refine else 1)
    lengths = longest * ((1 + np.cos(np.pi * np.arange(steps) / steps)) / 2) ** 2
    for index in worst.batches(rows):
        batch = guide.only(index)
        v = worst.v[index] if refine else batch.project(norm.fill(batch.empty(), rng))
        for done, length in enumerate(lengths.tolist(), 1):
            previous, v = v, batch.project(v.add(batch.direction(v), alpha=length))
            converged = not v.is_cuda and norm.size(previous.sub_(v)).max() <= TOLERANCE * length
            if converged or done % CHECKPOINT == 0 or done == steps:
                worst.offer(index, v, evolve(batch, score=worst.ascent.score).objective(v))
                going = (worst.scores[index] < worst.goal).nonzero()[:, 0]
                if converged or not len(going):
                    break
                batch, index, v = batch.only(going), index[going], v[going]


def maximise(ascent: NeuralAscent, rng: np.random.Generator, steps: int) -> Tensor:
    """(n, d): the best v that one ascent on the problem's own score meets."""
    ascend(worst := WorstCases(ascent, ascent.empty().zero_()), ascent, rng, steps)
    return worst.v
