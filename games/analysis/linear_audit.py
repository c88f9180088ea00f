"""The certified audit of a linear model, beside the best model for each budget."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import optimize, sparse

from gamekit import DEFENDER
from gamekit.base import validate
from gamekit.kernel import LinearLoss
from games.analysis.model import CPU, RobustModel
from games.analysis.subjects import Subject
from games.arguments import alignment, inputs
from games.budget import Budget, Region
from games.linear import LinearGame, LinearModel
from games.linear.classifier import class_report, read_rows

#: A model's best scale is sought within this many powers of ten of unit scores.
DECADES = 8
#: Sums of row weights that differ by less than this are equal but for rounding.
TIE = 1e-12


def audit_linear(
    model: Any,
    X: Any,
    y: Any,
    eps: Any,
    *,
    budget: Any = None,
    norm: str | float = "inf",
    bounds: Any = None,
    sample_weight: Any = None,
    best: bool = True,
    lam: float | None = None,
    loss: str | None = None,
    class_weight: Any = None,
    device: str | torch.device = "auto",
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Frames by budget, by row, and by budget and class.

    budget: a Budget, or a size for each feature, which each `eps` multiplies.
    best: whether to solve the game on these rows for each budget, and compare the model with that.
    lam, loss: that game's. By default those of a model that gamekit fitted, or LinearGame's.
    class_weight: that game's too. It weighs the losses, and not the accuracies.
    """
    validate.flag("best", best)
    if y is None:
        raise ValueError("audit needs the true labels y")
    found = _subject(model, X, y)
    (n, width), classes = found.rows.shape, tuple(found.rule.classes.tolist())
    labels = inputs.labels(alignment.per_row(y, X, "y"), n)
    numbers = inputs.class_numbers(labels, classes)
    weights = None
    if sample_weight is not None:
        given = alignment.per_row(sample_weight, X, "sample_weight")
        weights = inputs.vector(given, n, "sample_weight", "row").numpy(force=True)
        if not (np.isfinite(weights).all() and weights.min() >= 0 < weights.max()):
            raise ValueError("sample_weight must be finite and non-negative, and not all zero")
    shape = Region.of(1.0, norm, bounds, width, CPU, found.names, found.fixed)
    sizes, unit = _sizes(eps, budget, shape, found.names)

    radii = found.rule.radii(found.rows, unit, labels)
    predictions = found.rule.labels(found.rule.scores(found.rows))
    rows = pd.DataFrame({"label": labels, "prediction": predictions, "radius": radii})
    curve = pd.DataFrame({"eps": sizes, "accuracy": np.average(radii > 0, weights=weights)})
    curve["robust_accuracy"] = [np.average(radii > size, weights=weights) for size in sizes]
    reports = [class_report(classes, numbers, radii > 0, radii > size, weights) for size in sizes]
    by_class = pd.concat(reports, keys=sizes, names=["eps"]).reset_index()
    # Without rows of every class there is no game to solve.
    if best and np.bincount(numbers, weights, len(classes)).all():
        rules: dict[str, Any] = {
            "lam": found.lam if lam is None else lam,
            "loss": loss or found.loss,
        }
        rules = {name: value for name, value in rules.items() if value is not None}
        rules |= {"sample_weight": weights, "class_weight": class_weight, "device": device}
        curve = curve.join(pd.DataFrame(_beside_the_best(found, labels, sizes, unit, rules)))
    return curve, rows.set_axis(X.index) if hasattr(X, "iloc") else rows, by_class


def _subject(model: Any, X: Any, y: Any) -> Subject:
    model = getattr(model, "defender", model)
    if isinstance(model, str | Path):
        model = RobustModel.load(model)
    if isinstance(model, RobustModel):
        fixed = None if model.unit.fixed is None else model.unit.fixed.numpy()
        parts = model.classifier, model.features(X), model.feature_names, fixed
        return Subject(*parts, model.spread, model.lam, model.loss)
    if isinstance(model, tuple) and len(model) == 2:
        model = LinearModel(*model, classes=inputs.distinct(inputs.labels(y, len(y))))
    if isinstance(model, LinearModel):
        names = model.feature_names or alignment.names_of(X)
        return Subject(model.classifier, read_rows(X, names), names)
    from games.analysis import pipelines

    return pipelines.subject(model, X)


def _sizes(
    eps: Any, budget: Any, shape: Region, names: alignment.Names
) -> tuple[list[float], Region]:
    """The size of each budget, and the one region of which they are those multiples."""
    single = isinstance(eps, Budget | Mapping | pd.Series) or not np.ndim(eps)
    if not (given := [eps] if single else list(eps)):
        raise ValueError("eps is an empty list")
    if not any(isinstance(one, Budget | Mapping) or np.ndim(one) for one in given):
        sizes = inputs.numbers(given, "eps").tolist()
        for size in sizes:
            validate.non_negative("eps", size)
        return sizes, shape if budget is None else shape.resized(budget, names)
    if budget is not None:
        raise ValueError("with `budget`, each eps is a number that multiplies it")
    split = [shape.resized(one, names).proportions() for one in given]
    unit = max(split, key=lambda pair: pair[0])[1]
    for other in (other for size, other in split if size):
        ours, theirs = (torch.stack(region.sides or [region.eps] * 2) for region in (unit, other))
        if other.movers != unit.movers or not torch.allclose(ours, theirs, rtol=1e-9, atol=0):
            raise ValueError("the budgets of one audit must be multiples of each other")
    return [size for size, _ in split], unit


def _beside_the_best(
    found: Subject, y: np.ndarray, sizes: Sequence[float], unit: Region, rules: dict[str, Any]
) -> Iterator[dict[str, float]]:
    """For each budget, the model's worst-case loss and the least that any linear model has.

    The game is played in the units in which the model was fitted, since λ depends on them.
    """
    X, factors = found.rows, torch.ones_like(unit.eps)
    if found.spread is not None:
        factors = torch.from_numpy(1 / found.spread)
        X = X * (factors.to(X.device) if isinstance(X, torch.Tensor) else factors.numpy())
    bounds = unit.bounds and [bound * factors for bound in unit.bounds]
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    game = LinearGame(X, y, 0, norm=unit.norm.name, bounds=bounds, **rules)
    W, b = found.rule.weights / factors.numpy(), found.rule.intercepts
    if len(W) > 1:  # What all classes share changes no answer, and would only be penalised.
        W, b = W - W.mean(0), b - b.mean()
    typical = float(np.abs(found.rule.scores(found.rows)).mean()) or 1.0
    best = None
    for size in sizes:
        game = game.replace(eps=unit.times(size * factors))
        best = game.solve(start=best)
        own = _least_loss(game, W / typical, b / typical)
        lower = best.value - best.gap
        yield {
            "best_robust_accuracy": game.evaluate(_central(game, best.defender))["robust_accuracy"],
            "worst_case_loss": own,
            "best_loss": lower,
            "excess_loss": own - lower,
        }


def _central(game: LinearGame, model: LinearModel) -> LinearModel:
    """The model with the middle one of its best intercepts. The hinge can have a range of them.

    The loss's slope in b is the weight of the rows whose kinks lie below b, less the positives'.
    """
    rows, theta = game.robust, model.vector
    if not (isinstance(rows, LinearLoss) and rows.loss.kinked and rows.intercept):
        return model
    kinks, order = (theta[-1] + rows.y * (1 - rows.margins(theta)[0])).sort()
    slopes = rows.p[order].cumsum(0) - rows.p[rows.y > 0].sum()
    ends = torch.stack([(slopes < -TIE).sum(), (slopes <= TIE).sum()]).clamp(max=len(kinks) - 1)
    return game.admit(DEFENDER, torch.cat([theta[:-1], kinks[ends].mean()[None]]))


def _least_loss(game: LinearGame, W: np.ndarray, b: np.ndarray) -> float:
    """The worst-case loss of a model's best positive multiple, which gives the same answers."""

    def loss(exponent: float) -> float:
        model = LinearModel(W * 10**exponent, b * 10**exponent, classes=game.classes)
        return game.worst_case_loss(game.admit(DEFENDER, model))

    options = {"xatol": 1e-9}
    return float(optimize.minimize_scalar(loss, bounds=(-DECADES, DECADES), options=options).fun)
