"""`audit`: how robust anyone's classifier is, as the budget grows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd
import torch

from games.analysis.linear_audit import audit_linear

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The columns that `Audit.plot` draws, if the audit has them.
CURVES = {
    "robust_accuracy": "certified",
    "estimated_robust_accuracy": "estimated by attacks",
    "best_robust_accuracy": "the equilibrium model of each budget",
}


class Audit(pd.DataFrame):
    """A frame with a line for each budget.

    rows: a frame with a line for each row of the data.
    by_class: for a linear model, the accuracy and certified recall of each class at each budget.
    """

    _metadata = ["rows", "by_class"]  # noqa: RUF012  # pandas keeps these when it pickles.
    rows: pd.DataFrame
    by_class: pd.DataFrame

    def figure(self) -> Figure:
        """Robust accuracy against the budget."""
        from matplotlib.figure import Figure

        figure, ordered = Figure(figsize=(6, 4), layout="constrained"), self.sort_values("eps")
        axes = figure.subplots()
        for column in (column for column in CURVES if column in self):
            axes.plot(ordered["eps"], ordered[column], marker="o", label=CURVES[column])
        axes.set(xlabel="budget ε", ylabel="robust accuracy", ylim=(-0.02, 1.02))
        axes.legend(frameon=False)
        return figure


def audit(model: Any, X: Any, y: Any = None, eps: Any = None, **options: Any) -> Audit:
    """The share of the rows X that the model gets right under any attack within each budget.

    A linear model gets a certified `robust_accuracy`. It may be a scikit-learn classifier or
    pipeline, a RobustModel or the path of one, a LinearModel, or a pair (weights, intercept).
    A torch module gets an `estimated_robust_accuracy`, which stronger attacks might lower.

    eps: one budget or a list of them, in the units of X.
    options: `norm`, `bounds` and `device`, and those of `audit_linear` or `audit_network`.
    """
    if eps is None:
        raise ValueError("audit needs the budgets to try, as in eps=[0.1, 0.5]")
    frames: tuple[pd.DataFrame, ...]
    if isinstance(model, torch.nn.Module):
        from games.neural.audit import audit_network

        frames = audit_network(model, X, y, eps, **options)
    else:
        frames = audit_linear(model, X, y, eps, **options)
    found = Audit(frames[0])
    for name, frame in zip(Audit._metadata, frames[1:], strict=False):
        setattr(found, name, frame)
    return found
