"""Many classes: weights for each class, and a shift for each ordered pair of classes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import permutations

import torch
from attrs import evolve
from torch import Tensor
from torch.nn.functional import one_hot

from gamekit import Mixture
from gamekit.kernel import JointLoss, JointThreat, LinearLoss, Loss, Matrix
from gamekit.kernel.joint_loss import differences
from gamekit.kernel.joint_threat import add_by
from gamekit.solver import Solution
from gamekit.strategies import Move, Strategy
from games.linear import footprint, spaces
from games.linear.ascent import JointAscent
from games.linear.classes.formulation import Formulation, stopped
from games.linear.classes.joint_meters import JointDuals, JointRegret
from games.linear.data import Data
from games.linear.meters import LatestRound
from games.linear.moves import Shift

#: Newton's steps towards a shift that bounds stop. Each passes the bounds of at least one more
#: row, and ten are enough for the grey levels of images.
STOPPING_STEPS = 100


class ManyClasses(Formulation[JointLoss]):
    """The Crammer–Singer game. Sums over the rows of class c that aim at the rival k are [c, k]."""

    moments, lacks = None, ("alpha_bar", "share")

    @staticmethod
    def rows(data: Data, p: Tensor, terms: tuple[float, Loss, bool]) -> JointLoss:
        return JointLoss(data.matrix(None), data.numbers, p, *terms, len(data.classes))

    @staticmethod
    def parts(rows: JointLoss) -> tuple[Matrix, Tensor]:
        return rows.x, rows.y

    def worst_case(self, rows: JointLoss, name: str) -> JointLoss:
        budget = self.budget
        if budget.bounds is None and not budget.eps.any():
            return rows.under(JointThreat())
        if budget.bounds is None and budget.even:
            return rows.under(JointThreat(radius=budget.eps[None], norm=budget.norm))
        middle, radius = self.box(rows, name)
        if budget.bounds is not None:
            return rows.under(evolve(JointThreat.of_rows(middle), radius=radius, by_entry=True))
        known = JointThreat() if budget.sides is None else JointThreat(middle, rows.y[None])
        return rows.under(evolve(known, radius=radius, norm=budget.norm))

    def admit(self, attack: Move) -> Shift:
        move = self.admission.shift(attack)
        if move.u.ndim == 2 or move.chances is not None:
            return move
        return self.admission.legal_shift(move.u, self._towards_nearest_mean)

    def objective(self, attack: Strategy) -> JointLoss:
        if not isinstance(attack, Mixture):
            return self.clean.under(self._threat(attack))
        moves, count = attack.moves, self.clean.classes
        footprint.require_mixture(len(self.clean.y), self.budget, len(moves), moves, count)
        threats = [*map(self._threat, moves)]
        return self.clean.under(JointThreat.mixture(threats, attack.weights.tolist()))

    def best_shift(self, theta: Tensor) -> Shift:
        """Each row aims at the rival whose worst-case margin is least."""
        u = self.budget.worst(differences(self.clean.unflatten(theta)[:, :-1]))
        return self._legal(u, self._nearest(self.robust.margins(theta)[0]))

    def answer(self, models: Mixture, objective: Callable[[Shift], JointLoss]) -> Shift:
        """The better of the best responses to the mean model and to the latest."""
        thetas, shares = self.admission.models(models)
        candidates = map(self.best_shift, (shares @ thetas, thetas[-1]))
        return max(candidates, key=lambda shift: float(objective(shift).value(thetas) @ shares))

    def shift_gradient(self, attack: Strategy, problem: JointLoss, models: Strategy) -> Tensor:
        """(K, K, d). The rivals that the rows aim at stay as they are."""
        (thetas, shares), count = self.admission.models(models), problem.classes
        if isinstance(attack, Mixture) or (move := self.admission.known_shift(attack)).u.ndim < 3:
            raise ValueError("the gradient is in the shifts of one attack by pairs of classes")
        picks = JointThreat.of_pairs(move.u, self._chances(move), problem.y).picks
        assert picks is not None
        a = problem.alpha(problem.margins(thetas)) * problem.mass[..., None]
        sums = add_by(picks.flatten(), a.flatten(1, 2), count**2).unflatten(1, (count, count))
        gaps = differences(problem.unflatten(thetas)[..., :-1])
        return torch.einsum("m,mckl,mcld->ckd", shares, sums, gaps)

    def blend(self, mean: Shift, move: Shift, share: float) -> Shift:
        """The chances are averaged, and each pair's shift counts by the rows that take it."""
        if mean.u.ndim < 3 or move.u.ndim < 3:
            old, new = self._mean_by_row(mean), self._mean_by_row(move)
            return self.admission.legal_shift(old.to(new.dtype).lerp(new, share))
        chances = self._chances(mean).lerp(self._chances(move), share)
        part = share * self._masses(self._chances(move)) / self._masses(chances)
        u = mean.u.lerp(move.u, part.nan_to_num_(share).clamp_(max=1)[..., None])
        return self.admission.legal_shift(u, chances)

    def summary(self, attack: Shift) -> Tensor:
        """The mean shift of each class."""
        by_class = self.clean.by_class
        if attack.u.ndim == 2:
            sums = (by_class.to(attack.u.dtype) @ attack.u).double()
        else:
            sums = torch.einsum("ck,ckd->cd", self._masses(self._chances(attack)), attack.u)
        return (sums / by_class.sum(1, keepdim=True)).flatten()

    def equilibrium(self, solution: Solution) -> Shift:
        robust, worst = self.robust, self.robust.threat
        rivals = self._nearest(robust.margins(solution.theta, solution.scores)[0])
        if worst.radius is None or solution.direction is None:
            return self._legal(solution.theta.new_zeros(self.admission.shift_shape), rivals)
        a = solution.dual * robust.mass[..., None]
        sums = robust.radius_sum(a) * solution.direction
        if worst.shifts is not None:
            sums += robust.shift_sums(a)
        return self.of_duals(solution.dual[0], sums, rivals)

    def of_duals(self, alpha: Tensor, shift_sums: Tensor, idle: Tensor) -> Shift:
        """The attack in which row i aims at k with the chance αᵢₖ / Σₖ αᵢₖ, (n, K).

        Σ pᵢ αᵢₖ (row i's shift) comes to `shift_sums`, (K, K, d), so the attack holds every model
        to the dual's value. A row whose α is zero has the chances `idle`.
        """
        total = alpha.sum(1, keepdim=True)
        u = (shift_sums / self._masses(alpha)[..., None]).nan_to_num_(0, 0, 0)
        if self.budget.bounds is not None:
            (middle, radius), a = self._ranges, alpha * self.clean.p[:, None]
            for c, k in permutations(range(self.clean.classes), 2):
                (rows,) = ((self.clean.y == c) & (a[:, k] > 0)).nonzero(as_tuple=True)
                if len(rows):
                    shares = a[rows, k] / a[rows, k].sum()
                    u[c, k] = _before_stopping(u[c, k], shares, middle[rows], radius[rows])
        return self._legal(u, torch.where(total > 0, alpha / total, idle))

    def ascent(self, theta: Tensor, dtype: torch.dtype) -> JointAscent:
        rows, budget = self.clean, self.budget
        W, scores = rows.unflatten(theta)[:, :-1], rows.scores(theta)
        ranges = None if budget.even and budget.bounds is None else self._ranges
        return JointAscent(budget, W, scores, rows.y, ranges, dtype)

    def class_mean(self) -> Tensor:
        return differences(self._means) / 2

    def means(self) -> Tensor:
        return self._means

    def least_margins(self, rows: JointLoss, theta: Tensor, scores: Tensor) -> Tensor:
        both = rows.under(JointThreat()), rows
        return torch.cat([problem.margins(theta, scores).amin(-1) for problem in both])

    def models(self) -> spaces.ClassModels:
        return spaces.ClassModels.of(self._unsigned, self.clean.by_class, self.budget.eps)

    def scaling(self, dtype: torch.dtype) -> tuple[Tensor, Tensor] | None:
        squares = self.clean.x.column_squares(self.clean.p)
        return spaces.scaling(self._unsigned, self.budget.eps, squares, dtype)

    def meters(self, latest: LatestRound) -> tuple[JointDuals, JointRegret]:
        zeros, shape = self.clean.p.new_zeros, self.admission.shift_shape
        sums = zeros(len(self.clean.y), self.clean.classes)
        duals = JointDuals(latest, self.of_duals, sums, zeros(shape), zeros(self.clean.classes))
        return duals, JointRegret(duals, self.clean, self.robust)

    def _threat(self, attack: Move) -> JointThreat:
        move, y, budget = self.admission.known_shift(attack), self.clean.y, self.budget
        if move.u.ndim == 2:
            if budget.even and budget.bounds is None:
                return JointThreat.of_rows(move.u)
            middle, radius = (x if budget.bounds else x[y] for x in self._ranges)
            return JointThreat.of_rows(stopped(move.u, middle, radius))
        threat = JointThreat.of_pairs(move.u, self._chances(move), y)
        if budget.bounds is None:
            return threat
        # Bounds stop each row at a place of its own, so each move that it may make is written out.
        assert threat.shifts is not None and threat.picks is not None and threat.shares is not None
        (middle, radius), (terms, rows) = self._ranges, threat.shares.nonzero(as_tuple=True)
        shifts = stopped(threat.shifts[threat.picks[terms, rows]], middle[rows], radius[rows])
        picks = torch.zeros_like(threat.picks)
        picks[terms, rows] = torch.arange(len(rows), device=rows.device)
        return JointThreat(shifts, picks, threat.shares)

    def _legal(self, u: Tensor, chances: Tensor) -> Shift:
        return self.admission.legal_shift(self.admission.confined(u), chances)

    def _chances(self, move: Shift) -> Tensor:
        return self._towards_nearest_mean if move.chances is None else move.chances

    def _masses(self, weights: Tensor) -> Tensor:
        """Σ pᵢ weightsᵢₖ: (n, K) -> (K, K)."""
        return add_by(self.clean.y, weights * self.clean.p[:, None], self.clean.classes)

    def _mean_by_row(self, move: Shift) -> Tensor:
        """(n, d): each row's expected shift."""
        if move.u.ndim == 2:
            return move.u
        picks = one_hot(self.clean.y, self.clean.classes)[:, :, None] * self._chances(move)[:, None]
        return picks.flatten(1) @ move.u.flatten(0, 1)

    def _nearest(self, margins: Tensor) -> Tensor:
        """(n, K): all the chance on the rival with the least margin."""
        return one_hot(margins.argmin(1), self.clean.classes).double()

    @cached_property
    def _ranges(self) -> tuple[Tensor, Tensor]:
        worst = self.robust.threat
        if worst.by_entry and worst.shifts is not None and worst.radius is not None:
            return worst.shifts, worst.radius
        return self.box(self.clean, "X")

    @cached_property
    def _means(self) -> Tensor:
        by_class = self.clean.by_class
        return self.clean.x.rmatvec(by_class / by_class.sum(1, keepdim=True))

    @cached_property
    def _towards_nearest_mean(self) -> Tensor:
        """The chances of an attack that brings none."""
        centre = self._means.mean(0)  # Offsets in the features would swamp the distances.
        means = self._means - centre
        lengths = means.square().sum(1) / 2 + means @ centre
        distances = lengths - self.clean.x.matvec(means).T
        return self._nearest(distances.scatter(1, self.clean.y[:, None], torch.inf))

    @cached_property
    def _unsigned(self) -> LinearLoss:
        """The rows as one class, for the statistics of their features."""
        rows = self.clean
        ones = torch.ones_like(rows.p)
        return LinearLoss(rows.x, ones, rows.p, rows.lam, rows.loss, rows.intercept)


def _before_stopping(mean: Tensor, shares: Tensor, middle: Tensor, radius: Tensor) -> Tensor:
    """The (d,) shift that comes to this `mean` over rows that each stop at their own range, (m, d).

    On either side of zero the mean's size is concave in the shift's, so Newton's steps suit it.
    """
    sign, target = mean.sign(), mean.abs()
    limits, size = radius + sign * middle, target
    for _ in range(STOPPING_STEPS):
        free = shares @ (limits > size).to(shares)
        step = ((target - shares @ limits.minimum(size)) / free).nan_to_num_(0, 0, 0).clamp_(min=0)
        size = size + step
        if (step <= torch.finfo(size.dtype).eps ** 0.75 * size).all():
            break
    return sign * size
