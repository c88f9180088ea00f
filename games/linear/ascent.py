"""What a gradient attack climbs in the linear game."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import frozen
from torch import Tensor

from gamekit.kernel import LinearLoss
from gamekit.kernel.matrices import allocate, blocks
from games.budget import Budget
from games.linear.moves import Shift


@frozen(eq=False)
class LinearAscent:
    """Each row's negative margin, as a function of its shift in units of the budget, v = u / ε.

    The margin is climbed, and not the loss, because the hinge is flat where an attack begins.
    """

    rows: LinearLoss
    budget: Budget
    slope: Tensor  # (1, d), ε ∘ w: the same for every row and at every point

    @property
    def straight(self) -> bool:
        return self.budget.norm.separable

    def default_step(self, steps: int) -> float:
        """Twice the ball's diameter: on a plane there is nothing to overshoot."""
        return 4.0

    def empty(self) -> Tensor:
        """(n, d) room for the attack."""
        return allocate(self.rows.z.shape, self.slope.dtype, self.slope.device)

    def batches(self) -> Iterator[slice]:
        return blocks(len(self.rows.y), self.slope.shape[1], self.slope.device, 4)

    def confine(self, rows: slice, v: Tensor) -> Tensor:
        """The nearest legal point. It may overwrite `v`. The game itself applies the bounds."""
        return v.clamp_(-1, 1) if self.budget.norm.separable else self.budget.norm.project(v)

    def gradient(self, rows: slice, v: Tensor) -> Tensor:
        """(rows or 1, d)."""
        return self.slope

    def height(self, rows: slice, v: Tensor) -> Tensor:
        """(rows,), up to a constant for each row."""
        return v @ self.slope[0]

    def move(self, v: Tensor) -> Shift:
        """The attack as a move. It may overwrite `v`."""
        return Shift(v.mul_(self.budget.eps_in(v.dtype)))
