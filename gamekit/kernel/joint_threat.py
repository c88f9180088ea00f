"""What an attack does to the rows of a game with many classes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import torch
from attrs import Factory, evolve, frozen
from torch import Tensor

from gamekit.kernel.dense import Dense
from gamekit.kernel.norms import LInf, Norm


@frozen(eq=False)
class JointThreat:
    """A mixture of T known moves of each row, then the worst case within a radius.

    In term t, row i moves to xᵢ - shifts[picks[t, i]]. Its margin against the rival k then falls by

        max over ‖v‖ ≤ 1 of (radius[yᵢ] ∘ v)·(w_yᵢ - w_k)

    Either part may be absent. Rows share a table of shifts, so nothing the size of the data is
    built. A radius goes with T = 1, and one for each entry with the L∞ norm alone.
    """

    shifts: Tensor | None = None  # (S, d)
    picks: Tensor | None = None  # (T, n), long
    shares: Tensor | None = None  # (T, 1 or n), or None for T = 1
    radius: Tensor | None = None  # (1 or K, d), or (n, d) if `by_entry`
    norm: Norm = Factory(LInf)
    by_entry: bool = False

    @classmethod
    def of_pairs(cls, shifts: Tensor, chances: Tensor, y: Tensor) -> JointThreat:
        """Row i moves by -shifts[yᵢ, k] with chances[i, k]: (K, K, d), (n, K), (n,).

        There are only as many terms as the most moves among which any one row mixes.
        """
        shares, rivals = chances.topk(int(chances.count_nonzero(1).max()))
        picks = rivals.T + y * len(shifts)
        return cls(shifts.flatten(0, 1), picks.contiguous(), shares.T.contiguous())

    @classmethod
    def of_rows(cls, shifts: Tensor) -> JointThreat:
        """Row i moves by -shifts[i]: (n, d)."""
        return cls(shifts, torch.arange(len(shifts), device=shifts.device)[None])

    @classmethod
    def mixture(cls, threats: Sequence[JointThreat], weights: Sequence[float]) -> JointThreat:
        """Known moves, each played with its weight."""
        tables, picks, shares = [], [], []
        for threat, weight in zip(threats, weights, strict=True):
            assert threat.shifts is not None and threat.picks is not None and threat.radius is None
            own = torch.full_like(threat.picks, weight, dtype=torch.float64)
            shares.append(own if threat.shares is None else own.mul_(threat.shares))
            tables.append(threat.shifts)
            picks.append(threat.picks)
        starts = accumulate(map(len, tables), initial=0)
        picks = [own + start for own, start in zip(picks, starts, strict=False)]
        return cls(torch.cat(tables), torch.cat(picks), torch.cat(shares))

    def moved(self, scores: Tensor, W: Tensor) -> Tensor:
        """The scores of the shifted rows: (..., n, K), (..., K, d) -> (..., T, n, K)."""
        if self.shifts is None:
            return scores[..., None, :, :]
        return scores[..., None, :, :] - Dense(self.shifts).matvec(W).mT[..., self.picks, :]

    def shift_sum(self, c: Tensor) -> Tensor:
        """Σ c[t, i, k] shifts[picks[t, i]]: (..., T, n, K) -> (..., K, d)."""
        assert self.shifts is not None and self.picks is not None
        totals = add_by(self.picks.flatten(), c.flatten(-3, -2), len(self.shifts))
        return Dense(self.shifts).rmatvec(totals.mT)

    def rows(self, index: Tensor | slice) -> JointThreat:
        """The threat to some of the rows."""
        shifts, picks, shares, radius = self.shifts, self.picks, self.shares, self.radius
        if shifts is not None and picks is not None:
            picks = picks[:, index]
            if picks.numel() < len(shifts):  # A product with the table reads all of it.
                places = torch.arange(picks.numel(), device=picks.device)
                shifts, picks = shifts[picks.flatten()], places.view(picks.shape)
        if shares is not None and shares.shape[1] > 1:
            shares = shares[:, index]
        if radius is not None and self.by_entry:
            radius = radius[index]
        return evolve(self, shifts=shifts, picks=picks, shares=shares, radius=radius)

    def to(self, dtype: torch.dtype) -> JointThreat:
        """The same threat, with all that is smaller than the data cast to this dtype."""
        shifts, picks, shares, radius = self.shifts, self.picks, self.shares, self.radius
        if shifts is not None and picks is not None and len(shifts) < picks.shape[1]:
            shifts = shifts.to(dtype)
        if radius is not None and not self.by_entry:
            radius = radius.to(dtype)
        shares = None if shares is None else shares.to(dtype)
        return evolve(self, shifts=shifts, shares=shares, radius=radius)


def add_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """The sum of the rows in each of `count` groups: (n,), (..., n, K) -> (..., count, K)."""
    totals = values.new_zeros((count, *values.shape[:-2], values.shape[-1]))
    if values.is_cuda:  # There index_add_ sums in no fixed order, so a run would not repeat.
        return totals.index_put_((groups,), values.movedim(-2, 0), accumulate=True).movedim(0, -2)
    return totals.index_add_(0, groups, values.movedim(-2, 0)).movedim(0, -2)
