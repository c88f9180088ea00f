"""Each threat model on MNIST with an intercept, and the path over ε."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.harness import Comparison, in_turns
from benchmarks.solvers import against_cvxpy
from games import LinearGame
from games.analysis import eps_path


def cases() -> Iterator[Comparison]:
    mnist, rng = data.mnist(), np.random.default_rng(0)
    threats = {
        "L2 ball, ε = 2": {"eps": 2, "norm": 2},
        "L1 ball, ε = 10": {"eps": 10, "norm": 1},
        "Budget per feature": {"eps": rng.choice([0, 0.25, 0.5], 784, p=[0.05, 0.6, 0.35])},
        "Bounds [0, 1]": {"eps": 0.25, "bounds": (0, 1)},
        "Logistic loss": {"eps": 0.25, "loss": "logistic"},
        "Sample weights": {"eps": 0.25, "sample_weight": rng.exponential(size=8000)},
    }
    for name, game in threats.items():
        yield against_cvxpy(name, mnist, intercept=True, **game)
    yield path("MNIST", mnist)
    yield path("paper", data.paper())


def path(name: str, rows: data.Data) -> Comparison:
    game = partial(LinearGame, *rows, device="cpu")
    solves = [lambda eps=eps: game(eps).solve() for eps in eps_path(game(0)).eps]
    ours, *cold = in_turns([lambda: eps_path(game(0)), *solves], 7)
    note = f"{ours / max(cold):.1f} times its slowest single solve"
    return Comparison(f"20-point ε path, {name}", "20 separate solves", ours, sum(cold), note)
