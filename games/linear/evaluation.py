"""How accurate a model is, on clean rows and under the worst case."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from attrs import frozen
from torch import Tensor

from gamekit.solver.problems import Problem
from games.linear.classes.formulation import Formulation
from games.linear.classifier import class_report
from games.linear.moves import LinearModel

if TYPE_CHECKING:
    import pandas as pd


@frozen(eq=False)
class Evaluation:
    """A margin of exactly zero counts as an error."""

    form: Formulation
    #: (n,): the weights of the training rows, without those of their classes.
    shares: Tensor
    #: The rows that are judged in place of the training rows, under the worst case.
    test: Problem | None

    def under(self, form: Formulation) -> Evaluation:
        return Evaluation(form, self.shares, self.test and form.worst_case(self.test, "the test X"))

    def figures(
        self, model: LinearModel, scores: Tensor | None, nonrobust: Tensor
    ) -> dict[str, float]:
        """`scores` are those of the training rows, if they are known."""
        (right, counts), squares = self._judged(model, scores), model.weights.square()
        share = (squares * nonrobust).sum() / squares.sum().clamp(min=1e-300)
        figures = torch.cat([(right * counts).sum(1) / counts.sum(), share[None]]).clamp(max=1)
        names = "accuracy", "robust_accuracy", "nonrobust_weight"
        return dict(zip(names, figures.tolist(), strict=True))

    def by_class(self, model: LinearModel) -> pd.DataFrame:
        right, counts = self._judged(model, None)
        parts = self.form.parts(self.test or self.form.clean)[1], *right, counts
        return class_report(self.form.admission.classes, *(x.numpy(force=True) for x in parts))

    def _judged(self, model: LinearModel, scores: Tensor | None) -> tuple[Tensor, Tensor]:
        """Which rows are right, clean and under attack, (2, n), and how much each counts."""
        theta, rows = model.vector, self.test or self.form.robust
        p = self.shares if self.test is None else rows.p
        if scores is None or self.test is not None:
            scores = rows.scores(theta)
        # Equal weights become ones, which sum exactly.
        return self.form.least_margins(rows, theta, scores) > 0, p / p.max()
