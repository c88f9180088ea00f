"""The two kinds of loss that the solver takes, and what it reads alike in both."""

from __future__ import annotations

from typing import TypeAlias, TypeVar, cast

import numpy as np
import torch
from attrs import evolve
from torch import Tensor

from gamekit.kernel import Dense, JointLoss, LinearLoss, Matrix

Problem: TypeAlias = LinearLoss | JointLoss
P = TypeVar("P", bound=Problem)

#: A dense copy of this many entries is allowed whatever the size of the data.
SMALL = 2**22
#: Beyond that a copy takes one part in this many of the data's bytes, since a step holds a few.
COPY_PARTS = 6


def host(x: Tensor) -> np.ndarray:
    return x.numpy() if x.is_cpu and not x.requires_grad else x.numpy(force=True)


def data(problem: Problem) -> Matrix:
    """The rows, (n, d)."""
    return problem.z if isinstance(problem, LinearLoss) else problem.x


def with_data(problem: P, rows: Matrix) -> P:
    """The same problem on other rows."""
    changed = (
        evolve(problem, z=rows) if isinstance(problem, LinearLoss) else evolve(problem, x=rows)
    )
    return cast(P, changed)


def levels(problem: Problem) -> Tensor:
    """(n,): what multiplies the intercept in each row's scores."""
    return problem.y if isinstance(problem, LinearLoss) else torch.ones_like(problem.p)


def by_class(problem: Problem, theta: Tensor) -> Tensor:
    """θ as (K, d + 1). Two classes have one row."""
    return theta.view(-1, data(problem).shape[1] + 1)


def capacity(problem: Problem) -> int:
    """How many entries a dense copy of part of the data may have."""
    rows = data(problem)
    size = rows.data.numel() * rows.data.element_size() // 8 if isinstance(rows, Dense) else 0
    return max(SMALL, size // COPY_PARTS)
