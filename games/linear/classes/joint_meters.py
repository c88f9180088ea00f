"""The duals and the regrets of a match with many classes."""

from __future__ import annotations

from collections.abc import Callable

import torch
from attrs import define
from torch import Tensor

from gamekit import DEFENDER, Profile
from gamekit.base.schema import stored
from gamekit.kernel import JointLoss
from gamekit.kernel.joint_loss import spread_pairs
from gamekit.measure.meters import Meter, Row
from games.linear import bounds
from games.linear.meters import LatestRound
from games.linear.moves import Shift


@stored("joint duals", "sums", "shift_sums", "dual_terms")
@define(eq=False)
class JointDuals(Meter):
    """Every round gives a lower bound on the loss that is linear in the model,

        Σᵢ pᵢ (c(αᵢ) - Σₖ αᵢₖ (row i's margin against k under the round's attack))

    These are the sums of their terms. They make an attack that is as strong as the mixture of all
    the attacks played, which their plain mean need not be.
    """

    latest: LatestRound
    #: (sums, shift_sums, the chances of a row whose α is zero) -> that attack.
    of_duals: Callable[[Tensor, Tensor, Tensor], Shift]
    sums: Tensor  # (n, K) Σₜ α
    shift_sums: Tensor  # (K, K, d) Σₜ Σᵢ pᵢ αᵢₖ uᵢ
    dual_terms: Tensor  # (K,) Σₜ Σᵢ pᵢ c(αᵢ)

    def update(self, weight: float) -> None:
        problem, model = self.latest.problem, self.latest.histories[DEFENDER].last
        assert isinstance(problem, JointLoss)
        shares = problem.threat.shares
        shares = torch.ones_like(problem.mass) if shares is None else shares
        if model.dual is None:
            alpha = problem.alpha(problem.margins(model.vector, self.latest.scores))
        else:
            alpha = model.dual.scatter(1, problem.y[:, None], 0).expand(len(shares), -1, -1)
        a = alpha * problem.mass[..., None]
        terms = problem.by_class @ (problem.dual_term(alpha) * shares).sum(0)
        self.sums = self.sums + weight * (alpha * shares[..., None]).sum(0)
        self.shift_sums = self.shift_sums + weight * problem.shift_sums(a)
        self.dual_terms = self.dual_terms + weight * terms

    @property
    def attack(self) -> Shift:
        y, count = self.latest.problem.y, self.sums.shape[1]
        idle = torch.nn.functional.one_hot((y + 1) % count, count).double()
        return self.of_duals(self.sums, self.shift_sums, idle)


@stored("joint regret", "utilities", "worst_cases")
@define(eq=False)
class JointRegret(Meter):
    """Upper bounds on both regrets. No fixed attack beats each round's worst case, and no fixed
    model goes below the mean of the rounds' linear bounds."""

    duals: JointDuals
    clean: JointLoss
    robust: JointLoss
    utilities: float = 0.0  # Σₜ U(δₜ, Wₜ)
    worst_cases: float = 0.0  # Σₜ max over δ of U(δ, Wₜ)

    def update(self, weight: float) -> None:
        latest, robust = self.duals.latest, self.robust
        theta = latest.histories[DEFENDER].last.vector
        worst = robust.value(theta, robust.margins(theta, latest.scores))
        self.utilities += weight * float(latest.utility)
        self.worst_cases += weight * float(worst)

    def read(self, outcome: Profile, exact: bool) -> Row:
        rows, duals = self.clean, self.duals
        total = duals.latest.histories[DEFENDER].total
        a = (duals.sums * rows.p[:, None])[None]
        scale = _balance(rows.pair_sums(a)) if rows.intercept else torch.ones_like(duals.dual_terms)
        scale = scale / total
        row_sum = rows.row_sum(a * scale[rows.y, None])[:, :-1]
        row_sum -= spread_pairs(scale[:, None, None] * duals.shift_sums)
        least = bounds.least(scale @ duals.dual_terms, row_sum.flatten(), 2 * rows.lam)
        faced = self.utilities / total
        return {
            "adversary_regret": self.worst_cases / total - faced,
            "defender_regret": faced - float(least),
        }


def _balance(flows: Tensor) -> Tensor:
    """(K,): how far to scale each class's α down so that the intercepts drop out.

    As much must then flow into each class as out of it, as in a Markov chain at rest.
    """
    rates = flows - torch.diag(flows.sum(1))
    scale = torch.linalg.svd(rates.T).Vh[-1].abs()
    return scale / scale.max()
