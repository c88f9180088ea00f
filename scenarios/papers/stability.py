"""The question that Balcan et al. leave open: does a network suffer from better responses too?"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from gamekit.plots.style import panels
from games.datasets import mnist
from games.neural import NeuralGame
from players import OAT, PGD, SGD, NoAttack
from scenarios.papers.common import (
    alternate,
    bands,
    history,
    late,
    network,
    over_seeds,
    progress,
    repeats,
)
from scenarios.report.findings import Findings

ROBUST = "estimated_robust_accuracy"


def by_steps(
    *,
    data: Path | None = None,
    rows: int = 2000,
    width: int = 64,
    eps: float = 0.1,
    steps: Sequence[int] = (5, 20, 60, 180),
    rounds: int = 20,
    seeds: int = 2,
    device: str = "auto",
) -> Findings:
    """One hidden layer on all ten digits, with `steps` of Adam in each round.

    AT fits the round's one attack on the training set. The control, OAT, takes the same steps
    against a fresh attack on every batch, so it differs only in how stale the attack is.
    """
    images = mnist(data, None, rows, 500)
    module = network(784, width, 10)
    game = NeuralGame(
        module,
        images.X,
        images.y,
        eps,
        bounds=(0, 1),
        test=images.test,
        attack_steps=5,
        device=device,
    )
    runs = []
    for count, seed in progress(product(steps, repeats(seeds))):
        adam = SGD(lr=0.003, steps=count, batch_size=100, init="uniform")
        for method, players in {"AT": (PGD(5), adam), "OAT": (NoAttack(), OAT(adam))}.items():
            played = alternate(game, *players, rounds, seed)
            runs.append(history(game, played, method=method, steps=count, seed=seed))
    frame = pd.concat(runs)
    ends = late(frame, "method", "steps")
    figure, ((robust, change, curves),) = panels(1, 3)
    scale = {"xscale": "log", "xlabel": "gradient steps in each round"}
    bands(robust, ends, "steps", ROBUST, "method", **scale)
    bands(change, ends, "steps", "weight_change", "method", ylabel="‖Δθ‖", **scale)
    most = frame[frame.steps == max(steps)]
    bands(curves, most, "round", ROBUST, "method", title=f"{max(steps)} steps in each round")
    table = over_seeds(ends, "method", "steps")
    lines = (
        f"  {count} steps: AT {part[ROBUST].iloc[0]:.1%}, OAT {part[ROBUST].iloc[1]:.1%}"
        for count, part in table.groupby("steps")
    )
    summary = "\n".join(["Estimated robust accuracy in the last rounds:", *lines])
    return Findings(summary, {"summary": table, "rounds": frame}, {"stability": figure})
