"""Figures 3 to 6 of Balcan et al.: adversarial training (AT) against its optimal form (OAT)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from gamekit import Round
from gamekit.plots.style import COLOURS, label, panels
from games import LinearGame
from games.datasets import mnist, synthetic
from players import OAT, SGD, WorstCase
from scenarios.papers.common import alternate, bands, history, late, over_seeds, progress, repeats
from scenarios.report.findings import Findings

METHODS = ("AT", "OAT")


def on_synthetic(
    *,
    rows: int = 10_000,
    d: int = 2000,
    mu: float = 0.01,
    sigma: float = 0.01,
    eps: float = 0.02,
    distribution: str = "normal",
    rounds: int = 50,
    seeds: int = 5,
    device: str = "auto",
) -> Findings:
    """Section 6.1. A round is an epoch of Adam in batches of 200, and each seed draws new data."""
    runs, weights = [], {}
    for seed in progress(repeats(seeds)):
        data = synthetic(rows, 1000, d, mu=mu, sigma=sigma, distribution=distribution, seed=seed)
        game = data.game(eps, intercept=False, dtype="float32", device=device)
        for method in METHODS:
            played = _train(game, method, math.ceil(rows / 200), rounds, seed, batch_size=200)
            runs.append(history(game, played, method=method, seed=seed))
            for one in played[-2:] if method == "AT" else played[-1:]:
                weights[f"{method}, round {one.number}"] = one.defender.weights[1:].numpy(
                    force=True
                )
    frame = pd.concat(runs)
    third, ((change, clean, robust),) = panels(1, 3)
    bands(change, frame, "round", "weight_change", "method", ylabel="‖Δw‖")
    bands(clean, frame, "round", "accuracy", "method")
    bands(robust, frame, "round", "robust_accuracy", "method")
    fourth, ((ax,),) = panels(size=(6, 3))
    for (name, values), colour in zip(weights.items(), COLOURS, strict=False):
        ax.plot(values, ".", ms=2, color=colour, label=name)
    label(ax, "non-robust feature", "weight")
    ax.legend(markerscale=5)
    table = over_seeds(late(frame, "method"), "method")
    at, oat = table.itertuples()
    return Findings(
        f"In the last rounds ‖Δw‖ is {at.weight_change:.3g} for AT and {oat.weight_change:.3g} for "
        f"OAT, and robust accuracy is {at.robust_accuracy:.1%} and {oat.robust_accuracy:.1%}.",
        {"summary": table, "rounds": frame, "weights": pd.DataFrame(weights)},
        {"figure-3": third, "figure-4": fourth},
    )


def on_mnist(
    *,
    data: Path | None = None,
    rows: int = 8000,
    level: int = 64,
    levels: Sequence[int] = (8, 16, 32, 64, 96, 128),
    rounds: int = 50,
    seeds: int = 3,
    device: str = "auto",
) -> Findings:
    """Section 6.2, with ε = level / 255 in the curves by round and `levels` in the sweep."""
    digits, runs, exact = _zero_or_one(data, rows, level, device), [], []
    for grey in progress(sorted({level, *levels})):
        game = digits.replace(eps=grey / 255)
        exact.append(
            {"method": "equilibrium", "level": grey, **game.evaluate(game.solve().defender)}
        )
        runs += [
            history(
                game, _train(game, method, 5, rounds, seed), method=method, level=grey, seed=seed
            )
            for method, seed in product(METHODS, repeats(seeds))
        ]
    frame = pd.concat(runs)
    sweep = pd.concat([late(frame, "method", "level"), pd.DataFrame(exact).assign(seed=0)])
    figure, ((robust, change, swept),) = panels(1, 3)
    chosen, title = frame[frame.level == level], f"ε = {level}/255"
    bands(robust, chosen, "round", "robust_accuracy", "method", title=title)
    bands(change, chosen, "round", "weight_change", "method", title=title, ylabel="‖Δw‖")
    bands(swept, sweep, "level", "robust_accuracy", "method", title="last rounds", xlabel="255 ε")
    table = over_seeds(sweep, "method", "level")
    at, oat, best = table[table.level == level].robust_accuracy
    return Findings(
        f"At {title}, robust accuracy in the last rounds is {at:.1%} for AT and {oat:.1%} for OAT. "
        f"The equilibrium has {best:.1%}.",
        {"sweep": table, "rounds": frame},
        {"figure-5": figure},
    )


def by_steps(
    *,
    data: Path | None = None,
    rows: int = 8000,
    level: int = 64,
    steps: Sequence[int] = (1, 2, 3, 5, 10, 20),
    rounds: int = 50,
    seeds: int = 3,
    device: str = "auto",
) -> Findings:
    """The ablation of section 6.2: more steps bring each round closer to a best response."""
    game = _zero_or_one(data, rows, level, device)
    frame = pd.concat(
        history(
            game, _train(game, method, count, rounds, seed), method=method, steps=count, seed=seed
        )
        for method, count, seed in progress(product(METHODS, steps, repeats(seeds)))
    )
    ends = late(frame, "method", "steps")
    figure, ((ax,),) = panels()
    bands(ax, ends, "steps", "robust_accuracy", "method", xlabel="gradient steps in each round")
    table = over_seeds(ends, "method", "steps")
    moves = (
        f"from {part.iloc[0]:.1%} to {part.iloc[-1]:.1%} for {method}"
        for method, part in table.groupby("method").robust_accuracy
    )
    return Findings(
        f"Between {steps[0]} and {steps[-1]} steps, robust accuracy goes {' and '.join(moves)}.",
        {"summary": table, "rounds": frame},
        {"figure-6": figure},
    )


def _zero_or_one(folder: Path | None, rows: int, level: int, device: str) -> LinearGame:
    digits = mnist(folder, (0, 1), rows, 1500)
    return digits.game(level / 255, intercept=False, dtype="float32", device=device)


def _train(
    game: LinearGame, method: str, steps: int, rounds: int, seed: int, batch_size: int | None = None
) -> list[Round]:
    adam = SGD(lr=0.01, steps=steps, batch_size=batch_size, init="uniform")
    return alternate(game, WorstCase(), OAT(adam) if method == "OAT" else adam, rounds, seed)
