"""The moves of the linear game: a shift of the rows, and a linear model."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import torch
from attrs import field, frozen
from torch import Tensor

from gamekit.kernel.matrices import Dense, allocate, as_matrix, blocks
from games import inputs, memory
from games.rounding import no_further


def _shift(values: Any) -> Tensor:
    # A shift for each row is as large as the data, so a tensor of them is taken over as it is.
    data = inputs.numbers(values, "the shift")
    if data.ndim > 1:
        return data if isinstance(values, Tensor) else data.clone()
    return data.to(torch.float64, copy=True)


def _weights(values: Any) -> Tensor:
    return inputs.numbers(values, "the weights").to(torch.float64, copy=True)


class _Unchanging:
    __slots__ = ()

    def __deepcopy__(self, memo: dict) -> Self:
        return self


@frozen(eq=False)
class Shift(_Unchanging):
    """The attack δᵢ = -yᵢu, which moves both classes against `u`.

    `u` is (d,), shared by all rows, or (n, d), one for each training row. The game that admits a
    shift fills in its classes and bounds; a row stops where it meets a bound.
    """

    u: Tensor = field(converter=_shift)
    classes: inputs.Classes = field(default=(-1, 1), kw_only=True)
    bounds: tuple[Tensor, Tensor] | None = field(default=None, kw_only=True, repr=False)

    @property
    def vector(self) -> Tensor:
        """(d,): the shift, averaged over the rows if they differ."""
        return self.u if self.u.ndim == 1 else self.u.mean(0).double()

    def apply(self, X: Any, y: Any) -> Any:
        """The perturbed rows: a tensor for a tensor, a DataFrame for a DataFrame, else an array.

        float32 rows stay float32 and all others become float64, so that no move is rounded away
        by a short format. Rounding never takes a row further than it was moved.
        """
        data = inputs.features(X)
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


@frozen(eq=False)
class LinearModel(_Unchanging):
    """The classifier sign(w·x + b)."""

    weights: Tensor = field(converter=_weights)
    intercept: float = field(default=0.0, converter=float)
    classes: inputs.Classes = field(default=(-1, 1), kw_only=True)
    #: (n,) α from the solver that fitted the model. A certificate starts from it, and checks it.
    dual: Tensor | None = field(default=None, kw_only=True, repr=False)

    @property
    def vector(self) -> Tensor:
        """θ, (d + 1,): the weights, then the intercept."""
        return torch.nn.functional.pad(self.weights, (0, 1), value=self.intercept)

    def decision_function(self, X: Any) -> np.ndarray:
        """w·x + b for each row."""
        data = inputs.features(X)
        if data.shape[1] != len(self.weights):
            raise ValueError(f"X has {data.shape[1]} features, the model {len(self.weights)}")
        inputs.require_finite(data, "X")
        matrix = as_matrix(data) if data.is_sparse else Dense(data)
        return (matrix.matvec(self.weights.to(data.device)) + self.intercept).numpy(force=True)

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row. A score of exactly zero gives the negative class."""
        return np.array(self.classes)[(self.decision_function(X) > 0).astype(int)]
