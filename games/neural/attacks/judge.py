"""The attack that measures robust accuracy and the gap. It is not the one that players train on."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
import torch
from attrs import evolve, field, frozen
from torch import Tensor

from gamekit.base.validate import count, rule
from games.neural.attacks import scores
from games.neural.attacks.adaptive import ascend, refine
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.masking import masked
from games.neural.attacks.scores import Networks
from games.neural.attacks.search import DRAWS, WINDOWS, noisy, random_search, search, search_noisy
from games.neural.attacks.substitute import substitute
from games.neural.attacks.targeted import attack_rivals
from games.neural.attacks.worst_cases import WorstCases
from games.neural.network.inner import InnerClassifier
from games.neural.network.outputs import Classifier
from games.neural.network.rows import spread
from games.neural.network.state import differentiable

#: The steps of a short ascent. Most rows that can fall do so in these.
QUICK_STEPS = 10
#: An L1 ball has far more local maxima than the others, and gets this many times the steps.
L1_EFFORT = 2
#: The last ascent, from each row's best point, has this share of the steps.
REFINING = 0.08
#: A random network's gradient is the mean of so many draws.
GRADIENT_DRAWS = 4
#: So many of a mixture's likeliest networks are attacked one by one, and so many in every
#: combination. That takes more steps, since they may all be wrong only in a narrow wedge.
SINGLED_OUT, COMBINED, SUBSET_STEPS = 8, 4, 20
#: A gradient that looks sound is still put to a trial: a random search on this many of the rows
#: nearest to an error and as many others, with this many queries in each of its three stages.
TRIAL_ROWS, TRIAL_QUERIES = 8, 24
#: It fails if the search adds this share to what the gradient had gained, or fools one more
#: network of a mixture on this share of the rows.
TRIAL_GAIN = 0.05

SEARCH = "search without gradients"

#: Attacks that run as they are iterated. Each yields its name when it is done.
Cascade = Iterator[str]


@frozen(eq=False)
class Findings:
    """For each row, the chance of a right answer without attack and with, and the attack's name."""

    clean: Tensor
    attacked: Tensor
    #: The attack that found the row's worst point, if any moved it.
    attacks: np.ndarray


@frozen
class Judge:
    """Attacks in turn, each on the rows that still stand: gradient ascents, and then a search.

    steps: about how many gradient steps a row gets if it survives a first short ascent. Rows that
        come near to an error get more, and the others fewer.
    queries: about how often the search may run the network on one row. It needs no gradient, and
        runs in full only where the gradient is missing, zero, NaN or no better than chance.
    """

    steps: int = field(default=50, validator=rule(count))
    queries: int = field(default=5000, validator=rule(count))

    def accuracies(
        self, ascent: NeuralAscent, networks: Networks, guides: Networks
    ) -> tuple[float, float]:
        """The share of the ascent's rows that the networks get right, without attack and with."""
        # The seed is fixed, so that measuring neither varies nor disturbs a match.
        found = self.attack(ascent, networks, guides, np.random.default_rng(0))
        clean, attacked = float(found.clean.mean()), float(found.attacked.mean())
        return clean, min(attacked, clean)  # Only the luck of the draws could put it higher.

    @differentiable()
    @torch.no_grad()
    def attack(
        self, ascent: NeuralAscent, networks: Networks, guides: Networks, rng: np.random.Generator
    ) -> Findings:
        """Run the cascade. The guides are the networks in the form with the quickest gradients."""
        v, attacks = ascent.empty().zero_(), np.full(len(ascent.rows), None)

        def run(cascade: Cascade, worst: WorstCases) -> None:
            before = worst.scores.clone()
            for name in cascade:
                attacks[(worst.scores > before).numpy(force=True)] = name
                before = worst.scores.clone()

        with ascent.seeded(rng):
            worst, draws = _worst_cases(ascent, networks, v, goal=0), 1
            if ascent.eps.any():
                run(self._cascade(worst, guides, rng), worst)
            if noisy(worst, torch.arange(len(v), device=v.device)):
                # A row that fell may have done so by one draw alone, so all are attacked further.
                draws = DRAWS
                worst = _worst_cases(ascent, _averaged(networks, DRAWS), v, goal=math.inf)
                run(self._over_draws(worst, guides, rng), worst)
            # Scored afresh, so that a random network is not judged by its unluckiest draw.
            accuracy = evolve(ascent, score=partial(scores.accuracy, networks)).objective
            clean, attacked = (
                torch.stack([accuracy(move) for _ in range(draws)]).mean(0)
                for move in (torch.zeros_like(v), v)
            )
        return Findings(clean, attacked, attacks)

    def _cascade(self, worst: WorstCases, guides: Networks, rng: np.random.Generator) -> Cascade:
        if worst.ascent.exact:
            ascend(worst, worst.ascent, rng, 1)
            yield "exact"
            return
        initial = worst.scores.clone()
        yield from self._ascents(worst, guides, rng, goal=0)
        if not len(index := worst.standing()):
            return
        useless = _masked(worst.ascent.only(index), guides)
        useless |= _search_gains(worst, index[~useless], initial, rng, len(guides) > 1)
        yield SEARCH
        if useless.any():
            yield from self._transfers(worst, guides, rng, int(useless.sum()))
            queries = max(self.queries // len(guides), 3 * TRIAL_QUERIES)
            search(worst, index[useless], rng, queries)
            if noisy(worst, index := (initial < 0).nonzero()[:, 0]):
                search_noisy(worst, index[_masked(worst.ascent.only(index), guides)], rng, queries)
            yield SEARCH

    def _over_draws(self, worst: WorstCases, guides: Networks, rng: np.random.Generator) -> Cascade:
        for name in self._ascents(worst, _averaged(guides, GRADIENT_DRAWS), rng):
            yield f"{name}, over draws"
        if useless := int(_masked(worst.ascent, guides).sum()):
            yield from self._transfers(worst, guides, rng, useless)

    def _transfers(
        self, worst: WorstCases, guides: Networks, rng: np.random.Generator, rows: int
    ) -> Cascade:
        """The ascents again, along other gradients, since the true one fails on so many rows."""
        inner: Networks = [(InnerClassifier(f.forward, f.reading), p) for f, p in guides]
        for name in self._ascents(worst, inner, rng):
            yield f"{name}, by inner scores"
        if len(worst.standing()):
            queries = math.ceil(rows * self.queries / len(guides))
            copies = [(substitute(worst.ascent, f, rng, queries), p) for f, p in guides]
            for name in self._ascents(worst, copies, rng):
                yield f"{name}, by a substitute"

    def _ascents(
        self,
        worst: WorstCases,
        networks: Networks,
        rng: np.random.Generator,
        goal: float = math.inf,
    ) -> Cascade:
        """A targeted ascent may stop once its rival leads by `goal`."""
        steps = self.steps * (L1_EFFORT if worst.ascent.budget.norm.order == 1 else 1)
        # The soft margin heeds every rival class, and the other only the nearest.
        soft = evolve(worst.ascent, score=partial(scores.loss, networks, True))
        hard = evolve(soft, score=partial(scores.smooth_error, networks), signs=len(networks) == 1)
        ascend(worst, soft, rng, min(QUICK_STEPS, self.steps))
        yield "PGD on the cross-entropy"
        if len(networks) == 1:
            attack_rivals(worst, networks[0][0], rng, steps, goal)
        else:
            ascend(worst, hard, rng, math.ceil(steps / 2))
            _attack_subsets(worst, sorted(networks, key=lambda pair: -pair[1])[:SINGLED_OUT], rng)
        yield "targeted PGD"
        refine(worst, hard, math.ceil(REFINING * steps))
        yield "PGD on the margin"


@frozen(eq=False)
class _AveragedClassifier(Classifier):
    """A random network's mean logits (expectation over transformation, Athalye et al.)."""

    draws: int

    def __call__(self, x: Tensor) -> Tensor:
        return torch.stack([Classifier.__call__(self, x) for _ in range(self.draws)]).mean(0)


def _worst_cases(ascent: NeuralAscent, networks: Networks, v: Tensor, goal: float) -> WorstCases:
    return WorstCases(evolve(ascent, score=partial(scores.error, networks)), v, goal)


def _averaged(networks: Networks, draws: int) -> Networks:
    return [(_AveragedClassifier(f.forward, f.reading, draws), share) for f, share in networks]


def _search_gains(
    worst: WorstCases, index: Tensor, initial: Tensor, rng: np.random.Generator, mixed: bool
) -> bool:
    """Search briefly on some of these rows, and tell whether that beats the gradient."""
    # A mixture's score moves in jumps, which a few rows would not show.
    if not mixed and len(index) > 2 * TRIAL_ROWS:
        index = index[worst.scores[index].argsort(descending=True, stable=True)]
        nearest, rest = index[:TRIAL_ROWS], index[TRIAL_ROWS:]
        index = torch.cat([nearest, rest[spread(len(rest), TRIAL_ROWS, rest.device)]])
    before = worst.scores[index]
    random_search(worst, index, rng, TRIAL_QUERIES, WINDOWS[:2])
    gained = worst.scores[index] - before
    if mixed:
        return bool((gained > scores.TIE_BREAK).sum() > TRIAL_GAIN * len(index))
    return bool(gained.sum() > TRIAL_GAIN * (before - initial[index]).sum())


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
