"""Figures 3 to 6 of Balcan et al.: adversarial training (AT) against its optimal form (OAT)."""

import math
from collections.abc import Sequence
from itertools import product

import pandas as pd
from attrs import frozen

from gamekit import DEFENDER
from gamekit.plots.style import COLOURS, label, panels
from players import OAT, SGD
from scenarios.papers.common import (
    BANDS,
    LATE,
    bands,
    by_seed,
    captioned,
    history,
    late,
    linear_game,
    over_seeds,
)
from scenarios.papers.experiment import Experiment
from scenarios.report.page import Findings
from scenarios.report.results import Results
from scenarios.spec.scenario import Part

METHODS = ("AT", "OAT")


@frozen
class Synthetic(Experiment):
    """Section 6.1. A round is an epoch of Adam in batches of 200, and each seed draws new data."""

    rows: int = 10_000
    d: int = 2000
    mu: float = 0.01
    sigma: float = 0.01
    eps: float = 0.02
    distribution: str = "normal"
    rounds: int = 50
    seeds: int = 5
    device: str = "auto"

    def matches(self) -> Part:
        drawn = {key: getattr(self, key) for key in ("rows", "d", "mu", "sigma", "distribution")}
        return _training(self.eps, [math.ceil(self.rows / 200)], 200) | {
            "data": {"name": "synthetic", **drawn},
            "resample": True,
        }

    def analyse(self, results: Results) -> Findings:
        frame, weights = by_seed(history(results, method=METHODS, seed=range(self.seeds))), {}
        for place, method in enumerate(METHODS, 1):
            models = results.result(place * self.seeds - 1).match.ledger.histories[DEFENDER]
            shown = {self.rounds - 1: models.previous} if method == "AT" else {}
            for number, model in (shown | {self.rounds: models.last}).items():
                if number:
                    weights[f"{method}, round {number}"] = model.weights[1:].numpy(force=True)
        third, ((change, clean, robust),) = panels(1, 3)
        bands(change, frame, "round", "weight_change", "method", ylabel="‖Δw‖")
        bands(clean, frame, "round", "accuracy", "method")
        bands(robust, frame, "round", "robust_accuracy", "method")
        fourth, ((ax,),) = panels(size=(6, 3))
        for (name, values), colour in zip(weights.items(), COLOURS, strict=False):
            ax.plot(values, ".", ms=2, color=colour)
            ax.plot([], "o", color=colour, label=name)
        label(ax, "non-robust feature", "weight")
        table = over_seeds(late(frame, "method"), "method")
        at, oat = table.itertuples()
        summary = (
            f"In the last rounds, the weights move by {at.weight_change:.3g} a round under "
            f"adversarial training (AT), and by {oat.weight_change:.3g} under its optimal form "
            f"(OAT). Robust accuracy is {at.robust_accuracy:.1%} and {oat.robust_accuracy:.1%}."
        )
        tables = {"summary": table, "rounds": frame, "weights": pd.DataFrame(weights)}
        figures = {
            "figure-3": captioned(
                third,
                "By round: how far the weights move (‖Δw‖), accuracy with no attack, and accuracy "
                "under the worst attack. A model that settles has a small ‖Δw‖ and level "
                "accuracies, and a zigzag is a model that each round overturns." + BANDS,
            ),
            "figure-4": captioned(
                fourth,
                "A dot for the weight of each non-robust feature, at the end of the last seed's "
                "run. A robust model keeps these near zero. The further the dots lie from zero, "
                "the more the model rests on features that an attack can reverse.",
            ),
        }
        meaning = "The weights of that method and round, with a row for each non-robust feature."
        return Findings([summary], tables, figures, dict.fromkeys(weights, meaning), [LATE])


@frozen
class Mnist(Experiment):
    """Section 6.2, with ε = level / 255 in the curves by round and `levels` in the sweep."""

    data: str | None = None
    rows: int = 8000
    level: int = 64
    levels: Sequence[int] = (8, 16, 32, 64, 96, 128)
    rounds: int = 50
    seeds: int = 3
    device: str = "auto"

    def matches(self) -> Part:
        grid = {"game.eps": [level / 255 for level in sorted({self.level, *self.levels})]}
        return _training(self.level / 255, [5]) | {"data": _zero_or_one(self), "grid": grid}

    def analyse(self, results: Results) -> Findings:
        level, levels, exact = self.level, sorted({self.level, *self.levels}), []
        frame = history(results, level=levels, method=METHODS, seed=range(self.seeds))
        frame.insert(0, "method", frame.pop("method"))
        for grey in levels:
            game = linear_game(results, frame.index[frame.level == grey][0])
            metrics = game.evaluate(game.solve().defender)
            exact.append({"method": "equilibrium", "level": grey, "seed": 0, **metrics})
        sweep = pd.concat([late(frame, "method", "level"), pd.DataFrame(exact)])
        figure, ((robust, change, swept),) = panels(1, 3)
        chosen, title = frame[frame.level == level], f"ε = {level}/255"
        bands(robust, chosen, "round", "robust_accuracy", "method", title=title)
        bands(change, chosen, "round", "weight_change", "method", title=title, ylabel="‖Δw‖")
        axis = {"title": "last rounds", "xlabel": "255 ε"}
        bands(swept, sweep, "level", "robust_accuracy", "method", **axis)
        table = over_seeds(sweep, "method", "level")
        at, oat, best = table[table.level == level].robust_accuracy
        summary = (
            f"At {title}, robust accuracy in the last rounds is {at:.1%} for adversarial training "
            f"(AT) and {oat:.1%} for its optimal form (OAT). The equilibrium has {best:.1%}."
        )
        caption = (
            "Left and middle: accuracy under the worst attack, and how far the weights move "
            "(‖Δw‖), by round at one budget ε. Right: robust accuracy in the last rounds as ε "
            "grows, beside that of the exact equilibrium. Higher accuracy is better." + BANDS
        )
        figures = {"figure-5": captioned(figure, caption)}
        return Findings([summary], {"sweep": table, "rounds": frame}, figures, remarks=[LATE])


@frozen
class Steps(Experiment):
    """The ablation of section 6.2: more steps bring each round closer to a best response."""

    data: str | None = None
    rows: int = 8000
    level: int = 64
    steps: Sequence[int] = (1, 2, 3, 5, 10, 20)
    rounds: int = 50
    seeds: int = 3
    device: str = "auto"

    def matches(self) -> Part:
        return _training(self.level / 255, self.steps) | {"data": _zero_or_one(self)}

    def analyse(self, results: Results) -> Findings:
        frame = history(results, method=METHODS, steps=self.steps, seed=range(self.seeds))
        ends = late(frame, "method", "steps")
        figure, ((ax,),) = panels()
        bands(ax, ends, "steps", "robust_accuracy", "method", xlabel="gradient steps in each round")
        table = over_seeds(ends, "method", "steps")
        moves = " and ".join(
            f"from {part.iloc[0]:.1%} to {part.iloc[-1]:.1%} for {method}"
            for method, part in table.groupby("method").robust_accuracy
        )
        first, last = self.steps[0], self.steps[-1]
        summary = f"Between {first} and {last} steps in each round, robust accuracy goes {moves}."
        caption = (
            "Robust accuracy in the last rounds, against the gradient steps in each round. More "
            "steps bring the defender closer to a best response, so a falling line is a method "
            "that better responses harm." + BANDS
        )
        figures = {"figure-6": captioned(figure, caption)}
        return Findings([summary], {"summary": table, "rounds": frame}, figures, remarks=[LATE])


def _zero_or_one(options: Mnist | Steps) -> Part:
    return {"name": "mnist", "folder": options.data, "rows": options.rows, "test_rows": 1500}


def _training(eps: float, steps: Sequence[int], batch: int | None = None) -> Part:
    """AT and then OAT, each with every number of Adam's steps in a round."""
    methods = {}
    for method, count in product(METHODS, steps):
        adam = SGD(lr=0.01, steps=count, batch_size=batch, init="uniform")
        methods[f"{method}, {count} steps"] = {"defender": OAT(adam) if method == "OAT" else adam}
    game = {"eps": eps, "intercept": False, "dtype": "float32"}
    return {"game": game, "adversary": "WorstCase", "methods": methods}
