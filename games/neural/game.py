"""The rules of the neural game."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from attrs import define, evolve
from torch import Tensor, nn

from gamekit import ADVERSARY, DEFENDER, Game, Ledger, Mixture, Profile, Role, validate
from gamekit.kernel import LOSSES
from games import devices, inputs
from games.ascent import climb
from games.linear.budget import Budget
from games.neural import layers
from games.neural.ascent import Function, NeuralAscent, bounds_in
from games.neural.moves import NeuralModel, Perturbation
from games.neural.network import Network, count_logits, differentiable
from games.neural.objective import NeuralObjective
from games.neural.rows import Rows, name_classes, read_inputs
from games.sketch import sketch


class NeuralGame(Game):
    """The adversary moves each row by δᵢ within a budget, and the defender sets a network's θ:

        U(δ, θ) = meanᵢ ℓ(f_θ(xᵢ + δᵢ), yᵢ) + λ/2 ‖weights of θ‖²

    Neither side has an exact best response, so the gap and robust accuracy are estimates.

    module: f, and the opening θ. It gives one logit for two classes, or one for each class.
        It is copied, and never changed.
    X: (n, ...) inputs as the module takes them.
    y: labels. The logits stand for them in sort order, or labels number the logits from 0.
    eps: the budget, one number or one per entry of a flattened input.
    lam: λ ≥ 0. It leaves out biases and other parameters with one axis.
    norm: "inf", 2 or 1.
    loss: "cross_entropy" or "hinge".
    bounds: (low, high) that no entry may leave.
    test: (X, y) on which to report accuracies. By default they are on the training rows.
    batch_size: the most rows that pass through the module at once.
    attack_steps: the PGD steps behind the estimates and `robust_objective`.
    fit_steps: the L-BFGS steps with which the gap looks for a better θ.
    device: "auto", "cpu" or "cuda".
    """

    certified = False

    @differentiable()
    def __init__(
        self,
        module: nn.Module,
        X: Any,
        y: Any,
        eps: Any,
        lam: float = 0.0,
        *,
        norm: str | float = "inf",
        loss: str = "cross_entropy",
        bounds: tuple[Any, Any] | None = None,
        test: tuple[Any, Any] | None = None,
        batch_size: int = 512,
        attack_steps: int = 10,
        fit_steps: int = 10,
        device: str | torch.device = "auto",
    ) -> None:
        validate.non_negative("lam", lam)
        validate.one_of("loss", loss, "cross_entropy", "hinge")
        validate.count("batch_size", batch_size)
        validate.count("attack_steps", attack_steps)
        validate.count("fit_steps", fit_steps, 0)
        self.batch_size, self.attack_steps, self.fit_steps = batch_size, attack_steps, fit_steps
        self.soft = loss == "cross_entropy"
        self.device = devices.choose_device(device)
        self.network = network = Network(module, self.device)
        self.dtype = network.dtype
        self._opening = NeuralModel(network.flatten(network.tensors(network.template)))
        inputs.require_finite(self._opening.vector, "the module")
        self.decay = lam * network.penalised()

        data = read_inputs(X, network, "X")
        self.shape = n, d = len(data), data[0].numel()
        box = Budget.of(0, "inf", bounds, d, self.device).bounds
        self.budget = evolve(Budget.of(eps, norm, None, d, self.device), bounds=box)
        self._bounds = bounds_in(self.budget, self.dtype)
        self.logits = count_logits(network.template, data, "the module")
        self.classes = name_classes(inputs.labels(y, n), self.logits)
        self.train = self.test = Rows.of(data, y, self.classes, self._bounds, "")
        if test is not None:
            if not isinstance(test, tuple | list) or len(test) != 2:
                raise ValueError("test must be a pair (X, y)")
            held = read_inputs(test[0], network, "the test X")
            if held.shape[1:] != data.shape[1:]:
                raise ValueError(
                    f"a test input has shape {tuple(held.shape[1:])}, not {tuple(data.shape[1:])}"
                )
            self.test = Rows.of(held, test[1], self.classes, self._bounds, "the test ")

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({type(self.network.template).__name__}, {self.shape[0]} × "
            f"{self.shape[1]}, eps={self.budget.eps.max():.4g}, device={self.device})"
        )

    # The rules

    def opening(self, role: Role) -> Any:
        if role is DEFENDER:
            return self._opening
        return Perturbation(self.train.x.new_zeros(()).expand(self.shape), self._bounds)

    def admit(self, role: Role, move: Any) -> Any:
        """A bare array is taken as δ, in X's shape, or as θ. The defender may play a module."""
        return self._admit_attack(move) if role is ADVERSARY else self._admit_model(move)

    @torch.no_grad()
    def utility(self, adversary: Any, defender: Any) -> float:
        """U of two moves, or its mean over mixtures."""
        attacks = self._mixed(ADVERSARY, adversary)
        return float(
            sum(
                share
                * chance
                * (self._row_losses(model, attack).mean() + self.penalty(model.vector))
                for model, share in self._mixed(DEFENDER, defender)
                for attack, chance in attacks
            )
        )

    def gap(self, adversary: Any, defender: Any) -> float:
        """An estimate from below: what PGD gains for one side, and L-BFGS for the other."""
        faced = self.utility(adversary, defender)
        attack = climb(self.ascent(defender), np.random.default_rng(0), self.attack_steps)
        start = max(self._mixed(DEFENDER, defender), key=lambda pair: pair[1])[0]
        return max(self.utility(attack, defender), faced) - min(
            self._refit(adversary, start), faced
        )

    def metrics(self, adversary: Any, defender: Any) -> dict[str, float]:
        rows = [(self.evaluate(model), share) for model, share in self._mixed(DEFENDER, defender)]
        return {name: sum(row[name] * share for row, share in rows) for name in rows[0][0]}

    def blend(self, role: Role, mean: Any, move: Any, share: float) -> Any:
        if role is ADVERSARY:
            return evolve(move, delta=mean.delta.lerp(move.delta, share))
        return NeuralModel(mean.vector.lerp(move.vector, share))

    def signature(self, role: Role, move: Any) -> np.ndarray:
        if role is DEFENDER:
            return sketch(move.vector[: self.network.trainable])
        return sketch(torch.cat([move.delta.sum(0), move.delta.sum(1)]))

    def ledger(self, keep_moves: bool) -> NeuralLedger:
        return NeuralLedger(self, keep_moves)

    # What players use

    def objective(self, attack: Any) -> NeuralObjective:
        """The defender's loss against an attack or a mixture of attacks."""
        return NeuralObjective(self, self._mixed(ADVERSARY, attack))

    def robust_objective(self) -> NeuralObjective:
        """The defender's loss against a fresh attack on each batch (Madry et al.)."""
        return NeuralObjective(self, None)

    def ascent(self, defender: Any) -> NeuralAscent:
        """What a gradient attack on this model, or mixture of models, climbs."""
        models = self._mixed(DEFENDER, defender)
        networks = [(self._frozen(model), share) for model, share in models]
        return self._ascent(list(networks), self.train)

    def random_model(self, rng: np.random.Generator) -> NeuralModel:
        """The network with each trainable layer initialised afresh, in its own way."""
        return NeuralModel(self.network.reinitialised(self._opening.vector, rng))

    # What users ask

    def module(self, defender: Any) -> nn.Module:
        """A new torch module that holds the defender's move, in evaluation mode."""
        return self.network.build(self._admit_model(defender).vector, trainable=True)

    def evaluate(self, defender: Any) -> dict[str, float]:
        """Clean accuracy, and the accuracy that survives PGD: at least the true robust accuracy."""
        network = self._frozen(self._admit_model(defender))
        ascent = NeuralAscent([(network, 1.0)], self.test, self.budget, False, self._attack_batch)
        right, survives = self._withstand(network, ascent)
        return {"accuracy": right, "estimated_robust_accuracy": survives}

    # What the objective uses, and a game with another loss overrides

    def losses(self, network: Function, rows: Rows, x: Tensor) -> Tensor:
        """(b,): each row's loss when it has been moved to x."""
        return LOSSES["logistic" if self.soft else "hinge"].value(
            rows.margins(network, x, self.soft)
        )

    def penalty(self, theta: Tensor) -> Tensor:
        return (self.decay * theta) @ theta / 2

    def attack(self, network: Function, rows: Rows, rng: np.random.Generator) -> Perturbation:
        """The game's own attack on some rows."""
        return climb(self._ascent([(network, 1.0)], rows), rng, self.attack_steps)

    def _ascent(self, networks: list[tuple[Function, float]], rows: Rows) -> NeuralAscent:
        return NeuralAscent(networks, rows, self.budget, self.soft, self._attack_batch)

    # Internals

    @cached_property
    @differentiable()
    def _hastened(self) -> bool:
        probe = self.train.x[:2].view(-1, *self.train.shape)
        return layers.can_hasten(self.network.template, probe)

    @property
    def _attack_batch(self) -> int:
        small = self._hastened and layers.convolves(self.network.template)
        return min(self.batch_size, layers.BATCH) if small else self.batch_size

    @differentiable()
    def _frozen(self, model: NeuralModel) -> nn.Module:
        """The model as a module that is only run and attacked."""
        network = self.network.build(model.vector)
        return layers.hasten(network) if self._hastened else network

    @torch.no_grad()
    def _withstand(self, network: Function, ascent: NeuralAscent) -> tuple[float, float]:
        """The share of the ascent's rows that are right, and that stay right under attack."""
        # The seed is fixed, so that measuring neither varies nor disturbs a match.
        rows, attack = ascent.data, climb(ascent, np.random.default_rng(0), self.attack_steps)
        before, after = (
            torch.cat([rows[b].margins(network, x[b]) for b in ascent.batches()]) > 0
            for x in (rows.x, attack.displace(rows.x))
        )
        return float(before.double().mean()), float((before & after).double().mean())

    def _row_losses(self, model: NeuralModel, attack: Perturbation) -> Tensor:
        network, rows = self._frozen(model), self.train
        return torch.cat(
            [
                self.losses(network, rows[b], attack.displace(rows.x[b], b))
                for b in rows.batches(self.batch_size)
            ]
        )

    @differentiable()
    def _refit(self, adversary: Any, start: NeuralModel) -> float:
        """The least loss met on a short descent from `start`."""
        if not (self.fit_steps and self.network.learnt):
            return math.inf
        objective = NeuralObjective(self, self._mixed(ADVERSARY, adversary), training=False)
        theta, met = start.vector.clone(), []

        def closure() -> float:
            value, theta.grad = objective.value_and_gradient(theta)
            met.append(float(value))
            return met[-1]

        torch.optim.LBFGS([theta], max_iter=self.fit_steps, line_search_fn="strong_wolfe").step(
            closure
        )
        return min(met)

    def _mixed(self, role: Role, strategy: Any) -> list[tuple[Any, float]]:
        parts = strategy if isinstance(strategy, Mixture) else [(strategy, 1.0)]
        own = Perturbation if role is ADVERSARY else NeuralModel
        return [(m if isinstance(m, own) else self.admit(role, m), share) for m, share in parts]

    def _admit_attack(self, move: Any) -> Perturbation:
        own = isinstance(move, Perturbation)
        delta = move.delta if own else inputs.numbers(move, "the perturbation")
        if delta.shape not in (self.shape, (self.shape[0], *self.train.shape)):
            raise ValueError(f"a perturbation has the shape of X, not {tuple(delta.shape)}")
        delta = delta.to(self.device, self.dtype, copy=not own).reshape(self.shape)
        self.budget.check(delta)
        return Perturbation(delta, self._bounds)

    def _admit_model(self, move: Any) -> NeuralModel:
        if isinstance(move, Mixture):
            raise ValueError("a mixture of networks is not one network: take one of its `moves`")
        if isinstance(move, nn.Module):
            move = self.network.flatten(self.network.tensors(move))
        theta = move.vector if isinstance(move, NeuralModel) else inputs.numbers(move, "θ")
        if theta.shape != self._opening.vector.shape:
            raise ValueError(f"θ has {len(self._opening.vector)} numbers, not {tuple(theta.shape)}")
        inputs.require_finite(theta, "θ")
        return NeuralModel(theta.to(self.device, self.dtype, copy=True))


@define(eq=False)
class NeuralLedger(Ledger[NeuralGame]):
    """Adds how far the trainable parameters moved in the round."""

    def measure(self, outcome: Profile) -> dict[str, float]:
        models = self.histories[DEFENDER]
        change = (models.last.vector - models.previous.vector)[: self.game.network.trainable]
        return super().measure(outcome) | {"weight_change": float(change.norm())}
