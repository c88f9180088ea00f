"""The check that a move is legal, and its conversion to the game's own form."""

from __future__ import annotations

import hashlib
import math
from typing import Any, TypeVar

import torch
from attrs import field, frozen
from torch import Tensor

from gamekit import Mixture
from gamekit.strategies import Move, Strategy
from games.arguments import alignment, inputs
from games.budget import Region
from games.linear.moves import LinearModel, Shift

M = TypeVar("M", Shift, LinearModel)


@frozen(eq=False)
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
    stamp: str = field(init=False)

    @stamp.default
    def _digest(self) -> str:
        budget, names = self.budget, "\0".join(self.feature_names or ())
        terms = self.shape, self.intercept, budget.norm.name, self.classes, names
        digest = hashlib.sha256(repr(terms).encode())
        for part in budget.eps, *(budget.bounds or ()):
            digest.update(part.numpy(force=True).tobytes())
        return digest.hexdigest()

    def shift(self, move: Move) -> Shift:
        if isinstance(move, LinearModel | Mixture):
            raise ValueError(f"the adversary plays a Shift, not a {type(move).__name__}")
        given = move if isinstance(move, Shift) else Shift(self._by_name(move, "the shift"))
        u, shape = self._in_order(given.u, given.feature_names, "the shift"), self.shape
        if u.shape not in (shape, shape[1:]):
            raise ValueError(f"a shift has shape {shape[1:]} or {shape}, not {tuple(u.shape)}")
        self.budget.check(u)
        if u.ndim == 1:
            u = self.budget.project(u)
        elif isinstance(move, Tensor):
            u = u.clone()  # The player may write to its tensor again.
        return self.legal_shift(u)

    def model(self, move: Move) -> LinearModel:
        if isinstance(move, Shift | Mixture):
            raise ValueError(f"the defender plays a LinearModel, not a {type(move).__name__}")
        n, d = self.shape
        given = LinearModel.of(move) if hasattr(move, "coef_") else move
        if isinstance(given, LinearModel):
            weights = self._in_order(given.weights, given.feature_names, "the model")
            intercept, dual = given.intercept, given.dual
        else:
            weights = inputs.numbers(self._by_name(given, "the model"), "the weights")
            weights, intercept, dual = weights.to(self.device), 0.0, None
            if weights.shape == (d + 1,):
                weights, intercept = weights[:-1], float(weights[-1])
        if weights.shape != (d,):
            raise ValueError(f"a model has {d} weights, not shape {tuple(weights.shape)}")
        inputs.require_finite(weights, "the weights vector")
        if not math.isfinite(intercept):
            raise ValueError(f"the intercept is {intercept}")
        if intercept and not self.intercept:
            raise ValueError(f"the intercept is {intercept:g} in a game that has none")
        if dual is not None:
            dual = (
                dual.to(self.budget.eps).nan_to_num().clamp_(0, 1) if dual.shape == (n,) else None
            )
        return self.legal_model(weights, intercept, dual)

    def legal_shift(self, u: Tensor) -> Shift:
        """A shift that is known to be legal, in the game's form."""
        bounds, names = self.budget.bounds, self.feature_names
        return self._stamped(Shift(u, classes=self.classes, bounds=bounds, feature_names=names))

    def legal_model(self, w: Tensor, b: float | Tensor, dual: Tensor | None = None) -> LinearModel:
        """A model that is known to be legal, in the game's form."""
        classes, names = self.classes, self.feature_names
        return self._stamped(LinearModel(w, b, classes=classes, dual=dual, feature_names=names))

    def known_shift(self, move: Move) -> Shift:
        """The shift, checked unless it has already passed."""
        passed = isinstance(move, Shift) and move.stamp == self.stamp
        return move if passed and move.u.device == self.device else self.shift(move)

    def known_model(self, move: Move) -> LinearModel:
        """The model, checked unless it has already passed."""
        passed = isinstance(move, LinearModel) and move.stamp == self.stamp
        return move if passed and move.weights.device == self.device else self.model(move)

    def models(self, defender: Strategy) -> tuple[Tensor, Tensor]:
        """A model or a mixture as (m, d + 1) θ and (m,) shares."""
        mixture = defender if isinstance(defender, Mixture) else Mixture([defender], [1])
        thetas = torch.stack([self.known_model(move).vector for move in mixture.moves])
        return thetas, torch.tensor(mixture.weights, device=self.device)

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
