"""U(θ): the regularised loss of a linear model on signed rows under a threat."""

from __future__ import annotations

import torch
from attrs import evolve, frozen
from torch import Tensor

from gamekit.kernel.losses import Loss
from gamekit.kernel.matrices import Dense, Matrix, blocks
from gamekit.kernel.threat import Threat


@frozen(eq=False)
class LinearLoss:
    """U(θ) = Σₜ shareₜ Σᵢ pᵢ ℓ(zᵢ·w + yᵢb - tollₜᵢ(w)) + λ/2 ‖w‖².

    A model θ is (d + 1,): the weights w, then the intercept b. Leading axes make a batch of
    models. Arithmetic is in θ's dtype, whatever the data's.
    """

    z: Matrix  # (n, d), the signed rows yᵢxᵢ
    y: Tensor  # (n,), ±1
    p: Tensor  # (n,), row weights that sum to 1
    lam: float
    loss: Loss
    intercept: bool
    threat: Threat = Threat()

    def under(self, threat: Threat) -> LinearLoss:
        """The same rows under another threat."""
        return evolve(self, threat=threat)

    def to(self, dtype: torch.dtype) -> LinearLoss:
        """The same loss, ready for many calls with θ in this dtype."""
        return evolve(self, y=self.y.to(dtype), p=self.p.to(dtype), threat=self.threat.to(dtype))

    @property
    def mass(self) -> Tensor:
        """shareₜ pᵢ, (T, n)."""
        shares = self.threat.shares
        return self.p[None] if shares is None else shares[:, None] * self.p

    def scores(self, theta: Tensor) -> Tensor:
        """The margins before any attack: (..., d + 1) -> (..., n)."""
        scores = self.z.matvec(theta[..., :-1])
        return scores.addcmul_(self.y.to(theta.dtype), theta[..., -1:]) if self.intercept else scores

    def margins(self, theta: Tensor, scores: Tensor | None = None) -> Tensor:
        """(..., d + 1) -> (..., T, n). Known `scores` save the pass over the data."""
        scores = self.scores(theta) if scores is None else scores
        return scores[..., None, :] - self.threat.toll(theta[..., :-1])

    def value(self, theta: Tensor, margins: Tensor | None = None) -> Tensor:
        """U: (..., d + 1) -> (...). Known `margins` save the pass over the data."""
        margins = self.margins(theta) if margins is None else margins
        risk = self.loss.value(margins).flatten(-2) @ self.mass.to(theta.dtype).flatten()
        return risk + self.penalty(theta)

    def penalty(self, theta: Tensor) -> Tensor:
        return self.lam / 2 * theta[..., :-1].square().sum(-1)

    def pull(self, a: Tensor) -> Tensor:
        """Σ a[t, i] (zᵢ - shifts[t, i]): (T, n) -> (d,). It reads only the rows that count."""
        weights, z = a.sum(0), self.z
        if isinstance(z, Dense) and z.data.numel() > 2**20 and not a.is_cuda:
            (used,) = weights.nonzero(as_tuple=True)
            if 0 < len(used) < len(weights) / 6:
                weights, z = weights[used], z.rows(used)
        total = z.rmatvec(weights)
        return total if self.threat.shifts is None else total - self.threat.known_pull(a)

    def value_and_gradient(
        self, theta: Tensor, batch: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """U and its gradient, (...) and (..., d + 1), in one read of the data from memory.

        With a `batch` of row numbers, both are unbiased estimates from those rows.
        """
        w = theta[..., :-1]
        part = self if batch is None else self._rows(batch, len(self.p) / len(batch))
        toll = part.threat.toll(w)
        pieces = [part._sweep(theta, toll, rows) for rows in part._blocks()]
        risk, a, pull = pieces[0]
        if len(pieces) > 1:
            risks, duals, pulls = zip(*pieces, strict=True)
            risk, a, pull = sum(risks), torch.cat(duals, -1), torch.stack(pulls).sum(0)
        gradient = torch.zeros_like(theta)
        torch.add(part.threat.pull(a, w) - pull, w, alpha=self.lam, out=gradient[..., :-1])
        if self.intercept:
            gradient[..., -1] = -(a.sum(-2) @ part.y.to(a.dtype))
        return risk + self.penalty(theta), gradient

    def gradient(self, theta: Tensor, batch: Tensor | None = None) -> Tensor:
        """The gradient alone."""
        return self.value_and_gradient(theta, batch)[1]

    def _rows(self, index: Tensor | slice, scale: float = 1.0) -> LinearLoss:
        z, y, p = self.z.rows(index), self.y[index], self.p[index] * scale
        return LinearLoss(z, y, p, self.lam, self.loss, self.intercept, self.threat.rows(index))

    def _blocks(self) -> list[slice | None]:
        z = self.z
        if not isinstance(z, Dense) or z.data.is_cuda or z.data.numel() < 2**22:
            return [None]
        return list(blocks(len(self.p), z.shape[1], self.p.device))

    def _sweep(
        self, theta: Tensor, toll: Tensor, rows: slice | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The risk of some rows, their weighted duals a, and Σ aᵢzᵢ while they are in cache."""
        part = self if rows is None else self._rows(rows)
        if rows is not None and toll.shape[-1] > 1:
            toll = toll[..., rows]
        margins, mass = part.scores(theta)[..., None, :] - toll, part.mass.to(theta.dtype)
        a = self.loss.dual(margins).mul_(mass)
        risk = self.loss.value(margins).flatten(-2) @ mass.flatten()
        return risk, a, part.z.rmatvec(a.sum(-2))
