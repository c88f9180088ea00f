"""The question that Balcan et al. leave open: does a network suffer from better responses too?"""

from collections.abc import Sequence

import pandas as pd
from attrs import frozen

from gamekit.plots.style import panels
from players import OAT, PGD, SGD, NoAttack
from scenarios.papers.common import (
    BANDS,
    LATE,
    bands,
    by_seed,
    captioned,
    history,
    late,
    network,
    over_seeds,
)
from scenarios.papers.experiment import Experiment
from scenarios.report.page import Findings
from scenarios.report.results import Results
from scenarios.spec.scenario import Part

ROBUST = "estimated_robust_accuracy"


@frozen
class Stability(Experiment):
    """One hidden layer on all ten digits, with `steps` of Adam in each round.

    AT fits the round's one attack on the training set. The control, OAT, takes the same steps
    against a fresh attack on every batch, so it differs only in how stale the attack is.
    """

    data: str | None = None
    rows: int = 2000
    width: int = 64
    eps: float = 0.1
    steps: Sequence[int] = (5, 20, 60, 180)
    rounds: int = 20
    seeds: int = 2
    device: str = "auto"

    def matches(self) -> Part:
        methods = {}
        for count in self.steps:
            adam = SGD(lr=0.003, steps=count, batch_size=100, init="uniform", ramp=0)
            methods[f"AT, {count} steps"] = {"adversary": PGD(5), "defender": adam}
            methods[f"OAT, {count} steps"] = {"adversary": NoAttack(), "defender": OAT(adam)}
        images = {"folder": self.data, "classes": None, "rows": self.rows, "test_rows": 500}
        rules = {"eps": self.eps, "bounds": (0, 1), "attack_steps": 5}
        return {
            "data": {"name": "mnist", **images},
            "game": {"name": "NeuralGame", "module": network(784, self.width, 10), **rules},
            "methods": methods,
        }

    def analyse(self, results: Results) -> Findings:
        steps = self.steps
        frame = history(results, steps=steps, method=("AT", "OAT"), seed=range(self.seeds))
        frame = pd.concat(by_seed(part) for _, part in frame.groupby("steps", sort=False))
        frame.insert(0, "method", frame.pop("method"))
        ends = late(frame, "method", "steps")
        figure, ((robust, change, curves),) = panels(1, 3)
        scale = {"xscale": "log", "xlabel": "gradient steps in each round"}
        bands(robust, ends, "steps", ROBUST, "method", **scale)
        bands(change, ends, "steps", "weight_change", "method", ylabel="‖Δθ‖", **scale)
        most = frame[frame.steps == max(steps)]
        bands(curves, most, "round", ROBUST, "method", title=f"{max(steps)} steps in each round")
        table = over_seeds(ends, "method", "steps")
        summary = [
            f"With {count} steps in each round, estimated robust accuracy ends at "
            f"{part[ROBUST].iloc[0]:.1%} for AT and {part[ROBUST].iloc[1]:.1%} for OAT."
            for count, part in table.groupby("steps")
        ]
        caption = (
            "Left and middle: robust accuracy, and how far the network's weights move in a round "
            "(‖Δθ‖), in the last rounds, against the steps in each round. Right: robust accuracy "
            "by round with the most steps. Where AT falls below OAT, fitting a stale attack more "
            "closely does harm." + BANDS
        )
        figures = {"stability": captioned(figure, caption)}
        return Findings(summary, {"summary": table, "rounds": frame}, figures, remarks=[LATE])
