"""Where the adversary may move a row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from attrs import frozen
from torch import Tensor

from gamekit.kernel import NORMS, Norm
from games.arguments import alignment, inputs

#: How far past the budget, as a share of it, a move may be and still count as rounding.
SLACK = 1e-6
#: How many roundings may part a value from its bound. (x - mean) / std takes five of half a unit.
ROUNDINGS = 4


@frozen(eq=False)
class Budget:
    """The perturbations δ with ‖δ / ε‖ ≤ 1 that keep each feature within its bounds."""

    norm: Norm
    eps: Tensor  # (d,); zero fixes a feature
    bounds: tuple[Tensor, Tensor] | None  # each (d,)

    @classmethod
    def of(
        cls,
        eps: Any,
        norm: Any,
        bounds: Any,
        width: int,
        device: torch.device,
        names: alignment.Names = None,
    ) -> Budget:
        """A budget as a user gives it. What is given by name is matched to `names`."""
        name = str(norm).removesuffix(".0").lower()
        if name not in NORMS:
            raise ValueError(f"norm must be 'inf', 2 or 1, not {norm!r}")
        radius = alignment.per_feature(eps, names, width, "eps").to(device)
        if len(bad := radius[~((radius >= 0) & radius.isfinite())]):
            raise ValueError(f"eps must be finite and non-negative, not {float(bad[0])}")
        _require_workable(radius, torch.float64)
        if bounds is None:
            return cls(NORMS[name], radius, None)
        if not NORMS[name].separable:
            raise ValueError(
                f"bounds go with norm='inf' only: within bounds, the worst case in an L{name} "
                "ball has no closed form, so the gap could not be certified"
            )
        low, high = (end.to(device) for end in read_bounds(bounds, names, width))
        if not (low <= high).all():
            raise ValueError(
                "bounds must be (low, high) with low ≤ high for every feature; "
                "an open side is -inf or inf"
            )
        return cls(NORMS[name], radius, (low, high))

    def proportions(self) -> tuple[float, Budget]:
        """The largest ε of any feature, and on the CPU the budget whose multiple this one is.

        A certified radius is such a multiple, so it is in the units of that ε.
        """
        eps, bounds = self.eps.cpu(), self.bounds and (self.bounds[0].cpu(), self.bounds[1].cpu())
        size = float(eps.max())
        return size, Budget(self.norm, eps / size if size else torch.ones_like(eps), bounds)

    def units(self, u: Tensor) -> Tensor:
        """u / ε, with zero for a fixed feature."""
        return u * torch.where(self.eps > 0, 1 / self.eps, 0).to(u.dtype)

    def eps_in(self, dtype: torch.dtype) -> Tensor:
        """ε rounded towards zero, so that a full step in this dtype stays inside the ball."""
        _require_workable(self.eps, dtype)
        near = self.eps.to(dtype)
        return near.nextafter(near * (near <= self.eps))

    def project(self, u: Tensor) -> Tensor:
        """Π(u). It leaves a legal shift exactly as it is."""
        eps = self.eps.to(u.dtype)
        if self.norm.separable:
            return u.clamp(-eps, eps)
        units = self.units(u)
        inside = (self.norm.size(units) <= 1)[..., None] & (self.eps > 0)
        return torch.where(inside, u, self.norm.project(units) * eps)

    def worst(self, w: Tensor) -> Tensor:
        """The shift that hurts the weights w most: ε sign(w) under L∞."""
        return self.eps * self.norm.maximiser(self.eps * w)

    def check(self, u: Tensor) -> None:
        """Raise unless the (d,) or (n, d) shift is within the budget."""
        farthest = u.abs() if u.ndim == 1 else torch.maximum(u.amax(0), -u.amin(0))
        if not (inside := farthest <= self.eps * (1 + SLACK)).all():
            inputs.require_finite(u, "the shift")
            j = int(inside.int().argmin())
            raise ValueError(
                f"it leaves the ball: feature {j} moves by {float(farthest[j]):.6g}, "
                f"and eps is {float(self.eps[j]):.6g}"
            )
        if self.norm.separable:
            return
        if (size := float(self.norm.size(self.units(u).double()).max())) > 1 + 10 * SLACK:
            raise ValueError(f"it leaves the ball: its L{self.norm.name} norm is {size:.6g} eps")


def read_bounds(bounds: Any, names: alignment.Names, width: int) -> tuple[Tensor, Tensor]:
    """(low, high), each (width,), from such a pair or from a pair for each feature by name."""
    ends = bounds
    if isinstance(bounds, Mapping) or hasattr(bounds, "columns"):
        pairs = {name: _pair(pair) for name, pair in bounds.items()}
        ends = [{name: pair[side] for name, pair in pairs.items()} for side in (0, 1)]
    low, high = (alignment.per_feature(end, names, width, "a bound") for end in _pair(ends))
    return low, high


def with_rounding(bounds: tuple[Tensor, Tensor], roundoff: float) -> tuple[Tensor, Tensor]:
    """The range in which data counts as within the bounds, given its `inputs.roundoff`.

    Data and bounds often come from one formula in two precisions. The error then goes with the
    larger bound, even at the smaller one. float64 data may have been float32 on its way here.
    """
    low, high = bounds
    size = torch.maximum(*(end.abs().nan_to_num(posinf=0) for end in bounds))
    single = torch.finfo(torch.float32).eps * torch.fmin(size, high - low)
    allowance = ROUNDINGS * torch.maximum(roundoff * size, single)
    return low - allowance, high + allowance


def _pair(bounds: Any) -> list[Any]:
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(f"bounds must be a pair (low, high), not {bounds!r}")
    return list(bounds)


def _require_workable(eps: Tensor, dtype: torch.dtype) -> None:
    """A move is divided by ε, and squared."""
    least, most = torch.finfo(dtype).tiny, torch.finfo(dtype).max ** 0.5
    if len(bad := eps[(eps > most) | ((eps > 0) & (eps < least))]):
        raise ValueError(
            f"eps must be 0, or from {least:.0e} to {most:.0e}, to compute with in {dtype}, "
            f"not {float(bad[0]):.3g}"
        )
