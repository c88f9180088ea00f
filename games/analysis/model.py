"""A robust classifier to keep: it takes raw rows, certifies them, and is saved as JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from attrs import field, frozen

from gamekit import DEFENDER
from gamekit.base import validate
from gamekit.storage import atomic
from games.arguments import alignment, inputs
from games.budget import Budget
from games.linear import LinearGame, LinearModel
from games.linear.classifier import Classifier, Rows, read_rows

FORMAT = "gamekit model 1"
#: The most bytes of a saved model that are read.
MAX_BYTES = 2**30
CPU = torch.device("cpu")


@frozen(eq=False)
class RobustModel:
    """The classifier sign(w·x + b) and its budget, both in the units of the raw rows.

    Its methods take rows as an array or a sparse matrix of the features in order, as a DataFrame
    that has them by name among any other columns, or as the path of a data file.
    """

    weights: np.ndarray = field(repr=False)
    intercept: float
    classes: inputs.Classes
    feature_names: Sequence[str] = field(repr=False)
    #: The budget is `eps` times `unit`. A row is robust if its radius is above `eps`.
    eps: float = field(repr=False)
    unit: Budget = field(repr=False)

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
        w, b, (eps, unit) = model.weights.cpu(), model.intercept, game.budget.proportions()
        if scaling is not None:
            centre, spread = (
                alignment.per_feature(part, game.feature_names, len(w), "scaling").cpu()
                for part in scaling
            )
            w = w / spread
            b -= float(w @ centre)
            bounds = unit.bounds and [bound * spread + centre for bound in unit.bounds]
            unit = Budget.of(unit.eps * spread, unit.norm.name, bounds, len(w), CPU)
        return cls(w.numpy().copy(), b, game.classes, feature_names(game), eps, unit)

    @property
    def kept(self) -> list[str]:
        """The features that have a weight."""
        return [self.feature_names[j] for j in np.flatnonzero(self.weights).tolist()]

    def decision_function(self, rows: Any) -> np.ndarray:
        """w·x + b for each row."""
        return self._classifier.scores(self._read(rows))

    def predict(self, rows: Any) -> np.ndarray:
        """The label of each row."""
        return self._classifier.labels(self.decision_function(rows))

    def radius(self, rows: Any, y: Any = None) -> np.ndarray:
        """Each row's certified radius, in the units of ε: no smaller move changes its answer.

        Given the true labels `y`, a row that is classified wrongly has radius 0.
        """
        X = self._read(rows)
        if y is not None:
            y = inputs.labels(alignment.per_row(y, rows, "y"), X.shape[0])
            inputs.signs(y, self.classes)  # It refuses a label that is neither class.
        return self._classifier.radii(X, self.unit, y)

    def save(self, path: str | Path) -> None:
        """Write the model as JSON."""
        with atomic(path) as file:
            file.write(self.to_json().encode())

    def to_json(self) -> str:
        # JSON has no infinity, so a missing bound is null.
        ends = self.unit.bounds or np.full((2, len(self.weights)), np.inf)
        low, high = ([None if math.isinf(x) else x for x in end.tolist()] for end in ends)
        record = {
            "format": FORMAT,
            "classes": self.classes,
            "intercept": self.intercept,
            "eps": self.eps,
            "norm": self.unit.norm.name,
            "features": self.feature_names,
            "weights": self.weights.tolist(),
            "unit": self.unit.eps.tolist(),
            "low": low,
            "high": high,
        }
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def load(cls, path: str | Path) -> RobustModel:
        """Read a saved model. The file is plain data, and nothing in it is run."""
        if Path(path).stat().st_size > MAX_BYTES:
            raise ValueError(f"{path} passes the limit of {MAX_BYTES:,} bytes")
        try:
            return cls._of_record(json.loads(Path(path).read_bytes()))
        except KeyError as cause:
            raise ValueError(f"{path} is not a saved model: it lacks {cause}") from cause
        except (ValueError, TypeError, OverflowError, RecursionError) as cause:
            raise ValueError(f"{path} is not a saved model: {cause}") from cause

    @classmethod
    def _of_record(cls, record: Any) -> RobustModel:
        if record["format"] != FORMAT:
            raise ValueError(f"its format is {record['format']!r}, not {FORMAT!r}")
        names, classes, b = tuple(record["features"]), record["classes"], float(record["intercept"])
        keys = "weights", "unit", "low", "high"
        w, unit, low, high = arrays = [np.array(record[key], dtype=float) for key in keys]
        if any(x.shape != (len(names),) for x in arrays):
            raise ValueError(
                f"a model of {len(names)} features needs a weight and a budget for each"
            )
        if not all(isinstance(name, str) for name in names):
            raise ValueError("feature names must be text")
        if len(classes) != 2 or not all(map(np.isscalar, classes)):
            raise ValueError(f"a model has two classes, not {classes!r}")
        if not np.isfinite(np.append(w, b)).all():
            raise ValueError("the weights and the intercept must be finite")
        validate.non_negative("eps", record["eps"])
        bounds = np.fmax(low, -np.inf), np.fmin(high, np.inf)  # null was read as NaN.
        budget = Budget.of(
            unit, record["norm"], bounds if np.isfinite(bounds).any() else None, len(w), CPU
        )
        return cls(w, b, tuple(classes), names, record["eps"], budget)

    @property
    def _classifier(self) -> Classifier:
        return Classifier(self.weights[None], np.array([self.intercept]), np.array(self.classes))

    def _read(self, rows: Any) -> Rows:
        if isinstance(rows, str | Path):
            from games.files import read_features

            rows = read_features(rows, self.feature_names)
        return read_rows(rows, self.feature_names, "the table")


def require_linear(game: object, what: str) -> None:
    if not isinstance(game, LinearGame):
        raise ValueError(
            f"{what} needs a LinearGame, whose worst case is known exactly, "
            f"and not a {type(game).__name__}"
        )


def feature_names(game: LinearGame) -> tuple[str, ...]:
    """The game's names for its features, or else their numbers from 1."""
    return game.feature_names or tuple(f"column {j + 1}" for j in range(game.shape[1]))
