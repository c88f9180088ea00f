"""The adversary's move in a neural game."""

from __future__ import annotations

from typing import Any

import torch
from attrs import field, frozen
from torch import Tensor

from gamekit.base.schema import stored
from gamekit.kernel.matrices import allocate, blocks
from games.arguments import inputs
from games.compute.rounding import no_further
from games.neural.network.rows import Rows


@stored("perturbation", "delta", "bounds")
@frozen(eq=False)
class Perturbation:
    """δ, (n, d): how far each flattened training row moves. A row stops where it meets a bound."""

    delta: Tensor
    bounds: tuple[Tensor, Tensor] | None = field(default=None, repr=False)

    @property
    def vector(self) -> Tensor:
        return self.delta.flatten()

    def displace(self, x: Tensor, index: Tensor | slice = slice(None)) -> Tensor:
        """The flat rows x, which are rows `index` of the data, after the attack."""
        moved = x + self.delta[index]
        return moved if self.bounds is None else moved.clamp_(*self.bounds)

    def points(self, rows: Rows, index: Tensor | slice) -> Tensor:
        """`displace`, for rows that come with their labels."""
        return self.displace(rows.x, index)

    def apply(self, X: Any, y: Any = None) -> Any:
        """The perturbed training rows in X's shape: a tensor for a tensor, else an array.

        Rounding never takes a row further than it was moved. The labels play no part.
        """
        data = inputs.numbers(X, "X")
        if data.shape[:1] != self.delta.shape[:1] or data.numel() != self.delta.numel():
            raise ValueError(
                f"this attack has shape {tuple(self.delta.shape)}, and X {tuple(data.shape)}"
            )
        x = data.reshape(self.delta.shape).to(self.delta.device)
        moved = allocate(x.shape, torch.result_type(x, self.delta), x.device)
        for rows in blocks(len(x), x.shape[1], x.device, 8):
            start, end = x[rows].to(moved.dtype), self.displace(x[rows], rows)
            moved[rows] = no_further(start, end, self.delta[rows])
        moved = moved.view(data.shape).to(data.device)
        return moved if isinstance(X, Tensor) else moved.numpy()
