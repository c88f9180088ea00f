"""What an attack takes from each margin."""

from __future__ import annotations

from collections.abc import Callable

import torch
from attrs import Factory, evolve, frozen
from torch import Tensor

from gamekit.kernel.matrices import Dense
from gamekit.kernel.norms import LInf, Norm


@frozen(eq=False)
class Threat:
    """A mixture of T known shifts, then the worst case within a radius. Either may be absent.

    Under shift t, row i's margin falls by

        shifts[t, i]·w  +  max over ‖v‖ ≤ 1 of (radius[i] ∘ v)·w

    An axis of length 1 in place of n means that all rows are moved alike, so nothing the size
    of the data is ever built. A radius that differs by row goes with the L∞ norm alone.
    """

    shifts: Tensor | None = None  # (T, 1 or n, d)
    shares: Tensor | None = None  # (T,), or None for T = 1
    radius: Tensor | None = None  # (1 or n, d)
    norm: Norm = Factory(LInf)

    @property
    def by_row(self) -> bool:
        """Whether different rows lose different amounts of margin."""
        return (self.shifts is not None and self.shifts.shape[1] > 1) or (
            self.radius is not None and self.radius.shape[0] > 1
        )

    def single_shift(self, w: Tensor) -> Tensor | None:
        """(d,): the shift that this threat amounts to against one model, if there is one."""
        if w.ndim > 1 or self.by_row:
            return None
        if self.shifts is None:
            return None if self.radius is None else self.worst_direction(w).mul_(self.radius[0])
        alone = self.radius is None and self.shifts.shape[0] == 1
        return self.shifts[0, 0].to(w.dtype) if alone else None

    def margin_drop(self, w: Tensor) -> Tensor:
        """(..., d) -> (..., T, 1 or n)."""
        if self.radius is None:
            return self.shift_drop(w)
        worst = self.radius_dot(self.worst_direction(w) * w)[..., None, :]
        return worst if self.shifts is None else worst + self.shift_drop(w)

    def shift_drop(self, w: Tensor) -> Tensor:
        """The part of the drop that is due to the shifts."""
        if self.shifts is None:
            return w.new_zeros((*w.shape[:-1], 1, 1))
        return Dense(self.shifts.flatten(0, 1)).matvec(w).unflatten(-1, self.shifts.shape[:2])

    def worst_direction(self, w: Tensor) -> Tensor:
        """The v that hurts w most: (..., d) -> (..., d)."""
        assert self.radius is not None
        return self.norm.maximiser(w if self.norm.separable else w * self.radius[0].to(w.dtype))

    def radius_dot(self, x: Tensor) -> Tensor:
        """radius[i]·x: (..., d) -> (..., 1 or n)."""
        assert self.radius is not None
        return Dense(self.radius).matvec(x)

    def radius_sum(self, a: Tensor) -> Tensor:
        """Σᵢ aᵢ radius[i]: (..., n) -> (..., d)."""
        assert self.radius is not None
        shared = self.radius.shape[0] == 1
        return Dense(self.radius).rmatvec(a.sum(-1, keepdim=True) if shared else a)

    def shift_sum(self, a: Tensor) -> Tensor:
        """Σ a[t, i] shifts[t, i]: (..., T, n) -> (..., d)."""
        assert self.shifts is not None
        weights = a if self.shifts.shape[1] > 1 else a.sum(-1, keepdim=True)
        return Dense(self.shifts.flatten(0, 1)).rmatvec(weights.flatten(-2))

    def drop_gradient(self, a: Tensor, w: Tensor) -> Tensor | float:
        """The gradient in w of Σ a[t, i] drop[t, i]: (..., T, n), (..., d) -> (..., d)."""
        if self.radius is None:
            return 0.0 if self.shifts is None else self.shift_sum(a)
        worst = self.radius_sum(a.sum(-2)) * self.worst_direction(w)
        return worst if self.shifts is None else worst + self.shift_sum(a)

    def map(self, change: Callable[[Tensor], Tensor]) -> Threat:
        """The threat with this change made to its shifts and its radius."""
        shifts, radius = (x if x is None else change(x) for x in (self.shifts, self.radius))
        return Threat(shifts, self.shares, radius, self.norm)

    def rows(self, index: Tensor | slice) -> Threat:
        """The threat to some of the rows."""
        return (
            self.map(lambda x: x if x.shape[-2] == 1 else x[..., index, :]) if self.by_row else self
        )

    def to(self, dtype: torch.dtype) -> Threat:
        """The same threat, with what all rows share cast to this dtype."""
        cast = self.map(lambda x: x if x.shape[-2] > 1 else x.to(dtype))
        return cast if self.shares is None else evolve(cast, shares=self.shares.to(dtype))
