"""Defenders that take gradient steps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import cast

import torch
from attrs import field, frozen
from torch import Tensor

from gamekit import Defender, View, schedules
from gamekit.base.validate import count, flag, non_negative, one_of, rule
from gamekit.strategies import Move
from gamekit.view import State
from games.abilities import Objective, Standardisable, Trainable

# Adam's constants, as in torch.optim.Adam.
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


@frozen
class SGD(Defender):
    """Some steps of gradient descent each round. The optimiser's state carries over.

    optimizer: "adam", or "sgd" for plain steps.
    lr: the step size, or a schedule: a function of the step's number.
    steps: steps in each round.
    batch_size: the most rows in a step. Shuffled epochs are cut evenly. None is the full batch.
    decay: step t has size lr / t ** decay. For no-regret play use "sgd" with 0.5.
    init: "default" starts from the game's opening model; "uniform" from a random one: weights
        in ±1/√d, or a network whose layers are initialised afresh.
    standardize: on a linear game, step as if features far from unit size were standardised. The
        game and the model stay in raw units. False takes the steps in raw units too.
    """

    optimizer: str = field(default="adam", validator=rule(one_of, "adam", "sgd"))
    lr: schedules.Schedule = field(default=0.01, validator=rule(schedules.check))
    steps: int = field(default=5, validator=rule(count))
    batch_size: int | None = field(default=None, validator=rule(count, optional=True))
    decay: float = field(default=0.0, validator=rule(non_negative))
    init: str = field(default="default", validator=rule(one_of, "default", "uniform"))
    standardize: bool = field(default=True, validator=rule(flag))

    needs = (Trainable,)

    def start(self, view: View[Trainable]) -> Move | None:
        zeros = torch.zeros_like(view.last.vector, dtype=view.game.dtype)
        view.state.update(step=0, queue=zeros.new_empty(0, dtype=torch.long))
        if self.optimizer == "adam":
            view.state.update(mean=zeros, square=zeros.clone())
        offered = self.standardize and view.game.offers(view.role, Standardisable)
        if scaling := offered and cast(Standardisable, view.game).scaling():
            view.state["scaling"] = scaling
        if self.init == "default":
            return None
        model = view.game.random_model(view.rng)
        if not scaling:
            return model
        return _to_raw(view.game.admit(view.role, model).vector.to(zeros), *scaling)

    def move(self, view: View[Trainable]) -> Tensor:
        return self.descend(view.game.objective(view.opponent), view)

    def descend(self, objective: Objective, view: View[Trainable]) -> Tensor:
        """This round's steps on any objective."""
        dtype = view.game.dtype
        theta, objective = view.last.vector.to(dtype, copy=True), objective.to(dtype)
        with objective.seeded(view.rng):
            for batch in self._batches(view):
                gradient = objective.gradient(theta, batch)
                if scaling := view.state.get("scaling"):
                    step = torch.zeros_like(theta)
                    self._step(step, _standardised(gradient, *scaling), view.state)
                    theta += _to_raw(step, *scaling)
                else:
                    self._step(theta, gradient, view.state)
        return theta

    def _step(self, theta: Tensor, gradient: Tensor, state: State) -> None:
        state["step"] = t = state["step"] + 1
        rate = float(schedules.size(self.lr, t)) / t**self.decay
        if self.optimizer == "sgd":
            theta.sub_(gradient, alpha=rate)
            return
        mean = state["mean"].lerp_(gradient, 1 - BETA1)
        square = state["square"].lerp_(gradient.square_(), 1 - BETA2)
        unbias = math.sqrt(1 - BETA2**t)
        spread = square.sqrt().add_(EPSILON * unbias)
        theta.addcdiv_(mean, spread, value=-rate * unbias / (1 - BETA1**t))

    def _batches(self, view: View[Trainable]) -> Iterator[Tensor | None]:
        state, rows, size = view.state, view.game.shape[0], self.batch_size
        for _ in range(self.steps):
            if size is None or size >= rows:
                yield None
                continue
            if not len(state["queue"]):
                order = torch.from_numpy(view.rng.permutation(rows))
                state["queue"] = order.to(view.game.device, non_blocking=True)
            # An epoch is cut evenly: a last batch of a few rows would take a full, wild step.
            queue = state["queue"]
            taken = math.ceil(len(queue) / math.ceil(len(queue) / size))
            batch, state["queue"] = queue[:taken], queue[taken:]
            yield batch


def _to_raw(theta: Tensor, centre: Tensor, spread: Tensor) -> Tensor:
    """A model of the rows (x - centre) / spread, as one of the rows x. It overwrites θ."""
    theta[-1] -= centre @ theta[:-1].div_(spread)
    return theta


def _standardised(gradient: Tensor, centre: Tensor, spread: Tensor) -> Tensor:
    """The gradient in the model of the standardised rows. It overwrites the one given."""
    gradient[:-1].sub_(centre * gradient[-1]).div_(spread)
    return gradient
