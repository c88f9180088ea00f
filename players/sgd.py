"""Defenders that take gradient steps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch
from attrs import field, frozen
from torch import Tensor

from gamekit import Defender, View
from gamekit.validate import count, non_negative, one_of, positive, rule

# Adam's constants, as in torch.optim.Adam.
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


@frozen
class SGD(Defender):
    """Some steps of gradient descent each round. The optimiser's state carries over.

    optimizer: "adam", or "sgd" for plain steps.
    lr: the step size.
    steps: steps in each round.
    batch_size: rows in each step, drawn in shuffled epochs. None is the full batch.
    decay: step t has size lr / t ** decay. For no-regret play use "sgd" with 0.5.
    init: "default" starts from the game's opening model; "uniform" from weights in ±1/√d.
    """

    optimizer: str = field(default="adam", validator=rule(one_of, "adam", "sgd"))
    lr: float = field(default=0.01, validator=rule(positive))
    steps: int = field(default=5, validator=rule(count))
    batch_size: int | None = field(default=None, validator=rule(count, optional=True))
    decay: float = field(default=0.0, validator=rule(non_negative))
    init: str = field(default="default", validator=rule(one_of, "default", "uniform"))

    needs = ("objective",)

    def start(self, view: View) -> Any:
        zeros = torch.zeros_like(view.last.vector, dtype=view.game.dtype)
        view.state.update(step=0, queue=zeros.new_empty(0, dtype=torch.long))
        if self.optimizer == "adam":
            view.state.update(mean=zeros, square=zeros.clone())
        if self.init == "default":
            return None
        width = view.game.shape[1]
        return view.rng.uniform(-1, 1, width) / math.sqrt(width)

    def move(self, view: View) -> Tensor:
        return self.descend(view.game.objective(view.opponent), view)

    def descend(self, objective: Any, view: View) -> Tensor:
        """This round's steps on any objective with `gradient(theta, batch)`."""
        state, dtype = view.state, view.game.dtype
        theta, objective = view.last.vector.to(dtype, copy=True), objective.to(dtype)
        for batch in self._batches(view):
            gradient = objective.gradient(theta, batch)
            state["step"] = t = state["step"] + 1
            rate = self.lr / t**self.decay
            if self.optimizer == "sgd":
                theta.sub_(gradient, alpha=rate)
                continue
            mean = state["mean"].lerp_(gradient, 1 - BETA1)
            square = state["square"].lerp_(gradient.square_(), 1 - BETA2)
            unbias = math.sqrt(1 - BETA2**t)
            spread = square.sqrt().add_(EPSILON * unbias)
            theta.addcdiv_(mean, spread, value=-rate * unbias / (1 - BETA1**t))
        return theta

    def _batches(self, view: View) -> Iterator[Tensor | None]:
        state, rows, size = view.state, view.game.shape[0], self.batch_size
        for _ in range(self.steps):
            if size is None or size >= rows:
                yield None
                continue
            if not len(state["queue"]):
                order = torch.from_numpy(view.rng.permutation(rows))
                state["queue"] = order.to(view.game.device, non_blocking=True)
            batch, state["queue"] = state["queue"][:size], state["queue"][size:]
            yield batch
