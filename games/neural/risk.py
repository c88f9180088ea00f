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

#: By this share, rounding may part a loss's own mean from the mean of its rows.
MEAN_TOLERANCE = 1e-5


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
    classes = max(width, 2)
    target = torch.arange(classes + 1, device=like.device) % classes
    logits = torch.arange(1, len(target) * width + 1).to(like).view(-1, width).sin()
    if not (total := own(logits, target)).ndim:
        own = partial(_row_by_row, own)
        _require_mean(own, logits, target, total)
    if (found := own(logits, target)).shape != target.shape or not found.any():
        raise ValueError(
            f"loss must give a number for each row, or their mean. For {len(target)} rows of "
            f"{width} logit{'s' * (width > 1)} it gives {found}"
        )
    return Risk(soft=True, own=own)


def _require_mean(each: Loss, logits: Tensor, target: Tensor, total: Tensor) -> None:
    """A weighted mean, for one, would lose its weights when it is taken of one row at a time."""
    advice = "loss must give a number for each row, as with reduction='none'"
    try:
        mean = each(logits, target).mean()
    except RuntimeError as cause:
        raise ValueError(f"{advice}, since it cannot be taken row by row") from cause
    if not mean.isclose(total.to(mean), MEAN_TOLERANCE):
        raise ValueError(
            f"{advice}, since its one number is not the plain mean of the rows' losses"
        )


def _on_one_logit(loss: Loss, logits: Tensor, target: Tensor) -> Tensor:
    """As torch's binary losses take them."""
    return loss(logits[:, 0], target.to(logits.dtype))


def _row_by_row(mean: Loss, logits: Tensor, target: Tensor) -> Tensor:
    return torch.vmap(mean, randomness="different")(logits[:, None], target[:, None])
