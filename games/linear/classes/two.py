"""Two classes: one vector of weights on signed rows, and a shift that moves the classes apart."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import Self

import torch
from attrs import evolve
from torch import Tensor

from gamekit import Mixture
from gamekit.kernel import LinearLoss, Loss, Matrix, Threat
from gamekit.solver import Solution
from gamekit.strategies import Strategy, support
from games.linear import footprint, meters, spaces
from games.linear.admit import Admission
from games.linear.ascent import LinearAscent
from games.linear.bounds import Moments
from games.linear.classes.formulation import Formulation, stopped
from games.linear.data import Data
from games.linear.moves import Shift

#: Steps of each climb against a mixture of models. Each costs a pass over all their margins.
CLIMBS = 3


class TwoClasses(Formulation[LinearLoss]):
    """Where the budget is not even, an average or an equilibrium has a shift for each class."""

    _moments: Moments | None = None

    def under(self, clean: LinearLoss, admission: Admission) -> Self:
        other = super().under(clean, admission)
        other._moments = self._moments
        return other

    @property
    def moments(self) -> Moments:  # type: ignore[override]
        self._moments = self._moments or Moments.of(self.clean)
        return self._moments

    @staticmethod
    def rows(data: Data, p: Tensor, terms: tuple[float, Loss, bool]) -> LinearLoss:
        y = _signs(data.numbers.device).take(data.numbers)
        return LinearLoss(data.matrix(y), y, p, *terms)

    @staticmethod
    def parts(rows: LinearLoss) -> tuple[Matrix, Tensor]:
        return rows.z, (rows.y > 0).long()

    def worst_case(self, rows: LinearLoss, name: str) -> LinearLoss:
        budget = self.budget
        if budget.bounds is None and not budget.eps.any():
            return rows.under(Threat())
        if budget.bounds is None and budget.even:
            return rows.under(Threat(radius=budget.eps[None], norm=budget.norm))
        middle, radius = self.box(rows, name, _signs(rows.y.device))
        if budget.bounds is not None:
            return rows.under(Threat(middle[None], None, radius, budget.norm))
        shifts = None if budget.sides is None else middle[None]
        return rows.under(Threat(shifts, None, radius, budget.norm, self.parts(rows)[1]))

    def objective(self, attack: Strategy) -> LinearLoss:
        moves, shares = [move for move, _ in support(attack)], None
        if isinstance(attack, Mixture):
            footprint.require_mixture(self.admission.shape[0], self.budget, len(moves), moves)
            shares = torch.tensor(attack.weights, device=self.admission.device)
        shifts, by_class = self._displacements([*map(self.admission.known_shift, moves)])
        table = shifts[0][None] if shares is None else torch.stack(torch.broadcast_tensors(*shifts))
        return self.clean.under(Threat(table, shares, groups=self._numbers if by_class else None))

    def best_shift(self, theta: Tensor) -> Shift:
        return self.admission.shift(self.budget.worst(theta[:-1]))

    def answer(self, models: Mixture, objective: Callable[[Shift], LinearLoss]) -> Shift:
        """The best shift met by climbing from the worst case of the mean model and the latest."""
        thetas, shares = self.admission.models(models)
        scores, met = self.clean.scores(thetas), []
        for w in (shares @ thetas[:, :-1], thetas[-1, :-1]):
            for _ in range(CLIMBS):
                shift = self.admission.shift(self.budget.worst(w))
                value, w = _climb(objective(shift), thetas, shares, scores)
                met.append((value, shift))
        return max(met, key=lambda candidate: candidate[0])[1]

    def shift_gradient(self, attack: Strategy, problem: LinearLoss, models: Strategy) -> Tensor:
        return _climb(problem, *self.admission.models(models))[1]

    def blend(self, mean: Shift, move: Shift, share: float) -> Shift:
        ends, by_class = [mean.u, move.u], False
        stops = not self.budget.even and self.robust.threat.radius is not None
        if stops or max(mean.u.ndim, move.u.ndim) == 3:
            ends, by_class = self._displacements([mean, move])
        dtype = ends[ends[1].ndim >= ends[0].ndim].dtype
        u = ends[0].to(dtype).lerp(ends[1].to(dtype), share)
        if by_class:
            return self._by_class(u)
        legal = move.stamp == self.admission.stamp
        return self.admission.legal_shift(u) if legal else evolve(move, u=u)

    def summary(self, attack: Shift) -> Tensor:
        return attack.vector

    def equilibrium(self, solution: Solution) -> Shift:
        worst = self.robust.threat
        if worst.radius is None or solution.direction is None:
            return self.admission.legal_shift(torch.zeros_like(self.budget.eps))
        if worst.shifts is None and worst.groups is None:
            u = self.budget.eps * solution.direction
            return self.admission.legal_shift(self.budget.project(u))
        u = worst.radius * solution.direction
        if worst.groups is not None:
            return self._by_class(u if worst.shifts is None else u.add_(worst.shifts[0]))
        assert worst.shifts is not None
        return self.admission.shift(u.add_(worst.shifts[0]))

    def ascent(self, theta: Tensor, dtype: torch.dtype) -> LinearAscent:
        return LinearAscent(self.admission.shape[0], self.budget, theta[:-1], dtype)

    def class_mean(self) -> Tensor:
        return self.means().diff(dim=0)[0] / 2

    def means(self) -> Tensor:
        moments = self.moments
        return moments.sums / (moments.classes @ self.clean.y)[:, None]

    def least_margins(self, rows: LinearLoss, theta: Tensor, scores: Tensor) -> Tensor:
        return torch.stack([scores, rows.margins(theta, scores)[0]])

    def models(self) -> spaces.Models:
        return spaces.Models.of(self.clean, self.budget.eps)

    def scaling(self, dtype: torch.dtype) -> tuple[Tensor, Tensor] | None:
        return spaces.scaling(self.clean, self.budget.eps, self.moments.squares, dtype)

    def meters(self, latest: meters.LatestRound) -> tuple[meters.Duals, meters.LinearRegret]:
        duals = meters.Duals(latest, torch.zeros_like(self.clean.p))
        return duals, meters.LinearRegret(duals, self.clean, self.robust, self.moments.classes)

    @cached_property
    def _numbers(self) -> Tensor:
        return self.parts(self.clean)[1]

    def _displacements(self, moves: list[Shift]) -> tuple[list[Tensor], bool]:
        """How far each shift takes the signed rows, (1, 2 or n, d), and whether 2 is by class."""
        worst, forms = self.robust.threat, {move.u.ndim for move in moves}
        by_row = 2 in forms or self.budget.bounds is not None

        def displacement(u: Tensor) -> Tensor:
            if u.ndim == 3:
                u = torch.stack([-u[0, 1], u[1, 0]])
                u = u[self._numbers] if by_row else u
            if (radius := worst.radius) is None or (worst.shifts is None and worst.groups is None):
                return torch.atleast_2d(u)
            middle = torch.zeros_like(radius) if worst.shifts is None else worst.shifts[0]
            own = worst.groups if by_row and worst.groups is not None else slice(None)
            return stopped(u, middle[own], radius[own])

        by_class = not by_row and (3 in forms or worst.groups is not None)
        return [displacement(move.u) for move in moves], by_class

    def _by_class(self, u: Tensor) -> Shift:
        """The attack that shifts each class's signed rows by its own row of u, (2, d)."""
        pairs = u.new_zeros(2, *u.shape)
        pairs[0, 1], pairs[1, 0] = -u[0], u[1]
        return self.admission.legal_shift(pairs, self._rivals)

    @cached_property
    def _rivals(self) -> Tensor:
        return torch.nn.functional.one_hot(1 - self._numbers, 2).double()


@cache
@torch.inference_mode(False)
def _signs(device: torch.device) -> Tensor:
    """(2,): the y of each class."""
    return torch.tensor([-1, 1], dtype=torch.float64, device=device)


def _climb(
    problem: LinearLoss, thetas: Tensor, shares: Tensor, scores: Tensor | None = None
) -> tuple[float, Tensor]:
    """U against a mixture of models, and its gradient Σ share ᾱ w in a shared shift."""
    margins = problem.margins(thetas, scores)
    alpha_bar = (problem.alpha(margins) * problem.mass).sum((1, 2))
    return float(problem.value(thetas, margins) @ shares), (shares * alpha_bar) @ thetas[:, :-1]
