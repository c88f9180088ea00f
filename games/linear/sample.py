"""The rows of a linear game, with all about them that no budget or λ changes."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import torch
from attrs import frozen
from torch import Tensor

from gamekit.kernel import Loss, Matrix
from gamekit.solver.problems import Problem
from games.arguments import weights
from games.linear.classes.formulation import Formulation
from games.linear.classes.many import ManyClasses
from games.linear.classes.two import TwoClasses
from games.linear.data import Data
from games.linear.rows import described


@frozen(eq=False, slots=False)
class Sample:
    """The training rows and any test rows, each as the loss on them without an attack."""

    #: The formulation for this many classes.
    kind: type[Formulation]
    rows: Problem
    test: Problem | None
    #: (n,): the weights of the training rows, without those of their classes.
    shares: Tensor
    sample_weight: Tensor | None
    class_weight: weights.ClassWeight
    #: The relative rounding error with which the rows came.
    roundoff: float
    #: How large an attack on each row is: as the data if that is dense, and otherwise 0.
    entries: int

    @classmethod
    def of(
        cls,
        data: Data,
        test: Data | None,
        sample_weight: Tensor | None,
        class_weight: Any,
        terms: tuple[float, Loss, bool],
    ) -> Sample:
        """`terms` are λ, the loss and whether there is an intercept."""
        classes = data.classes
        kind: type[Formulation] = TwoClasses if len(classes) == 2 else ManyClasses
        shares = weights.shares(sample_weight, data.numbers, classes)
        class_weight = weights.of_classes(class_weight, classes)
        rows = kind.rows(data, weights.by_class(shares, data.numbers, class_weight), terms)
        held = None
        if test is not None:
            held = kind.rows(test, weights.shares(None, test.numbers, classes), terms)
        roundoff = max(data.roundoff, test.roundoff if test else 0)
        entries = math.prod(data.shape) if data.features.layout == torch.strided else 0
        return cls(kind, rows, held, shares, sample_weight, class_weight, roundoff, entries)

    @cached_property
    def matrices(self) -> list[Matrix]:
        """That of the training rows, and then that of any test rows."""
        return [self.kind.parts(rows)[0] for rows in (self.rows, self.test) if rows]

    def definition(self) -> dict[str, object]:
        """Their part of the game's definition."""
        return {
            "X": self._described,
            "y": self.rows.y,
            "sample_weight": self.sample_weight,
            "class_weight": self.class_weight,
            "test": self.test and (self.matrices[1].tensor(), self.test.y),
        }

    @cached_property
    def _described(self) -> object:
        """A digest of the rows, which every save and load asks for."""
        return described(self.matrices[0])
