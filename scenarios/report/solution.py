"""What `gamekit solve` tells: as text, as JSON and as files."""

import io
import json
import math
from functools import cached_property

import numpy as np
import pandas as pd
from attrs import frozen
from torch import Tensor

from gamekit import Equilibrium
from gamekit.storage.identity import Json
from games.analysis import EpsPath, RobustModel
from games.arguments import inputs
from games.datasets import Dataset
from games.files.table import some
from games.linear import LinearGame, LinearModel
from games.linear.classifier import class_report
from games.linear.upper_bound import UpperBound
from scenarios.report.spreadsheet import csv_text

#: The most features that the text lists.
SHOWN = 15
ACCURACIES = ("accuracy", "robust_accuracy")


@frozen(eq=False, slots=False)
class SolveReport:
    """An equilibrium, beside the plain model that ignores the adversary."""

    data: Dataset
    game: LinearGame
    settings: dict[str, Json]
    equilibrium: Equilibrium
    plain: LinearModel
    path: EpsPath | None
    tolerance: float

    @property
    def converged(self) -> bool:
        """Whether the solver reached its tolerance, on the bound if that is all it can solve."""
        if isinstance(found := self.equilibrium, UpperBound):
            return found.bound_gap <= self.tolerance * found.value
        return bool(found.converged)

    @cached_property
    def model(self) -> RobustModel:
        return RobustModel.of(self.game, self.equilibrium.defender, self.data)

    @cached_property
    def features(self) -> pd.DataFrame:
        """Each feature in the units of the file, the heaviest in the units of the game first."""
        model, found = self.model, self.equilibrium
        W, sides = model.classifier.weights + 0.0, model.unit.sides
        columns = {"feature": model.feature_names, "kept": W.any(0), "weight": W.max(0)}
        if self._joint:
            columns["favours"] = np.array(model.classes)[W.argmax(0)]
        sizes = (
            dict(zip(("down", "up"), sides, strict=True)) if sides else {"budget": model.unit.eps}
        )
        columns |= {name: model.eps * size.numpy() for name, size in sizes.items()}
        if self._joint:
            columns |= {f"weight {label}": w for label, w in zip(model.classes, W, strict=True)}
        elif found.adversary.u.ndim < 3:
            columns["shift"] = self._raw(found.adversary.vector)
        heaviest = np.abs(found.defender.classifier.weights).max(0)
        return pd.DataFrame(columns).iloc[(-heaviest).argsort(kind="stable")]

    @cached_property
    def radii(self) -> pd.DataFrame:
        """The certified radius of each training row and each test row."""
        data, model = self.data, RobustModel.of(self.game, self.equilibrium.defender)
        sets = [("training", data.row_numbers, (data.X, data.y))]
        sets += [("test", data.test_row_numbers, data.test)] if data.test else []
        frame = pd.concat(
            pd.DataFrame(
                {
                    "set": name,
                    "row": numbers,
                    "label": y,
                    "predicted": model.predict(X),
                    "radius": model.radius(X, y),
                }
            )
            for name, numbers, (X, y) in sets
        )
        return frame.assign(robust=frame["radius"] > model.eps)

    @cached_property
    def by_class(self) -> list[dict[str, Json]]:
        """The accuracies within each class, which a large class hides in the overall ones."""
        judged, classes = self.radii.tail(len(self._judged())), self.game.classes
        report = class_report(
            classes,
            inputs.class_numbers(judged["label"].to_numpy(), classes),
            judged["radius"].to_numpy() > 0,
            judged["robust"].to_numpy(),
            None if self.data.test else self.data.sample_weight,
        )
        report = report.dropna().reset_index(names="label")
        return report.rename(columns={"certified_recall": "robust_accuracy"}).to_dict("records")

    def to_json(self) -> str:
        """JSON has no infinity, so an infinite radius or bound is null."""
        found, data, features = self.equilibrium, self.data, self.features
        kept, bounds = features[features["kept"]], self.settings["bounds"]
        record = {
            "value": found.value,
            "gap": found.gap,
            "converged": bool(found.converged),
            **self._accuracies(found.defender),
            "by_class": self.by_class,
            "constant": not len(kept),
            "plain": self._accuracies(self.plain),
            "settings": self.settings | {"bounds": bounds and _finite(bounds)},
            "data": {
                "file": data.name,
                "rows": len(data.y),
                "test_rows": len(data.test_row_numbers),
                "features": len(features),
                "classes": self.game.classes,
                "notes": data.notes,
            },
            "intercept": np.asarray(self.model.intercept).tolist(),
            "kept": dict(
                zip(kept["feature"], self.model.weights.T[kept.index].tolist(), strict=True)
            ),
            "dropped": features["feature"][~features["kept"]].tolist(),
            "radii": _finite(self._judged().tolist()),
        }
        if isinstance(found, UpperBound):
            record["bound_gap"] = found.bound_gap
        if self.path is not None:
            record["path"] = self.path.to_frame().to_dict("records")
            record["dropout_order"] = self.path.dropouts()["feature"].tolist()
        return json.dumps(record, allow_nan=False)

    def text(self) -> str:
        parts = [self.data.describe(), self._value(), *self._constant(), self._comparison()]
        parts += [self._features()]
        if self.path is not None:
            table = self.path.to_frame().drop(columns="gap")
            order = self.path.dropouts()["feature"]
            parts += [
                _table(table),
                f"Last to drop out, in order: {some(order[-SHOWN:], most=SHOWN)}",
            ]
        return "\n\n".join(parts)

    def files(self) -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {
            "model.json": self.model.to_json(),
            "summary.json": self.to_json(),
            "features.csv": csv_text(self.features),
            "radii.csv": csv_text(self.radii),
        }
        attack, buffer = self.equilibrium.adversary, io.BytesIO()
        if attack.u.ndim == 3:
            np.savez(buffer, shifts=self._raw(attack.shifts), chances=attack.chances.cpu())
            files["attack.npz"] = buffer.getvalue()
        elif attack.u.ndim > 1:
            np.save(buffer, self._raw(attack.u))
            files["attack.npy"] = buffer.getvalue()
        if self.path is not None:
            from gamekit.plots import png

            files["path.csv"] = csv_text(self.path.to_frame())
            files["dropouts.csv"] = csv_text(self.path.dropouts())
            files["path.png"] = png(self.path.plot())
        return files

    def _value(self) -> str:
        found, rules = self.equilibrium, self.settings
        terms = [
            *[f"eps {rules['eps']:g}"] * (rules["eps"] > 0 or not {"down", "up"} & set(rules)),
            *(f"{size:g} for {name!r}" for name, size in rules["budgets"].items()),
            *(
                f"{side} {size:g}" + f" for {name!r}" * bool(name)
                for side in ("down", "up")
                for name, size in rules.get(side, {}).items()
            ),
            *([f"only class {some(rules['moves'])} moves"] if "moves" in rules else []),
            *([f"class weights {rules['class_weight']}"] if "class_weight" in rules else []),
            *(["bounds [{:g}, {:g}]".format(*rules["bounds"])] if rules["bounds"] else []),
            f"norm {rules['norm']}",
            f"lam {rules['lam']:g}",
            f"{rules['loss']} loss",
            "with an intercept" if rules["intercept"] else "no intercept",
        ]
        short = "" if self.converged else ", and the solver stopped short of its tolerance"
        value = f"{found.value:.7g}"
        if isinstance(found, UpperBound):
            value += f" (an upper bound, and within {found.bound_gap:.1e} of the least such bound)"
        return (
            f"game: {', '.join(terms)}\nvalue: {value}\n"
            f"gap: {found.gap:.1e} (no linear model's worst-case loss is lower by more){short}"
        )

    def _constant(self) -> list[str]:
        if self.model.kept:
            return []
        rule = self.model.classifier
        (label,) = rule.labels(rule.scores(np.zeros((1, len(self.model.feature_names))))).tolist()
        tied = np.ptp(np.append(rule.intercepts, [] if self._joint else 0)) == 0
        answer = "gives the score 0 to" if tied else f"answers {label!r} for"
        if self.plain.weights.any():
            advice = "Try a smaller eps."
        else:
            advice = "So is the best model at eps 0: try --class-weight balanced."
        return [f"The best model is a constant: it {answer} every row.\n{advice}"]

    def _comparison(self) -> str:
        plain = "plain SVM" if self.settings["loss"] == "hinge" else "plain logistic"
        rows = f"On the {'test' if self.data.test else 'training'} rows"
        lines = [f"{rows:<22}accuracy  certified robust  features"]
        for name, model in ("equilibrium", self.equilibrium.defender), (plain, self.plain):
            clean, robust = self._accuracies(model).values()
            count = model.classifier.weights.any(0).sum()
            lines.append(f"  {name:<20}{clean:>8.1%}{robust:>18.1%}{count:>10,}")
        lines[2:2] = [
            f"    {'class ' + repr(own['label'])[:12]:<18}"
            f"{own['accuracy']:>8.1%}{own['robust_accuracy']:>18.1%}"
            for own in self.by_class
        ]
        quartiles = np.quantile(self._judged(), [0.25, 0.5, 0.75], method="nearest")
        lines.append("certified radius, quartiles: " + ", ".join(f"{q:.4g}" for q in quartiles))
        return "\n".join(lines)

    def _features(self) -> str:
        features = self.features
        kept, dropped = features[features["kept"]], features["feature"][~features["kept"]]
        lines = [f"Kept {len(kept):,} of {len(features):,} features, in the units of the file:"]
        if len(kept):
            shown = [name for name in kept if name != "kept" and not name.startswith("weight ")]
            lines.append(_table(kept.head(SHOWN)[shown]))
        else:
            lines = ["Kept no feature."]
        if len(kept) > SHOWN:
            lines.append(f"and {len(kept) - SHOWN:,} more")
        if len(dropped):
            lines.append(f"Dropped: {some(dropped, most=2 * SHOWN)}")
        return "\n".join(lines)

    @property
    def _joint(self) -> bool:
        return len(self.game.classes) > 2

    def _accuracies(self, model: LinearModel) -> dict[str, float]:
        metrics = self.game.evaluate(model)
        return {name: metrics[name] for name in ACCURACIES}

    def _judged(self) -> np.ndarray:
        """The radii of the rows that accuracies are measured on."""
        return self.radii["radius"].to_numpy()[len(self.data.y) if self.data.test else 0 :]

    def _raw(self, shift: Tensor) -> np.ndarray:
        return shift.numpy(force=True) * (self.data.scaling[1] if self.data.scaling else 1)


def _finite(values: list[float]) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values]


def _table(frame: pd.DataFrame) -> str:
    # repr shows a control character in a name, where a terminal would obey it.
    names = dict.fromkeys(["feature", "favours"], lambda name: repr(str(name)[:40])[1:-1])
    return frame.to_string(index=False, float_format="{:.4g}".format, formatters=names)
