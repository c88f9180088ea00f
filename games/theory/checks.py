"""Each claim as an inequality between what exact play gives and what the paper proves."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np
from attrs import frozen
from numpy.linalg import norm
from numpy.typing import ArrayLike

from gamekit import ADVERSARY
from gamekit.base import validate
from gamekit.view import State
from games.theory import bounds
from games.theory.distribution import ROUNDING, Distribution

#: The relative gap to which every SVM and equilibrium is solved.
TOLERANCE = 1e-9
#: How far an inequality may miss, as a share of the size of what it compares.
SLACK = {"population": 1e-3, "sample": 2e-2}

Status = Literal["holds", "violated", "inconclusive", "not applicable"]


@frozen
class Check:
    """One claim, `left ≤ right`, in the round where it is tightest.

    "not applicable" means that its assumptions fail or that it says nothing here, and `reason`
    says why; both sides are still measured. A sample cannot refute a claim about its population,
    so on a sample a miss is "inconclusive" and never "violated".
    """

    name: str
    claim: str
    status: Status
    left: float
    right: float
    reason: str = ""


def check_theorems(
    distribution: Distribution, eps: float, lam: float = 0.01, *, rounds: int = 6
) -> dict[str, Check]:
    """Solve the paper's game, play `rounds` of exact adversarial training, and judge each claim."""
    validate.positive("eps", eps)
    validate.count("rounds", rounds, 2)
    case = _Case(distribution, eps, lam, rounds)
    groups = case.norms(), case.dynamics(), case.reliance(), case.equilibrium()
    return {check.name: check for group in groups for check in group}


class _Case:
    def __init__(self, distribution: Distribution, eps: float, lam: float, rounds: int) -> None:
        self.data, self.eps, self.lam = distribution, eps, lam
        self.game = game = distribution.game.replace(eps=eps, lam=lam)
        self.slar = distribution.slar_faults
        self.nonrobust = np.abs(distribution.mean) <= eps * (1 + ROUNDING)
        self.about_nonrobust = self.slar + _unless(self.nonrobust.any(), "no feature is non-robust")
        attacks, models = [game.opening(ADVERSARY)], []
        memory: State = {}
        for _ in range(rounds):
            models.append(game.fit(attacks[-1], memory=memory, tolerance=TOLERANCE))
            attacks.append(game.best_response(ADVERSARY, models[-1]))
        #: (rounds, d): the weights, and the means that they were fitted to. Round one is clean.
        self.w = np.stack([model.weights.numpy() for model in models])
        self.means = distribution.mean - np.stack(
            [attack.vector.numpy() for attack in attacks[:-1]]
        )
        self.sizes, self.changes = norm(self.w, axis=1), norm(np.diff(self.w, axis=0), axis=1)
        self.floors = bounds.least_norm(self.means, distribution.variance, lam)
        self.scale = self.sizes.max()

    def norms(self) -> Iterator[Check]:
        yield self._judge("Lemma 4", "‖w‖ ≤ √(2/λ)", self.sizes, np.sqrt(2 / self.lam), ())
        faults = self.slar + _unless(self.floors.max() > 0, "its bound is not positive")
        yield self._judge("Lemma 6", "its bound ≤ ‖w‖", self.floors, self.sizes, faults)

    def dynamics(self) -> Iterator[Check]:
        w = self.w * self.nonrobust
        used = norm(w[:-1], axis=1)
        idle = _unless(
            used.max() > SLACK["population"] * self.scale, "no non-robust weight is used"
        )
        faults = self.about_nonrobust or idle
        kept = norm(w[1:] * (w[1:] * w[:-1] > 0), axis=1)
        yield self._judge(
            "Theorem 1", "‖non-robust weights that kept their sign‖ ≤ 0", kept, 0, faults
        )
        yield self._judge("Corollary 1", "‖non-robust weights‖ ≤ ‖Δw‖", used, self.changes, faults)

    def reliance(self) -> Iterator[Check]:
        eps, lam, mean, variance = self.eps, self.lam, self.data.mean, self.data.variance
        family, weak, p = self.data.family_faults(eps), mean[1:], (1 + mean[0]) / 2

        def condition(number: int, hurdle: np.ndarray | float) -> tuple[str, ...]:
            fault = f"condition ({number}) needs p < {1 - hurdle:.3g}, and p is {p:.3g}"
            return family or _unless(p < 1 - hurdle, fault)

        clean = condition(6, bounds.clean_hurdle(mean, variance, lam))
        full = condition(7, bounds.worst_hurdle(mean, variance, eps, lam))
        widest = max(1, np.sqrt(variance.max()))
        simple = condition(2, bounds.hurdle(max(weak @ weak, 1e-100), widest, lam))
        simple += _unless((2 * weak < eps).all(), "ε is not above 2μ")

        strong, rest = self.w[:, 0], self.w[:, 1:]
        share = norm(rest, axis=1) ** 2 / np.maximum(self.sizes**2, 1e-100)
        least = (1 - eps) ** 2 / max((1 - eps) ** 2 + norm(weak + eps) ** 2, 1e-100)
        claim = "its bound ≤ the non-robust share of ‖w‖²"
        yield self._judge("Theorem 8, weights", "w₁ ≤ Σ wⱼμⱼ", strong[0], rest[0] @ weak, clean)
        yield self._judge("Theorem 8", claim, 1 / (1 + weak @ weak), share[0], clean, share[0])
        for name, term, weights in ("as printed", "wⱼ", rest), ("with |wⱼ|", "|wⱼ|", np.abs(rest)):
            left, right = strong * (1 - eps), weights @ np.abs(weak + eps)
            yield self._judge(
                f"Theorem 9, weights {name}", f"w₁(1 - ε) ≤ Σ {term}|μⱼ + ε|", left, right, full
            )
        yield self._judge("Theorem 9", claim, least, share, full, least)
        yield self._judge("Theorem 2", claim, least, share, simple, least)
        # No finite run shows divergence. Its proof bounds every step away from zero, and that can.
        stride = np.sqrt(least) * self.floors[:-1]
        for name, faults in ("Theorem 10", full), ("Theorem 3", simple):
            yield self._judge(
                name,
                "the proof's positive bound ≤ ‖Δw‖",
                stride,
                self.changes,
                faults,
                stride.max(),
            )

    def equilibrium(self) -> Iterator[Check]:
        game, exact = self.game, self.game.solve(tolerance=TOLERANCE)
        shift = self.data.mean.clip(-self.eps, self.eps)
        model = game.fit(shift, tolerance=TOLERANCE)
        gap = game.worst_case_loss(model) - game.utility(shift, model) + TOLERANCE * exact.value
        answer = game.fit(exact.adversary, tolerance=TOLERANCE).weights.numpy()
        w, oat = model.weights.numpy(), exact.defender.weights.numpy()
        size = norm(oat) if norm(oat) > SLACK["population"] * self.scale else self.scale
        zero, faults = "‖non-robust weights‖ ≤ 0", self.about_nonrobust
        yield self._judge("Theorem 4", "the mean shift's gap ≤ 0", gap, 0, self.slar, exact.value)
        yield self._judge("Theorem 5", zero, norm(answer * self.nonrobust), 0, faults, size)
        # U is λ-strongly convex, so a pair with this gap is this close to every equilibrium.
        claim, apart = "‖mean shift's w - solve()'s w‖ ≤ √(2 gap/λ)", norm(w - oat)
        yield self._judge("Theorem 6", claim, apart, np.sqrt(2 * gap / self.lam), self.slar, size)
        yield self._judge("Theorem 7", zero, norm(oat * self.nonrobust), 0, faults, size)

    def _judge(
        self,
        name: str,
        claim: str,
        left: ArrayLike,
        right: ArrayLike,
        faults: tuple[str, ...],
        scale: float | np.floating | None = None,
    ) -> Check:
        lefts, rights = np.broadcast_arrays(np.atleast_1d(left), right)
        tightest = (lefts - rights).argmax()
        left, right = float(lefts[tightest]), float(rights[tightest])
        if faults:
            return Check(name, claim, "not applicable", left, right, "; ".join(faults))
        slack = SLACK["population" if self.data.exact else "sample"]
        if left <= right + slack * (self.scale if scale is None else scale):
            return Check(name, claim, "holds", left, right)
        if self.data.exact:
            return Check(name, claim, "violated", left, right)
        return Check(name, claim, "inconclusive", left, right, "it misses on this sample")


def _unless(met: bool | np.bool_, fault: str) -> tuple[str, ...]:
    return () if met else (fault,)
