"""What a neural game charges for an attacked row, and which attacks it allows."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from attrs import evolve, field, frozen
from torch import Tensor, nn

from gamekit.base import validate
from gamekit.kernel import LOSSES
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.perturbation import Perturbation
from games.neural.attacks.scores import Networks
from games.neural.data.stream import Stream
from games.neural.network.copies import frozen_copy
from games.neural.network.rows import Function, Rows, negative_margins

#: From (b, width) logits and (b,) class numbers to the (b,) losses.
Loss = Callable[[Tensor, Tensor], Tensor]


@frozen(eq=False)
class Risk:
    """The loss at the attacked point, under any attack within the budget."""

    #: Whether the loss is the cross-entropy, and not the hinge.
    soft: bool
    #: A user's loss, in place of either.
    own: Loss | None = field(default=None, kw_only=True)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        if self.own is not None:
            return self.own(logits, target)
        loss = LOSSES["logistic" if self.soft else "hinge"]
        return loss.value(-negative_margins(logits, target, self.soft))

    def losses(self, network: Function, rows: Rows, x: Tensor) -> Tensor:
        """(b,): each row's loss when it has been moved to x."""
        return self.loss(network(rows.shaped(x)), rows.target)

    def ascent(self, plain: NeuralAscent, networks: Networks) -> NeuralAscent:
        """The problem of attacking these networks, given that of raising a built-in loss."""
        if self.own is None:
            return plain

        def score(rows: Rows, x: Tensor) -> Tensor:
            each = [share * self.loss(f(rows.shaped(x)), rows.target) for f, share in networks]
            return torch.stack(each).sum(0)

        return evolve(plain, score=score)

    def check(self, attack: Perturbation, rows: Rows | Stream) -> None:
        """Raise if an attack that is within the budget is still not allowed."""


def read_risk(loss: Any, like: Tensor, width: int) -> Risk:
    """The risk of a loss's name, or of a function like those in torch.nn.

    like: a tensor on the game's device and in its dtype.
    width: the number of logits.
    """
    if not callable(loss):
        validate.one_of("loss", loss, "cross_entropy", "hinge")
        return Risk(soft=loss == "cross_entropy")
    if inspect.isclass(loss):
        raise TypeError(f"loss must be an object or a function: write {loss.__name__}()")
    if isinstance(loss, nn.Module):
        loss = frozen_copy(loss, like.device, like.dtype)
        if hasattr(loss, "reduction"):
            loss.reduction = "none"
    elif "reduction" in inspect.signature(loss).parameters:
        loss = partial(loss, reduction="none")
    own = partial(_on_one_logit, loss) if width == 1 else loss
    logits = torch.arange(1, 3 * width + 1, dtype=like.dtype, device=like.device).view(3, -1).sin()
    target = torch.arange(3, device=like.device) % 2
    if not own(logits, target).ndim:
        own = partial(_row_by_row, own)
    if (found := own(logits, target)).shape != target.shape or not found.any():
        raise ValueError(
            f"loss must give a number for each row, or their mean. For 3 rows of {width} "
            f"logit{'s' * (width > 1)} it gives {found.tolist()}"
        )
    return Risk(soft=True, own=own)


def _on_one_logit(loss: Loss, logits: Tensor, target: Tensor) -> Tensor:
    """As torch's binary losses take them."""
    return loss(logits[:, 0], target.to(logits.dtype))


def _row_by_row(mean: Loss, logits: Tensor, target: Tensor) -> Tensor:
    return torch.vmap(mean, randomness="different")(logits[:, None], target[:, None])
