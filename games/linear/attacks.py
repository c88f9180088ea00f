"""Attacks as the kernel sees them, and attacks on mixtures of models."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from gamekit import Mixture
from gamekit.kernel import Dense, LinearLoss, Threat
from gamekit.kernel.matrices import allocate, blocks
from gamekit.strategies import Move, Strategy
from games.budget import Region, with_rounding
from games.linear import footprint
from games.linear.admit import Admission
from games.linear.moves import Shift

#: Steps of each climb against a mixture of models. Each costs a pass over all their margins.
CLIMBS = 3


def threat(attack: Strategy, admission: Admission, worst: Threat) -> Threat:
    """An attack, or a mixture of attacks. The `worst` case says where bounds stop each row."""

    def displacement(move: Move) -> Tensor:
        u = torch.atleast_2d(admission.known_shift(move).u)
        if worst.shifts is None or worst.radius is None:
            return u
        return (u - worst.shifts[0]).clamp_(-worst.radius, worst.radius).add_(worst.shifts[0])

    if not isinstance(attack, Mixture):
        return Threat(displacement(attack)[None])
    footprint.require_mixture(admission.shape[0], admission.budget, len(attack.moves), attack.moves)
    shifts = torch.stack(torch.broadcast_tensors(*map(displacement, attack.moves)))
    return Threat(shifts, torch.tensor(attack.weights, device=admission.device))


def worst_case(budget: Region, rows: LinearLoss, name: str, roundoff: float) -> Threat:
    """The worst case on these rows, which came with this relative rounding error.

    A value that rounding has put past a bound keeps its whole budget towards the inside.
    """
    if budget.bounds is None:
        return Threat(radius=budget.eps[None], norm=budget.norm) if budget.eps.any() else Threat()
    if not isinstance(rows.z, Dense):
        raise ValueError(
            "bounds cannot go with sparse data: they give every zero a range of its own, "
            "which takes a dense matrix to hold"
        )
    (low, high), device = budget.bounds, budget.eps.device
    least, most = with_rounding(budget.bounds, max(roundoff, torch.finfo(rows.z.dtype).eps))
    middle, radius = (allocate(rows.z.shape, torch.float64, device) for _ in range(2))
    for part in blocks(len(rows.y), len(low), device, 8):
        x = rows.z.data[part] * rows.y[part, None]
        if (outside := (x < least) | (x > most)).any():
            i, j = outside.nonzero()[0].tolist()
            raise ValueError(
                f"{name} has {float(x[i, j]):.8g} at row {part.start + i}, column {j}, "
                f"outside the bounds [{float(low[j]):.8g}, {float(high[j]):.8g}]"
            )
        down = torch.minimum(x - low, budget.eps).clamp_(min=0)
        up = torch.minimum(high - x, budget.eps).clamp_(min=0)
        # Each entry ranges over an interval: a known shift to its middle, then a radius.
        torch.mul(down - up, rows.y[part, None] / 2, out=middle[part])
        torch.div(down + up, 2, out=radius[part])
    return Threat(shifts=middle[None], radius=radius, norm=budget.norm)


def shift_gradient(
    problem: LinearLoss, thetas: Tensor, shares: Tensor, scores: Tensor | None = None
) -> tuple[float, Tensor]:
    """U against a mixture of models, and its gradient Σ share ᾱ w in a shared shift."""
    margins = problem.margins(thetas, scores)
    alpha_bar = (problem.loss.dual(margins) * problem.mass).sum((1, 2))
    return float(problem.value(thetas, margins) @ shares), (shares * alpha_bar) @ thetas[:, :-1]


def answer(
    models: Mixture,
    admission: Admission,
    clean: LinearLoss,
    objective: Callable[[Shift], LinearLoss],
) -> Shift:
    """The best shift met by climbing from the worst case of the mean model and of the latest."""
    thetas, shares = admission.models(models)
    scores, met = clean.scores(thetas), []
    for w in (shares @ thetas[:, :-1], thetas[-1, :-1]):
        for _ in range(CLIMBS):
            shift = admission.shift(admission.budget.worst(w))
            value, w = shift_gradient(objective(shift), thetas, shares, scores)
            met.append((value, shift))
    return max(met, key=lambda candidate: candidate[0])[1]
