"""Experiments on the claims of Suggala et al. Their poster gives no settings: these are ours."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gamekit.plots.style import COLOURS, label, panels
from games.datasets import digits
from games.neural import NeuralGame
from games.risk import RiskGame
from players import OAT, SGD, NoAttack
from scenarios.papers.common import (
    alternate,
    bands,
    history,
    network,
    over_seeds,
    progress,
    repeats,
)
from scenarios.report.findings import Findings


def training(
    *,
    weights: Sequence[float] = (0, 0.25, 0.5, 1, 2, 4),
    eps: float = 0.3,
    rows: int = 500,
    steps: int = 300,
    seeds: int = 3,
    device: str = "auto",
) -> Findings:
    """A linear f minimises R + λ·risk under the hinge loss. g is the sign of the first feature.

    A fifth of the rows are positive. The classes touch, or stand 2ε apart for a margin. Each run
    starts from standard training, because R + λ·R_adv is not convex for λ > 1.
    """
    found = []
    for seed, gap in progress(product(repeats(seeds), (0, eps))):
        rng = np.random.default_rng(seed)
        (X, y), test = (_slabs(rng, n, 2, gap, positive=0.2) for n in (rows, 4 * rows))
        plain = _linear_game(network(2, 1), X, y, eps, weight=0, device=device)
        trainer = SGD(lr=1.0, steps=steps)
        start = plain.module(alternate(plain, NoAttack(), trainer, 1)[0].defender)
        for risk, weight in product(("R_adv", "G_adv"), weights):
            game = _linear_game(
                start, X, y, eps, risk=risk, weight=weight, test=test, device=device
            )
            (one,) = alternate(game, NoAttack(), OAT(trainer), 1, seed)
            tags = {"margin": gap > 0, "risk": risk, "weight": weight, "seed": seed}
            found.append(tags | game.evaluate(one.defender))
    frame = _risks_only(pd.DataFrame(found))
    figure, axes = panels(1, 2, sharey=True)
    for ax, (margin, part) in zip(axes[0], frame.groupby("margin"), strict=True):
        bands(
            ax, part, "weight", "R", "risk", title="margin" if margin else "no margin", xlabel="λ"
        )
    table = over_seeds(frame, "margin", "risk", "weight")
    nearest = min(weights, key=lambda weight: abs(weight - 1))
    ours, usual = table[~table.margin & (table.weight == nearest)].R
    return Findings(
        f"With no margin and λ = {nearest:g}, standard risk is {ours:.1%} after training on R_adv "
        f"and {usual:.1%} after training on G_adv. With a margin it is at most "
        f"{table[table.margin].R.max():.1%}.",
        {"summary": table, "runs": frame},
        {"training": figure},
    )


def subspace(
    *,
    d: int = 200,
    eps: float = 0.3,
    rows: int = 200,
    rounds: int = 20,
    seeds: int = 3,
    device: str = "auto",
) -> Findings:
    """Separable rows on one axis of ℝᵈ. No gradient of R reaches the weights off that axis, so
    they keep their random start until `rounds` of adversarial training follow as many of plain.
    """
    runs, ends = [], {}
    for seed in progress(repeats(seeds)):
        X, y = _slabs(np.random.default_rng(seed), rows, d, 0.5)
        X[:, 1:] = 0
        module = network(d, 1)
        for phase, weight in enumerate((0, 1)):
            game = _linear_game(module, X, y, eps, weight=weight, device=device)
            trainer = SGD(lr=0.02, steps=10, init="default" if weight else "uniform")
            played = alternate(game, NoAttack(), OAT(trainer), rounds, seed)
            run = history(game, played, training="adversarial" if weight else "standard", seed=seed)
            runs.append(run.assign(round=run["round"] + phase * rounds))
            module = game.module(played[-1].defender)
            ends[run.training[0]] = played[-1].defender.vector.numpy(force=True)
    frame = _risks_only(pd.concat(runs))
    figure, ((curves, plane),) = panels(1, 2)
    long = frame.melt(["round", "seed"], ["R", "estimated_R_adv"], "name", "risk")
    bands(curves, long.replace("estimated_R_adv", "R_adv"), "round", "risk", "name")
    curves.axvline(rounds + 0.5, color="k", lw=0.5)
    curves.set_title("standard, then adversarial training")
    off = np.array([-eps, eps])
    plane.scatter(X[:, 0], X[:, 1], s=6, c=np.where(y, COLOURS[1], COLOURS[0]))
    for (name, theta), dash in zip(ends.items(), ("--", "-"), strict=True):
        crossing = -(theta[-1] + off * np.abs(theta[1:-1]).sum()) / theta[0]
        plane.plot(crossing, off, dash, color="k", label=name)
    label(plane, "x₁", "step off the axis, along sign(w)")
    plane.set_title("decision boundaries")
    plane.legend(frameon=False)
    table = over_seeds(frame[frame["round"] % rounds == 0], "training")
    before, after = table.itertuples()
    return Findings(
        f"Standard training ends with R = {before.R:.1%} and R_adv = {before.estimated_R_adv:.1%}. "
        f"Adversarial training takes them to {after.R:.1%} and {after.estimated_R_adv:.1%}.",
        {"summary": table, "rounds": frame},
        {"subspace": figure},
    )


def width(
    *,
    widths: Sequence[int] = (2, 4, 8, 16, 64, 256),
    steps: int = 600,
    seeds: int = 3,
    device: str = "auto",
) -> Findings:
    """One hidden layer of each width, trained plainly and adversarially, on two problems:
    rings with a margin and a known g, and the ten classes of 8 × 8 digits.
    """
    found, images, rng = [], digits(None), np.random.default_rng(0)
    (X, y), test = _rings(rng, 1000), _rings(rng, 1000)
    for size in progress(widths):
        games = {
            "rings": RiskGame(
                network(2, size, 1),
                X,
                y,
                0.08,
                base=_ring,
                test=test,
                attack_steps=3,
                device=device,
            ),
            "digits": NeuralGame(
                network(64, size, 10),
                images.X,
                images.y,
                0.1,
                bounds=(0, 1),
                test=images.test,
                attack_steps=3,
                device=device,
            ),
        }
        for (problem, game), seed in product(games.items(), repeats(seeds)):
            trainer = SGD(lr=0.03, steps=steps, batch_size=128, init="uniform")
            for name, defender in ("standard", trainer), ("adversarial", OAT(trainer)):
                (one,) = alternate(game, NoAttack(), defender, 1, seed)
                tags = {"problem": problem, "training": name, "width": size, "seed": seed}
                found.append(tags | game.evaluate(one.defender))
    frame = pd.DataFrame(found).drop(columns=["R", "estimated_G_adv"])
    figure, axes = panels(2, 2)
    for (robust, clean), (problem, part) in zip(axes, frame.groupby("problem"), strict=True):
        for ax, column in (robust, "estimated_robust_accuracy"), (clean, "accuracy"):
            bands(ax, part, "width", column, "training", title=problem, xscale="log")
    table = over_seeds(frame, "problem", "training", "width").sort_values(
        ["problem", "training"], kind="stable"
    )
    lines = []
    for (problem, name), part in table.groupby(["problem", "training"]):
        column = "accuracy" if name == "adversarial" else "estimated_robust_accuracy"
        first, last = part[column].iloc[[0, -1]]
        lines.append(f"  {problem}, {name} training: {column} {first:.1%} to {last:.1%}")
    summary = "\n".join([f"From width {widths[0]} to {widths[-1]}:", *lines])
    return Findings(summary, {"summary": table, "runs": frame}, {"width": figure})


def _linear_game(
    module: nn.Module, X: np.ndarray, y: np.ndarray, eps: float, **options: Any
) -> RiskGame:
    """g is the first feature. One step of the attack is exact, since f is linear too."""
    base = network(X.shape[1], 1)
    base.load_state_dict({"weight": torch.eye(1, X.shape[1]), "bias": torch.zeros(1)})
    options |= {"loss": "hinge", "attack_steps": 1, "batch_size": 4096}
    return RiskGame(module, X, y, eps, base=base, **options)


def _slabs(
    rng: np.random.Generator, rows: int, d: int, gap: float, positive: float = 0.5
) -> tuple[np.ndarray, np.ndarray]:
    """Uniform rows whose first feature is at least `gap` from zero, on the side of their label."""
    X, y = rng.uniform(-1, 1, (rows, d)), rng.random(rows) < positive
    X[:, 0] = np.where(y, 1, -1) * rng.uniform(gap, 1, rows)
    return X, y


def _ring(x: Tensor) -> Tensor:
    return torch.cos(2 * torch.pi * x.norm(dim=1))


def _rings(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Three bands, at radii 0.5, 1 and 1.5, each 0.13 from where `_ring` changes sign."""
    band, angle = rng.integers(1, 4, rows), rng.uniform(0, 2 * np.pi, rows)
    radius = band / 2 + rng.uniform(-0.12, 0.12, rows)
    return radius[:, None] * np.c_[np.cos(angle), np.sin(angle)], band == 2


def _risks_only(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.drop(columns=["accuracy", "estimated_robust_accuracy"])
