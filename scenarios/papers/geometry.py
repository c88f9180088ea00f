"""Figures 1 and 2 of Balcan et al., which are sketches there, computed on two features."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from gamekit import ADVERSARY
from gamekit.plots.style import COLOURS, label, panels
from games import LinearGame, LinearModel
from games.datasets import synthetic
from players import ExactSVM, WorstCase
from scenarios.papers.common import alternate, history
from scenarios.report.findings import Findings


def flips(
    *, rows: int = 200, mu: float = 1.0, eps: float = 2.0, rounds: int = 4, device: str = "cpu"
) -> Findings:
    """Exact adversarial training on two non-robust features, and the rows that no attack hurts."""
    data = synthetic(rows, 0, 2, mu=mu, sigma=0.4)
    X, y = data.X[:, 1:], data.y
    game = LinearGame(X, y, eps, intercept=False, device=device)
    played = alternate(game, WorstCase(), ExactSVM(), rounds)
    first, axes = panels(1, rounds, (3, 3), sharex=True, sharey=True)
    for ax, one in zip(axes[0], played, strict=True):
        _plane(ax, one.adversary.apply(X, y), y, one.defender, mu + eps + 1.5)
        ax.set_title(f"round {one.number}")
    table = history(game, played)
    table[["w1", "w2"]] = np.stack([one.defender.weights.numpy(force=True) for one in played])

    model, reach = played[0].defender, mu / 4
    worst = game.replace(eps=reach).best_response(ADVERSARY, model).apply(X, y)
    safe = y * model.decision_function(worst) >= 1
    second, ((ax,),) = panels(size=(4.5, 4.5))
    _plane(ax, X, y, model, mu + 1.5)
    ax.scatter(
        X[~safe, 0],
        X[~safe, 1],
        s=40,
        facecolors="none",
        edgecolors="k",
        label="the attack matters",
    )
    for corner in X[safe][:6] - reach:
        ax.add_patch(Rectangle(corner, 2 * reach, 2 * reach, fill=False, color=COLOURS[2]))
    ax.plot([], [], color=COLOURS[2], label="every attack has loss 0")
    ax.legend(loc="upper left")
    flipped = (table[["w1", "w2"]] * table[["w1", "w2"]].shift() < 0).all(axis=1).sum()
    return Findings(
        f"Both weights changed sign in {flipped} of {rounds - 1} rounds. With ε = {reach:g}, "
        f"every attack is optimal on {safe.sum()} of {rows} rows.",
        {
            "rounds": table,
            "rows": pd.DataFrame({"x1": X[:, 0], "x2": X[:, 1], "y": y, "safe": safe}),
        },
        {"figure-1": first, "figure-2": second},
    )


def _plane(ax: Axes, X: np.ndarray, y: np.ndarray, model: LinearModel, extent: float) -> None:
    grid = np.meshgrid(*2 * [np.linspace(-extent, extent, 60)])
    scores = model.decision_function(np.stack(grid, -1).reshape(-1, 2)).reshape(60, 60)
    ax.contourf(*grid, scores, [-1e9, 0, 1e9], colors=COLOURS[:2], alpha=0.15)
    ax.contour(*grid, scores, [0], colors="k", linestyles="--")
    ax.scatter(X[:, 0], X[:, 1], s=8, c=np.where(y > 0, COLOURS[1], COLOURS[0]))
    label(ax, "x₁", "x₂")
