"""Attacks from Foolbox, ART and torchattacks, or plain functions, as the adversary."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from attrs import field, frozen
from torch import Tensor, nn

from gamekit import Adversary, View
from gamekit.abilities import Rules
from gamekit.strategies import Move, Strategy
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.scores import Networks, two_or_more
from games.neural.network.state import differentiable

#: An attack adds its move to x in float32, so it may miss the ball by this share of x and of ε.
ROUNDING = 4 * torch.finfo(torch.float32).eps


class Neural(Rules, Protocol):
    def ascent(self, defender: Strategy) -> NeuralAscent: ...

    def classifiers(self, defender: Strategy) -> Networks: ...


@frozen
class ExternalAttack(Adversary):
    """Plays another library's attack in a neural game, under the match's seed.

    attack: one of these.
        A Foolbox attack, such as `LinfPGD(steps=20)`, or its class.
        An attack class of ART or torchattacks, or a `functools.partial` of one. It is built for
        each new model, with the game's ε and norm unless you give them.
        A function `attack(model, x, y)` that returns the attacked x. The model gives a logit for
        each class, and y holds the numbers of the right ones.
    """

    attack: Callable[..., object] = field()

    needs = (Neural,)

    @attack.validator
    def _check(self, _: object, attack: Any) -> None:
        if _library(attack) in ("art", "torchattacks") and not _is_class(attack):
            raise TypeError(
                "this attack is tied to one model, and the defender's model changes: give its "
                f"class, as in partial({type(attack).__name__}, ...), without the model"
            )
        if not callable(attack):
            raise TypeError(f"attack must be a library's attack or a function, not {attack!r}")

    def move(self, view: View[Neural]) -> Move:
        return self._delta(view.game.ascent(view.opponent), view.rng)

    def maximise(self, ascent: NeuralAscent, rng: np.random.Generator) -> Tensor:
        """(n, d): each row's v, for a trainer that attacks every batch.

        The attack may have its own ε, so under a ramp it is made in full and then shortened.
        """
        ascent = ascent.scaled(1 / ascent.scale)
        delta = self._delta(ascent, rng)
        try:
            ascent.budget.check(delta)
        except ValueError as cause:
            raise ValueError(f"ExternalAttack made an illegal move on a batch: {cause}") from None
        return ascent.budget.units(delta)

    @differentiable()
    def _delta(self, ascent: NeuralAscent, rng: np.random.Generator) -> Tensor:
        model, deltas = _Logits(ascent).eval(), []
        run = _ADAPTERS.get(_library(self.attack), _function)
        with ascent.seeded(rng):
            for rows in (ascent.rows[batch] for batch in ascent.batches()):
                x = rows.shaped(rows.x)
                moved = run(self.attack, ascent, model, x.clone(), rows.target.clone())
                if not isinstance(moved, Tensor | np.ndarray) or moved.shape != x.shape:
                    raise ValueError(f"the attack must return inputs of shape {tuple(x.shape)}")
                delta = (torch.as_tensor(moved).detach().to(x) - x).flatten(1)
                # Only rounding is mended. Anything more is left for the game to refuse.
                legal = ascent.budget.project(delta)
                rounded = (legal - delta).abs() <= ROUNDING * (rows.x.abs() + ascent.eps)
                deltas.append(legal.where(rounded, delta))
        return torch.cat(deltas)


class _Logits(nn.Module):
    """A logit for each class. A mixture's are the logarithms of its mean probabilities."""

    def __init__(self, ascent: NeuralAscent) -> None:
        super().__init__()
        self.networks, self.shape = ascent.networks, ascent.rows.shape
        # Libraries learn a model's device from its first parameter.
        self.marker = nn.Parameter(ascent.eps.new_zeros(()), requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.marker.dtype).reshape(-1, *self.shape)
        if len(self.networks) == 1:
            return two_or_more(self.networks[0][0](x))
        each = [two_or_more(f(x)).log_softmax(1) + math.log(share) for f, share in self.networks]
        return torch.stack(each).logsumexp(0)


def _unwrapped(attack: Any) -> Any:
    return attack.func if isinstance(attack, partial) else attack


def _is_class(attack: Any) -> bool:
    return isinstance(_unwrapped(attack), type)


def _library(attack: Any) -> str | None:
    """The library from whose classes the attack descends, found without importing any."""
    inner = _unwrapped(attack)
    kinds = (inner if isinstance(inner, type) else type(inner)).__mro__
    packages = (kind.__module__.partition(".")[0] for kind in kinds)
    return next((package for package in packages if package in _ADAPTERS), None)


def _build(attack: Any, model: object, **defaults: object) -> Any:
    """An attack of this class, with those defaults that it takes and that the user has not set."""
    taken = inspect.signature(attack).parameters.keys() - partial(attack).keywords.keys()
    return attack(model, **{name: value for name, value in defaults.items() if name in taken})


def _range(ascent: NeuralAscent) -> tuple[float, float]:
    """The libraries take one range for all features. The game applies each feature's own."""
    if ascent.bounds is None:
        return -math.inf, math.inf
    return float(ascent.bounds[0].min()), float(ascent.bounds[1].max())


def _function(attack: Any, ascent: NeuralAscent, model: nn.Module, x: Tensor, y: Tensor) -> object:
    return attack(model, x, y)


def _foolbox(attack: Any, ascent: NeuralAscent, model: nn.Module, x: Tensor, y: Tensor) -> object:
    from foolbox import PyTorchModel

    low, high = _range(ascent)
    # Foolbox refuses inputs that rounding has put outside the bounds, and the game allows them.
    wrapped, x = PyTorchModel(model, (low, high), x.device), x.clamp(low, high)
    built = attack() if _is_class(attack) else attack
    return built(wrapped, x, y, epsilons=float(ascent.eps.max()))[1]


def _art(attack: Any, ascent: NeuralAscent, model: nn.Module, x: Tensor, y: Tensor) -> object:
    from art.estimators.classification import PyTorchClassifier

    classes = model(x[:1]).shape[1]
    classifier = PyTorchClassifier(
        model,
        nn.CrossEntropyLoss(),
        x.shape[1:],
        classes,
        clip_values=ascent.bounds and _range(ascent),
        device_type="gpu" if x.is_cuda else "cpu",
    )
    eps, norm = float(ascent.eps.max()), ascent.budget.norm.order
    built = _build(attack, classifier, eps=eps, norm=norm, batch_size=len(x), verbose=False)
    return built.generate(x.numpy(force=True), nn.functional.one_hot(y, classes).numpy(force=True))


def _torchattacks(
    attack: Any, ascent: NeuralAscent, model: nn.Module, x: Tensor, y: Tensor
) -> object:
    eps, norm, classes = float(ascent.eps.max()), ascent.budget.norm.name, model(x[:1]).shape[1]
    if x.min() < 0 or x.max() > 1:
        raise ValueError("torchattacks needs inputs from 0 to 1: let the module normalise them")
    # Left without a seed, some attacks take one from the clock.
    seed = int(torch.randint(2**31, ()))
    built = _build(attack, model, eps=eps, norm=f"L{norm}", n_classes=classes, seed=seed)
    # Many of its attacks take every input for an image.
    return built(x if x.ndim == 4 else x.reshape(len(x), 1, 1, -1), y).reshape(x.shape)


_ADAPTERS: dict[str | None, Callable[[Any, NeuralAscent, nn.Module, Tensor, Tensor], object]] = {
    "foolbox": _foolbox,
    "art": _art,
    "torchattacks": _torchattacks,
}
