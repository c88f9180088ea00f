"""U(θ) for K classes: the regularised loss of one linear score for each class, under a threat."""

from __future__ import annotations

import math

import torch
from attrs import Factory, evolve, frozen
from torch import Tensor

from gamekit.base.threads import serially
from gamekit.kernel.dense import Dense
from gamekit.kernel.joint_threat import JointThreat, add_by
from gamekit.kernel.losses import Loss
from gamekit.kernel.matrices import Matrix
from gamekit.kernel.risk import Risk


@frozen(eq=False)
class JointLoss(Risk[JointThreat]):
    """U(θ) = Σₜ Σᵢ shareₜᵢ pᵢ ℓ(the margins of row i in term t against its rivals) + λ ‖W‖².

    A model θ is (K (d + 1),): for each class its weights, then its intercept. Leading axes make a
    batch of models. With this penalty, two classes give the `LinearLoss` of w = w₁ - w₀.

    Arrays with an entry for each term, row and class are (T, n, K). A row's margin against its
    own class is inf, which no loss counts, and its α there is 0.
    """

    x: Matrix  # (n, d)
    y: Tensor  # (n,), long, from 0 to K - 1
    p: Tensor  # (n,), row weights that sum to 1
    lam: float
    loss: Loss
    intercept: bool
    classes: int
    threat: JointThreat = Factory(JointThreat)

    def to(self, dtype: torch.dtype) -> JointLoss:
        """The same loss, ready for many calls with θ in this dtype."""
        return evolve(self, p=self.p.to(dtype), threat=self.threat.to(dtype))

    @property
    def exact(self) -> bool:
        """Whether U is the worst case itself, and not an upper bound on it.

        Softmax counts all rivals at once, each at its own worst move, though a row makes only one.
        """
        return self.loss.kinked or self.threat.radius is None or self.classes == 2

    @property
    def by_class(self) -> Tensor:
        """(K, n): the row weights of each class."""
        return (self.y == torch.arange(self.classes, device=self.y.device)[:, None]) * self.p

    @property
    def mass(self) -> Tensor:
        """shareₜᵢ pᵢ, (T, n)."""
        return self.p[None] if self.threat.shares is None else self.threat.shares * self.p

    def unflatten(self, theta: Tensor) -> Tensor:
        """(..., K (d + 1)) -> (..., K, d + 1)."""
        return theta.unflatten(-1, (self.classes, -1))

    def scores(self, theta: Tensor) -> Tensor:
        """Each class's score before any attack: (..., K (d + 1)) -> (..., n, K)."""
        model = self.unflatten(theta)
        scores = self.x.matvec(model[..., :-1]).mT.contiguous()
        return scores.add_(model[..., None, :, -1]) if self.intercept else scores

    def margins(self, theta: Tensor, scores: Tensor | None = None) -> Tensor:
        """(..., K (d + 1)) -> (..., T, n, K). Known `scores` save the pass over the data."""
        W = self.unflatten(theta)[..., :-1]
        moved = self.threat.moved(self.scores(theta) if scores is None else scores, W)
        own = self._own(moved)
        margins = moved.gather(-1, own) - moved
        if self.threat.radius is not None:
            margins -= self.radius_drop(W)[..., None, :, :]
        return margins.scatter_(-1, own, math.inf)

    def losses(self, margins: Tensor) -> Tensor:
        """(..., T, n, K) -> (..., T, n)."""
        return self.loss.value(self.loss.pool(margins))

    def alpha(self, margins: Tensor) -> Tensor:
        """-∂ℓ/∂m, (..., T, n, K). A row's α sums to at most 1."""
        pooled = self.loss.pool(margins)[..., None]
        return self.loss.apportion(margins, pooled).mul_(self.loss.dual(pooled))

    def dual_term(self, alpha: Tensor) -> Tensor:
        """c(α) in ℓ(m) = max over α of c(α) - α·m: (..., T, n, K) -> (..., T, n)."""
        return self.loss.joint_dual_term(alpha)

    def penalty(self, theta: Tensor) -> Tensor:
        return self.lam * self.unflatten(theta)[..., :-1].square().sum((-2, -1))

    def row_sum(self, a: Tensor) -> Tensor:
        """Σ a[t, i, k] (e_yᵢ - e_k) (xᵢ - shiftₜᵢ, 1)ᵀ: (..., T, n, K) -> (..., K, d + 1)."""
        c = a.neg().scatter_add_(-1, self._own(a), a.sum(-1, keepdim=True))
        by_row = c.sum(-3)
        total = self.x.rmatvec(by_row.mT)
        if self.threat.shifts is not None:
            total = total - self.threat.shift_sum(c)
        return torch.cat([total, by_row.sum(-2)[..., None]], -1)

    def pair_sums(self, a: Tensor) -> Tensor:
        """Σ a[t, i, k] over the terms and the rows of class c: (..., T, n, K) -> (..., K, K)."""
        return add_by(self.y, a.sum(-3), self.classes)

    def shift_sums(self, a: Tensor) -> Tensor:
        """The same sum of a[t, i, k] shiftₜᵢ: (T, n, K) -> (K, K, d)."""
        return torch.stack([self.threat.rows(i).shift_sum(a[:, i]) for i in self._members()])

    def radius_sum(self, a: Tensor) -> Tensor:
        """The same sum of a[t, i, k] radiusᵢ: (..., T, n, K) -> (..., K, K, d)."""
        radius = self.threat.radius
        assert radius is not None
        if not self.threat.by_entry:
            return self.pair_sums(a)[..., None] * radius.to(a.dtype)[:, None]
        parts = [Dense(radius[i]).rmatvec(a[..., 0, i, :].mT) for i in self._members()]
        return torch.stack(parts, -3)

    def radius_drop(self, W: Tensor) -> Tensor:
        """What the worst case takes from each margin: (..., K, d) -> (..., n, K)."""
        radius = self.threat.radius
        assert radius is not None
        if not self.threat.by_entry:
            stretched = differences(W).mul_(radius.to(W.dtype)[:, None])
            return self.threat.norm.dual_size(stretched).index_select(-2, self.y)
        drop = W.new_empty((*W.shape[:-2], len(self.y), self.classes))
        for c, i in enumerate(self._members()):
            drop[..., i, :] = Dense(radius[i]).matvec((W[..., c, None, :] - W).abs_()).mT
        return drop

    def worst_directions(self, W: Tensor) -> Tensor:
        """The v that hurts class c most against the rival k: (..., K, d) -> (..., K, K, d)."""
        radius, norm, gaps = self.threat.radius, self.threat.norm, differences(W)
        assert radius is not None
        return norm.maximiser(gaps if norm.separable else gaps.mul_(radius.to(W.dtype)[:, None]))

    def _members(self) -> list[Tensor]:
        return [(self.y == c).nonzero()[:, 0] for c in range(self.classes)]

    def _own(self, like: Tensor) -> Tensor:
        """The index of each row's own class along the last axis of (..., n, K)."""
        return self.y[:, None].expand(*like.shape[:-1], 1)

    def _differentiate(
        self, theta: Tensor, batch: Tensor | None, valued: bool
    ) -> tuple[Tensor | float, Tensor]:
        rows = self
        if batch is not None:
            y, p = self.y[batch], self.p[batch].mul_(len(self.y) / len(batch))
            rows = evolve(self, x=self.x.rows(batch), y=y, p=p, threat=self.threat.rows(batch))
        # After a short call torch's threads spin, and take the cores from the passes over the data.
        with serially(self.classes * max(len(rows.y), theta.numel())):
            return rows._on_all_rows(theta, valued)

    def _on_all_rows(self, theta: Tensor, valued: bool) -> tuple[Tensor | float, Tensor]:
        margins, mass = self.margins(theta), self.mass.to(theta.dtype)
        a, W = self.alpha(margins).mul_(mass[..., None]), self.unflatten(theta)[..., :-1]
        gradient = self.row_sum(a).neg_()
        gradient[..., :-1].add_(W, alpha=2 * self.lam)
        if self.threat.radius is not None:
            gradient[..., :-1] += spread_pairs(self.radius_sum(a).mul_(self.worst_directions(W)))
        if not self.intercept:
            gradient[..., -1] = 0
        return self.risk(margins) if valued else 0.0, gradient.flatten(-2)


def differences(W: Tensor) -> Tensor:
    """w_c - w_k: (..., K, d) -> (..., K, K, d)."""
    return W[..., :, None, :] - W[..., None, :, :]


def spread_pairs(v: Tensor) -> Tensor:
    """Σ (e_c - e_k) v[c, k]ᵀ, the transpose of `differences`: (..., K, K, d) -> (..., K, d)."""
    return v.sum(-2) - v.sum(-3)
