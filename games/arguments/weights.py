"""How much each row counts in a loss."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor

from gamekit.base import validate
from games.arguments import inputs

#: A factor for each class, or "balanced", which gives every class the same total.
ClassWeight: TypeAlias = list[float] | Literal["balanced"] | None


def shares(sample_weight: Tensor | None, numbers: Tensor, classes: inputs.Classes) -> Tensor:
    """(n,) row weights that sum to one. `numbers` has the place of each row's class."""
    if sample_weight is None:
        return numbers.new_full(numbers.shape, 1 / numbers.numel(), dtype=torch.float64)
    weights = sample_weight.to(numbers.device, copy=True)
    inputs.require_finite(weights, "sample_weight")
    if (weights < 0).any():
        raise ValueError(f"sample_weight is negative at row {int(weights.argmin())}")
    weights /= weights.max().clamp(min=1e-300)  # Their sum could overflow.
    if not (masses := _masses(weights, numbers)).all():
        raise ValueError(
            f"sample_weight is zero for a whole class, {classes[int(masses.argmin())]!r}, which "
            + ("leaves only one class" if len(classes) == 2 else "must be left out of y")
        )
    return weights / weights.sum()


def of_classes(class_weight: Any, classes: inputs.Classes) -> ClassWeight:
    """A user's `class_weight`. A mapping by label may leave out weights of 1."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        return "balanced"
    if not hasattr(class_weight, "items"):
        raise ValueError(
            f"class_weight must be 'balanced' or a weight for each label, not {class_weight!r}"
        )
    # The keys of a scenario file are always text.
    places = {key: k for k, label in enumerate(classes) for key in (str(label), label)}
    factors = [1.0] * len(classes)
    for label, weight in class_weight.items():
        if label not in places:
            raise ValueError(
                f"class_weight has the label {label!r}, but the classes are "
                f"{inputs.listed(classes)}"
            )
        validate.positive(f"the class_weight of {label!r}", weight)
        factors[places[label]] = float(weight)
    return factors


def by_class(p: Tensor, numbers: Tensor, class_weight: ClassWeight) -> Tensor:
    """The row weights p, times those of their classes, again with a sum of one."""
    if class_weight is None:
        return p
    factors = 1 / _masses(p, numbers) if class_weight == "balanced" else p.new_tensor(class_weight)
    weights = p * (factors / factors.max()).to(p)[numbers]
    return weights / weights.sum()


def _masses(weights: Tensor, numbers: Tensor) -> Tensor:
    """(K,), on the CPU, where the sums repeat exactly."""
    return numbers.cpu().bincount(weights.cpu())
