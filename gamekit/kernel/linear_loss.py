"""U(θ): the regularised loss of a linear model on signed rows under a threat."""

from __future__ import annotations

from functools import cached_property

import torch
from attrs import Factory, evolve, frozen
from torch import Tensor

import gamekit.kernel.cpu as cpu
from gamekit.kernel.dense import Dense
from gamekit.kernel.losses import Loss
from gamekit.kernel.matrices import Matrix
from gamekit.kernel.risk import Risk
from gamekit.kernel.steps import HostLoss
from gamekit.kernel.sweep import fusable, host_signs, sweep, takes_loops
from gamekit.kernel.threat import Threat

#: To copy the columns that count beats a pass over all the data while they are fewer than this
#: share of it. It is small because a column is scattered in memory.
FEW_COLUMNS = 1 / 16
#: Data of up to this many entries stays in cache, where a pass is cheaper than any copy.
CACHED = 2**20


@frozen(eq=False)
class LinearLoss(Risk[Threat]):
    """U(θ) = Σₜ shareₜ Σᵢ pᵢ ℓ(zᵢ·w + yᵢb - dropₜᵢ(w)) + λ/2 ‖w‖².

    A model θ is (d + 1,): the weights w, then the intercept b. Leading axes make a batch of
    models. Arithmetic is in θ's dtype, whatever the data's.
    """

    z: Matrix  # (n, d), the signed rows yᵢxᵢ
    y: Tensor  # (n,), ±1
    p: Tensor  # (n,), row weights that sum to 1
    lam: float
    loss: Loss
    intercept: bool
    threat: Threat = Factory(Threat)

    def to(self, dtype: torch.dtype) -> LinearLoss:
        """The same loss, ready for many calls with θ in this dtype."""
        return evolve(self, y=self.y.to(dtype), p=self.p.to(dtype), threat=self.threat.to(dtype))

    @property
    def by_class(self) -> Tensor:
        """(2, n): the row weights of the negative class, and of the positive."""
        return torch.stack([self.y < 0, self.y > 0]) * self.p

    @property
    def mass(self) -> Tensor:
        """shareₜ pᵢ, (T, n)."""
        shares = self.threat.shares
        return self.p[None] if shares is None else shares[:, None] * self.p

    def scores(self, theta: Tensor) -> Tensor:
        """The margins before any attack: (..., d + 1) -> (..., n)."""
        w, z = theta[..., :-1], self.z
        if w.ndim == 1 and (used := self._few(w)) is not None:
            w, z = w[used], z.columns(used)
        scores = z.matvec(w)
        return (
            scores.addcmul_(self.y.to(theta.dtype), theta[..., -1:]) if self.intercept else scores
        )

    def margins(self, theta: Tensor, scores: Tensor | None = None) -> Tensor:
        """(..., d + 1) -> (..., T, n). Known `scores` save the pass over the data."""
        scores = self.scores(theta) if scores is None else scores
        return scores.unsqueeze(-2) - self.threat.margin_drop(theta[..., :-1])

    def margins_of_shifts(self, theta: Tensor) -> Tensor:
        """The margins under the threat's known shifts alone, which are linear in θ: (T, n)."""
        scores = self.scores(theta)[None]
        return scores if self.threat.shifts is None else scores - self.threat.shift_drop(theta[:-1])

    def losses(self, margins: Tensor) -> Tensor:
        return self.loss.value(margins)

    def alpha(self, margins: Tensor) -> Tensor:
        """-ℓ'(m), (..., T, n)."""
        return self.loss.dual(margins)

    def dual_term(self, alpha: Tensor) -> Tensor:
        """c(α) in ℓ(m) = max over α of c(α) - αm, (..., T, n)."""
        return self.loss.dual_term(alpha)

    def penalty(self, theta: Tensor) -> Tensor:
        return self.lam / 2 * theta[..., :-1].square().sum(-1)

    def spreads(self) -> Tensor:
        """(d,): each feature's mean square, about its mean if there is an intercept."""
        shares = self.p / self.p.sum()
        squares = self.z.column_squares(shares)
        if not self.intercept:
            return squares
        return squares.sub_(self.z.rmatvec(shares * self.y).square()).clamp_(min=0)

    def row_sum(self, a: Tensor) -> Tensor:
        """Σ a[t, i] (zᵢ - shifts[t, i]): (T, n) -> (d,)."""
        total = self.z.rmatvec(a.sum(0))
        return total if self.threat.shifts is None else total - self.threat.shift_sum(a)

    def _few(self, x: Tensor) -> Tensor | None:
        """Where x is not zero, if copying those columns beats reading all the data."""
        if not isinstance(self.z, Dense) or self.z.data.numel() <= CACHED or x.is_cuda:
            return None
        (used,) = x.nonzero(as_tuple=True)
        return used if 0 < len(used) < FEW_COLUMNS * len(x) else None

    @cached_property
    def _host(self) -> HostLoss | None:
        if not takes_loops(self.z) or self.threat.shares is not None:
            return None
        # In float64 always, so that the loop is compiled for fewer types.
        y, p = (x.double().contiguous().numpy() for x in (self.y, self.p))
        y, lam = y if self.intercept else y[:0], float(self.lam)
        return HostLoss(self.z.arrays, host_signs(self.z), y, p, lam, self.loss.kinked)

    def _differentiate(
        self, theta: Tensor, batch: Tensor | None, valued: bool
    ) -> tuple[Tensor | float, Tensor]:
        cpu.require_length(theta.shape[-1], self.z.shape[1] + 1)
        w = theta[..., :-1]
        # Where one shift stands for the whole threat, a step takes half as many small operations.
        shift = self.threat.single_shift(w)
        if shift is not None and self._host and fusable(self.z, self.loss, batch):
            index = None if batch is None else batch.numpy()
            total, slope = self._host.differentiate(theta.numpy(), shift.numpy(), index)
            return total, torch.from_numpy(slope)
        y, mass, threat = self.y, self.mass.to(theta.dtype), self.threat
        if batch is not None:
            threat = threat.rows(batch)
            mass = mass.index_select(1, batch).mul_(len(y) / len(batch))
            y = y.index_select(0, batch) if self.intercept else y
        offsets = (threat.margin_drop(w) if shift is None else (shift @ w).view(1, 1)).neg_()
        if self.intercept:
            y = y.to(theta.dtype)
            offsets = torch.addcmul(offsets, y, theta[..., None, -1:])
        risk, a, row_sum = sweep(self.z, w, offsets, mass, self.loss, valued, batch)
        gradient = torch.zeros_like(theta)
        drop_gradient = threat.drop_gradient(a, w) if shift is None else shift * a.sum()
        torch.add(drop_gradient - row_sum, w, alpha=self.lam, out=gradient[..., :-1])
        if self.intercept:
            gradient[..., -1] = (a @ y).sum(-1).neg_()
        return risk, gradient
