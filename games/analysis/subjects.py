"""Any linear model and its rows, in the one form that an audit certifies."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from games.arguments import alignment
from games.linear.classifier import Classifier, Rows


class Subject(NamedTuple):
    """A linear rule of the rows as the user gave them."""

    rule: Classifier
    rows: Rows
    names: alignment.Names
    #: (d,) mask of the indicators of text.
    fixed: np.ndarray | None = None
    #: (d,): the model was fitted to the features divided by this.
    spread: np.ndarray | None = None
    #: The λ and the loss that it was fitted with, where gamekit fitted it.
    lam: float | None = None
    loss: str | None = None
