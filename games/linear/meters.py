"""The meters of a linear game, in memory that does not grow with the rounds."""

from __future__ import annotations

from collections.abc import Callable

import torch
from attrs import define, evolve, field, frozen
from torch import Tensor

from gamekit import ADVERSARY, DEFENDER, Profile
from gamekit.base.schema import stored
from gamekit.base.threads import serially
from gamekit.kernel import LinearLoss
from gamekit.measure.history import Histories
from gamekit.measure.meters import Meter, Row, of_outcome
from gamekit.solver.problems import Problem
from gamekit.strategies import Strategy
from games.linear import bounds
from games.linear.moves import LinearModel, Shift


@frozen(eq=False)
class ScoredProfile(Profile):
    """A profile with its model's scores on the training rows, which save a pass over them."""

    scores: Tensor = field(kw_only=True, repr=False)


@define(eq=False)
class LatestRound(Meter):
    """The one pass over the data that a round's moves need. The other meters build on it."""

    histories: Histories
    objective: Callable[[Strategy], Problem]
    #: That in which running rounds read the data.
    dtype: torch.dtype
    #: If given, the pass also scores the model with which the certificate will probe the attack.
    moments: bounds.Moments | None = None
    probe: bounds.Probe | None = None
    weight: float = 0.0
    problem: Problem = field(init=False)  # the loss against the round's attack
    scores: Tensor = field(init=False)  # (n,)
    utility: Tensor = field(init=False)
    alpha: Tensor = field(init=False)  # (n,): the solver's, or else the slopes of the loss

    @serially()
    def update(self, weight: float) -> None:
        attack, model = (history.last for history in self.histories)
        self.weight, self.problem, theta = weight, self.objective(attack), model.vector
        if not (self.moments and model.dual is None and isinstance(self.problem, LinearLoss)):
            self.scores, self.probe = self.problem.scores(theta.to(self.dtype)).double(), None
        else:
            probe = self.moments.probe(self.problem)
            both = self.problem.scores(torch.stack([theta, probe.theta]).to(self.dtype)).double()
            self.scores, self.probe = both[0], evolve(probe, scores=both[1])
        margins = self.problem.margins(theta, self.scores)
        self.utility = self.problem.value(theta, margins)
        self.alpha = self.problem.loss.dual(margins[0]) if model.dual is None else model.dual

    def read(self, outcome: Profile, exact: bool) -> Row:
        return of_outcome(float(self.utility), outcome)


@stored("duals", "sums", "attack", "alpha_bars")
@define(eq=False)
class Duals(Meter):
    """The sum of the rounds' α, and the mean attack in which round t counts by ᾱₜ.

    U is not linear in the attack, so the plain mean can be far weaker than the mixture of the
    attacks played. This weighted mean attains the mixture's linear bound.
    """

    latest: LatestRound
    sums: Tensor  # (n,) Σₜ α
    attack: Shift | None = None
    alpha_bars: float = 0.0  # Σₜ ᾱ

    @serially()
    def update(self, weight: float) -> None:
        alpha, attacks = self.latest.alpha, self.latest.histories[ADVERSARY]
        self.sums = self.sums + weight * alpha
        alpha_bar = weight * float(alpha @ self.latest.problem.p)
        self.alpha_bars += alpha_bar
        if self.attack is None:
            self.attack = attacks.last
        elif alpha_bar > 0:
            self.attack = attacks.blend(self.attack, attacks.last, alpha_bar / self.alpha_bars)


@stored("linear regret", "utilities", "worst_cases", dual_terms="credits", shift_sums="pulls")
@define(eq=False)
class LinearRegret(Meter):
    """Upper bounds on both regrets. No fixed attack beats each round's worst case, and every round
    gives a lower bound on the loss that is linear in the model,

        Σᵢ pᵢ (c(αᵢ) - αᵢ (zᵢ - uᵢ)·w - αᵢ yᵢ b)

    Their sum bounds the loss against all the attacks played. Its terms are kept apart by class
    (axis 0), so that b can be eliminated.
    """

    duals: Duals
    clean: LinearLoss
    robust: LinearLoss
    classes: Tensor  # (2, n), as `LinearLoss.by_class`
    utilities: Tensor | float = 0.0  # Σₜ U(δₜ, wₜ)
    worst_cases: Tensor | float = 0.0  # Σₜ max over δ of U(δ, wₜ)
    dual_terms: Tensor | float = 0.0  # (2,) Σₜ Σᵢ pᵢ c(αᵢ)
    shift_sums: Tensor | float = 0.0  # (2, d) Σₜ Σᵢ pᵢ αᵢ uᵢ

    @serially()
    def update(self, weight: float) -> None:
        latest, robust = self.duals.latest, self.robust
        theta, alpha = latest.histories[DEFENDER].last.vector, latest.alpha
        worst = robust.value(theta, robust.margins(theta, latest.scores))
        shifts = latest.problem.threat.shift_sum((self.classes * alpha)[:, None])
        self.utilities = self.utilities + weight * latest.utility
        self.worst_cases = self.worst_cases + weight * worst
        self.dual_terms = self.dual_terms + weight * (self.classes @ robust.loss.dual_term(alpha))
        self.shift_sums = self.shift_sums + weight * shifts

    @serially()
    def read(self, outcome: Profile, exact: bool) -> Row:
        rows, sums, latest = self.clean, self.duals.sums, self.duals.latest
        total = latest.histories[DEFENDER].total
        scale = bounds.balance(rows, self.classes @ sums) / total
        a = (scale @ self.classes * sums).to(torch.float64 if exact else latest.dtype)
        row_sum = rows.row_sum(a[None]) - scale @ self.shift_sums
        faced = float(self.utilities) / total
        return {
            "adversary_regret": float(self.worst_cases) / total - faced,
            "defender_regret": faced
            - float(bounds.least(scale @ self.dual_terms, row_sum, rows.lam)),
        }


@define(eq=False)
class Accuracy(Meter):
    """The game's `evaluate`, on the scores that the certificate has computed."""

    evaluate: Callable[[LinearModel, Tensor | None], Row]

    @serially()
    def read(self, outcome: Profile, exact: bool) -> Row:
        scores = outcome.scores if isinstance(outcome, ScoredProfile) else None
        return self.evaluate(outcome.defender, scores)


@define(eq=False)
class MixtureLimit(Meter):
    """Refuses a match whose mixture of attacks would outgrow memory."""

    histories: Histories
    require: Callable[[int, list[Shift]], None]

    def afford(self, rounds: int) -> None:
        if (attacks := self.histories[ADVERSARY]).keeps_moves:
            self.require(rounds, [attacks.last])


@serially()
def distance(first: LinearModel, second: LinearModel) -> float:
    return float((first.weights - second.weights).norm())
