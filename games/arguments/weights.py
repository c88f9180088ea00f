"""How much each row counts in a loss."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gamekit.base import validate
from games.arguments import inputs


def shares(sample_weight: Tensor | None, numbers: Tensor, classes: inputs.Classes) -> Tensor:
    """(n,) row weights that sum to one. `numbers` has the place of each row's class."""
    if sample_weight is None:
        return numbers.new_full(numbers.shape, 1 / len(numbers), dtype=torch.float64)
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


def by_class(p: Tensor, numbers: Tensor, classes: inputs.Classes, class_weight: Any) -> Tensor:
    """The row weights p, times those of their classes, again with a sum of one.

    "balanced" gives every class the same total. A mapping by label may leave out weights of 1.
    """
    if class_weight is None:
        return p
    if isinstance(class_weight, str) and class_weight == "balanced":
        factors = 1 / _masses(p, numbers)
    elif hasattr(class_weight, "items"):
        factors = torch.tensor(_factors(dict(class_weight.items()), classes), dtype=p.dtype)
    else:
        raise ValueError(
            f"class_weight must be 'balanced' or a weight for each label, not {class_weight!r}"
        )
    weights = p * (factors / factors.max()).to(p)[numbers]
    return weights / weights.sum()


def _masses(weights: Tensor, numbers: Tensor) -> Tensor:
    """(K,), on the CPU, where the sums repeat exactly."""
    return numbers.cpu().bincount(weights.cpu())


def _factors(given: dict[Any, Any], classes: inputs.Classes) -> list[float]:
    # The keys of a scenario file are always text.
    places = {str(label): k for k, label in enumerate(classes)}
    places |= {label: k for k, label in enumerate(classes)}
    factors = [1.0] * len(classes)
    for label, weight in given.items():
        if label not in places:
            raise ValueError(
                f"class_weight has the label {label!r}, but the classes are "
                f"{inputs.listed(classes)}"
            )
        validate.positive(f"the class_weight of {label!r}", weight)
        factors[places[label]] = float(weight)
    return factors
