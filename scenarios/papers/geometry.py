"""Figures 1 and 2 of Balcan et al., which are sketches there, computed on two features."""

import numpy as np
import pandas as pd
from attrs import frozen
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from gamekit import ADVERSARY
from gamekit.plots.style import COLOURS, label, panels
from games import LinearModel
from games.datasets import synthetic
from scenarios.papers.common import captioned, history, linear_game
from scenarios.papers.experiment import Experiment
from scenarios.report.page import Captioned, Findings
from scenarios.report.results import Results
from scenarios.spec.scenario import Part

_FIRST = (
    "Each round's attacked rows, coloured by class, and the model that is fitted to them. The "
    "dashed line is its boundary, and the shading is the class that it predicts. Where the shades "
    "change sides from one round to the next, the model has flipped."
)
_SECOND = (
    "The first model on the clean rows, with a smaller budget. Each square holds the attacks on "
    "one row. For a row without a ring, every attack leaves the loss at zero, so the adversary's "
    "best response is not unique."
)
_MEANINGS = {
    **dict.fromkeys(["w1", "w2"], "The model's weight on each of the two features."),
    **dict.fromkeys(["x1", "x2"], "The row's two features."),
    "y": "The row's class.",
    "safe": "Whether every attack within the smaller budget leaves this row's loss at zero.",
}


@frozen
class Flips(Experiment):
    """Exact adversarial training on two non-robust features, and the rows that no attack hurts."""

    rows: int = 200
    mu: float = 1.0
    eps: float = 2.0
    rounds: int = 4
    device: str = "cpu"

    def matches(self) -> Part:
        return {
            "data": self._data(),
            "game": {"eps": self.eps, "intercept": False},
            "adversary": "WorstCase",
            "defender": "ExactSVM",
            # A run keeps only its last moves, so there is one of each length.
            "grid": {"rounds": [*range(1, self.rounds), self.rounds]},
        }

    def _data(self) -> tuple[np.ndarray, np.ndarray]:
        data = synthetic(self.rows, 0, 2, mu=self.mu, sigma=0.4)
        return data.X[:, 1:], data.y

    def analyse(self, results: Results) -> Findings:
        (X, y), mu, eps, rounds = self._data(), self.mu, self.eps, self.rounds
        played = [results.result(number).outcome for number in range(rounds)]
        first, axes = panels(1, rounds, (3, 3), sharex=True, sharey=True)
        for number, (ax, one) in enumerate(zip(axes[0], played, strict=True), 1):
            _plane(ax, one.adversary.apply(X, y), y, one.defender, mu + eps + 1.5)
            ax.set_title(f"round {number}")
        table = history(results, length=range(rounds)).loc[[rounds - 1]].drop(columns="length")
        table[["w1", "w2"]] = np.stack([one.defender.weights.numpy(force=True) for one in played])

        model, reach = played[0].defender, mu / 4
        smaller = linear_game(results, 0).replace(eps=reach)
        worst = smaller.best_response(ADVERSARY, model).apply(X, y)
        safe = y * model.decision_function(worst) >= 1
        second, ((ax,),) = panels(size=(4.5, 4.5))
        _plane(ax, X, y, model, mu + 1.5)
        ax.scatter(*X[~safe].T, s=40, fc="none", ec="k", label="the attack matters")
        for corner in X[safe][:6] - reach:
            ax.add_patch(Rectangle(corner, 2 * reach, 2 * reach, fill=False, color=COLOURS[2]))
        ax.plot([], [], color=COLOURS[2], label="every attack has loss 0")
        flipped = (table[["w1", "w2"]] * table[["w1", "w2"]].shift() < 0).all(axis=1).sum()
        summary = (
            f"Both weights changed sign in {flipped} of {rounds - 1} rounds. With ε = {reach:g}, "
            f"every attack is optimal on {safe.sum()} of {len(y)} rows."
        )
        rows = pd.DataFrame({"x1": X[:, 0], "x2": X[:, 1], "y": y, "safe": safe})
        figures = {"figure-1": Captioned(first, _FIRST), "figure-2": captioned(second, _SECOND)}
        return Findings([summary], {"rounds": table, "rows": rows}, figures, _MEANINGS)


def _plane(ax: Axes, X: np.ndarray, y: np.ndarray, model: LinearModel, extent: float) -> None:
    grid = np.meshgrid(*2 * [np.linspace(-extent, extent, 60)])
    scores = model.decision_function(np.stack(grid, -1).reshape(-1, 2)).reshape(60, 60)
    ax.contourf(*grid, scores, [-1e9, 0, 1e9], colors=COLOURS[:2], alpha=0.15)
    ax.contour(*grid, scores, [0], colors="k", linestyles="--")
    ax.scatter(X[:, 0], X[:, 1], s=8, c=np.where(y > 0, COLOURS[1], COLOURS[0]))
    label(ax, "x₁", "x₂")
