"""A robust classifier to keep: it takes raw rows, certifies them, and is saved as JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from attrs import asdict, field, frozen

from gamekit import DEFENDER
from gamekit.base import validate
from gamekit.storage import atomic
from games.arguments import alignment, inputs
from games.budget import Budget, Region
from games.compute.devices import CPU
from games.datasets.coding import Coding
from games.datasets.dataset import Dataset
from games.linear import LinearGame, LinearModel
from games.linear.classifier import Classifier, Rows, read_rows

FORMAT = "gamekit model 2"
#: What a file of format 1 leaves unsaid.
FORMAT_1 = dict.fromkeys(["sides", "movers", "coding", "spread", "lam", "loss"])
#: The most bytes of a saved model that are read.
MAX_BYTES = 2**30


@frozen(eq=False)
class RobustModel:
    """A linear classifier and its budget, both in the units of the raw rows.

    Its methods take rows as an array or a sparse matrix of the features in order, as a DataFrame
    that has the columns by name among any others, or as the path of a data file.
    """

    #: (d,) and a number for two classes, and otherwise (K, d) and (K,).
    weights: np.ndarray = field(repr=False)
    intercept: float | np.ndarray
    classes: inputs.Classes
    feature_names: Sequence[str] = field(repr=False)
    #: The budget is `eps` times `unit`. A row is robust if its radius is above `eps`.
    eps: float = field(repr=False)
    unit: Region = field(repr=False)
    #: How a table's columns become the features, if they are not just the same.
    coding: Coding | None = field(default=None, repr=False)
    #: How it was fitted, if that is known: to the features divided by `spread`, (d,).
    spread: np.ndarray | None = field(default=None, repr=False)
    lam: float | None = field(default=None, repr=False)
    loss: str | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        game: LinearGame,
        defender: LinearModel,
        scaling: Dataset | tuple[np.ndarray, np.ndarray] | None = None,
    ) -> RobustModel:
        """A defender of this game.

        Given the game's Dataset, or just its `scaling`, the model takes rows as the file had them.
        """
        require_linear(game, "RobustModel.of")
        rule = game.admit(DEFENDER, getattr(defender, "defender", defender)).classifier
        W, b, (eps, unit) = rule.weights.copy(), rule.intercepts, game.budget.proportions()
        coding, spread = None, None
        if isinstance(scaling, Dataset):
            coding, scaling = scaling.coding, scaling.scaling
        if scaling is not None:
            centre, factors = (
                alignment.per_feature(part, game.feature_names, W.shape[1], "scaling").cpu()
                for part in scaling
            )
            W /= (spread := factors.numpy())
            b = b - W @ centre.numpy()
            bounds = unit.bounds and [bound * factors + centre for bound in unit.bounds]
            norm, width = unit.norm.name, W.shape[1]
            unit = Region.of(unit.times(factors), norm, bounds, width, CPU, None, unit.fixed)
        weights, intercept = (W[0], float(b[0])) if len(W) == 1 else (W, b)
        training = spread, game.lam, game.clean.loss.name
        return cls(
            weights, intercept, game.classes, feature_names(game), eps, unit, coding, *training
        )

    @property
    def budget(self) -> Budget:
        """The threat that it was fitted against, in the units of the raw rows."""
        return self.unit.times(self.eps)

    @property
    def classifier(self) -> Classifier:
        W, b = np.atleast_2d(self.weights), np.atleast_1d(self.intercept)
        return Classifier(W, b, np.array(self.classes))

    @property
    def kept(self) -> list[str]:
        """The features that have a weight."""
        used = np.flatnonzero(self.classifier.weights.any(0))
        return [self.feature_names[j] for j in used.tolist()]

    def features(self, rows: Any, **layout: Any) -> Rows:
        """The (n, d) features of some rows. `layout` has `read_dataset`'s options for a file."""
        coded = self.coding and not self.coding.plain and hasattr(rows, "columns")
        if coded or isinstance(rows, str | Path):
            from games.files import read_features

            rows = read_features(rows, self.coding or self.feature_names, **layout)
        return read_rows(rows, self.feature_names, "the table")

    def decision_function(self, rows: Any) -> np.ndarray:
        """w·x + b for each row: (n,) for two classes, and otherwise (n, K)."""
        return self.classifier.scores(self.features(rows))

    def predict(self, rows: Any) -> np.ndarray:
        """The label of each row."""
        return self.classifier.labels(self.decision_function(rows))

    def predict_proba(self, rows: Any) -> np.ndarray:
        """(n, K): the probability of each class, from a model fitted with the logistic loss."""
        if self.loss != "logistic":
            raise ValueError(
                "only a model that was solved with the logistic loss has probabilities"
            )
        return self.classifier.probabilities(self.decision_function(rows))

    def radius(self, rows: Any, y: Any = None) -> np.ndarray:
        """Each row's certified radius, in the units of ε: no smaller move changes its answer.

        Given the true labels `y`, a row that is classified wrongly has radius 0.
        """
        X = self.features(rows)
        if y is not None:
            y = inputs.labels(alignment.per_row(y, rows, "y"), X.shape[0])
            inputs.class_numbers(y, self.classes)  # It refuses a label that is no class.
        return self.classifier.radii(X, self.unit, y)

    def save(self, path: str | Path) -> None:
        """Write the model as JSON."""
        with atomic(path) as file:
            file.write(self.to_json().encode())

    def to_json(self) -> str:
        # JSON has no infinity, so a missing bound is null.
        ends = self.unit.bounds or np.full((2, len(self.feature_names)), np.inf)
        low, high = ([None if math.isinf(x) else x for x in end.tolist()] for end in ends)
        record = {
            "format": FORMAT,
            "classes": self.classes,
            "intercept": self.intercept,
            "eps": self.eps,
            "norm": self.unit.norm.name,
            "lam": self.lam,
            "loss": self.loss,
            "features": self.feature_names,
            "weights": self.weights,
            "unit": self.unit.eps,
            "sides": self.unit.sides,
            "movers": self.unit.movers,
            "low": low,
            "high": high,
            "spread": self.spread,
            "coding": self.coding and asdict(self.coding, recurse=False),
        }
        text = json.JSONEncoder(default=lambda array: array.tolist()).encode
        return "{\n" + ",\n".join(f" {text(key)}: {text(x)}" for key, x in record.items()) + "\n}\n"

    @classmethod
    def load(cls, path: str | Path) -> RobustModel:
        """Read a model.json, or the one in a folder. It is plain data, and nothing in it is run."""
        path = saved_file(path)
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"{path} passes the limit of {MAX_BYTES:,} bytes")
        try:
            return cls._of_record(json.loads(path.read_bytes()))
        except KeyError as cause:
            raise ValueError(f"{path} is not a saved model: it lacks {cause}") from cause
        except (ValueError, TypeError, OverflowError, RecursionError) as cause:
            raise ValueError(f"{path} is not a saved model: {cause}") from cause

    @classmethod
    def _of_record(cls, record: Any) -> RobustModel:
        if record["format"] == "gamekit model 1":
            record = FORMAT_1 | record
        elif record["format"] != FORMAT:
            raise ValueError(f"its format is {record['format']!r}, not {FORMAT!r}")
        names, classes = tuple(record["features"]), tuple(record["classes"])
        if not all(isinstance(name, str) for name in names):
            raise ValueError("feature names must be text")
        if len(classes) < 2 or not all(map(np.isscalar, classes)):
            raise ValueError(f"a model has two classes or more, not {record['classes']!r}")
        keys = "weights", "intercept", "unit", "low", "high"
        w, b, unit, low, high = (np.array(record[key], dtype=float) for key in keys)
        each, width = (len(classes),) * (len(classes) > 2), len(names)
        if (w.shape, b.shape) != ((*each, width), each) or not (
            unit.shape == low.shape == high.shape == (width,)
        ):
            raise ValueError(
                f"a model of {width} features and {len(classes)} classes needs a weight and a "
                "budget for each"
            )
        if not np.isfinite(np.append(w, b)).all():
            raise ValueError("the weights and the intercept must be finite")
        validate.non_negative("eps", record["eps"])
        coding = record["coding"] and Coding.of_record(record["coding"], names)
        ends = np.fmax(low, -np.inf), np.fmin(high, np.inf)  # null was read as NaN.
        down, up = record["sides"] or (None, None)
        region = Region.of(
            Budget(unit, down=down, up=up, classes=record["movers"]),
            *(record["norm"], ends if np.isfinite(ends).any() else None, width, CPU),
            fixed=coding.indicators if coding else None,
        )
        region.moving(classes)  # It refuses a class that the model lacks.
        if (spread := record["spread"]) is not None:
            spread = inputs.vector(spread, width, "spread", "feature").numpy()
        training = spread, record["lam"], record["loss"]
        return cls(
            w, b if each else float(b), classes, names, record["eps"], region, coding, *training
        )


def saved_file(path: str | Path) -> Path:
    return Path(path, "model.json") if Path(path).is_dir() else Path(path)


def require_linear(game: object, what: str) -> None:
    if not isinstance(game, LinearGame):
        raise ValueError(
            f"{what} needs a LinearGame, whose worst case is known exactly, "
            f"and not a {type(game).__name__}"
        )


def feature_names(game: LinearGame) -> tuple[str, ...]:
    """The game's names for its features, or else their numbers from 1."""
    return game.feature_names or tuple(f"column {j + 1}" for j in range(game.shape[1]))
