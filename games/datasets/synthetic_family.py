"""The distribution of Balcan et al., section 6.1, with noise of any shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gamekit.base import memory, validate
from games.arguments import inputs
from games.datasets.dataset import Dataset

#: The most numbers that will be drawn: 8 GiB of float64.
MAX_ENTRIES = 2**30

Noise = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]

#: Each has mean 0 and variance 1.
NOISES: dict[str, Noise] = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "rademacher": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
}


def synthetic(
    rows: int = 10_000,
    test_rows: int = 1000,
    d: int = 2000,
    p: float = 0.7,
    mu: ArrayLike = 0.01,
    sigma: ArrayLike = 0.01,
    distribution: Any = "normal",
    seed: int = 0,
) -> Dataset:
    """One robust feature and `d` weak ones, which are marked non-robust.

    y is ±1 with equal chance. x₀ is y with probability p, and -y otherwise. Each other feature is
    y μ + σ ξ, where `mu` and `sigma` are one number or one per weak feature.

    `distribution` is that of the noise ξ: "normal", "uniform", "laplace", "rademacher", a frozen
    `scipy.stats` distribution, which is scaled to mean 0 and variance 1, or a function of
    (rng, shape) whose draws have mean 0. The training rows do not depend on `test_rows`.
    """
    validate.count("rows", rows, 2)
    for name, count in {"test_rows": test_rows, "d": d, "seed": seed}.items():
        validate.count(name, count, 0)
    validate.non_negative("p", p)
    if p > 1:
        raise ValueError(f"p is a probability, so it must be at most 1, not {p!r}")
    if (rows + test_rows) * (d + 1) > MAX_ENTRIES:
        raise ValueError(
            f"{rows + test_rows:,} rows of {d + 1:,} features pass the limit of "
            f"{MAX_ENTRIES:,} entries"
        )
    memory.require(16 * (rows + test_rows) * (d + 1), "this data set", "draw fewer rows")
    mu = np.append(2 * p - 1, inputs.vector(mu, d, "mu", "weak feature").numpy())
    sigma = np.append(0, inputs.vector(sigma, d, "sigma", "weak feature").numpy())
    if not (np.isfinite([mu, sigma]).all() and (sigma >= 0).all()):
        raise ValueError("mu and sigma must be finite, and sigma must not be negative")
    noise = _noise(distribution)

    def draw(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        y = rng.choice([-1, 1], n)
        X = np.asarray(noise(rng, (n, d + 1)), dtype=float)
        if X.shape != (n, d + 1):
            raise ValueError(f"distribution was asked for shape {(n, d + 1)}, and gave {X.shape}")
        X = np.multiply(X, sigma, out=X if isinstance(distribution, str) else None)  # Ours.
        np.add(X, mu, out=X, where=y[:, None] > 0)
        np.subtract(X, mu, out=X, where=y[:, None] < 0)
        X[:, 0] = np.where(rng.random(n) < p, y, -y)
        return X, y

    train, test = np.random.default_rng(seed).spawn(2)
    return Dataset(
        *draw(rows, train),
        test=draw(test_rows, test) if test_rows else None,
        nonrobust=np.arange(d + 1) > 0,
        means=mu,
        name="synthetic",
    )


def _noise(distribution: Any) -> Noise:
    if hasattr(distribution, "rvs"):
        mean, spread = distribution.mean(), distribution.std()
        if not 0 < spread < np.inf:
            raise ValueError("distribution must have a finite, positive variance")
        return lambda rng, shape: (distribution.rvs(size=shape, random_state=rng) - mean) / spread
    if callable(distribution):
        return distribution
    validate.one_of("distribution", distribution, *NOISES)
    return NOISES[distribution]
