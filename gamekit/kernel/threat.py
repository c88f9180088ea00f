"""What an attack takes from each margin."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import torch
from attrs import Factory, evolve, frozen
from torch import Tensor

from gamekit.kernel.dense import Dense
from gamekit.kernel.norms import LInf, Norm


@frozen(eq=False)
class Threat:
    """A mixture of T known shifts, then the worst case within a radius. Either may be absent.

    Under shift t, row i's margin falls by

        shifts[t, i]·w  +  max over ‖v‖ ≤ 1 of (radius[i] ∘ v)·w

    An axis of length 1 in place of n means that all rows are moved alike, so nothing the size
    of the data is ever built. A radius that differs by row goes with the L∞ norm alone.

    With `groups`, that axis has an entry for each group of rows, such as a class. Outside L∞ the
    groups' radii must be multiples of each other, so that one v is the worst for all.
    """

    shifts: Tensor | None = None  # (T, 1 or n, d)
    shares: Tensor | None = None  # (T,), or None for T = 1
    radius: Tensor | None = None  # (1 or n, d)
    norm: Norm = Factory(LInf)
    groups: Tensor | None = None  # (n,), long

    @cached_property
    def by_row(self) -> bool:
        """Whether different rows lose different amounts of margin."""
        return (self.shifts is not None and self.shifts.shape[1] > 1) or (
            self.radius is not None and self.radius.shape[0] > 1
        )

    def places(self, rows: Tensor) -> Tensor:
        """Where these rows find their own shifts and radii."""
        if not self.by_row:
            return torch.zeros_like(rows)
        return rows if self.groups is None else self.groups[rows]

    def single_shift(self, w: Tensor) -> Tensor | None:
        """(d,): the shift that this threat amounts to against one model, if there is one."""
        if w.ndim > 1 or self.by_row:
            return None
        if self.radius is not None:
            alone = self.shifts is None
            return self.worst_direction(w).mul_(self.radius.reshape(-1)) if alone else None
        if self.shifts is None:
            return torch.zeros_like(w)
        return self.shifts.reshape(-1).to(w.dtype) if self.shifts.shape[0] == 1 else None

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
        drops = Dense(self.shifts.flatten(0, 1)).matvec(w)
        return self._to_rows(drops.unflatten(-1, self.shifts.shape[:2]))

    def worst_direction(self, w: Tensor) -> Tensor:
        """The v that hurts w most: (..., d) -> (..., d)."""
        assert self.radius is not None
        norm = self.norm
        return norm.maximiser(w if norm.separable else w * self.radius.amax(0).to(w.dtype))

    def radius_dot(self, x: Tensor) -> Tensor:
        """radius[i]·x: (..., d) -> (..., 1 or n)."""
        assert self.radius is not None
        return self._to_rows(Dense(self.radius).matvec(x))

    def radius_sum(self, a: Tensor) -> Tensor:
        """Σᵢ aᵢ radius[i]: (..., n) -> (..., d)."""
        assert self.radius is not None
        return Dense(self.radius).rmatvec(self._from_rows(a, len(self.radius)))

    def shift_sum(self, a: Tensor) -> Tensor:
        """Σ a[t, i] shifts[t, i]: (..., T, n) -> (..., d)."""
        assert self.shifts is not None
        weights = self._from_rows(a, self.shifts.shape[1])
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
        return Threat(shifts, self.shares, radius, self.norm, self.groups)

    def rows(self, index: Tensor | slice) -> Threat:
        """The threat to some of the rows."""
        if self.groups is not None:
            return evolve(self, groups=self.groups[index])
        return (
            self.map(lambda x: x if x.shape[-2] == 1 else x[..., index, :]) if self.by_row else self
        )

    def to(self, dtype: torch.dtype) -> Threat:
        """The same threat, with what rows share cast to this dtype."""
        cast = self.map(lambda x: x if x.shape[-2] > 1 and self.groups is None else x.to(dtype))
        return cast if self.shares is None else evolve(cast, shares=self.shares.to(dtype))

    def _to_rows(self, x: Tensor) -> Tensor:
        """(..., 1, groups or n) -> (..., 1 or n)."""
        return x if self.groups is None or x.shape[-1] == 1 else x.index_select(-1, self.groups)

    def _from_rows(self, a: Tensor, size: int) -> Tensor:
        """The transpose of that: (..., n) -> (..., size)."""
        if size == 1:
            return a.sum(-1, keepdim=True)
        if self.groups is None:
            return a
        return torch.stack([(a * (self.groups == group)).sum(-1) for group in range(size)], -1)
