"""What the linear game asks of the part that knows its kind of model and of attack."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, Self, TypeVar

import torch
from torch import Tensor

from gamekit import Mixture, Space
from gamekit.base.threads import LONG, serially
from gamekit.kernel import Dense, JointLoss, LinearLoss, Loss, Matrix
from gamekit.kernel.joint_loss import differences
from gamekit.kernel.matrices import allocate, blocks
from gamekit.measure.meters import Meter
from gamekit.solver import Solution
from gamekit.strategies import Move, Strategy
from games.ascent import Ascent
from games.budget import with_rounding
from games.linear.admit import Admission
from games.linear.bounds import Moments
from games.linear.classes.joint_meters import JointDuals
from games.linear.data import Data
from games.linear.meters import Duals, LatestRound
from games.linear.moves import Shift

L = TypeVar("L", LinearLoss, JointLoss)


class Formulation(ABC, Generic[L]):
    """The training rows with the rules of a move. θ is flat: weights, then intercept, by class.

    roundoff: the relative rounding error with which the rows came.
    """

    #: What bounds a running gap without the solver, where anything does.
    moments: Moments | None
    #: The game's methods that make no sense for this many classes.
    lacks: tuple[str, ...] = ()

    def __init__(self, clean: L, admission: Admission, roundoff: float) -> None:
        self.clean: L = clean
        self.admission, self.budget, self.roundoff = admission, admission.budget, roundoff
        self.robust: L = self.worst_case(clean, "X")

    def under(self, clean: L, admission: Admission) -> Self:
        """The same rows with another λ or budget."""
        return type(self)(clean, admission, self.roundoff)

    @staticmethod
    @abstractmethod
    def rows(data: Data, p: Tensor, terms: tuple[float, Loss, bool]) -> L:
        """The loss on the clean rows, weighted by p. `terms` are λ, the loss and the intercept."""

    @staticmethod
    @abstractmethod
    def parts(rows: L) -> tuple[Matrix, Tensor]:
        """The matrix of these rows, and the number of each one's class."""

    @abstractmethod
    def worst_case(self, rows: L, name: str) -> L:
        """These rows under the worst case."""

    @abstractmethod
    def objective(self, attack: Strategy) -> L:
        """The training rows under an attack, or a mixture of attacks."""

    @abstractmethod
    def best_shift(self, theta: Tensor) -> Shift:
        """The attack that hurts this model most."""

    @abstractmethod
    def answer(self, models: Mixture, objective: Callable[[Shift], L]) -> Shift:
        """A good attack on a mixture of models."""

    @abstractmethod
    def shift_gradient(self, attack: Strategy, problem: L, models: Strategy) -> Tensor:
        """The gradient of U in the attack's shift. `problem` is the rows under that attack."""

    @abstractmethod
    def blend(self, mean: Shift, move: Shift, share: float) -> Shift:
        """The average of two attacks."""

    @abstractmethod
    def summary(self, attack: Shift) -> Tensor:
        """A vector, of one length for all attacks, that is close for close attacks."""

    @abstractmethod
    def equilibrium(self, solution: Solution) -> Shift:
        """The attack that comes with the dual of the worst-case loss."""

    @abstractmethod
    def ascent(self, theta: Tensor, dtype: torch.dtype) -> Ascent:
        """The problem of attacking this model row by row."""

    @abstractmethod
    def class_mean(self) -> Tensor:
        """Half the difference of the class means: (d,), or (K, K, d) for each pair."""

    @abstractmethod
    def least_margins(self, rows: L, theta: Tensor, scores: Tensor) -> Tensor:
        """(2, n): each row's lead over its nearest rival, clean and under the threat to `rows`."""

    @abstractmethod
    def models(self) -> Space:
        """The defender's moves, as general learners see them."""

    @abstractmethod
    def scaling(self, dtype: torch.dtype) -> tuple[Tensor, Tensor] | None:
        """The centre and spread, each (d,), that bring any large features to unit size."""

    @abstractmethod
    def meters(self, latest: LatestRound) -> tuple[Duals | JointDuals, Meter]:
        """The meter of a match's duals, and that of its regrets."""

    @abstractmethod
    def means(self) -> Tensor:
        """(K, d): the mean of each class."""

    def admit(self, attack: Move) -> Shift:
        """The attack in the game's own form."""
        return self.admission.shift(attack)

    def nonrobust(self) -> Tensor:
        """(d,) mask of the features in which the means of any two classes can be made to meet."""
        down, up = self.budget.limits(self.admission.classes)
        return (differences(self.means()) <= down[:, None] + up).flatten(0, 1).all(0)

    @serially(LONG)
    def box(self, rows: L, name: str, signs: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The middle and the radius of the range of shifts, for the rows times these `signs`.

        Both are (n, d) within bounds, and otherwise (K, d), by class. A value that rounding has
        put past a bound keeps its whole budget towards the inside.
        """
        budget, (matrix, numbers) = self.budget, self.parts(rows)
        falls, rises = budget.limits(self.admission.classes)
        if budget.bounds is None:
            middle = (falls - rises) / 2
            return middle if signs is None else middle * signs[:, None], (falls + rises) / 2
        if not isinstance(matrix, Dense):
            raise ValueError(
                "bounds cannot go with sparse data: they give every zero a range of its own, "
                "which takes a dense matrix to hold"
            )
        (low, high), device = budget.bounds, budget.eps.device
        roundoff = max(self.roundoff, torch.finfo(matrix.dtype).eps)
        least, most = with_rounding(budget.bounds, roundoff)
        middle, radius = (allocate(matrix.shape, torch.float64, device) for _ in range(2))
        for part in blocks(len(numbers), len(low), device, 8):
            own, places = numbers[part], torch.arange(part.start, part.stop, device=device)
            sign = 1.0 if signs is None else signs[own, None]
            x = matrix.block(places, None).mul_(sign)
            if (outside := (x < least) | (x > most)).any():
                i, j = outside.nonzero()[0].tolist()
                raise ValueError(
                    f"{name} has {float(x[i, j]):.8g} at row {part.start + i}, column {j}, "
                    f"outside the bounds [{float(low[j]):.8g}, {float(high[j]):.8g}]"
                )
            down = torch.minimum(x - low, budget.eps if budget.even else falls[own]).clamp_(min=0)
            up = torch.minimum(high - x, budget.eps if budget.even else rises[own]).clamp_(min=0)
            torch.mul(down - up, sign / 2, out=middle[part])
            torch.div(down + up, 2, out=radius[part])
        return middle, radius


def stopped(u: Tensor, middle: Tensor, radius: Tensor) -> Tensor:
    """How far a shift takes rows that stop at the ends of this range."""
    return (u - middle).clamp_(-radius, radius).add_(middle)
