"""The books of a linear game: certified gaps and regrets in memory that does not grow."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import torch
from attrs import Factory, define, evolve
from torch import Tensor

from gamekit import ADVERSARY, DEFENDER, Ledger, Mixture, Profile, solver
from games.linear import admit, bounds, footprint
from games.linear.moves import LinearModel, Shift
from games.linear.warm import WarmStarts

if TYPE_CHECKING:
    from games.linear.game import LinearGame  # noqa: F401 (named in the base class)


@define(eq=False)
class LinearLedger(Ledger["LinearGame"]):
    """Every round gives a lower bound on the loss that is linear in the model,

        Σᵢ pᵢ (c(αᵢ) - αᵢ (zᵢ - uᵢ)·w - αᵢ yᵢ b)

    and their sum bounds the loss against the mixture of all the attacks played. Its terms are
    kept apart by class (axis 0), so that b can be eliminated.
    """

    #: A gap is refined until it is proven to be within this share of the true gap.
    slack: float = 0.0
    utility: Any = 0.0  # of the latest round
    utilities: Any = 0.0  # Σₜ U(δₜ, wₜ)
    worst_cases: Any = 0.0  # Σₜ max over δ of U(δ, wₜ)
    duals: Any = 0.0  # (n,) Σₜ α
    credits: Any = 0.0  # (2,) Σₜ Σᵢ pᵢ c(αᵢ)
    pulls: Any = 0.0  # (2, d) Σₜ Σᵢ pᵢ αᵢ uᵢ
    #: The mean attack with round t weighted by ᾱₜ, and the sum of those weights.
    felt: Shift | None = None
    leaning: float = 0.0
    #: The model that was scored last, and its scores on the training rows.
    scored: tuple[Any, Any] = (None, None)
    starts: WarmStarts = Factory(WarmStarts)

    @property
    def rough(self) -> bool:
        return self.slack > 0

    def closing(self) -> LinearLedger:
        return evolve(self, slack=0.0, scored=(None, None))

    def afford(self, rounds: int) -> None:
        if self.keep_moves:
            footprint.require_mixture(self.game, rounds, [self.histories[ADVERSARY].last])

    def settle(self, weight: float) -> None:
        attack, model = self.histories[ADVERSARY].last, self.histories[DEFENDER].last
        problem, scores = self.game.objective(attack), self._scores(model)
        margins = problem.margins(model.vector, scores)
        self.utility = problem.value(model.vector, margins)
        self.utilities = self.utilities + weight * self.utility
        self.worst_cases = self.worst_cases + weight * self._worst_case(model, scores)

        dual = problem.loss.dual(margins[0]) if model.dual is None else model.dual
        classes = self.game.moments.classes
        self.duals = self.duals + weight * dual
        self.credits = self.credits + weight * (classes @ problem.loss.credit(dual))
        self.pulls = self.pulls + weight * problem.threat.known_pull((classes * dual)[:, None])
        leaning = weight * float(dual @ problem.p)
        self.leaning += leaning
        if self.felt is None:
            self.felt = attack
        elif leaning > 0:
            self.felt = self.game.blend(ADVERSARY, self.felt, attack, leaning / self.leaning)

    def certify(self, adversary: Any, defender: Any) -> Profile:
        if isinstance(defender, Mixture):
            return super().certify(adversary, defender)
        return self._best_of([adversary], admit.known_model(self.game, defender), None)

    def last(self) -> Profile:
        model = self.histories[DEFENDER].last
        return self._best_of([self.histories[ADVERSARY].last], model, model.dual)

    def average(self) -> Profile:
        """The mean model, and one attack that stands for the mixture of those played.

        U is not linear in the attack, so the plain mean can be far weaker than the mixture. The
        ᾱ-weighted mean attains the mixture's linear bound; the stronger of the two is reported.
        """
        attacks, models = self.histories
        if models.mean is models.last:
            return self.last()
        dual = (self.duals / models.total).clamp(max=1)
        return self._best_of([attacks.mean, self.felt], models.mean, dual)

    def measure(self, outcome: Profile) -> dict[str, float]:
        models = self.histories[DEFENDER]
        faced = self.utilities / models.total
        figures = {
            "utility": self.utility,
            "adversary_regret": self.worst_cases / models.total - faced,
            "defender_regret": faced - self._hindsight(),
            "weight_change": (models.last.weights - models.previous.weights).norm(),
        }
        row = dict(zip(figures, torch.stack(list(figures.values())).tolist(), strict=True))
        scores = self.scored[1] if self.scored[0] is outcome.defender else None
        return {
            "utility": row.pop("utility"),
            "gap": outcome.gap,
            **row,
            **self.game.evaluate(outcome.defender, scores),
        }

    @property
    def _dtype(self) -> torch.dtype:
        return self.game.dtype if self.rough else torch.float64

    def _scores(self, model: LinearModel) -> Tensor:
        if self.scored[0] is not model:
            self.scored = model, self.game.clean.scores(model.vector.to(self._dtype)).double()
        return self.scored[1]

    def _worst_case(self, model: LinearModel, scores: Tensor | None) -> Tensor:
        robust = self.game.robust
        return robust.value(model.vector, robust.margins(model.vector, scores))

    def _hindsight(self) -> Tensor:
        """A lower bound on the least loss of one model against all the attacks played."""
        rows, classes = self.game.clean, self.game.moments.classes
        scale = bounds.balance(rows, classes @ self.duals) / self.histories[DEFENDER].total
        a = (scale @ classes * self.duals).to(self._dtype)
        return bounds.least(scale @ self.credits, rows.pull(a[None]) - scale @ self.pulls, rows.lam)

    def _answer(self, besides: LinearModel) -> solver.Start | None:
        """The latest model, if a solver fitted it. In fictitious play it fits the mean attack."""
        last = self.histories[DEFENDER].last
        if last is besides or last.dual is None:
            return None
        return solver.Start(last.vector, last.dual)

    def _best_of(self, attacks: list[Any], model: LinearModel, dual: Tensor | None) -> Profile:
        """The model, with whichever attack is proven to hold every model to the highest loss."""
        game, scores = self.game, self._scores(model)
        upper, error = float(self._worst_case(model, scores)), 0.0
        if self._dtype != torch.float64:
            error = game.moments.rounding(model.vector, self._dtype)
        best, lower = attacks[0], -math.inf
        # Moments of extreme columns have too few digits to bound anything.
        quick = self.rough and dual is None and not solver.extreme(game.clean)

        def settled(floor: float, ceiling: float) -> bool:
            """Whether bounds on the best loss against an attack are close enough, or too low."""
            return ceiling - floor <= 0.8 * self.slack * (upper - ceiling) or ceiling <= lower

        for attack in attacks:
            problem, floor, ceiling = game.objective(attack), 0.0, math.inf
            if quick and not isinstance(attack, Mixture):
                floor, ceiling = game.moments.bracket(problem)
            if not settled(floor, ceiling):
                signature = game.signature(ADVERSARY, attack)
                solution = solver.solve(
                    problem,
                    solver.Start(model.vector, dual, scores),
                    self.starts.nearest(signature),
                    self._answer(model),
                    enough=lambda found: settled(found.lower, found.upper),
                )
                floor, self.starts = solution.lower, self.starts.plus(signature, solution)
            if floor > lower:
                best, lower = attack, floor
        if 2 * error > 0.2 * self.slack * (upper - lower):
            upper, error = float(self._worst_case(model, None)), 0.0
        upper, rounding = solver.ceiling(game.robust, model.vector, upper)
        return Profile(best, model, max(upper - lower, 0.0) + error + rounding)
