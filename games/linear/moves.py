"""The moves of the linear game: a shift of the rows, and a linear model."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import torch
from attrs import field, frozen
from torch import Tensor

from gamekit.base import memory
from gamekit.base.schema import stored
from gamekit.kernel.matrices import allocate, blocks
from games.arguments import alignment, inputs
from games.compute.rounding import no_further
from games.linear.classifier import Classifier, read_rows


def _shift(values: Any) -> Tensor:
    # A shift for each row is as large as the data, so a tensor of them is taken over as it is.
    data = inputs.numbers(alignment.unnamed(values), "the shift")
    if data.ndim > 1:
        return data if isinstance(values, Tensor) else data.clone()
    return data.to(torch.float64, copy=True)


def _weights(values: Any) -> Tensor:
    weights = inputs.numbers(alignment.unnamed(values), "the weights")
    if weights.ndim == 2:  # scikit-learn's coef_ has one row for two classes, and may be sparse.
        if 1 not in weights.shape:
            raise ValueError(
                f"a LinearModel has one weight for each feature, not shape {tuple(weights.shape)}: "
                "for more than two classes, use RobustClassifier or robust_scorer"
            )
        weights = weights.to_dense().flatten()
    return weights.to(torch.float64, copy=True)


def _intercept(value: Any) -> float:
    if isinstance(value, float) or getattr(value, "ndim", None) == 0:
        return float(value)
    data = inputs.numbers(value, "the intercept")
    if data.numel() != 1:
        raise ValueError(f"the intercept must be one number, not shape {tuple(data.shape)}")
    return float(data)


class _Unchanging:
    __slots__ = ()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


@stored("shift", "u", "classes", "bounds", "feature_names", "stamp")
@frozen(eq=False, init=False)
class Shift(_Unchanging):
    """The attack δᵢ = -yᵢu, which moves both classes against `u`.

    `u` is (d,), shared by all rows, or (n, d), one for each training row. The game that admits a
    shift fills in its classes, bounds and feature names; a row stops where it meets a bound.
    A Series, dict or DataFrame brings its own names.
    """

    u: Tensor = field(converter=_shift)
    classes: inputs.Classes = field(default=(-1, 1), kw_only=True)
    bounds: tuple[Tensor, Tensor] | None = field(default=None, kw_only=True, repr=False)
    feature_names: alignment.Names = field(default=None, kw_only=True, repr=False)
    #: Set by the game that admits the move, and dropped by any change to it.
    stamp: str | None = field(default=None, init=False, repr=False)

    def __init__(
        self,
        u: Any,
        *,
        classes: inputs.Classes = (-1, 1),
        bounds: tuple[Tensor, Tensor] | None = None,
        feature_names: alignment.Names = None,
    ) -> None:
        names = feature_names or alignment.names_of(u)
        self.__attrs_init__(u, classes=classes, bounds=bounds, feature_names=names)

    @property
    def vector(self) -> Tensor:
        """(d,): the shift, averaged over the rows if they differ."""
        return self.u if self.u.ndim == 1 else self.u.mean(0).double()

    def apply(self, X: Any, y: Any) -> Any:
        """The perturbed rows: a tensor for a tensor, a DataFrame for a DataFrame, else an array.

        float32 rows stay float32 and all others become float64, so that no move is rounded away
        by a short format. Rounding never takes a row further than it was moved.
        A DataFrame's columns are matched by name, and keep their order.
        """
        places = alignment.order(self.feature_names, alignment.names_of(X), "the shift")
        if places is not None:
            bounds = self.bounds and (self.bounds[0][places], self.bounds[1][places])
            return Shift(self.u[..., places], classes=self.classes, bounds=bounds).apply(X, y)
        data, y = inputs.features(X), alignment.per_row(y, X, "y")
        if data.is_sparse:
            raise ValueError("shifted rows are dense: pass a dense slice of X, or use `.u`")
        if data.shape[-self.u.ndim :] != self.u.shape:
            raise ValueError(f"this shift has shape {tuple(self.u.shape)}, X {tuple(data.shape)}")
        size, device = data.numel() * data.itemsize, data.device
        memory.require(size, "a shifted copy of X", "shift a slice at a time", device)
        sign = inputs.signs(inputs.labels(y, len(data)), self.classes).to(device)
        u, moved = self.u.to(device).expand(data.shape), allocate(data.shape, data.dtype, device)
        for rows in blocks(len(data), data.shape[1], device, 8):
            moved[rows] = self._moved(data[rows], u[rows] * -sign[rows, None])
        if isinstance(X, Tensor):
            return moved
        if hasattr(X, "columns") and hasattr(X, "index"):
            return type(X)(moved.numpy(), index=X.index, columns=X.columns)
        return moved.numpy()

    def _moved(self, x: Tensor, delta: Tensor) -> Tensor:
        exact = x + delta
        if self.bounds is not None:
            # A value that is already past a bound is not pulled back, which could exceed ε.
            low, high = (bound.to(x.device) for bound in self.bounds)
            exact = exact.clamp(torch.minimum(low, x), torch.maximum(high, x))
            delta = (exact - x).abs().minimum(delta.abs())
        return no_further(x, exact.to(x.dtype), delta)


@stored("linear model", "weights", "intercept", "classes", "dual", "feature_names", "stamp")
@frozen(eq=False, init=False)
class LinearModel(_Unchanging):
    """The classifier sign(w·x + b).

    Its feature names come from the game that admits it, or from weights that are a Series or a
    dict. A DataFrame's columns are matched to them.
    """

    weights: Tensor = field(converter=_weights)
    intercept: float = field(default=0.0, converter=_intercept)
    classes: inputs.Classes = field(default=(-1, 1), kw_only=True)
    #: (n,) α from the solver that fitted the model. A certificate starts from it, and checks it.
    dual: Tensor | None = field(default=None, kw_only=True, repr=False)
    feature_names: alignment.Names = field(default=None, kw_only=True, repr=False)
    #: Set by the game that admits the move, and dropped by any change to it.
    stamp: str | None = field(default=None, init=False, repr=False)

    def __init__(
        self,
        weights: Any,
        intercept: Any = 0.0,
        *,
        classes: inputs.Classes = (-1, 1),
        dual: Tensor | None = None,
        feature_names: alignment.Names = None,
    ) -> None:
        names = feature_names or alignment.names_of(weights)
        self.__attrs_init__(weights, intercept, classes=classes, dual=dual, feature_names=names)

    @classmethod
    def of(cls, estimator: Any) -> LinearModel:
        """The model of a fitted scikit-learn linear classifier of two classes."""
        if not (hasattr(estimator, "coef_") and hasattr(estimator, "classes_")):
            raise ValueError(f"this {type(estimator).__name__} is not a fitted linear classifier")
        names = tuple(getattr(estimator, "feature_names_in_", ())) or None
        classes = tuple(estimator.classes_.tolist())
        return cls(estimator.coef_, estimator.intercept_, classes=classes, feature_names=names)

    @property
    def vector(self) -> Tensor:
        """θ, (d + 1,): the weights, then the intercept."""
        return torch.nn.functional.pad(self.weights, (0, 1), value=self.intercept)

    @property
    def classifier(self) -> Classifier:
        weights = self.weights.numpy(force=True)[None]
        return Classifier(weights, np.array([self.intercept]), np.array(self.classes))

    def decision_function(self, X: Any) -> np.ndarray:
        """w·x + b for each row."""
        return self.classifier.scores(read_rows(X, self.feature_names))

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row. A score of exactly zero gives the negative class."""
        return self.classifier.labels(self.decision_function(X))
