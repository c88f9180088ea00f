"""The check that a move is legal, and its conversion to the game's own form."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gamekit import Mixture
from games.arguments import alignment, inputs
from games.linear.moves import LinearModel, Shift

if TYPE_CHECKING:
    from games.linear.game import LinearGame


def shift(game: LinearGame, move: Any) -> Shift:
    if isinstance(move, LinearModel | Mixture):
        raise ValueError(f"the adversary plays a Shift, not a {type(move).__name__}")
    given = move if isinstance(move, Shift) else Shift(_by_name(game, move, "the shift"))
    u = _in_order(game, given.u, given.feature_names, "the shift")
    if u.shape not in (game.shape, game.shape[1:]):
        raise ValueError(
            f"a shift has shape {game.shape[1:]} or {game.shape}, not {tuple(u.shape)}"
        )
    game.budget.check(u)
    if u.ndim == 1:
        u = game.budget.project(u)
    elif isinstance(move, Tensor):
        u = u.clone()  # The player may write to its tensor again.
    bounds, names = game.budget.bounds, game.feature_names
    return Shift(u, classes=game.classes, bounds=bounds, feature_names=names)


def model(game: LinearGame, move: Any) -> LinearModel:
    if isinstance(move, Shift | Mixture):
        raise ValueError(f"the defender plays a LinearModel, not a {type(move).__name__}")
    d = game.shape[1]
    given = LinearModel.of(move) if hasattr(move, "coef_") else move
    if isinstance(given, LinearModel):
        weights = _in_order(game, given.weights, given.feature_names, "the model")
        intercept, dual = given.intercept, given.dual
    else:
        weights = inputs.numbers(_by_name(game, given, "the model"), "the weights").to(game.device)
        intercept, dual = 0.0, None
        if weights.shape == (d + 1,):
            weights, intercept = weights[:-1], float(weights[-1])
    if weights.shape != (d,):
        raise ValueError(f"a model has {d} weights, not shape {tuple(weights.shape)}")
    inputs.require_finite(weights, "the weights vector")
    if not math.isfinite(intercept):
        raise ValueError(f"the intercept is {intercept}")
    if intercept and not game.clean.intercept:
        raise ValueError(f"the intercept is {intercept:g} in a game that has none")
    if dual is not None:
        fits = dual.shape == game.shape[:1]
        dual = dual.to(game.clean.p).nan_to_num().clamp_(0, 1) if fits else None
    return labelled(game, weights, intercept, dual)


def labelled(
    game: LinearGame, weights: Tensor, intercept: float | Tensor, dual: Tensor | None = None
) -> LinearModel:
    """A model that is known to be legal, with the game's classes and feature names."""
    names = game.feature_names
    return LinearModel(weights, intercept, classes=game.classes, dual=dual, feature_names=names)


def known_model(game: LinearGame, move: Any) -> LinearModel:
    """The model, checked unless this game has already admitted it."""
    known = isinstance(move, LinearModel) and move.classes is game.classes
    return move if known else model(game, move)


def models(game: LinearGame, defender: Any) -> tuple[Tensor, Tensor]:
    """A model or a mixture as (m, d + 1) θ and (m,) shares."""
    mixture = defender if isinstance(defender, Mixture) else Mixture([defender], [1])
    thetas = torch.stack([known_model(game, move).vector for move in mixture.moves])
    return thetas, torch.tensor(mixture.weights, device=game.device)


def _by_name(game: LinearGame, values: Any, what: str) -> Any:
    """A bare Series or mapping as a vector. Anything else is returned as it is."""
    if alignment.names_of(values) is None or hasattr(values, "columns"):
        return values
    return alignment.per_feature(values, game.feature_names, game.shape[1], what)


def _in_order(game: LinearGame, values: Tensor, names: alignment.Names, what: str) -> Tensor:
    """(..., d) values with these names, in the game's order and on its device."""
    places = alignment.order(names, game.feature_names, what)
    return (values if places is None else values[..., places]).to(game.device)
