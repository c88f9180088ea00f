"""The rules of the neural game."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from attrs import evolve
from torch import Tensor, nn

from gamekit import ADVERSARY, DEFENDER, Game, Ledger, Mixture, Role, validate
from gamekit.kernel import LOSSES
from gamekit.measure.meters import WeightChange
from gamekit.storage.identity import module_definition
from games.arguments import alignment, inputs
from games.ascent import climb, pgd
from games.compute import devices
from games.compute.sketch import sketch
from games.neural.attacks.ascent import Networks, NeuralAscent, bounds_in
from games.neural.attacks.judge import QUICK_STEPS, Judge
from games.neural.attacks.perturbation import NeuralModel, OtherModel, Perturbation
from games.neural.network import rows as reader
from games.neural.network.architecture import Network, dtype_of
from games.neural.network.copies import alike
from games.neural.network.rows import Function, Rows, require_numbers, spread
from games.neural.network.state import differentiable, seeded
from games.neural.objective import NeuralObjective

#: The most rows on which a module is tried, to learn what it returns.
TRIAL_ROWS = 16


class NeuralGame(Game):
    """The adversary moves each row by δᵢ within a budget, and the defender sets a network's θ:

        U(δ, θ) = meanᵢ ℓ(f_θ(xᵢ + δᵢ), yᵢ) + λ/2 ‖weights of θ‖²

    Neither side has an exact best response, so the gap and robust accuracy are estimates.

    module: f, and the opening θ. It gives one logit or probability for two classes, or one for
        each class. It is copied, and never changed.
    X: (n, ...) inputs as the module takes them.
    y: labels. The logits stand for them in sort order, or labels number the logits from 0, or
        they are one-hot.
    eps: the budget, one number, or an array that broadcasts to an input, or numbers by name.
    lam: λ ≥ 0. It leaves out biases and other parameters with one axis.
    norm: "inf", 2 or 1.
    loss: "cross_entropy" or "hinge".
    bounds: (low, high) that no entry may leave.
    test: (X, y) on which to report accuracies. By default they are on the training rows.
    batch_size: the most rows that pass through the module at once.
    attack_steps: the PGD steps of the attack that `robust_objective` trains against.
    judge: the attack behind the robust accuracy. By default it is `Judge()`.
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
        judge: Judge | None = None,
        fit_steps: int = 10,
        device: str | torch.device = "auto",
    ) -> None:
        validate.non_negative("lam", lam)
        validate.one_of("loss", loss, "cross_entropy", "hinge")
        validate.count("batch_size", batch_size)
        validate.count("attack_steps", attack_steps)
        validate.count("fit_steps", fit_steps, 0)
        self.batch_size, self.attack_steps, self.fit_steps = batch_size, attack_steps, fit_steps
        if not isinstance(judge, Judge | None):
            raise TypeError(f"judge must be a Judge, such as Judge(steps=100), not {judge!r}")
        self.judge, self.lam, self.soft = judge or Judge(), lam, loss == "cross_entropy"
        self.device, self.dtype = devices.choose_device(device), dtype_of(module)

        names, data = alignment.names_of(X), reader.read_inputs(X, self.dtype, self.device, "X")
        self.shape = len(data), data[0].numel()
        self.budget = reader.read_budget(eps, norm, bounds, data, names)
        self._bounds = bounds_in(self.budget, self.dtype)
        reader.require_within(self.budget, data, inputs.roundoff(X), "X")
        held, labels = data, reader.read_labels(y, X, len(data), "y")
        held_labels = labels
        if test is not None:
            if not isinstance(test, tuple | list) or len(test) != 2:
                raise ValueError("test must be a pair (X, y)")
            table = alignment.columns(test[0], names, "the test X")
            held = reader.read_inputs(table, self.dtype, self.device, "the test X")
            if held.shape[1:] != data.shape[1:]:
                raise ValueError(
                    f"a test input has shape {tuple(held.shape[1:])}, not {tuple(data.shape[1:])}"
                )
            reader.require_within(self.budget, held, inputs.roundoff(table), "the test X")
            held_labels = reader.read_labels(test[1], table, len(held), "the test y")

        self._labels = inputs.distinct(labels), inputs.distinct(held_labels)
        sample = data[spread(len(data), min(TRIAL_ROWS, batch_size), self.device)]
        self._adopt(Network(module, sample, self._labels[0]))
        inputs.require_finite(self._opening.vector, "the module")
        self.logits = self.network.reading.width
        self.classes = reader.name_classes(*self._labels, self.logits)
        self.train = self.test = Rows.of(data, labels, self.classes, "y")
        if test is not None:
            self.test = Rows.of(held, held_labels, self.classes, "the test y")

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({type(self.network.template).__name__}, {self.shape[0]} × "
            f"{self.shape[1]}, eps={self.budget.eps.max():.4g}, device={self.device})"
        )

    def definition(self) -> dict[str, object]:
        layers = module_definition(self.network.template)
        return {
            **{f"module.{name}": part for name, part in layers.items()},
            "X": (self.train.x, self.train.shape),
            "y": self.train.target,
            "classes": self.classes,
            "test": None if self.test is self.train else (self.test.x, self.test.target),
            "eps": self.budget.eps,
            "norm": self.budget.norm.name,
            "bounds": self.budget.bounds,
            "lam": float(self.lam),
            "loss": "cross_entropy" if self.soft else "hinge",
            "attack_steps": self.attack_steps,
        }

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
        attacks, total = self._mixed(ADVERSARY, adversary), 0.0
        with seeded(np.random.default_rng(0), self.device):
            for model, share in self._mixed(DEFENDER, defender):
                game = self._playing(model)
                network, penalty = game.network.classifier(model.vector), game.penalty(model.vector)
                for attack, chance in attacks:
                    total += share * chance * float(self._mean_loss(network, attack) + penalty)
        return total

    def loss(self, role: Role, move: Any, opponent: Any) -> float:
        return -self.utility(move, opponent) if role is ADVERSARY else self.utility(opponent, move)

    def gap(self, adversary: Any, defender: Any) -> float:
        """An estimate from below: what PGD gains for one side, and L-BFGS for the other."""
        attack = climb(self.ascent(defender), np.random.default_rng(0), QUICK_STEPS)
        start = max(self._mixed(DEFENDER, defender), key=lambda pair: pair[1])[0]
        model = self._playing(start)._refit(adversary, start)
        sides = (ADVERSARY, adversary, attack, defender), (DEFENDER, defender, model, adversary)
        return sum(
            max(self.loss(role, own, other) - self.loss(role, better, other), 0.0)
            for role, own, better, other in sides
        )

    def metrics(self, adversary: Any, defender: Any) -> dict[str, float]:
        return self.evaluate(defender)

    def blend(self, role: Role, mean: Any, move: Any, share: float) -> Any:
        if role is ADVERSARY:
            return evolve(move, delta=mean.delta.lerp(move.delta, share))
        ours, theirs = self._network_of(mean), self._network_of(move)
        if ours is not theirs and not (ours.same_layers(theirs) and ours.learnt == theirs.learnt):
            raise ValueError("the defender's modules in one match must all have the same layers")
        return evolve(move, vector=mean.vector.lerp(move.vector, share))

    def signature(self, role: Role, move: Any) -> np.ndarray:
        if role is DEFENDER:
            return sketch(move.vector[: self._network_of(move).trainable])
        return sketch(torch.cat([move.delta.sum(0), move.delta.sum(1)]))

    def ledger(self, keeps_moves: bool, averaged: bool) -> Ledger:
        ledger = super().ledger(keeps_moves, averaged)
        ledger.meters.append(WeightChange(ledger.histories, self._distance))
        return ledger

    # What players use

    def objective(self, attack: Any) -> NeuralObjective:
        """The defender's loss against an attack or a mixture of attacks."""
        return NeuralObjective(self, self._mixed(ADVERSARY, attack))

    def robust_objective(self) -> NeuralObjective:
        """The defender's loss against a fresh attack on each batch (Madry et al.)."""
        return NeuralObjective(self, None)

    def ascent(self, defender: Any) -> NeuralAscent:
        """What a gradient attack on this model, or mixture of models, climbs."""
        return self.ascent_on(self._classifiers(self._mixed(DEFENDER, defender), True), self.train)

    def random_model(self, rng: np.random.Generator) -> NeuralModel:
        """The network with each trainable layer initialised afresh, in its own way."""
        return NeuralModel(self.network.reinitialised(self._opening.vector, rng))

    # What users ask

    def module(self, defender: Any) -> nn.Module:
        """A new torch module that holds the defender's move, in evaluation mode."""
        if isinstance(defender, Mixture):
            raise ValueError("a mixture of networks is not one network: take one of its `moves`")
        model = self.admit(DEFENDER, defender)
        return self._network_of(model).build(model.vector, trainable=True)

    def evaluate(self, defender: Any) -> dict[str, float]:
        """Clean accuracy, and the accuracy that survives the judge: at least the true robust one.

        The attacker of a mixture knows its networks and their chances, but not which is drawn.
        """
        right, survives = self._withstand(defender, self._plain_ascent)
        return {"accuracy": right, "estimated_robust_accuracy": survives}

    # What the objective uses, and a game with another loss overrides

    def losses(self, network: Function, rows: Rows, x: Tensor) -> Tensor:
        """(b,): each row's loss when it has been moved to x."""
        return LOSSES["logistic" if self.soft else "hinge"].value(
            rows.margins(network, x, self.soft)
        )

    def penalty(self, theta: Tensor) -> Tensor:
        return (self.decay * theta) @ theta / 2

    def penalty_gradient(self, theta: Tensor) -> Tensor:
        if type(self).penalty is NeuralGame.penalty:
            return self.decay * theta
        with differentiable():
            theta = theta.detach().clone().requires_grad_()
            return torch.autograd.grad(self.penalty(theta), theta)[0]

    def attack(self, network: Function, rows: Rows, rng: np.random.Generator) -> Perturbation:
        """The attack that training meets on some rows."""
        ascent = self.ascent_on([(network, 1.0)], rows)
        return ascent.move(pgd(ascent, rng, self.attack_steps))

    def ascent_on(self, networks: Networks, rows: Rows) -> NeuralAscent:
        """What an attack on these networks and rows climbs."""
        return self._plain_ascent(networks, rows, self.soft)

    # Internals

    def _adopt(self, network: Network) -> None:
        self.network, self.decay = network, self.lam * network.penalised()
        self._opening = NeuralModel(network.flatten(network.tensors(network.template)))

    def _network_of(self, model: NeuralModel) -> Network:
        return model.network if isinstance(model, OtherModel) else self.network

    def _playing(self, model: NeuralModel) -> Self:
        """This game, with the architecture of the model."""
        if self._network_of(model) is self.network:
            return self
        game = copy.copy(self)
        game._adopt(self._network_of(model))
        return game

    def _classifiers(self, models: list[tuple[NeuralModel, float]], quick: bool) -> Networks:
        return [(self._network_of(m).classifier(m.vector, quick), share) for m, share in models]

    def _plain_ascent(self, networks: Networks, rows: Rows, soft: bool = False) -> NeuralAscent:
        size = self.network.attack_batch(self.batch_size)
        return NeuralAscent(networks, rows, self.budget, soft, size)

    def _withstand(
        self, defender: Any, ascent: Callable[[Networks, Rows], NeuralAscent]
    ) -> tuple[float, float]:
        """The share of the test rows that are right, and that stay right under attack."""
        models = self._mixed(DEFENDER, defender)
        scored, attacked = (self._classifiers(models, quick) for quick in (False, True))
        return self.judge.accuracies(scored, ascent(attacked, self.test))

    def _mean_loss(self, network: Function, attack: Perturbation) -> Tensor:
        rows = self.train
        losses = [
            self.losses(network, rows[b], attack.displace(rows.x[b], b))
            for b in rows.batches(self.batch_size)
        ]
        return require_numbers(torch.cat(losses).mean())

    @differentiable()
    def _refit(self, adversary: Any, start: NeuralModel) -> NeuralModel:
        """The model of least loss that a short descent from `start` meets."""
        if not (self.fit_steps and self.network.learnt):
            return start
        objective = self.objective(adversary)
        objective.training = False
        theta, best, least = start.vector.clone(), start, math.inf

        def closure() -> float:
            nonlocal best, least
            value, gradient = objective.value_and_gradient(theta)
            theta.grad = gradient.nan_to_num_(0)
            if value < least:
                best, least = evolve(start, vector=theta.clone()), float(value)
            return float(value)

        torch.optim.LBFGS([theta], max_iter=self.fit_steps, line_search_fn="strong_wolfe").step(
            closure
        )
        return best

    def _mixed(self, role: Role, strategy: Any) -> list[tuple[Any, float]]:
        parts = strategy if isinstance(strategy, Mixture) else [(strategy, 1.0)]
        own = Perturbation if role is ADVERSARY else NeuralModel
        return [(m if isinstance(m, own) else self.admit(role, m), p) for m, p in parts if p]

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
            move = self._read_module(move)
        if isinstance(move, OtherModel):
            inputs.require_finite(move.vector, "θ")
            return move
        theta = move.vector if isinstance(move, NeuralModel) else inputs.numbers(move, "θ")
        if theta.shape != self._opening.vector.shape:
            raise ValueError(f"θ has {len(self._opening.vector)} numbers, not {tuple(theta.shape)}")
        inputs.require_finite(theta, "θ")
        return NeuralModel(theta.to(self.device, self.dtype, copy=True))

    def _read_module(self, module: nn.Module) -> NeuralModel:
        """θ alone if the game's architecture computes the same with it. Else the whole module."""
        own = self.network
        if alike(module, own.template):
            return NeuralModel(own.flatten(own.tensors(module)))
        other = Network(module, own.sample, self._labels[0])
        parts = [self.train] if self.test is self.train else [self.train, self.test]
        batches = [r.x[b].view(-1, *r.shape) for r in parts for b in r.batches(self.batch_size)]
        if own.computes(other, batches):
            return NeuralModel(own.flatten(own.tensors(other.template)))
        classes = reader.name_classes(*self._labels, other.reading.width)
        if any(ours != theirs for ours, theirs in zip(self.classes, classes, strict=False)):
            raise ValueError(f"this module's logits stand for {classes}, not for {self.classes}")
        if len(classes) <= int(self.test.target.max()):
            raise ValueError(f"this module has too few logits for the classes {self.classes}")
        return OtherModel(other.flatten(other.tensors(other.template)), other)

    def _distance(self, *models: NeuralModel) -> float:
        """Between the trainable parameters of two models."""
        first, second = (model.vector[: self._network_of(model).trainable] for model in models)
        return float((first - second).norm()) if len(first) == len(second) else math.nan
