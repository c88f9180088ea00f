"""The rules of the neural game."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from attrs import evolve
from torch import Tensor, nn
from torch.autograd.functional import vjp

from gamekit import ADVERSARY, DEFENDER, Game, Ledger, Mixture, Role
from gamekit.abilities import overrides
from gamekit.base import validate
from gamekit.measure.meters import WeightChange
from gamekit.storage.identity import fingerprint, module_definition
from gamekit.strategies import Move, Strategy
from games.arguments import alignment, inputs
from games.ascent import Attacker
from games.compute import devices
from games.compute.sketch import sketch
from games.neural import arguments
from games.neural.attacks import scores
from games.neural.attacks.adaptive import maximise
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.judge import QUICK_STEPS, Judge
from games.neural.attacks.perturbation import Perturbation
from games.neural.attacks.scores import Networks
from games.neural.attacks.search import search_masked
from games.neural.data.given import read_data, read_test
from games.neural.data.stream import Deferred, Stream, Unmoved, is_stream
from games.neural.network.architecture import Network, NeuralModel, OtherModel, casts, dtype_of
from games.neural.network.copies import alike
from games.neural.network.outputs import Classifier
from games.neural.network.rows import Rows, require_numbers, spread
from games.neural.network.state import differentiable, seeded
from games.neural.objective import FixedAttacks, FreshAttacks, NeuralObjective, Penalty
from games.neural.risk import Loss, Risk, read_risk
from games.neural.spaces import Perturbations, Weights
from games.neural.surrogates import Surrogate

#: The most rows on which a module is tried, to learn what it returns.
TRIAL_ROWS = 16


class NeuralGame(Game):
    """The adversary moves each row by δᵢ within a budget, and the defender sets a network's θ:

        U(δ, θ) = meanᵢ ℓ(f_θ(xᵢ + δᵢ), yᵢ) + λ/2 ‖weights of θ‖²

    Neither side has an exact best response, so the gap and robust accuracy are estimates.

    module: f, and the opening θ. It gives one logit or probability for two classes, or one for
        each class. It is copied, and never changed.
    X: (n, ...) inputs as the module takes them. Or, with no y, a torch Dataset or DataLoader of
        pairs (input, label), which is read batch by batch.
    y: labels. The logits stand for them in sort order, or labels number the logits from 0, or
        they are one-hot.
    eps: the budget, one number, or an array that broadcasts to an input, or numbers by name.
    lam: λ ≥ 0. It leaves out biases and other parameters with one axis.
    norm: "inf", 2 or 1.
    loss: "cross_entropy", "hinge", or a function of the logits and the class numbers.
    bounds: (low, high) that no entry may leave.
    test: (X, y) or a data set, on which to report accuracies. By default, the training rows.
    sample_weight: a non-negative weight for each row's loss.
    batch_size: the most rows that pass through the module at once.
    attack_steps: the steps of the PGD that OAT trains against.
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
        y: Any = None,
        eps: Any = None,
        lam: float = 0.0,
        *,
        norm: str | float = "inf",
        loss: str | Loss = "cross_entropy",
        bounds: tuple[Any, Any] | None = None,
        test: Any = None,
        sample_weight: Any = None,
        batch_size: int = 512,
        attack_steps: int = 10,
        judge: Judge | None = None,
        fit_steps: int = 10,
        device: str | torch.device = "auto",
    ) -> None:
        validate.non_negative("lam", lam)
        validate.count("batch_size", batch_size)
        validate.count("attack_steps", attack_steps)
        validate.count("fit_steps", fit_steps, 0)
        self.batch_size, self.attack_steps, self.fit_steps = batch_size, attack_steps, fit_steps
        if not isinstance(judge, Judge | None):
            raise TypeError(f"judge must be a Judge, such as Judge(steps=100), not {judge!r}")
        self.judge, self.lam = judge or Judge(), lam
        self.device, self.dtype = devices.choose_device(device), dtype_of(module)
        if is_stream(X) and eps is None:
            y, eps = None, y
        if eps is None:
            raise TypeError("a NeuralGame needs eps, the adversary's budget")

        names, train = alignment.names_of(X), read_data(X, y)
        data, most = train.inputs, min(TRIAL_ROWS, batch_size)
        self.budget = arguments.read_budget(eps, norm, bounds, data.shape[1:], self.device, names)
        narrows = data.dtype == torch.float64 != self.dtype
        if narrows and arguments.need_float64(data, self.budget.eps):
            sample = data[spread(len(data), most, data.device)].to(self.device)
            self.dtype = data.dtype if casts(module, sample) else self.dtype
        self._eps, ends = self.budget.eps_in(self.dtype), self.budget.bounds
        self._bounds = ends and (ends[0].to(self.dtype), ends[1].to(self.dtype))
        prepare = partial(arguments.copy_inputs, self.budget, data.shape[1:], self.dtype)
        train = train.checked(prepare)
        held = train if test is None else read_test(test, names).checked(prepare)
        self.shape = len(train.labels), data[0].numel()

        self._labels = inputs.distinct(train.labels), inputs.distinct(held.labels)
        sample = train.inputs[spread(len(data), most, self.device)]
        self.network = Network(module, sample, self._labels[0])
        self._opening, self._held_out = NeuralModel(self.network.theta), test is not None
        inputs.require_finite(self._opening.vector, "the module")
        self.logits = self.network.reading.width
        self.classes = arguments.name_classes(*self._labels, self.logits)
        self.train = train.rows(self.classes)
        self.test = self.train if test is None else held.rows(self.classes)
        #: A game with another risk puts its own here.
        self.criterion, self._loss = read_risk(loss, sample, self.logits), loss
        self._sample_weight = self._weights = None
        if sample_weight is not None:
            self._require_order("sample_weight")
            self._sample_weight = given = arguments.read_weights(sample_weight, X, self.shape[0])
            shares = given / given.max()  # Their sum could overflow.
            self._weights = (shares / shares.mean()).to(sample)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({type(self.network.template).__name__}, {self.shape[0]} × "
            f"{self.shape[1]}, eps={self.budget.eps.max():.4g}, device={self.device})"
        )

    def definition(self) -> dict[str, object]:
        layers = module_definition(self.network.template)
        return {
            **{f"module.{name}": part for name, part in layers.items()},
            "X": (_inputs(self.train), self.train.shape),
            "y": self.train.target,
            "classes": self.classes,
            "test": (_inputs(self.test), self.test.target) if self._held_out else None,
            "eps": self.budget.eps,
            "norm": self.budget.norm.name,
            "bounds": self.budget.bounds,
            "lam": float(self.lam),
            "loss": self._loss,
            "sample_weight": self._sample_weight,
            "attack_steps": self.attack_steps,
        }

    def probes(self, defender: NeuralModel) -> dict[str, np.ndarray]:
        """A few logits in training mode, by which a saved run notices a change to dropout."""
        rows = self.train[spread(len(self.train), TRIAL_ROWS, self.device)]
        x, network = rows.shaped(rows.x), self._network_of(defender)
        with seeded(0, self.device), torch.no_grad():
            # Another device or version of torch may draw other numbers from the same seed.
            ones = x.new_ones(64)
            draws = torch.cat([torch.dropout(ones, 0.5, True), torch.randn_like(ones)]) > 0
            f = Classifier(network.switch(network.build(defender.vector), True), network.reading)
            try:
                logits = f(x.clone())
            except Exception:  # A module that is only attacked need not work in training mode.
                return {}
        name = f"module in training mode (random stream {fingerprint(draws)[:8]})"
        return {name: logits.numpy(force=True)}

    # The rules

    def opening(self, role: Role) -> Move:
        if role is DEFENDER:
            return self._opening
        if isinstance(self.train, Stream):
            return Unmoved(self._eps.new_zeros(1, self.shape[1]), self._bounds)
        return Perturbation(self._eps.new_zeros(()).expand(self.shape), self._bounds)

    def admit(self, role: Role, move: Move) -> Move:
        """A bare array is taken as δ, in X's shape, or as θ. The defender may play a module."""
        return self._admit_attack(move) if role is ADVERSARY else self._admit_model(move)

    @torch.no_grad()
    def utility(self, adversary: Strategy, defender: Strategy) -> float:
        """U of two moves, or its mean over mixtures."""
        attacks, networks = self._mixed(ADVERSARY, adversary), self.classifiers(defender)
        total = self._eps.new_zeros((), dtype=torch.float64)
        with seeded(0, self.device):
            for place, rows in self.train.read(self.batch_size):
                weights = 1 if self._weights is None else self._weights[place]
                for attack, chance in attacks:
                    x = attack.points(rows, place)
                    for f, share in networks:
                        losses = self.criterion.losses(f, rows, x) * weights
                        total += losses.double().sum() * (share * chance / self.shape[0])
        for model, share in self._mixed(DEFENDER, defender):
            total += share * self._penalty(self._network_of(model))(model.vector)[0].double()
        return float(require_numbers(total))

    def penalty(self, theta: Tensor) -> Tensor:
        """The term of U that depends on θ alone. A subclass may have its own."""
        return self.network.weight_decay(self.lam, theta)[0]

    def loss(self, role: Role, move: Strategy, opponent: Strategy) -> float:
        return -self.utility(move, opponent) if role is ADVERSARY else self.utility(opponent, move)

    def gains(self, adversary: Strategy, defender: Strategy) -> tuple[float, float]:
        """Estimates from below: what each side gains by a short attack, or by L-BFGS."""
        likeliest = max(self._mixed(DEFENDER, defender), key=lambda pair: pair[1])[0]
        attack, model = self._best_attack(defender), self._refit(likeliest, adversary)
        sides = (ADVERSARY, adversary, attack, defender), (DEFENDER, defender, model, adversary)
        first, second = (
            max(self.loss(role, own, other) - self.loss(role, better, other), 0.0)
            for role, own, better, other in sides
        )
        return first, second

    def metrics(self, adversary: Strategy, defender: Strategy) -> dict[str, float]:
        return self.evaluate(defender)

    def blend(self, role: Role, mean: Move, move: Move, share: float) -> Move:
        if role is ADVERSARY:
            like = mean if isinstance(move, Unmoved) else move
            return evolve(like, delta=mean.delta.lerp(move.delta, share))
        ours, theirs = self._network_of(mean), self._network_of(move)
        if (ours.layout, ours.learnt) != (theirs.layout, theirs.learnt):
            raise ValueError("the defender's modules in one match must all have the same layers")
        return evolve(move, vector=mean.vector.lerp(move.vector, share))

    def signature(self, role: Role, move: Move) -> np.ndarray:
        if role is DEFENDER:
            return sketch(self._parameters(move))
        return sketch(torch.cat([move.delta.sum(0), move.delta.sum(1).expand(self.shape[0])]))

    def ledger(self, keeps_moves: bool, averaged: bool) -> Ledger:
        ledger = super().ledger(keeps_moves, averaged)
        ledger.meters.append(WeightChange(ledger.histories, self._distance))
        return ledger

    # What players use

    def objective(self, attack: Strategy) -> NeuralObjective:
        """The defender's loss against an attack or a mixture of attacks."""
        return self._objective(FixedAttacks(self._mixed(ADVERSARY, attack)), Surrogate())

    def robust_objective(
        self, attacker: Attacker | None = None, surrogate: Surrogate | None = None
    ) -> NeuralObjective:
        """The defender's loss against a fresh attack on each batch (Madry et al.).

        attacker: such as `PGD().maximise`. By default it is the judge's short ascent.
        surrogate: a loss to train on in place of the game's, such as that of TRADES.
        """
        ascent, steps = partial(self._ascent, self.criterion), self.attack_steps
        attacker, surrogate = attacker or partial(maximise, steps=steps), surrogate or Surrogate()
        attacks = FreshAttacks(self.network, ascent, surrogate, attacker, steps)
        return self._objective(attacks, surrogate)

    def ascent(self, defender: Strategy) -> NeuralAscent:
        """The problem of attacking this model, or mixture of models. It holds all the rows."""
        networks = self.classifiers(defender, quick=True)
        return self._ascent(self.criterion, networks, self.train[:])

    @property
    def loader_batch(self) -> int | None:
        return self.train.source.batch_size if isinstance(self.train, Stream) else None

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        """The numbers of the rows in the order of one pass: the loader's, or else shuffled."""
        if isinstance(self.train, Stream):
            return self.train.source.epoch(rng)
        return rng.permutation(self.shape[0])

    def space(self, role: Role) -> Perturbations | Weights:
        return self._perturbations if role is ADVERSARY else Weights()

    def gradient(self, role: Role, move: Move, opponent: Strategy) -> Tensor:
        """The gradient of `loss` in δ or in θ. Like U, it runs the module in evaluation mode."""
        move = self.admit(role, move)
        with seeded(0, self.device):
            if role is DEFENDER:
                return self.objective(opponent).value_and_gradient(move.vector, training=False)[1]
            networks = self.classifiers(opponent)

            def losses(rows: Rows, x: Tensor) -> Tensor:
                each = [share * self.criterion.losses(f, rows, x) for f, share in networks]
                return torch.stack(each).sum(0)

            weights = 1 if self._weights is None else self._weights[:, None]
            return self._perturbations.gradient(losses, move) * (-weights / self.shape[0])

    def parameters(self, role: Role, theta: Tensor) -> list[Tensor]:
        """Views of θ in the shapes of the module's trainable parameters."""
        return self.network.split(theta)[: self.network.learnt]

    def classifiers(self, defender: Strategy, quick: bool = False) -> Networks:
        """Each network of a strategy, with its chance. A `quick` one only guides attacks."""
        models = self._mixed(DEFENDER, defender)
        return [(self._network_of(m).classifier(m.vector, quick), share) for m, share in models]

    def test_ascents(self, defender: Strategy) -> Iterator[NeuralAscent]:
        """The problem of attacking each part of the test rows, in order."""
        guides = self.classifiers(defender, quick=True)
        return (self._ascent(Risk(soft=False), guides, rows) for rows in self.test.parts())

    #: What makes the game `Searchable`.
    search = staticmethod(search_masked)

    def random_model(self, rng: np.random.Generator) -> NeuralModel:
        """The network with each trainable layer initialised afresh, in its own way."""
        return NeuralModel(self.network.reinitialised(rng))

    # What users ask

    def module(self, defender: Move) -> nn.Module:
        """A new torch module that holds the defender's move, in evaluation mode."""
        model = self.admit(DEFENDER, defender)
        return self._network_of(model).build(model.vector, trainable=True)

    def evaluate(self, defender: Strategy) -> dict[str, float]:
        """Clean accuracy, and the accuracy that survives the judge: at least the true robust one.

        The attacker of a mixture knows its networks and their chances, but not which is drawn.
        """
        right, survives = self.accuracies(defender, Risk(soft=False))
        return {"accuracy": right, "estimated_robust_accuracy": survives}

    def accuracies(self, defender: Strategy, risk: Risk) -> tuple[float, float]:
        """The share of the test rows that are right, and that stay so under this risk's attack."""
        networks, guides = (self.classifiers(defender, quick) for quick in (False, True))
        right = survives = 0.0
        for rows in self.test.parts():
            found = self.judge.accuracies(self._ascent(risk, guides, rows), networks, guides)
            share = len(rows) / len(self.test)
            right, survives = right + share * found[0], survives + share * found[1]
        return right, survives

    # Internals

    def _offers(self, role: Role, name: str) -> bool:
        # A learner's move holds a number for each entry of the data, which a stream must not.
        streamed = role is ADVERSARY and isinstance(self.train, Stream)
        return super()._offers(role, name) and not (streamed and name in ("space", "gradient"))

    @property
    def _perturbations(self) -> Perturbations:
        return Perturbations(partial(self.ascent, self._opening))

    def _require_order(self, feature: str) -> None:
        if isinstance(self.train, Stream) and self.train.source.shuffles:
            raise ValueError(
                f"an IterableDataset that shuffles has no fixed rows, so it takes no {feature}"
            )

    def _network_of(self, model: NeuralModel) -> Network:
        return model.network if isinstance(model, OtherModel) else self.network

    def _parameters(self, model: NeuralModel) -> Tensor:
        return model.vector[: self._network_of(model).trainable]

    def _distance(self, *models: NeuralModel) -> float:
        first, second = map(self._parameters, models)
        return float((first - second).norm()) if len(first) == len(second) else math.nan

    def _ascent(self, risk: Risk, networks: Networks, rows: Rows) -> NeuralAscent:
        score = partial(scores.loss, networks, risk.soft)
        size = self.network.attack_batch(self.batch_size)
        plain = NeuralAscent(
            score, rows, self.budget, self._eps, self._bounds, size, networks=networks
        )
        return risk.ascent(plain, networks)

    def _objective(
        self, attacks: FixedAttacks | FreshAttacks, surrogate: Surrogate
    ) -> NeuralObjective:
        losses, penalty = partial(surrogate.losses, self.criterion), self._penalty(self.network)
        parts = self.train, self._weights, losses, penalty, attacks, self.batch_size
        return NeuralObjective(self.network, *parts)

    def _best_attack(self, defender: Strategy) -> Perturbation:
        """A short attack. On a stream it is made as it is used, and never held."""
        rng = np.random.default_rng(0)

        def attack(ascent: NeuralAscent) -> Perturbation:
            with ascent.seeded(rng):
                v = maximise(ascent, rng, QUICK_STEPS)
                return ascent.move(self.search(ascent, v, rng, QUICK_STEPS))

        if isinstance(self.train, Rows):
            return attack(self.ascent(defender))
        guides = self.classifiers(defender, quick=True)

        def points(rows: Rows) -> Tensor:
            return attack(self._ascent(self.criterion, guides, rows)).displace(rows.x)

        return Deferred(self.opening(ADVERSARY).delta, attack=differentiable()(points))

    def _refit(self, model: NeuralModel, attack: Strategy) -> NeuralModel:
        if not (self.fit_steps and self._network_of(model).learnt):
            return model
        objective = self.objective(attack)
        if isinstance(model, OtherModel):
            objective = evolve(
                objective, network=model.network, penalty=self._penalty(model.network)
            )
        return evolve(model, vector=objective.minimise(model.vector, self.fit_steps))

    def _penalty(self, network: Network) -> Penalty:
        if overrides(self, NeuralGame, "penalty"):
            return differentiable()(lambda theta: vjp(self.penalty, theta.clone()))
        return partial(network.weight_decay, self.lam)

    def _mixed(self, role: Role, strategy: Strategy) -> list[tuple[Move, float]]:
        parts = strategy if isinstance(strategy, Mixture) else [(strategy, 1.0)]
        own = Perturbation if role is ADVERSARY else NeuralModel
        return [(m if isinstance(m, own) else self.admit(role, m), p) for m, p in parts if p]

    def _admit_attack(self, move: Move) -> Perturbation:
        if isinstance(move, Unmoved):
            return self.opening(ADVERSARY)
        own = isinstance(move, Perturbation)
        self._require_order("adversary but NoAttack")
        delta = move.delta if own else inputs.numbers(move, "the perturbation")
        if delta.shape not in (self.shape, (self.shape[0], *self.train.shape)):
            raise ValueError(f"a perturbation has the shape of X, not {tuple(delta.shape)}")
        delta = delta.to(self.device, self.dtype, copy=not own).reshape(self.shape)
        self.budget.check(delta if delta.stride(0) else delta[:1])  # The opening repeats one row.
        self.criterion.check(attack := Perturbation(delta, self._bounds), self.train)
        return attack

    def _admit_model(self, move: Move) -> NeuralModel:
        if isinstance(move, Mixture):
            raise ValueError("a mixture of networks is not one network: take one of its `moves`")
        if isinstance(move, nn.Module):
            move = self._read_module(move)
        theta = move.vector if isinstance(move, NeuralModel) else inputs.numbers(move, "θ")
        inputs.require_finite(theta, "θ")
        if isinstance(move, OtherModel):
            return move
        if theta.shape != self.network.theta.shape:
            raise ValueError(f"θ has {len(self.network.theta)} numbers, not {tuple(theta.shape)}")
        return NeuralModel(theta.to(self.device, self.dtype, copy=True))

    def _read_module(self, module: nn.Module) -> NeuralModel:
        """θ alone if the game's architecture computes the same with it. Else the whole module."""
        own = self.network
        if alike(module, own.template):
            return NeuralModel(own.read(module))
        other = Network(module, own.sample, self._labels[0])
        data = [self.train, self.test] if self._held_out else [self.train]
        parts = [next(rows.parts()) for rows in data]
        batches = [r.shaped(r.x[b]) for r in parts for b in r.batches(self.batch_size)]
        if own.computes(other, batches):
            return NeuralModel(own.read(other.template))
        classes = arguments.name_classes(*self._labels, other.reading.width)
        if any(ours != theirs for ours, theirs in zip(self.classes, classes, strict=False)):
            raise ValueError(f"this module's logits stand for {classes}, not for {self.classes}")
        if len(classes) <= int(self.test.target.max()):
            raise ValueError(f"this module has too few logits for the classes {self.classes}")
        return OtherModel(other.theta, other)


def _inputs(rows: Rows | Stream) -> Tensor | str | None:
    return rows.x if isinstance(rows, Rows) else rows.digest
