"""A robust classifier to keep: it takes raw rows, certifies them, and is saved as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from attrs import evolve, field, frozen

from gamekit import DEFENDER
from gamekit.storage import atomic
from games.analysis.radii import Ball, floats
from games.arguments import alignment, inputs
from games.linear import LinearGame, LinearModel

FORMAT = "gamekit model 1"
#: The most bytes of a saved model that are read.
MAX_BYTES = 2**30


@frozen(eq=False)
class RobustModel:
    """The classifier sign(w·x + b) and its budget, both in the units of the raw rows.

    Its methods take rows as an array or a sparse matrix of the features in order, as a DataFrame
    that has them by name among any other columns, or as the path of a data file.
    """

    weights: np.ndarray = field(converter=floats, repr=False)
    intercept: float = field(converter=float)
    classes: tuple[Any, ...] = field(converter=tuple)
    feature_names: Sequence[str] = field(repr=False)
    ball: Ball = field(repr=False)

    def __attrs_post_init__(self) -> None:
        ball, width = self.ball, len(self.feature_names)
        if any(x.shape != (width,) for x in (self.weights, ball.unit, ball.low, ball.high)):
            raise ValueError(f"a model of {width} features needs a weight and a budget for each")
        if not all(isinstance(name, str) for name in self.feature_names):
            raise ValueError("feature names must be text")
        if len(self.classes) != 2 or not all(map(np.isscalar, self.classes)):
            raise ValueError(f"a model has two classes, not {self.classes!r}")
        if not np.isfinite(np.r_[self.weights, ball.unit, self.intercept]).all():
            raise ValueError("the weights, intercept and units must be finite")
        if not ((ball.unit >= 0) & (ball.low <= ball.high)).all():
            raise ValueError("units must not be negative, and bounds must have low ≤ high")

    @classmethod
    def of(
        cls,
        game: LinearGame,
        defender: LinearModel,
        scaling: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> RobustModel:
        """A defender of this game. A Dataset's `scaling` is folded in, so that rows stay raw."""
        require_linear(game, "RobustModel.of")
        model = game.admit(DEFENDER, getattr(defender, "defender", defender))
        w, b, ball = model.weights.numpy(force=True), model.intercept, Ball.of(game.budget)
        if scaling is not None:
            centre, spread = (
                alignment.per_feature(part, game.feature_names, len(w), "scaling").cpu().numpy()
                for part in scaling
            )
            w = w / spread
            b -= w @ centre
            low, high = (bound * spread + centre for bound in (ball.low, ball.high))
            ball = evolve(ball, unit=ball.unit * spread, low=low, high=high)
        return cls(w, b, game.classes, feature_names(game), ball)

    @property
    def kept(self) -> list[str]:
        """The features that have a weight."""
        return [self.feature_names[j] for j in np.flatnonzero(self.weights).tolist()]

    def decision_function(self, rows: Any) -> np.ndarray:
        """w·x + b for each row."""
        return self._linear.decision_function(self._matrix(rows))

    def predict(self, rows: Any) -> np.ndarray:
        """The label of each row."""
        return self._linear.predict(self._matrix(rows))

    def radius(self, rows: Any, y: Any = None) -> np.ndarray:
        """Each row's certified radius, in the units of ε: no smaller move changes its answer.

        Given the true labels `y`, a row that is classified wrongly has radius 0.
        """
        X = self._matrix(rows)
        scores = self._linear.decision_function(X)
        signs = np.where(scores > 0, 1, -1)
        if y is not None:
            labels = inputs.labels(alignment.per_row(y, rows, "y"), len(scores))
            signs = inputs.signs(labels, self.classes).numpy()
        radii = np.empty(len(scores))
        for sign in (-1, 1):
            part = signs == sign
            radii[part] = self.ball.radii(X[part], sign * self.weights, sign * scores[part])
        return radii

    def save(self, path: str | Path) -> None:
        """Write the model as JSON."""
        with atomic(path) as file:
            file.write(self.to_json().encode())

    def to_json(self) -> str:
        ball = self.ball
        record = {
            "format": FORMAT,
            "classes": self.classes,
            "intercept": self.intercept,
            "eps": ball.eps,
            "norm": ball.norm,
            "features": self.feature_names,
            "weights": self.weights.tolist(),
            "unit": ball.unit.tolist(),
            # JSON has no infinity, so a missing bound is null.
            "low": np.where(np.isinf(ball.low), np.array(None), ball.low).tolist(),
            "high": np.where(np.isinf(ball.high), np.array(None), ball.high).tolist(),
        }
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def load(cls, path: str | Path) -> RobustModel:
        """Read a saved model. The file is plain data, and nothing in it is run."""
        if Path(path).stat().st_size > MAX_BYTES:
            raise ValueError(f"{path} passes the limit of {MAX_BYTES:,} bytes")
        try:
            record = json.loads(Path(path).read_bytes())
            if record["format"] != FORMAT:
                raise ValueError(f"its format is {record['format']!r}, not {FORMAT!r}")
            low, high = floats(record["low"]), floats(record["high"])
            low[np.isnan(low)], high[np.isnan(high)] = -np.inf, np.inf
            ball = Ball(record["eps"], record["norm"], record["unit"], low, high)
            names = tuple(record["features"])
            return cls(record["weights"], record["intercept"], record["classes"], names, ball)
        except KeyError as cause:
            raise ValueError(f"{path} is not a saved model: it lacks {cause}") from cause
        except (ValueError, TypeError, OverflowError, RecursionError) as cause:
            raise ValueError(f"{path} is not a saved model: {cause}") from cause

    @property
    def _linear(self) -> LinearModel:
        return LinearModel(self.weights, self.intercept, classes=self.classes)

    def _matrix(self, rows: Any) -> Any:
        if isinstance(rows, str | Path):
            from games.files import read_features

            return read_features(rows, self.feature_names)
        if scipy.sparse.issparse(rows):
            return rows.tocsr()
        data = inputs.features(alignment.columns(rows, self.feature_names, "the table")).cpu()
        if data.is_sparse:
            return scipy.sparse.csr_array((data.values(), tuple(data.indices())), data.shape)
        return data.numpy()


def require_linear(game: object, what: str) -> None:
    if not isinstance(game, LinearGame):
        raise ValueError(
            f"{what} needs a LinearGame, whose worst case is known exactly, "
            f"and not a {type(game).__name__}"
        )


def feature_names(game: LinearGame) -> tuple[str, ...]:
    """The game's names for its features, or else their numbers from 1."""
    return game.feature_names or tuple(f"column {j + 1}" for j in range(game.shape[1]))
