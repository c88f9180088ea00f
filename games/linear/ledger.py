"""The books of a linear game: certified gaps and regrets in memory that does not grow."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import torch
from attrs import define
from torch import Tensor

from gamekit import ADVERSARY, DEFENDER, Ledger, Profile, solver
from games.linear.moves import LinearModel, Shift
from games.linear.warm import WarmStarts

if TYPE_CHECKING:
    from games.linear.game import LinearGame  # noqa: F401 (named in the base class)

#: A gap is refined until it is proven to be within this share of the true gap. On small data it
#: is refined to the solver's full tolerance.
PRECISION = 1e-3


@define(eq=False)
class LinearLedger(Ledger["LinearGame"]):
    """Every round gives a lower bound on the loss that is linear in the model,

        Σᵢ pᵢ (c(αᵢ) - αᵢ (zᵢ - uᵢ)·w - αᵢ yᵢ b)

    and their sum bounds the loss against the mixture of all the attacks played. Its terms are
    kept apart by class (axis 0), so that b can be eliminated.
    """

    utility: Any = 0.0  # of the latest round
    utilities: Any = 0.0  # Σₜ U(δₜ, wₜ)
    worst_cases: Any = 0.0  # Σₜ max over δ of U(δ, wₜ)
    duals: Any = 0.0  # (n,) Σₜ α
    credits: Any = 0.0  # (2,) Σₜ Σᵢ pᵢ c(αᵢ)
    pulls: Any = 0.0  # (2, d) Σₜ Σᵢ pᵢ αᵢ uᵢ
    #: The mean attack with round t weighted by ᾱₜ, and the sum of those weights.
    felt: Shift | None = None
    leaning: float = 0.0
    #: The training scores of the latest model and of the mean model.
    scores: tuple[Any, Any] = (None, None)
    starts: WarmStarts = WarmStarts()

    def settle(self, weight: float) -> None:
        attack, model = self.histories[ADVERSARY].last, self.histories[DEFENDER].last
        problem, robust, theta = self.game.objective(attack), self.game.robust, model.vector
        scores = problem.scores(theta)
        share = weight / self.histories[DEFENDER].total
        self.scores = scores, scores if share == 1 else self.scores[1].lerp(scores, share)
        margins = problem.margins(theta, scores)
        self.utility = problem.value(theta, margins)
        self.utilities = self.utilities + weight * self.utility
        worst_case = robust.value(theta, robust.margins(theta, scores))
        self.worst_cases = self.worst_cases + weight * worst_case

        dual = problem.loss.dual(margins[0]) if model.dual is None else model.dual
        classes = self._classes() * weight
        self.duals = self.duals + weight * dual
        self.credits = self.credits + classes @ problem.loss.credit(dual)
        self.pulls = self.pulls + problem.threat.known_pull((classes * dual)[:, None])
        leaning = weight * float(dual @ problem.p)
        self.leaning += leaning
        if self.felt is None:
            self.felt = attack
        elif leaning > 0:
            self.felt = self.game.blend(ADVERSARY, self.felt, attack, leaning / self.leaning)

    def last(self) -> Profile:
        model = self.histories[DEFENDER].last
        return self._best_of([self.histories[ADVERSARY].last], model, self.scores[0], model.dual)

    def average(self) -> Profile:
        """The mean model, and one attack that stands for the mixture of those played.

        U is not linear in the attack, so the plain mean can be far weaker than the mixture. The
        ᾱ-weighted mean attains the mixture's linear bound; the stronger of the two is reported.
        """
        attacks, models = self.histories
        if models.previous is None or models.mean is models.last:
            return self.last()
        dual = (self.duals / models.total).clamp(max=1)
        return self._best_of([attacks.mean, self.felt], models.mean, self.scores[1], dual)

    def measure(self, outcome: Profile) -> dict[str, float]:
        models = self.histories[DEFENDER]
        known = {id(models.last): self.scores[0], id(models.mean): self.scores[1]}
        faced = self.utilities / models.total
        figures = {
            "utility": self.utility,
            "adversary_regret": self.worst_cases / models.total - faced,
            "defender_regret": faced - self._hindsight(),
            "weight_change": (models.last.weights - models.previous.weights).norm(),
        }
        row = dict(zip(figures, torch.stack(list(figures.values())).tolist(), strict=True))
        return {
            "utility": row.pop("utility"),
            "gap": outcome.gap,
            **row,
            **self.game.evaluate(outcome.defender, known.get(id(outcome.defender))),
        }

    def _classes(self) -> Tensor:
        """(2, n): each class's row weights."""
        rows = self.game.clean
        return torch.stack([rows.y < 0, rows.y > 0]) * rows.p

    def _hindsight(self) -> Tensor:
        """A lower bound on the least loss of one model against all the attacks played."""
        rows, classes = self.game.clean, self._classes()
        scale = torch.full_like(self.credits, 1 / self.histories[DEFENDER].total)
        if rows.intercept:
            masses = classes @ self.duals
            scale *= masses.min() / masses.clamp(min=1e-300)
        pull = rows.pull((scale @ classes * self.duals)[None]) - scale @ self.pulls
        return (scale @ self.credits - pull @ pull / (2 * rows.lam)).clamp(min=0)

    def _best_of(
        self, attacks: list[Any], model: LinearModel, scores: Tensor, dual: Tensor | None
    ) -> Profile:
        """The model, with whichever attack is proven to hold every model to the highest loss."""
        game, theta = self.game, model.vector
        upper = float(game.robust.value(theta, game.robust.margins(theta, scores)))
        precision = 0.0 if game.small else PRECISION
        best, lower = attacks[0], -math.inf

        def enough(bounds: solver.Solution) -> bool:
            return bounds.gap <= precision * (upper - bounds.upper) or bounds.upper <= lower

        for attack in attacks:
            signature = game.signature(ADVERSARY, attack)
            starts = [solver.Start(theta, dual, scores), self.starts.nearest(signature)]
            solution = solver.solve(game.objective(attack), *starts, enough=enough)
            self.starts = self.starts.plus(signature, solution)
            if solution.lower > lower:
                best, lower = attack, solution.lower
        return Profile(best, model, max(upper - lower, 0.0))
