"""The estimated robust accuracy of any network, over a list of budgets."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from gamekit import DEFENDER
from gamekit.base import validate
from games.neural.attacks import scores
from games.neural.attacks.ascent import NeuralAscent
from games.neural.attacks.judge import Findings, Judge
from games.neural.game import NeuralGame
from games.neural.network.state import seeded

#: An audit is run once, where a game measures every round, so it can afford twice the steps.
THOROUGH = Judge(steps=100)
#: A random network's row is broken once its answer is right in no more than this share of draws.
BROKEN = 0.5


def audit_network(
    module: nn.Module,
    X: Any,
    y: Any = None,
    eps: Any = None,
    *,
    norm: str | float = "inf",
    bounds: tuple[Any, Any] | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
    batch_size: int = 512,
    judge: Judge | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Attack at each ε, the least first, the rows that no smaller ε has broken.

    Returns the accuracies at each ε, and a line for each row. There, `broken_at` is the least of
    the listed ε at which `attack` broke the row, and 0 if it is wrong as it stands.
    """
    listed = _budgets(eps)
    validate.count("seed", seed, 0)
    # The least budget decides whether the rows need float64.
    unit = min(filter(None, listed), default=1.0)
    options: dict[str, Any] = {"norm": norm, "bounds": bounds, "batch_size": batch_size}
    game = NeuralGame(module, X, y, unit, judge=judge or THOROUGH, device=device, **options)
    model, rng = game.opening(DEFENDER), np.random.default_rng(seed)
    networks, guides = game.classifiers(model), game.classifiers(model, quick=True)
    budgets, classes = sorted({0.0, *listed}), pd.Index(game.classes)
    attack = partial(game.judge.attack, networks=networks, guides=guides, rng=rng)
    parts, labels, answers = [], [], []
    for ascent in game.test_ascents(model):
        parts.append(_sweep(ascent, attack, [budget / unit for budget in budgets]))
        labels += ascent.rows.target.tolist()  # A stream that shuffles itself has no fixed order.
        with seeded(rng, game.device), torch.no_grad():
            for batch in ascent.batches():
                logits = networks[0][0](ascent.rows.shaped(ascent.rows.x[batch]))
                answers += scores.two_or_more(logits).argmax(1).tolist()
    right, attacks = map(np.concatenate, zip(*parts, strict=True))
    # The luck of a random network's draws must not make the curve rise.
    means = pd.Series(right.mean(0), budgets).cummin()
    curve = {
        "eps": listed,
        "accuracy": means[0.0],
        "estimated_robust_accuracy": means[listed].to_numpy(),
    }
    first, broken = (right <= BROKEN).argmax(1), (right <= BROKEN).any(1)
    lines = {
        "label": classes[labels],
        "prediction": classes[answers],
        "broken_at": np.where(broken, np.take(budgets, first), np.nan),
        "attack": np.where(broken, attacks[np.arange(len(first)), first], None),
    }
    return pd.DataFrame(curve), pd.DataFrame(lines)


def _sweep(
    ascent: NeuralAscent, attack: Callable[[NeuralAscent], Findings], factors: list[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Both (rows, factors): the chance of a right answer, and the attack that leaves it."""
    right = np.zeros((len(ascent.rows), len(factors)))
    attacks, standing = np.full(right.shape, "none needed", object), np.arange(len(right))
    for k, factor in enumerate(factors):
        if len(standing):
            found = attack(ascent.only(torch.tensor(standing).to(ascent.eps.device)).scaled(factor))
            right[standing, k] = found.attacked.numpy(force=True)
            if factor:
                attacks[standing, k] = found.attacks
            standing = np.flatnonzero(right[:, k])
    return right, attacks


def _budgets(eps: Any) -> list[float]:
    eps = _plain(eps)
    listed = (
        [*map(_plain, eps)] if isinstance(eps, Iterable) and not isinstance(eps, str) else [eps]
    )
    if not listed:
        raise ValueError("eps must list at least one budget")
    if any(isinstance(budget, list) for budget in listed):
        raise ValueError(
            "an audit's budgets are single numbers. For one that differs by feature, use "
            "NeuralGame(module, X, y, eps).evaluate(module)"
        )
    for budget in listed:
        validate.non_negative("eps", budget)
    return [float(budget) for budget in listed]


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | torch.Tensor) else value
