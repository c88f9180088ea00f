"""The check that a move is legal, and its conversion to the game's own form."""

from __future__ import annotations

import hashlib
import math
from functools import cached_property
from typing import Any, TypeVar

import torch
from attrs import frozen
from torch import Tensor

from gamekit import Mixture
from gamekit.strategies import Move, Strategy
from games.arguments import alignment, inputs
from games.budget import SLACK, Region
from games.linear.moves import LinearModel, Shift

M = TypeVar("M", Shift, LinearModel)


@frozen(eq=False, slots=False)
class Admission:
    """All that decides whether a move is legal.

    A move that has passed carries `stamp`, a digest of these terms, and so is not checked again
    each time that it is measured. A game with other terms has another stamp.
    """

    shape: tuple[int, int]
    intercept: bool
    budget: Region
    classes: inputs.Classes
    feature_names: alignment.Names
    device: torch.device

    @cached_property
    def stamp(self) -> str:
        budget, names = self.budget, "\0".join(self.feature_names or ())
        terms = self.shape, self.intercept, budget.norm.name, self.classes, names
        digest = hashlib.sha256(repr(terms if budget.even else (terms, budget.movers)).encode())
        for part in budget.eps, *(budget.bounds or ()), *(budget.sides or ()):
            values = part.numpy(force=True)
            # Mostly one number stands for every feature, of which there may be millions.
            same = (values == values[0]).all()
            digest.update(bytes([int(same)]) + (values[:1] if same else values).tobytes())
        return digest.hexdigest()

    @property
    def model_shape(self) -> tuple[int, ...]:
        """Of the weights."""
        return self.shape[1:] if len(self.classes) == 2 else (len(self.classes), self.shape[1])

    @property
    def shift_shape(self) -> tuple[int, ...]:
        """Of a shift that rows share."""
        return (*self.model_shape[:-1], *self.model_shape)

    def shift(self, move: Move) -> Shift:
        if isinstance(move, LinearModel | Mixture):
            raise ValueError(f"the adversary plays a Shift, not a {type(move).__name__}")
        given = move if isinstance(move, Shift) else Shift(self._by_name(move, "the shift"))
        u, (n, d) = self._in_order(given.u, given.feature_names, "the shift"), self.shape
        pairs = len(self.classes), len(self.classes), d
        if u.shape not in ((d,), (n, d), pairs):
            raise ValueError(
                f"a shift has shape {self.shift_shape} or {self.shape}, not {tuple(u.shape)}"
            )
        self.budget.check(u.flatten(0, 1) if u.ndim == 3 else u)
        if u.ndim == 2:
            # The player may write to its tensor again.
            return self.legal_shift(u.clone() if isinstance(move, Tensor) else u)
        u = u.expand(self.shift_shape) if u.ndim == 1 else u
        chances = self._chances(given.chances) if u.ndim == 3 else None
        return self.legal_shift(self.confined(u), chances)

    def confined(self, u: Tensor) -> Tensor:
        """A shift that rows share, made legal. That of a pair stays in its class's box."""
        u = self.budget.project(u)
        if u.ndim == 1 or self._limits is None:
            return u
        down, up = self._limits
        return u.clamp(-up[:, None], down[:, None])

    def model(self, move: Move) -> LinearModel:
        if isinstance(move, Shift | Mixture):
            raise ValueError(f"the defender plays a LinearModel, not a {type(move).__name__}")
        shape, (n, d) = self.model_shape, self.shape
        given = LinearModel.of(move) if hasattr(move, "coef_") else move
        if isinstance(given, LinearModel):
            weights = self._in_order(given.weights, given.feature_names, "the model")
            intercept, dual = given.intercept, given.dual
        else:
            weights = inputs.numbers(self._by_name(given, "the model"), "the weights")
            weights, intercept, dual = weights.to(self.device), 0.0, None
            if weights.shape in ((*shape[:-1], d + 1), (math.prod(shape[:-1]) * (d + 1),)):
                theta = weights.reshape(*shape[:-1], d + 1)
                weights, intercept = theta[..., :-1], theta[..., -1]
        if weights.shape != shape:
            wanted = " × ".join(map(str, shape))
            raise ValueError(f"a model has {wanted} weights, not shape {tuple(weights.shape)}")
        inputs.require_finite(weights, "the weights vector")
        if dual is not None:
            dual = dual.to(self.budget.eps).nan_to_num().clamp_(0, 1)
            dual = dual / dual.sum(-1, keepdim=True).clamp_(min=1) if dual.ndim > 1 else dual
            dual = dual if dual.shape == (n, *shape[:-1]) else None
        model = self.legal_model(weights, intercept, dual)
        for b in (
            model.intercept.tolist() if isinstance(model.intercept, Tensor) else [model.intercept]
        ):
            if not math.isfinite(b):
                raise ValueError(f"the intercept is {b}")
            if b and not self.intercept:
                raise ValueError(f"the intercept is {b:g} in a game that has none")
        return model

    def legal_shift(self, u: Tensor, chances: Tensor | None = None) -> Shift:
        """A shift that is known to be legal, in the game's form."""
        ends = {"bounds": self.budget.bounds, "limits": self._limits}
        names = self.feature_names
        return self._stamped(Shift(u, chances, classes=self.classes, feature_names=names, **ends))

    def legal_model(self, w: Tensor, b: float | Tensor, dual: Tensor | None = None) -> LinearModel:
        """A model that is known to be legal, in the game's form."""
        classes, names = self.classes, self.feature_names
        return self._stamped(LinearModel(w, b, classes=classes, dual=dual, feature_names=names))

    def of_vector(self, theta: Tensor, dual: Tensor | None = None) -> LinearModel:
        """The same from its θ."""
        theta = theta.view(*self.model_shape[:-1], -1)
        return self.legal_model(theta[..., :-1], theta[..., -1], dual)

    def known_shift(self, move: Move) -> Shift:
        """The shift, checked unless it has already passed."""
        passed = isinstance(move, Shift) and move.stamp == self.stamp
        return move if passed and move.u.device == self.device else self.shift(move)

    def known_model(self, move: Move) -> LinearModel:
        """The model, checked unless it has already passed."""
        passed = isinstance(move, LinearModel) and move.stamp == self.stamp
        return move if passed and move.weights.device == self.device else self.model(move)

    def models(self, defender: Strategy) -> tuple[Tensor, Tensor]:
        """A model or a mixture as m rows of θ and (m,) shares."""
        mixture = defender if isinstance(defender, Mixture) else Mixture([defender], [1])
        thetas = torch.stack([self.known_model(move).vector for move in mixture.moves])
        return thetas, torch.tensor(mixture.weights, device=self.device)

    @cached_property
    def _limits(self) -> tuple[Tensor, Tensor] | None:
        return None if self.budget.even else self.budget.limits(self.classes)

    def _chances(self, chances: Tensor | None) -> Tensor | None:
        if chances is None:
            return None
        if chances.shape != (shape := (self.shape[0], len(self.classes))):
            raise ValueError(f"the chances have shape {shape}, not {tuple(chances.shape)}")
        totals = chances.sum(1, keepdim=True)
        if not ((chances >= 0).all() and ((totals - 1).abs() <= SLACK).all()):
            raise ValueError("each row's chances must be non-negative, and sum to 1")
        return (chances / totals).to(self.device)

    def _stamped(self, move: M) -> M:
        object.__setattr__(move, "stamp", self.stamp)
        return move

    def _by_name(self, values: Any, what: str) -> Any:
        """A bare Series or mapping as a vector. Anything else is returned as it is."""
        if alignment.names_of(values) is None or hasattr(values, "columns"):
            return values
        return alignment.per_feature(values, self.feature_names, self.shape[1], what)

    def _in_order(self, values: Tensor, names: alignment.Names, what: str) -> Tensor:
        """(..., d) values with these names, in the game's order and on its device."""
        places = alignment.order(names, self.feature_names, what)
        return (values if places is None else values[..., places]).to(self.device)
