"""Where the adversary may move a row."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from attrs import converters, evolve, field, frozen
from torch import Tensor

from gamekit.kernel import NORMS, Norm
from games.arguments import alignment, inputs

#: How far past the budget, as a share of it, a move may be and still count as rounding.
SLACK = 1e-6
#: How many roundings may part a value from its bound. (x - mean) / std takes five of half a unit.
ROUNDINGS = 4


@frozen(eq=False)
class Budget:
    """A threat as a user states it. It goes wherever a linear game takes `eps`.

    eps: how far each feature may move either way, unless `down` or `up` says otherwise.
    down, up: how far each feature may fall and rise. Like `eps`, each is one number, one for each
        feature, or a mapping by name. Unlike `eps`, their mappings may leave features out.
    classes: the labels of the rows that may move. By default all rows may.
    """

    eps: Any = 0.0
    down: Any = field(default=None, kw_only=True)
    up: Any = field(default=None, kw_only=True)
    classes: inputs.Classes | None = field(
        default=None, kw_only=True, converter=converters.optional(inputs.some_labels)
    )


@frozen(eq=False)
class Region:
    """A budget laid over the features of some data, with its norm and bounds.

    It holds the δ with ‖δ / ε‖ ≤ 1. A row stops where it meets a bound or one of the `sides`.
    """

    norm: Norm
    eps: Tensor  # (d,); zero fixes a feature
    bounds: tuple[Tensor, Tensor] | None  # each (d,)
    #: How far each feature may fall and rise, each (d,), if they differ. ε is the larger.
    sides: tuple[Tensor, Tensor] | None = None
    #: The labels of the rows that may move, unless all may.
    movers: inputs.Classes | None = None
    #: (d,) mask of the features that no budget moves, and no bound applies to.
    fixed: Tensor | None = None

    @classmethod
    def of(
        cls,
        eps: Any,
        norm: Any,
        bounds: Any,
        width: int,
        device: torch.device,
        names: alignment.Names = None,
        fixed: Any = None,
    ) -> Region:
        """`eps` is a Budget, or just its ε. What is given by name is matched to `names`."""
        name = str(norm).removesuffix(".0").lower()
        if name not in NORMS:
            raise ValueError(f"norm must be 'inf', 2 or 1, not {norm!r}")
        budget = eps if isinstance(eps, Budget) else Budget(eps)
        if fixed is not None:
            fixed = alignment.mask(fixed, names, width, "fixed").to(device)

        def lengths(given: Any, what: str, rest: Tensor | None) -> Tensor:
            found = _lengths(given, names, width, what, rest).to(device)
            return found if fixed is None else found.masked_fill_(fixed, 0)

        radius, sides = lengths(budget.eps, "eps", _optional(fixed)), None
        if budget.down is not None or budget.up is not None:
            down, up = (
                radius if given is None else lengths(given, what, radius)
                for what, given in (("down", budget.down), ("up", budget.up))
            )
            radius, sides = torch.maximum(down, up), None if down.equal(up) else (down, up)
        if sides is not None and not NORMS[name].separable:
            raise ValueError(
                f"down and up can differ with norm='inf' only, where they make a box, "
                f"and not in an L{name} ball"
            )
        if bounds is None:
            return cls(NORMS[name], radius, None, sides, budget.classes, fixed)
        if not NORMS[name].separable:
            raise ValueError(
                f"bounds go with norm='inf' only: within bounds, the worst case in an L{name} "
                "ball has no closed form, so the gap could not be certified"
            )
        low, high = (end.to(device) for end in read_bounds(bounds, names, width, fixed))
        if not (low <= high).all():
            raise ValueError(
                "bounds must be (low, high) with low ≤ high for every feature; "
                "an open side is -inf or inf"
            )
        return cls(NORMS[name], radius, (low, high), sides, budget.classes, fixed)

    def resized(self, eps: Any, names: alignment.Names) -> Region:
        """Another budget on the same features, with the same norm and bounds."""
        width, device = len(self.eps), self.eps.device
        return Region.of(eps, self.norm.name, self.bounds, width, device, names, self.fixed)

    @property
    def even(self) -> bool:
        """Whether every class may move, and each feature as far down as up."""
        return self.sides is None and self.movers is None

    def moving(self, classes: inputs.Classes) -> list[bool]:
        """Whether each of these classes may move."""
        for label in self.movers or ():
            if label not in classes:
                raise ValueError(
                    f"the budget moves the class {label!r}, but the classes are "
                    f"{inputs.listed(classes)}"
                )
        return [self.movers is None or label in self.movers for label in classes]

    def limits(self, classes: inputs.Classes) -> tuple[Tensor, Tensor]:
        """How far each class's features may fall and rise, each (K, d)."""
        moving = self.eps.new_tensor(self.moving(classes))[:, None]
        down, up = self.sides or (self.eps, self.eps)
        return moving * down, moving * up

    def proportions(self) -> tuple[float, Region]:
        """The largest ε of any feature, and on the CPU the region whose multiple this one is.

        A certified radius is such a multiple, so it is in the units of that ε.
        """
        own = self.cpu()
        if size := float(own.eps.max()):
            sides = own.sides and (own.sides[0] / size, own.sides[1] / size)
            return size, evolve(own, eps=own.eps / size, sides=sides)
        ones = torch.ones_like(own.eps)
        return size, evolve(own, eps=ones if own.fixed is None else ones * ~own.fixed)

    def cpu(self) -> Region:
        if self.eps.is_cpu:
            return self
        bounds, sides = (x and (x[0].cpu(), x[1].cpu()) for x in (self.bounds, self.sides))
        fixed = None if self.fixed is None else self.fixed.cpu()
        return Region(self.norm, self.eps.cpu(), bounds, sides, self.movers, fixed)

    def times(self, factor: float | Tensor) -> Budget:
        """The budget that is this many times as large: one factor, or one for each feature."""
        if self.sides is None:
            return Budget(self.eps * factor, classes=self.movers)
        return Budget(down=self.sides[0] * factor, up=self.sides[1] * factor, classes=self.movers)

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


def read_bounds(
    bounds: Any, names: alignment.Names, width: int, fixed: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """(low, high), each (width,), from such a pair or from a pair for each feature by name.

    The features in the mask `fixed` have none.
    """
    ends = bounds
    if isinstance(bounds, Mapping) or hasattr(bounds, "columns"):
        pairs = {name: _pair(pair) for name, pair in bounds.items()}
        ends = [{name: pair[side] for name, pair in pairs.items()} for side in (0, 1)]
    rest = _optional(fixed)
    low, high = (alignment.per_feature(end, names, width, "a bound", rest) for end in _pair(ends))
    if fixed is not None:
        fixed = fixed.to(low.device)
        low, high = low.masked_fill_(fixed, -math.inf), high.masked_fill_(fixed, math.inf)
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


def _lengths(
    values: Any, names: alignment.Names, width: int, what: str, rest: Tensor | None = None
) -> Tensor:
    """(width,): how far each feature may move. `rest` is for those that a mapping leaves out."""
    lengths = alignment.per_feature(values, names, width, what, rest)
    least, most = _workable(torch.float64)
    array = lengths.numpy(force=True)
    low, high = (values, values) if type(values) is float else (array.min(), array.max())
    if not (least <= low <= high <= most or low == high == 0):
        if len(bad := array[~((array >= 0) & np.isfinite(array))]):
            raise ValueError(f"{what} must be finite and non-negative, not {bad[0]}")
        _require_workable(lengths, torch.float64, what)
    return lengths


def _optional(fixed: Tensor | None) -> Tensor | None:
    """The `rest` of `alignment.per_feature` that lets a mapping leave out the fixed features."""
    return None if fixed is None else torch.where(fixed, 0, math.nan).double()


def _pair(bounds: Any) -> list[Any]:
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(f"bounds must be a pair (low, high), not {bounds!r}")
    return list(bounds)


@cache
def _workable(dtype: torch.dtype) -> tuple[float, float]:
    """The range of a positive ε. A move is divided by ε, and squared."""
    return torch.finfo(dtype).tiny, torch.finfo(dtype).max ** 0.5


def _require_workable(eps: Tensor, dtype: torch.dtype, what: str = "eps") -> None:
    least, most = _workable(dtype)
    if len(bad := eps[(eps > most) | ((eps > 0) & (eps < least))]):
        raise ValueError(
            f"{what} must be 0, or from {least:.0e} to {most:.0e}, to compute with in {dtype}, "
            f"not {float(bad[0]):.3g}"
        )
