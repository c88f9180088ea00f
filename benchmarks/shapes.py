"""One exact SVM on shapes and settings away from the paper's."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from benchmarks import data
from benchmarks.harness import Comparison
from benchmarks.solvers import against_cvxpy, against_svc


def cases() -> Iterator[Comparison]:
    tiny = data.gaussian(100, 5)
    yield against_svc("Tiny, 100 × 5", tiny)
    yield against_cvxpy("Tiny, 100 × 5, ε = 0.1", tiny, eps=0.1)
    yield against_svc("Tall, 1,000,000 × 50", data.gaussian(1_000_000, 50))
    yield against_svc("Wide, 500 × 50,000", data.gaussian(500, 50_000))
    yield against_svc("Ten times the paper's rows", data.paper(100_000))
    yield against_svc("Sparse, 20,000 × 200,000", data.words(20_000, 200_000))
    noisy = data.gaussian(20_000, 200, 0.5)
    yield against_svc("Overlapping classes, 20,000 × 200", noisy)
    yield against_svc("Overlapping classes, λ = 1e-5", noisy, lam=1e-5)
    for lam in (1e-5, 1e-3, 1):
        yield against_svc(f"MNIST, λ = {lam:g}", data.mnist(), lam=lam)
    yield against_svc("MNIST, intercept", data.mnist(), intercept=True)
    X, y = data.paper()
    yield against_svc("Paper, intercept", (X, y), intercept=True)
    X -= np.outer(y, np.clip((X[y > 0].mean(0) - X[y < 0].mean(0)) / 2, -0.02, 0.02))
    yield against_svc("Paper under MeanShift, 7,000 rows on the margin", (X, y))
