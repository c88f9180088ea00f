"""Strategies over time, drawn from a `Trace`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gamekit.base.sides import UNNAMED, SideNames
from gamekit.measure.trace import Trace
from gamekit.plots.fonts import add_fonts
from gamekit.plots.payoffs import NUMBERED
from gamekit.plots.planes import Triangle
from gamekit.plots.runs import are_probabilities
from gamekit.plots.style import COLOURS, label, legend_below, text
from gamekit.strategies import DEFENDER, Role


def weights(
    ax: Axes,
    trace: Trace,
    role: Role = DEFENDER,
    most: int = 60,
    *,
    names: Sequence[str] = (),
    side_names: Sequence[str] = UNNAMED,
) -> Axes:
    """A row for each of the first `most` entries of a strategy, coloured by value.

    names: of the actions, where the entries are their probabilities.
    """
    whole = trace.path(role)
    path, chances = whole[:, :most], are_probabilities(whole)
    # One large entry would wash out the rest, so the scale stops short of the largest.
    top = float(np.quantile(np.abs(path), 0.99 if chances else 0.95) or np.abs(path).max() or 1)
    top = 1.0 if chances and top > 0.5 else top  # Panels then share the natural scale.
    low, colours, beyond = (0, "Blues", "max") if chances else (-top, "RdBu_r", "both")
    rounds, entries = np.array(trace.rounds), range(path.shape[1])
    for part in trace.stretches():
        mesh = ax.pcolormesh(
            rounds[part], entries, path[part].T, vmin=low, vmax=top, cmap=colours, rasterized=True
        )
    beyond = "neither" if chances and top >= path.max() else beyond
    ax.figure.colorbar(mesh, ax=ax, extend=beyond, label="probability" * chances)
    ax.invert_yaxis()
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if 0 < len(names) <= NUMBERED:
        ax.set_yticks(entries, [text(name, 20) for name in names[:most]], fontsize="small")
    label(ax, "round", "")
    ax.set_ylabel(text(f"{SideNames.of(side_names)[role]}'s {'action' if chances else 'entry'}"))
    add_fonts(ax)
    return ax


def weight_images(
    ax: Axes, trace: Trace, shape: Sequence[int], role: Role = DEFENDER, count: int = 8
) -> Axes:
    """The weights as images: the first rounds, then the last. Red is positive, blue negative."""
    path, (height, width) = trace.path(role), shape[-2:]
    if path.shape[1] < math.prod(shape):
        raise ValueError(f"{path.shape[1]} weights do not fill an image of shape {tuple(shape)}")
    kept = [i for i in range(len(path)) if i < count // 2 or i >= len(path) - (count + 1) // 2]
    images = path[kept, : math.prod(shape)].reshape(len(kept), -1, height, width).mean(1)
    images /= np.abs(images).max(axis=(1, 2), keepdims=True).clip(min=1e-30)
    for place, image in enumerate(images):
        extent = (place - 0.47, place + 0.47, 0, 0.94 * height / width)
        ax.imshow(image, cmap="RdBu_r", vmin=-1, vmax=1, extent=extent, interpolation="nearest")
    ax.set_xticks(range(len(kept)), [str(trace.rounds[i]) for i in kept])
    ax.set(xlim=(-0.5, count - 0.5), yticks=[], xlabel="round")
    ax.spines[:].set_visible(False)
    return ax


def simplex(
    ax: Axes,
    trace: Trace,
    role: Role = DEFENDER,
    names: Sequence[str] = ("1", "2", "3"),
    *,
    side_names: Sequence[str] = UNNAMED,
) -> Axes:
    """The path of a mixed strategy over three actions, from a ring to a dot."""
    path = trace.path(role)
    if path.shape[1] != 3:
        raise ValueError(f"a simplex shows 3 actions, and the {role} has {path.shape[1]}")
    triangle = Triangle(names)
    triangle.draw(ax)
    points, colour = triangle.points(path), COLOURS[role.other]
    # A break, and no chord, stands for any rounds that the trace left out.
    line = points if trace.cut is None else np.insert(points, trace.cut, np.nan, axis=0)
    ax.plot(*line.T, color=colour, linewidth=0.9, label=text(SideNames.of(side_names)[role]))
    ax.plot(*points[0], "o", color=colour, markerfacecolor="white")
    ax.plot(*points[-1], "o", color=colour, markeredgecolor="black")
    add_fonts(ax)
    return ax


def boundary(ax: Axes, trace: Trace, X: ArrayLike, y: ArrayLike, at: int = -1) -> Axes:
    """Rows with two features, and a linear model's boundary in the trace's entry `at`.

    Shading shows the predicted class. The boundary of the kept round before is dashed.
    """
    X, y = (a.numpy(force=True) if hasattr(a, "numpy") else a for a in (X, y))
    thetas = trace.path(DEFENDER)
    X, y = np.asarray(X, dtype=float), np.ravel(y)
    if X.ndim != 2 or X.shape[1] != 2 or thetas.shape[1] != 3:
        raise ValueError(f"a boundary needs a linear model on 2 features, and X is {X.shape}")
    at %= len(thetas)
    for name, colour in zip(np.unique(y), COLOURS, strict=False):
        rows = X[y == name][:1000]
        ax.scatter(rows[:, 0], rows[:, 1], s=7, color=colour, linewidths=0, label=text(name))
    margin = 0.1 * np.ptp(X, axis=0) + 1e-9
    mesh = np.meshgrid(*np.linspace(X.min(0) - margin, X.max(0) + margin, 20).T)
    for i in range(max(at - 1, 0), at + 1):
        score = thetas[i, 0] * mesh[0] + thetas[i, 1] * mesh[1] + thetas[i, 2]
        if score.min() < 0 < score.max():
            colour, dash = ("black", "solid") if i == at else ("grey", "dashed")
            ax.contour(*mesh, score, [0], linewidths=1.4, colors=colour, linestyles=dash)
    top = np.abs(score).max() + 1
    ax.contourf(*mesh, score, [-top, 0, top], colors=COLOURS[:2], alpha=0.1)
    legend_below(ax, f"classes, and the model of round {trace.rounds[at]}")
    label(ax, "feature 0", "feature 1")
    add_fonts(ax)
    return ax


def animate(ax: Axes, trace: Trace, X: ArrayLike, y: ArrayLike, frames: int = 12) -> FuncAnimation:
    """`boundary` in each of the first kept rounds. Save it with `.save("name.gif")`."""
    title = ax.get_title()

    def draw(at: int) -> list:
        ax.clear()
        boundary(ax, trace, X, y, at).set_title(title)
        return []

    figure = cast(Figure, ax.figure)
    return FuncAnimation(figure, draw, min(frames, len(trace.rounds)), interval=500)
