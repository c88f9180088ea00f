"""The moves of the linear game: a shift of the rows, and a linear model."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import torch
from attrs import converters, evolve, field, frozen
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
    if data.ndim == 2:
        return data if isinstance(values, Tensor) else data.clone()
    return data.to(torch.float64, copy=True)


def _chances(values: Any) -> Tensor:
    return inputs.numbers(values, "the chances").to(torch.float64, copy=True)


def _weights(values: Any) -> Tensor:
    weights = inputs.numbers(alignment.unnamed(values), "the weights")
    if weights.ndim == 2:  # scikit-learn's coef_ has one row for two classes, and may be sparse.
        weights = weights.to_dense().flatten() if len(weights) == 1 else weights.to_dense()
    return weights.to(torch.float64, copy=True)


def _intercept(value: Any, weights: Tensor) -> float | Tensor:
    if weights.ndim == 2:
        return inputs.vector(value, len(weights), "the intercept", "class").to(weights.device)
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


@stored("shift", "u", "chances", "classes", "bounds", "limits", "feature_names", "stamp")
@frozen(eq=False, init=False)
class Shift(_Unchanging):
    """An attack. With two classes it is δᵢ = -yᵢu, which moves both against `u`; with more, -u.

    `u` is (d,), shared by all rows, or (n, d), one for each training row. Or it is (K, K, d), one
    for each ordered pair of classes: then row i moves by -u[yᵢ, k] with `chances[i, k]`. Without
    chances, each training row takes the k whose class mean is nearest.

    The game that admits a shift fills in the other fields. A row stops where it meets a bound, or
    the `limits` on how far its class may fall and rise. A Series, dict or DataFrame brings its own
    feature names.
    """

    u: Tensor = field(converter=_shift)
    chances: Tensor | None = field(
        default=None, converter=converters.optional(_chances), repr=False
    )
    classes: inputs.Classes = field(default=(-1, 1), kw_only=True)
    bounds: tuple[Tensor, Tensor] | None = field(default=None, kw_only=True, repr=False)
    limits: tuple[Tensor, Tensor] | None = field(default=None, kw_only=True, repr=False)
    feature_names: alignment.Names = field(default=None, kw_only=True, repr=False)
    #: Set by the game that admits the move, and dropped by any change to it.
    stamp: str | None = field(default=None, init=False, repr=False)

    def __init__(
        self,
        u: Any,
        chances: Any = None,
        *,
        classes: inputs.Classes = (-1, 1),
        bounds: tuple[Tensor, Tensor] | None = None,
        limits: tuple[Tensor, Tensor] | None = None,
        feature_names: alignment.Names = None,
    ) -> None:
        names = feature_names or alignment.names_of(u)
        self.__attrs_init__(
            u, chances, classes=classes, bounds=bounds, limits=limits, feature_names=names
        )

    @property
    def shifts(self) -> Tensor:
        """(K, K, d): a row of class c that aims at the rival k moves by -shifts[c, k]."""
        if self.u.ndim == 3:
            return self.u
        if self.u.ndim == 2:
            raise ValueError(
                "this attack has a shift for each row, and not for each pair: use `.u`"
            )
        count = len(self.classes)
        signs = [[0, -1], [1, 0]] if count == 2 else 1 - np.eye(count)
        return self.u.new_tensor(signs)[..., None] * self.u

    @property
    def vector(self) -> Tensor:
        """(d,): the shift, averaged over the rows if they differ. Many classes have (K K d,)."""
        if self.u.ndim < 3:
            return self.u if self.u.ndim == 1 else self.u.mean(0).double()
        return (self.u[1, 0] - self.u[0, 1]) / 2 if len(self.u) == 2 else self.u.flatten()

    def apply(self, X: Any, y: Any, seed: int | np.random.Generator = 0) -> Any:
        """The perturbed rows: a tensor for a tensor, a DataFrame for a DataFrame, else an array.

        float32 rows stay float32 and all others become float64, so that no move is rounded away
        by a short format. Rounding never takes a row further than it was moved.
        A DataFrame's columns are matched by name, and keep their order.
        Where rows mix among shifts, `seed` draws one for each.
        """
        places = alignment.order(self.feature_names, alignment.names_of(X), "the shift")
        if places is not None:
            bounds, limits = (
                ends and (ends[0][..., places], ends[1][..., places])
                for ends in (self.bounds, self.limits)
            )
            u = self.u[..., places]
            return evolve(self, u=u, bounds=bounds, limits=limits, feature_names=None).apply(
                X, y, seed
            )
        data, y = inputs.features(X), alignment.per_row(y, X, "y")
        if data.is_sparse:
            raise ValueError("shifted rows are dense: pass a dense slice of X, or use `.u`")
        axes = 2 if self.u.ndim == 2 else 1
        if data.shape[-axes:] != self.u.shape[-axes:]:
            raise ValueError(f"this shift has shape {tuple(self.u.shape)}, X {tuple(data.shape)}")
        size, device = data.numel() * data.itemsize, data.device
        memory.require(size, "a shifted copy of X", "shift a slice at a time", device)
        own = torch.from_numpy(inputs.class_numbers(inputs.labels(y, len(data)), self.classes))
        rivals = self._rivals(own, seed).to(device)
        own, moved = own.to(device), allocate(data.shape, data.dtype, device)
        u = (self.u if self.u.ndim == 2 else self.shifts).to(device)
        for rows in blocks(len(data), data.shape[1], device, 8):
            delta = -(u[rows] if u.ndim == 2 else u[own[rows], rivals[rows]]).double()
            if u.ndim == len(self.classes) == 2:
                delta *= 2 * own[rows, None] - 1
            if self.limits is not None:
                down, up = (limit.to(device)[own[rows]] for limit in self.limits)
                delta.clamp_(-down, up)
            moved[rows] = self._moved(data[rows], delta)
        if isinstance(X, Tensor):
            return moved
        if hasattr(X, "columns") and hasattr(X, "index"):
            return type(X)(moved.numpy(), index=X.index, columns=X.columns)
        return moved.numpy()

    def _rivals(self, own: Tensor, seed: int | np.random.Generator) -> Tensor:
        """(n,): the class that each row aims at."""
        count = len(self.classes)
        if self.u.ndim == 3 and len(self.u) != count:
            raise ValueError(f"these shifts are of {len(self.u)} classes: give their `classes`")
        if self.u.ndim < 3 or count == 2:
            return (own + 1) % count
        if self.chances is None or len(self.chances) != len(own):
            raise ValueError(
                "with many classes, an attack has chances for the rows of its own game only. To "
                "attack these rows, make a game of them and take its best response to a model"
            )
        totals = self.chances.cpu().cumsum(1)
        draws = torch.from_numpy(np.random.default_rng(seed).random((len(own), 1)))
        return (totals <= draws * totals[:, -1:]).sum(1)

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
    """The classifier sign(w·x + b), or with many classes the highest of the scores Wx + b.

    `weights` is (d,) with one `intercept`, or (K, d) with K of them.

    Its feature names come from the game that admits it, or from weights that are a Series or a
    dict. A DataFrame's columns are matched to them.
    """

    weights: Tensor
    intercept: float | Tensor = 0.0
    classes: inputs.Classes = field(default=(-1, 1), kw_only=True)
    #: α, (n,) or (n, K), from the solver. A certificate starts from it, and checks it.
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
        weights = _weights(weights)
        column = weights.shape[1:] == (1,) and np.shape(intercept) != weights.shape[:1]
        if column and len(classes) == 2:  # It is not many classes with one feature.
            weights = weights.flatten()
        intercept = _intercept(intercept, weights)
        self.__attrs_init__(weights, intercept, classes=classes, dual=dual, feature_names=names)

    @classmethod
    def of(cls, estimator: Any) -> LinearModel:
        """The model of a fitted scikit-learn linear classifier."""
        if not (hasattr(estimator, "coef_") and hasattr(estimator, "classes_")):
            raise ValueError(f"this {type(estimator).__name__} is not a fitted linear classifier")
        names = tuple(getattr(estimator, "feature_names_in_", ())) or None
        classes = tuple(estimator.classes_.tolist())
        return cls(estimator.coef_, estimator.intercept_, classes=classes, feature_names=names)

    @property
    def vector(self) -> Tensor:
        """θ: the weights and then the intercept, of each class in turn if there are many."""
        if isinstance(self.intercept, Tensor):
            return torch.cat([self.weights, self.intercept[:, None]], 1).flatten()
        return torch.nn.functional.pad(self.weights, (0, 1), value=self.intercept)

    @property
    def classifier(self) -> Classifier:
        theta = self.vector.numpy(force=True).reshape(-1, self.weights.shape[-1] + 1)
        unnamed = len(theta) > 1 and len(theta) != len(self.classes)
        classes = np.arange(len(theta)) if unnamed else np.array(self.classes)
        return Classifier(theta[:, :-1], theta[:, -1], classes)

    def decision_function(self, X: Any) -> np.ndarray:
        """w·x + b for each row: (n,), or (n, K) with many classes."""
        return self.classifier.scores(read_rows(X, self.feature_names))

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row. A tie, such as a score of zero, gives the earlier class."""
        return self.classifier.labels(self.decision_function(X))
