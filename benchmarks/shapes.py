"""One cold SVM on shapes and settings away from the paper's, with the game's set-up included."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean

import numpy as np
from attrs import evolve

from benchmarks import data
from benchmarks.harness import Comparison, amount, timed
from benchmarks.solvers import against_cvxpy, against_svc
from players import RobustClassifier


def cases() -> Iterator[Comparison]:
    usual, fits = [], []
    for case, seconds in everyday():
        usual.append(case)
        fits.append(seconds)
        yield case
    ours, theirs = (
        geometric_mean(times) for times in zip(*((c.ours, c.theirs) for c in usual), strict=True)
    )
    yield Comparison(f"The geometric mean of these {len(usual)}", "LinearSVC", ours, theirs)
    yield Comparison("The same, by the estimator", "LinearSVC", geometric_mean(fits), theirs)
    yield against_cvxpy("Tiny, 100 × 5, ε = 0.1", data.gaussian(100, 5), eps=0.1)
    yield against_svc("Tall, 1,000,000 × 50", data.gaussian(1_000_000, 50))
    yield against_svc("Ten times the paper's rows", data.paper(100_000))
    noisy = data.gaussian(20_000, 200, 0.5)
    yield against_svc("Overlapping classes, 20,000 × 200", noisy)
    yield against_svc("Overlapping classes, λ = 1e-5", noisy, lam=1e-5)
    X, y = data.paper()
    yield against_svc("Paper, intercept", (X, y), intercept=True)
    X -= np.outer(y, np.clip((X[y > 0].mean(0) - X[y < 0].mean(0)) / 2, -0.02, 0.02))
    yield against_svc("Paper under MeanShift, 7,000 rows on the margin", (X, y))


def everyday() -> Iterator[tuple[Comparison, float]]:
    """The data that people try first, from weak to strong penalties, and the estimator's time."""
    shapes = {
        "Tiny, 100 × 5": lambda: data.gaussian(100, 5),
        "MNIST 0 v 1": data.mnist,
        "MNIST 4 v 9": lambda: data.mnist(4, 9),
        "Wide, 500 × 50,000": lambda: data.gaussian(500, 50_000),
        "Sparse, 20,000 × 200,000": lambda: data.words(20_000, 200_000),
        "a1a": data.a1a,
    }
    for name, make in shapes.items():
        if (rows := make()) is None:
            continue
        for lam, intercept in (1e-5, False), (1e-3, True), (1e-2, False), (1, True):
            work = f"{name}, λ = {lam:g}{', intercept' * intercept}"
            case = against_svc(work, rows, lam, intercept)
            estimator = RobustClassifier(eps=0, lam=lam, fit_intercept=intercept, device="cpu")
            seconds, _ = timed(partial(estimator.fit, *rows))
            note = "; ".join(filter(None, [f"estimator {amount(seconds)}", case.note]))
            yield evolve(case, note=note), seconds
