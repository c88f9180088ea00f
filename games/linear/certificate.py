"""The gap of a linear game in play, from the rounds' duals and from warm starts."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from attrs import Factory, define
from torch import Tensor

from gamekit import DEFENDER, Mixture, Profile, solver
from gamekit.base.schema import stored
from gamekit.base.threads import serially
from gamekit.kernel import LinearLoss
from gamekit.measure.certificate import Certificate
from gamekit.strategies import Move, Strategy
from games.linear.bounds import Moments
from games.linear.classes.joint_meters import JointDuals
from games.linear.exact import WarmStarts
from games.linear.meters import Duals, ScoredProfile
from games.linear.moves import LinearModel

#: The share of a rough gap's slack that goes to the solver. The rest allows for float32.
SOLVER_SHARE = 0.8


@stored("linear certificate", "starts")
@define(eq=False, kw_only=True)
class LinearCertificate(Certificate):
    duals: Duals | JointDuals
    robust: LinearLoss
    #: Many classes have none, and read the data in float64.
    moments: Moments | None
    #: The game's own check of a model, and its signature of an attack.
    model: Callable[[Move], LinearModel]
    signature: Callable[[Strategy], np.ndarray]
    #: A running gap is refined until it is proven to be within this share of the true gap.
    slack: float
    starts: WarmStarts = Factory(WarmStarts)

    @property
    def rough(self) -> bool:
        return self.slack > 0

    def of(self, adversary: Strategy, defender: Strategy, exact: bool) -> Profile:
        if isinstance(defender, Mixture):
            return super().of(adversary, defender, exact)
        return self._best_of([adversary], self.model(defender), None, exact)

    def last(self, exact: bool) -> Profile:
        attack, model = (history.last for history in self.histories)
        return self._best_of([attack], model, model.dual, exact, latest=True)

    def average(self, exact: bool) -> Profile:
        """The mean model, with the stronger of the plain and the ᾱ-weighted mean attack."""
        attacks, models = self.histories
        if models.total == self.duals.latest.weight:  # One round is its own average.
            return self.last(exact)
        alpha = (self.duals.sums / models.total).clamp(max=1)
        return self._best_of([attacks.mean, self.duals.attack], models.mean, alpha, exact)

    @serially()
    def _best_of(
        self,
        attacks: list[Strategy],
        model: LinearModel,
        alpha: Tensor | None,
        exact: bool,
        latest: bool = False,
    ) -> Profile:
        """The model, with whichever attack is proven to hold every model to the highest loss."""
        played, robust, theta = self.duals.latest, self.robust, model.vector
        slack, dtype = (0.0, torch.float64) if exact else (self.slack, played.dtype)
        known = latest and not exact  # A match that was just loaded has no round in hand.
        scores = played.scores if known else robust.scores(theta.to(dtype)).double()
        upper = float(robust.value(theta, robust.margins(theta, scores)))
        problems = [played.problem] if known else list(map(played.objective, attacks))
        best, lower = 0, -math.inf
        guesses = [solver.Start(theta, alpha, scores)]
        if not latest and (fitted := self.histories[DEFENDER].last).dual is not None:
            # In fictitious play the latest model was fitted to the mean attack.
            guesses.append(solver.Start(fitted.vector, fitted.dual))

        def settled(floor: float, ceiling: float) -> bool:
            """Whether bounds on the best loss against an attack are close enough, or too low."""
            return ceiling - floor <= SOLVER_SHARE * slack * (upper - ceiling) or ceiling <= lower

        # Moments of extreme columns have too few digits to bound anything.
        moments = self.moments if slack and alpha is None else None
        moments = None if moments and solver.extreme(robust) else moments
        for number, (attack, problem) in enumerate(zip(attacks, problems, strict=True)):
            floor, ceiling = 0.0, math.inf
            if moments and isinstance(problem, LinearLoss) and not isinstance(attack, Mixture):
                probe = played.probe if known else None
                floor, ceiling = (probe or moments.probe(problem)).bracket()
            if not settled(floor, ceiling):
                signature = self.signature(attack)
                solution = solver.solve(
                    problem,
                    guesses[0],
                    self.starts.nearest(signature),
                    *guesses[1:],
                    enough=lambda found: settled(found.lower, found.upper),
                )
                floor, self.starts = solution.lower, self.starts.plus(signature, solution)
            if floor > lower:
                best, lower = number, floor
        error = (
            self.moments.rounding(theta, dtype) if self.moments and dtype != torch.float64 else 0.0
        )
        if 2 * error > (1 - SOLVER_SHARE) * slack * (upper - lower):
            upper, error = float(robust.value(theta)), 0.0
        upper, rounding = solver.upper_bound(robust, theta, upper)
        gap, problem = max(upper - lower, 0.0) + error + rounding, problems[best]
        gains = split(gap, upper - float(problem.value(theta, problem.margins(theta, scores))))
        return ScoredProfile(
            attacks[best], model, gap, gains=gains, worst_case_loss=upper, scores=scores
        )


def split(gap: float, adversary_gain: float) -> tuple[float, float]:
    """The adversary's gain is exact, so the defender's takes all the slack of the certificate."""
    first = min(max(adversary_gain, 0.0), gap)
    return first, gap - first
