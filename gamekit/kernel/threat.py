"""What an attack takes from each margin."""

from __future__ import annotations

import torch
from attrs import Factory, evolve, frozen
from torch import Tensor

from gamekit.kernel.matrices import Dense
from gamekit.kernel.norms import LInf, Norm


@frozen(eq=False)
class Threat:
    """A mixture of T known shifts, then the worst case within a reach. Either may be absent.

    Under shift t, row i's margin falls by the toll

        shifts[t, i]·w  +  max over ‖v‖ ≤ 1 of (reach[i] ∘ v)·w

    An axis of length 1 in place of n means that all rows are moved alike, so nothing the size
    of the data is ever built. A reach that differs by row goes with the L∞ norm alone.
    """

    shifts: Tensor | None = None  # (T, 1 or n, d)
    shares: Tensor | None = None  # (T,), or None for T = 1
    reach: Tensor | None = None  # (1 or n, d)
    norm: Norm = Factory(LInf)

    @property
    def by_row(self) -> bool:
        """Whether different rows pay different tolls."""
        return (self.shifts is not None and self.shifts.shape[1] > 1) or (
            self.reach is not None and self.reach.shape[0] > 1
        )

    def single_shift(self, w: Tensor) -> Tensor | None:
        """(d,): the shift that this threat amounts to against one model, if there is one."""
        if w.ndim > 1 or self.by_row:
            return None
        if self.shifts is None:
            return None if self.reach is None else self.worst(w).mul_(self.reach[0])
        alone = self.reach is None and self.shifts.shape[0] == 1
        return self.shifts[0, 0].to(w.dtype) if alone else None

    def toll(self, w: Tensor) -> Tensor:
        """(..., d) -> (..., T, 1 or n)."""
        if self.reach is None:
            return self.known_toll(w)
        worst = self.spend(self.worst(w) * w)[..., None, :]
        return worst if self.shifts is None else worst + self.known_toll(w)

    def known_toll(self, w: Tensor) -> Tensor:
        """The part of the toll that the shifts take."""
        if self.shifts is None:
            return w.new_zeros((*w.shape[:-1], 1, 1))
        return Dense(self.shifts.flatten(0, 1)).matvec(w).unflatten(-1, self.shifts.shape[:2])

    def worst(self, w: Tensor) -> Tensor:
        """The v that hurts w most: (..., d) -> (..., d)."""
        assert self.reach is not None
        return self.norm.maximiser(w if self.norm.separable else w * self.reach[0].to(w.dtype))

    def spend(self, x: Tensor) -> Tensor:
        """reach[i]·x: (..., d) -> (..., 1 or n)."""
        assert self.reach is not None
        return Dense(self.reach).matvec(x)

    def room(self, a: Tensor) -> Tensor:
        """Σᵢ aᵢ reach[i]: (..., n) -> (..., d)."""
        assert self.reach is not None
        return Dense(self.reach).rmatvec(a if len(self.reach) > 1 else a.sum(-1, keepdim=True))

    def known_pull(self, a: Tensor) -> Tensor:
        """Σ a[t, i] shifts[t, i]: (..., T, n) -> (..., d)."""
        assert self.shifts is not None
        weights = a if self.shifts.shape[1] > 1 else a.sum(-1, keepdim=True)
        return Dense(self.shifts.flatten(0, 1)).rmatvec(weights.flatten(-2))

    def pull(self, a: Tensor, w: Tensor) -> Tensor | float:
        """The gradient in w of Σ a[t, i] toll[t, i]: (..., T, n), (..., d) -> (..., d)."""
        if self.reach is None:
            return 0.0 if self.shifts is None else self.known_pull(a)
        worst = self.room(a.sum(-2)) * self.worst(w)
        return worst if self.shifts is None else worst + self.known_pull(a)

    def rows(self, index: Tensor | slice) -> Threat:
        """The threat to some of the rows."""
        if not self.by_row:
            return self
        shifts, reach = (
            x if x is None or x.shape[-2] == 1 else x[..., index, :]
            for x in (self.shifts, self.reach)
        )
        return evolve(self, shifts=shifts, reach=reach)

    def columns(self, index: Tensor) -> Threat:
        """The threat to a model that uses only some of the features."""
        shifts, reach = (x if x is None else x[..., index] for x in (self.shifts, self.reach))
        return evolve(self, shifts=shifts, reach=reach)

    def to(self, dtype: torch.dtype) -> Threat:
        """The same threat, with what all rows share cast to this dtype."""
        shifts, reach = (
            x if x is None or x.shape[-2] > 1 else x.to(dtype) for x in (self.shifts, self.reach)
        )
        shares = None if self.shares is None else self.shares.to(dtype)
        return Threat(shifts, shares, reach, self.norm)
