"""Attacks as the kernel sees them, and attacks on mixtures of models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gamekit import Mixture
from gamekit.kernel import LinearLoss, Threat
from games.linear import admit, footprint
from games.linear.moves import Shift

if TYPE_CHECKING:
    from games.linear.game import LinearGame


def threat(game: LinearGame, attack: Any) -> Threat:
    """An attack, or a mixture of attacks."""
    if not isinstance(attack, Mixture):
        return Threat(_displacement(game, attack)[None])
    footprint.require_mixture(game, len(attack.moves), attack.moves)
    shifts = torch.broadcast_tensors(*(_displacement(game, move) for move in attack.moves))
    shares = torch.tensor(attack.weights, device=game.device)
    return Threat(torch.stack(shifts), shares)


def leverage(
    problem: LinearLoss, thetas: Tensor, shares: Tensor, scores: Tensor | None = None
) -> tuple[float, Tensor]:
    """U against a mixture of models, and its gradient Σ share ᾱ w in a shared shift."""
    margins = problem.margins(thetas, scores)
    leaning = (problem.loss.dual(margins) * problem.mass).sum((1, 2))
    return float(problem.value(thetas, margins) @ shares), (shares * leaning) @ thetas[:, :-1]


def answer(game: LinearGame, models: Mixture) -> Shift:
    """The best shift met by climbing from the worst case of the mean model and of the latest."""
    thetas, shares = admit.models(game, models)
    scores, met = game.clean.scores(thetas), []
    for w in (shares @ thetas[:, :-1], thetas[-1, :-1]):
        for _ in range(3):
            shift = admit.shift(game, game.budget.worst(w))
            value, w = leverage(game.objective(shift), thetas, shares, scores)
            met.append((value, shift))
    return max(met, key=lambda candidate: candidate[0])[1]


def _displacement(game: LinearGame, attack: Any) -> Tensor:
    """(1 or n, d): how far each signed row really moves."""
    if not (isinstance(attack, Shift) and attack.classes is game.classes):
        attack = admit.shift(game, attack)
    u, worst = torch.atleast_2d(attack.u), game.robust.threat
    if worst.shifts is None or worst.reach is None:
        return u
    return (u - worst.shifts[0]).clamp_(-worst.reach, worst.reach).add_(worst.shifts[0])
