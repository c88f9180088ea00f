"""Defenders that take gradient steps."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

import torch
from attrs import field, frozen
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from gamekit import Defender, Game, Role, Unsupported, View, schedules
from gamekit.base.validate import count, flag, non_negative, one_of, rule
from gamekit.strategies import Move
from games.abilities import (
    Layered,
    NetworkObjective,
    Objective,
    Standardisable,
    Streaming,
    Trainable,
)
from players.trainers.coordinates import Coordinates, has_no_rows
from players.trainers.objectives import LookingAhead, Scaling, Standardised
from players.trainers.optimisers import Optimised, Plain
from players.trainers.ramp import Ramp
from players.trainers.recipes import OPTIMIZERS, SCHEDULERS, Recipe, read_optimizer, read_scheduler

LR, STEPS = 0.01, 5


@frozen
class SGD(Defender):
    """Some steps of gradient descent each round. The optimiser's state carries over.

    In a `DifferentiableGame` it plays either side, and projects each step onto that side's set.

    optimizer: any of torch.optim: a name such as "adam" or "sgd", a class, a `partial` of one, a
        mapping of "name" and options, or a function from the parameters to an optimiser.
    lr: the step size, or a schedule: a function of the step's number.
    steps: steps in each round.
    batch_size: the most rows in a step. Shuffled epochs are cut evenly. None is the full batch,
        or the batch of the game's DataLoader.
    decay: step t has size lr / t ** decay. For no-regret play use "sgd" with 0.5.
    init: "default" starts from the game's opening model; "uniform" from a random one: weights
        in ±1/√d, or a network whose layers are initialised afresh.
    standardize: on a linear game, step as if features far from unit size were standardised. The
        game and the model stay in raw units. False takes the steps in raw units too.
    epochs: passes over the rows in each round, in place of `steps`.
    scheduler: any of torch.optim.lr_scheduler, in the same forms as `optimizer`.
    scheduler_every: "step" or "round", after each of which the scheduler advances. By default it
        is "step", but "round" for ReduceLROnPlateau, which one batch's loss would mislead.
    ramp: on a neural game, the attacks grow from nothing to the full ε over so many steps. By
        default there is none, unless the network collapses: it then starts again with one.
    average: play a mean of the steps' weights, in which each counts this share of the next.
    """

    optimizer: Recipe = field(default="adam", converter=read_optimizer, hash=False)
    lr: schedules.Schedule = field(default=LR, validator=rule(schedules.check))
    steps: int = field(default=STEPS, validator=rule(count))
    batch_size: int | None = field(default=None, validator=rule(count, optional=True))
    decay: float = field(default=0.0, validator=rule(non_negative))
    init: str = field(default="default", validator=rule(one_of, "default", "uniform"))
    standardize: bool = field(default=True, validator=rule(flag))
    epochs: int | None = field(default=None, validator=rule(count, optional=True), kw_only=True)
    scheduler: Recipe | None = field(
        default=None, converter=read_scheduler, hash=False, kw_only=True
    )
    scheduler_every: str | None = field(
        default=None, validator=rule(one_of, "step", "round", optional=True), kw_only=True
    )
    ramp: int | None = field(default=None, validator=rule(count, 0, optional=True), kw_only=True)
    average: float = field(default=0.0, validator=rule(non_negative), kw_only=True)

    needs = (Trainable,)
    floats_vary = False

    def __attrs_post_init__(self) -> None:
        if self.average > 1:
            raise ValueError(f"average must be from 0 to 1, not {self.average!r}")
        if self.epochs and self.steps != STEPS:
            raise ValueError("give steps or epochs, not both")
        if self.scheduler and (callable(self.lr) or self.decay):
            raise ValueError("a scheduler sets the step size, so give it a number as lr, no decay")
        if isinstance(self.optimizer, dict) and "lr" in self.optimizer and self.lr != LR:
            raise ValueError("lr is given twice: to SGD, and to its optimizer")

    @property
    def batched(self) -> bool:  # type: ignore[override]
        """These steps treat each entry alone, so they serve a stack of runs as well."""
        return not self.scheduler and self.optimizer in ("adam", "sgd")

    def require_seat(self, game: Game, role: Role) -> None:
        if not has_no_rows(game, role):
            super().require_seat(game, role)
        elif self.batch_size or self.epochs or self.init != "default":
            raise Unsupported(
                f"a {type(game).__name__} has no rows and its own openings, "
                "so SGD takes no batch_size, epochs or init there"
            )

    def start(self, view: View[Trainable]) -> Move | None:
        game, state = view.game, view.state
        if self.ramp:
            game.require(view.role, "SGD with a ramp", Streaming)
        zeros = torch.zeros_like(_last(view))
        state.update(step=0, queue=zeros.new_empty(0, dtype=torch.long))
        if self.scheduler or self.optimizer not in ("adam", "sgd"):
            self._make_optimizer(view)
        elif self.optimizer == "adam":
            state.update(mean=zeros, square=zeros.clone())
        offered = self.standardize and game.offers(view.role, Standardisable)
        if scaling := offered and cast(Standardisable, game).scaling():
            state["scaling"] = scaling
        if self.init == "default":
            return None
        model = game.random_model(view.rng)
        if not scaling:
            return model
        return Scaling(*scaling).raw(game.admit(view.role, model).vector.to(zeros))

    def move(self, view: View[Trainable]) -> Move:
        if has_no_rows(view.game, view.role):
            own = Coordinates(view)
            return own.move(self._train(own.last(), own, view, own.project_))
        return self.descend(view.game.objective(view.opponent), view)

    def descend(self, objective: Objective, view: View[Trainable]) -> Tensor:
        """This round's steps on any objective."""
        dtype, state = view.game.dtype, view.state
        theta, objective = view.last.vector.to(dtype, copy=True).contiguous(), objective.to(dtype)
        if "scaling" not in state:
            return self._train(theta, objective, view)
        scaling = Scaling(*state["scaling"])
        return scaling.raw(self._train(scaling.standard(theta), objective, view))

    def _train(
        self,
        played: Tensor,
        objective: Objective,
        view: View[Trainable],
        project_: Callable[[Tensor], None] | None = None,
    ) -> Tensor:
        state, batches = view.state, self._batches(view)
        theta = state.setdefault("iterate", played.clone()) if self.average else played
        optimiser, ramp = self._optimiser(theta, view), None
        if view.game.offers(view.role, Streaming):
            network = cast(NetworkObjective, objective)
            batches, ramp = network.prefetch(batches), Ramp(self.ramp, network, state)
        seen = objective if project_ else _as_descended(objective, view)
        with objective.seeded(view.rng):
            for batch in batches:
                state["step"] = t = state["step"] + 1
                if ramp and ramp.prepare(theta, t):
                    optimiser.reread()
                size = float(schedules.size(self.lr, t)) if callable(self.lr) else 1.0
                optimiser.step(seen, batch, size / t**self.decay)
                if project_:
                    project_(theta)
                    optimiser.reread()
                if kept := self.average:
                    n = t - state.get("lost", 0)
                    played.lerp_(theta, 1 / n if kept == 1 else (1 - kept) / (1 - kept**n))
        optimiser.finish()
        return played

    @property
    def _base_lr(self) -> float:
        """What a schedule and the decay multiply."""
        return 1.0 if callable(self.lr) else float(self.lr)

    def _make_optimizer(self, view: View[Trainable]) -> None:
        parts = _splitter(view)(_last(view))
        tensors = [torch.nn.Parameter(part.contiguous().clone()) for part in parts]
        optimizer = OPTIMIZERS.make(self.optimizer, list(tensors), lr=self._base_lr)
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise TypeError(f"optimizer must make an Optimizer, not a {type(optimizer).__name__}")
        if not {p for group in optimizer.param_groups for p in group["params"]} <= {*tensors}:
            raise ValueError(
                "optimizer must use the parameters that it is given: the game trains a copy of "
                "your module, and never the module itself"
            )
        scheduler = self.scheduler and SCHEDULERS.make(self.scheduler, optimizer)
        if self.scheduler and scheduler is None:
            raise TypeError("scheduler must return the scheduler that it makes")
        view.state.update(tensors=tensors, optimizer=optimizer, scheduler=scheduler)

    def _optimiser(self, theta: Tensor, view: View[Trainable]) -> Plain | Optimised:
        state = view.state
        if "optimizer" not in state:
            return Plain(theta, state, self._base_lr)
        parts = state["tensors"], state["optimizer"], state["scheduler"]
        usual = "round" if isinstance(state["scheduler"], ReduceLROnPlateau) else "step"
        return Optimised(theta, _splitter(view), *parts, self.scheduler_every or usual)

    def _batches(self, view: View[Trainable]) -> Iterator[Tensor | None]:
        game, state, size = view.game, view.state, self.batch_size
        streaming = cast(Streaming, game) if game.offers(view.role, Streaming) else None
        loaded = streaming.loader_batch if streaming else None
        size = size or loaded
        if size is None or (size >= (rows := game.shape[0]) and not loaded):
            yield from itertools.repeat(None, self.epochs or self.steps)
            return
        left = self.epochs or self.steps
        while left:
            if not len(state["queue"]):
                order = streaming.epoch(view.rng) if streaming else view.rng.permutation(rows)
                state["queue"] = torch.from_numpy(order).to(game.device, non_blocking=True)
            queue, start, end = state["queue"], 0, len(state["queue"])
            while left and start < end:
                # An epoch is cut evenly: a last batch of a few rows would take a full, wild step.
                stop = start + math.ceil((end - start) / math.ceil((end - start) / size))
                yield queue[start:stop]
                start, left = stop, left - (stop == end or not self.epochs)
            state["queue"] = queue[start:]


def _as_descended(objective: Objective, view: View[Trainable]) -> Objective:
    if view.ahead is not None:
        objective = LookingAhead(objective, view.ahead.vector.to(view.game.dtype) - _last(view))
    if "scaling" in view.state:
        return Standardised(objective, Scaling(*view.state["scaling"]))
    return objective


def _last(view: View[Trainable]) -> Tensor:
    if has_no_rows(view.game, view.role):
        return Coordinates(view).last()
    return view.last.vector.to(view.game.dtype)


def _splitter(view: View[Trainable]) -> Callable[[Tensor], list[Tensor]]:
    if view.game.offers(view.role, Layered):
        return partial(cast(Layered, view.game).parameters, view.role)
    return lambda theta: [theta]
