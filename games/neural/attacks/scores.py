"""What an attack on a network, or on a mixture of networks, may raise."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from games.neural.network.outputs import Classifier
from games.neural.network.rows import Rows

#: A mixture of networks, each with its chance.
Networks = list[tuple[Classifier, float]]
#: From rows, and the point to which each has moved, to a number for each.
Score = Callable[[Rows, Tensor], Tensor]

#: Beyond this margin m, the logistic loss is exp(-m) to within rounding.
CONFIDENT = 30.0
#: In an attack on all of a mixture, a network stops counting once it is wrong by this margin.
FOOLED = 0.05
#: Between points that fool the same networks of a mixture, margins decide, by at most this much.
TIE_BREAK = 1e-6


def loss(networks: Networks, soft: bool, rows: Rows, x: Tensor) -> Tensor:
    """The negative margin, or a mixture's log mean loss. Both rank points as the loss does.

    The loss itself is flat, or underflows, where a network is confident.
    """
    if len(networks) == 1:
        return rows.negative_margins(networks[0][0], x, soft)
    margins, shares = _margins(networks, rows, x, soft)
    near = margins.clamp(max=CONFIDENT)
    return (softplus(-near).log() - (margins - near) + shares.log()).logsumexp(1)


def smooth_error(networks: Networks, rows: Rows, x: Tensor) -> Tensor:
    """A stand-in for `error` that has a gradient."""
    if len(networks) == 1:
        return error(networks, rows, x)
    margins, shares = _margins(networks, rows, x)
    # The root makes a network count for more as it nears an error, and a hopeless one for less.
    return -((margins + FOOLED).relu() + FOOLED).sqrt() @ shares


def error(networks: Networks, rows: Rows, x: Tensor) -> Tensor:
    """It grows as networks are fooled, and is zero or more once all are."""
    if len(networks) == 1:
        return rows.negative_margins(networks[0][0], x)
    return -accuracy(networks, rows, x, TIE_BREAK)


def accuracy(networks: Networks, rows: Rows, x: Tensor, tie_break: float = 0.0) -> Tensor:
    """The chance that the network drawn is right. NaN stays NaN."""
    leads = _margins(networks, rows, x)[0].double().relu()
    shares = leads.new_tensor([share for _, share in networks])
    return ((leads > 0) + tie_break * (1 - 1 / (1 + leads))) @ shares


def two_or_more(logits: Tensor) -> Tensor:
    """A logit for each class. A single one scores class 1, against zero."""
    return pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def _margins(
    networks: Networks, rows: Rows, x: Tensor, soft: bool = False
) -> tuple[Tensor, Tensor]:
    """(rows, networks), and the networks' chances."""
    margins = -torch.stack([rows.negative_margins(f, x, soft) for f, _ in networks], 1)
    return margins, x.new_tensor([share for _, share in networks])
