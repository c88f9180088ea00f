"""The equilibrium as the budget grows: the price in accuracy, and which features go first."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from attrs import frozen

from gamekit import solver
from gamekit.base import memory, validate
from gamekit.kernel import LinearLoss
from games.analysis.model import feature_names, require_linear
from games.arguments import alignment, inputs
from games.budget import Region
from games.linear import LinearGame, LinearModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The most points of a path, and the most weights that it may hold in all.
MAX_POINTS, MAX_WEIGHTS = 1000, 2**28


@frozen(eq=False, repr=False)
class EpsPath:
    """The equilibria at m budgets, in rising order."""

    eps: np.ndarray  # (m,)
    weights: np.ndarray  # (m, d), or (m, K, d) for many classes
    intercepts: np.ndarray  # (m,) or (m, K)
    feature_names: tuple[str, ...]
    _rows: list[dict[str, float]]

    def to_frame(self) -> pd.DataFrame:
        """A row for each ε. If the path starts at 0, it has the plain model's accuracy too."""
        return pd.DataFrame(self._rows)

    def dropouts(self) -> pd.DataFrame:
        """The features that ever have a weight, in the order in which they lose it for good.

        `last_kept` is the largest ε of the path with a weight, and `dropped_at` the next one.
        """
        columns, last = self._order()
        return pd.DataFrame(
            {
                "feature": [self.feature_names[j] for j in columns],
                "last_kept": self.eps[last],
                "dropped_at": np.append(self.eps, np.nan)[last + 1],
            }
        )

    def plot(self, most: int = 25) -> Figure:
        """The accuracies by ε, beside the weights of the `most` features that last longest."""
        from gamekit import plots

        figure, ((left, right),) = plots.panels(1, 2, size=(5.2, 4.4))
        frame = self.to_frame()
        plots.curve(left, frame, [name for name in frame if "accuracy" in name], x="eps")
        left.set(title="The price of robustness", xlabel="ε", ylim=(-0.03, 1.03))
        columns = self._order()[0][-most:]
        if not len(columns):
            right.set_axis_off()
            return figure
        weights = self._heaviest()[:, columns].T
        # Each feature has its own scale, since their units may differ.
        shades = np.ma.masked_equal(weights / np.abs(weights).max(1, keepdims=True), 0)
        edges = np.concatenate([self.eps[:1], (self.eps[1:] + self.eps[:-1]) / 2, self.eps[-1:]])
        bands = np.arange(len(columns) + 1) - 0.5
        mesh = right.pcolormesh(edges, bands, shades, cmap="coolwarm", vmin=-1, vmax=1)
        names = [plots.text(self.feature_names[j][:30]) for j in columns]
        right.set_yticks(range(len(columns)), names, fontsize="small")
        right.set(title="The features that last longest", xlabel="ε")
        right.spines[["top", "right"]].set_visible(False)
        figure.colorbar(mesh, label="weight, as a share of the feature's largest", aspect=35)
        return figure

    def __repr__(self) -> str:
        return f"EpsPath({len(self.eps)} points, eps={self.eps[0]:.4g}..{self.eps[-1]:.4g})"

    def _heaviest(self) -> np.ndarray:
        """(m, d): each feature's weight, or with many classes the largest size of its weights."""
        return self.weights if self.weights.ndim == 2 else np.abs(self.weights).max(1)

    def _order(self) -> tuple[np.ndarray, np.ndarray]:
        """Columns by the last point at which they have a weight, and those points."""
        columns = np.flatnonzero((weights := self._heaviest()).any(0))
        last = len(self.eps) - 1 - (weights[::-1, columns] != 0).argmax(0)
        order = np.lexsort((np.abs(weights[last, columns]), last))
        return columns[order], last[order]


def eps_path(
    game: LinearGame,
    eps: Sequence[float] | np.ndarray | None = None,
    *,
    points: int = 20,
    largest: float | None = None,
    tolerance: float = solver.TOLERANCE,
) -> EpsPath:
    """Solve the game at each ε, starting each solve from the ones before.

    By default `points` values run evenly from 0 to `largest`, or to the ε at which the adversary
    can make the class means meet. Budgets per feature keep their proportions, ε being the largest.
    """
    require_linear(game, "eps_path")
    if np.asarray(eps).ndim > 1 or not all(map(str.isdecimal, alignment.names_of(eps) or ())):
        raise ValueError(
            "a path's eps lists its sizes, one number for each point. For a budget per feature, "
            "pass game.replace(eps=budgets), whose proportions the path keeps"
        )
    unit, count = game.budget.proportions()[1], len(game.classes)
    size_of_model = game.shape[1] * (count if count > 2 else 1)
    validate.count("points", points := points if eps is None else np.size(eps), 2)
    if points > MAX_POINTS or points * size_of_model > MAX_WEIGHTS:
        raise ValueError(
            f"a path of {points:,} points passes the limit of {MAX_POINTS:,} points or "
            f"{MAX_WEIGHTS:,} weights"
        )
    memory.require(16 * points * size_of_model, "this path", "use fewer points")
    if eps is None:
        largest = _meeting(game, unit) if largest is None else largest
        validate.positive("the largest eps", largest)
        eps = np.linspace(0, largest, points)
    grid = np.unique(inputs.numbers(eps, "eps").numpy(force=True).astype(float))
    for end in grid[[0, -1]].tolist():
        validate.non_negative("eps", end)

    solved: list[tuple[float, LinearModel]] = []
    thetas, rows, plain = [], [], None
    for size in grid.tolist():
        stage = game.replace(eps=unit.times(size))
        found = stage.solve(start=_extrapolated(solved, size), tolerance=tolerance)
        model = found.defender
        solved = [*solved[-1:], (size, model)]
        if size == 0:
            plain = model, stage.clean.scores(model.vector)
        metrics = stage.evaluate(model)
        row = {"eps": size, "value": found.value, "gap": found.gap}
        row |= {name: metrics[name] for name in ("robust_accuracy", "accuracy")}
        if plain is not None:
            row["plain_robust_accuracy"] = stage.evaluate(*plain)["robust_accuracy"]
        thetas.append(_parameters(model).numpy(force=True))
        rows.append(row | {"features": int(np.atleast_2d(thetas[-1])[:, :-1].any(0).sum())})
    theta = np.stack(thetas)
    return EpsPath(grid, theta[..., :-1], theta[..., -1], feature_names(game), rows)


def _parameters(model: LinearModel) -> torch.Tensor:
    """The weights and then the intercept: (d + 1,), or (K, d + 1)."""
    return model.vector.reshape(*model.weights.shape[:-1], -1)


def _extrapolated(solved: list[tuple[float, LinearModel]], eps: float) -> LinearModel | None:
    """The line through the last two solutions, followed to this ε. A weight stops at zero."""
    if len(solved) < 2:
        return solved[0][1] if solved else None
    (before, old), (last, new) = solved
    assert old.dual is not None and new.dual is not None
    step = 1 + min((eps - last) / (last - before), 1)
    theta = _parameters(old).lerp(_parameters(new), step)
    weights = torch.where(theta[..., :-1] * new.weights > 0, theta[..., :-1], 0)
    return LinearModel(
        weights, theta[..., -1], classes=new.classes, dual=old.dual.lerp(new.dual, step)
    )


def _meeting(game: LinearGame, unit: Region) -> float:
    """The ε at which the means of any two classes can meet, in the features that let them.

    From there on, without bounds or fixed features, w is 0.
    """
    rows, mean = game.clean, game.class_mean()
    if isinstance(rows, LinearLoss) and not rows.intercept:
        mean = rows.z.rmatvec(rows.p)
    (down, up), mean, sizes = unit.limits(game.classes), mean.cpu(), []
    for rival, own in combinations(range(len(down)), 2):
        apart = 2 * (mean if mean.ndim == 1 else mean[own, rival])
        reach = torch.where(apart > 0, down[own] + up[rival], up[own] + down[rival])
        sizes.append(float(unit.norm.size(torch.where(reach > 0, apart / reach, 0))))
    return max(sizes) or 1.0
