"""The two ways in which `SGD` has torch update θ. Each serves for one round."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from statistics import fmean

import torch
from attrs import Factory, define
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from gamekit.base.threads import serially
from gamekit.view import State
from games.abilities import Objective

#: The defaults of torch.optim.Adam, which its fused kernel asks for.
ADAM = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
ADAM |= {"amsgrad": False, "maximize": False}
#: Fused Adam wakes every thread, however small θ is, which beside a busy process takes a hundred
#: times as long as the step. So up to this size it is held to one thread.
SMALL = 2**15


@define(eq=False, slots=False)
class Plain:
    """Adam, or bare steps, on θ whole. Making a torch.optim object takes a second of imports.

    The state has Adam's `mean` and `square` of the gradient, or neither. θ is contiguous.
    """

    theta: Tensor
    state: State
    lr: float

    def __attrs_post_init__(self) -> None:
        self.count = self.theta.new_empty((), dtype=torch.float32)
        # The kernel reads memory in order, and checks no shapes.
        for name in self.state.keys() & {"mean", "square"}:
            self.state[name] = self._like_theta(self.state[name])

    def step(self, objective: Objective, batch: Tensor | None, factor: float) -> None:
        theta, state, lr = self.theta, self.state, self.lr * factor
        gradient = self._like_theta(objective.gradient(theta, batch))
        if "mean" not in state:
            theta.sub_(gradient, alpha=lr)
            return
        tensors = [theta], [gradient], [state["mean"]], [state["square"]]
        count = self.count.fill_(state["step"])
        hold = torch.get_num_threads() > 1 and theta.numel() <= SMALL
        with serially() if hold else nullcontext():
            # The kernel of Adam(fused=True). With its public wrapper, a step is four times slower.
            torch._fused_adam_(*tensors, [], [count], lr=lr, **ADAM)  # type: ignore[call-overload]

    def reread(self) -> None:
        """It holds no copy of θ."""

    def finish(self) -> None:
        """Nothing happens at the end of a round."""

    def _like_theta(self, x: Tensor) -> Tensor:
        theta = self.theta
        return (x if x.shape == theta.shape else x.expand_as(theta)).to(theta).contiguous()


@define(eq=False, slots=False)
class Optimised:
    """Any optimiser, with its scheduler. It owns `tensors`, which mirror the trainable parts of θ.

    split: from θ, or its gradient, to views of those parts.
    """

    theta: Tensor
    split: Callable[[Tensor], list[Tensor]]
    tensors: list[Tensor]
    optimizer: torch.optim.Optimizer
    scheduler: LRScheduler | None
    scheduler_every: str
    #: Since the scheduler's last step.
    losses: list[Tensor] = Factory(list)

    def __attrs_post_init__(self) -> None:
        self.parts = self.split(self.theta)
        self.reread()
        closure = inspect.signature(type(self.optimizer).step).parameters.get("closure")
        #: Whether it evaluates the loss for itself, as L-BFGS does.
        self.searches = closure is not None and closure.default is closure.empty

    def step(self, objective: Objective, batch: Tensor | None, factor: float) -> None:
        def evaluate() -> Tensor:
            if self.searches or isinstance(self.scheduler, ReduceLROnPlateau):
                value, gradient = objective.value_and_gradient(self.theta, batch)
            else:  # Nothing reads the loss, which noisy feedback hides.
                value, gradient = torch.empty(0), objective.gradient(self.theta, batch)
            for tensor, slope in zip(
                self.tensors, self.split(gradient.to(self.theta)), strict=True
            ):
                tensor.grad = slope.contiguous()
            return value

        def closure() -> Tensor:
            _copy(self.tensors, self.parts)
            return evaluate()

        for group in self.optimizer.param_groups if self.scheduler is None else ():
            if factor != 1 or "initial_lr" in group:
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor
        if self.searches:
            self.losses.append(self.optimizer.step(closure))  # type: ignore[arg-type]
        else:
            self.losses.append(evaluate())
            self.optimizer.step()
        _copy(self.tensors, self.parts)
        if self.scheduler_every == "step":
            self._schedule()

    def reread(self) -> None:
        """Take in a change to θ from outside."""
        _copy(self.parts, self.tensors)

    def finish(self) -> None:
        if self.scheduler_every == "round":
            self._schedule()
        for tensor in self.tensors:
            tensor.grad = None

    def _schedule(self) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(fmean(map(float, self.losses)))
        elif self.scheduler is not None:
            with warnings.catch_warnings():
                # A copy of an optimiser lacks the hook by which a scheduler checks the order.
                warnings.filterwarnings("ignore", "Seems like `optimizer.step")
                self.scheduler.step()
        self.losses.clear()


@torch.no_grad()
def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
