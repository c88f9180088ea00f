"""Losses that a defender may train on in place of the game's own."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from attrs import evolve, frozen
from torch import Tensor

from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.scores import two_or_more
from games.neural.network.rows import Function, NotedRows, Rows
from games.neural.risk import Risk


class Surrogate:
    """As it stands, it is the game's risk."""

    def losses(self, risk: Risk, network: Function, rows: Rows, x: Tensor) -> Tensor:
        """(b,): each row's loss when it has been moved to x."""
        return risk.losses(network, rows, x)

    def ascent(self, usual: NeuralAscent, network: Function) -> NeuralAscent:
        """The problem that finds x, given the game's."""
        return usual


@frozen(eq=False)
class Trades(Surrogate):
    """ℓ(f(x), y) + β KL(f(x) ‖ f(x + δ)), where δ maximises the divergence (Zhang et al.)."""

    beta: float

    def losses(self, risk: Risk, network: Function, rows: Rows, x: Tensor) -> Tensor:
        clean, moved = network(rows.shaped(rows.x)), network(rows.shaped(x))
        divergence = _divergence(_log_chances(clean), moved)
        return risk.loss(clean, rows.target).add(divergence, alpha=self.beta)

    @torch.no_grad()
    def ascent(self, usual: NeuralAscent, network: Function) -> NeuralAscent:
        rows = usual.rows
        clean = _log_chances(network(rows.shaped(rows.x)))
        return evolve(usual, rows=NotedRows.beside(rows, clean), score=partial(_drift, network))


@frozen(eq=False)
class OwnSurrogate(Surrogate):
    """A user's loss(model, x, attacked x, y), which gives each row's loss or their mean."""

    loss: Callable[[Function, Tensor, Tensor, Tensor], Tensor]

    def losses(self, risk: Risk, network: Function, rows: Rows, x: Tensor) -> Tensor:
        found = self.loss(network, rows.shaped(rows.x), rows.shaped(x), rows.target)
        if not isinstance(found, Tensor) or found.shape not in ((), (len(rows),)):
            raise ValueError("loss must return a tensor: a number for each row, or their mean")
        return found


def _drift(network: Function, rows: NotedRows, x: Tensor) -> Tensor:
    """The divergence from the noted log-probabilities."""
    return _divergence(rows.note, network(rows.shaped(x)))


def _log_chances(logits: Tensor) -> Tensor:
    return two_or_more(logits).log_softmax(1)


def _divergence(clean: Tensor, logits: Tensor) -> Tensor:
    return torch.linalg.vecdot(clean.exp(), clean - _log_chances(logits))
