"""What a neural game charges for an attacked row, and which attacks it allows."""

from __future__ import annotations

from attrs import frozen
from torch import Tensor

from gamekit.kernel import LOSSES
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.perturbation import Perturbation
from games.neural.attacks.scores import Networks
from games.neural.network.rows import Function, Rows


@frozen(eq=False)
class Risk:
    """The loss at the attacked point, under any attack within the budget."""

    #: Whether the loss is the cross-entropy, and not the hinge.
    soft: bool

    def losses(self, network: Function, rows: Rows, x: Tensor) -> Tensor:
        """(b,): each row's loss when it has been moved to x."""
        loss = LOSSES["logistic" if self.soft else "hinge"]
        return loss.value(-rows.negative_margins(network, x, self.soft))

    def ascent(self, plain: NeuralAscent, networks: Networks) -> NeuralAscent:
        """The problem of attacking these networks, given the one that heeds only the budget."""
        return plain

    def check(self, attack: Perturbation, rows: Rows) -> None:
        """Raise if an attack that is within the budget is still not allowed."""
