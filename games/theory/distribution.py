"""A distribution of labelled rows, and whether it meets the paper's assumptions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from games.arguments import inputs
from games.linear import LinearGame

#: The most entries that `product` lays out.
MAX_ENTRIES = 2**25
#: A population meets an equality if it is this close, relative to the size of the numbers.
ROUNDING = 1e-9
#: How often a test on a sample rejects an assumption that is true.
LEVEL = 1e-4


class Distribution:
    """Rows X with two labels y. With `weights` they are a whole population, else a sample of one.

    A population's assumptions are checked exactly, and a sample's by statistical tests.
    """

    def __init__(self, X: Any, y: Any, weights: Any = None) -> None:
        #: The paper's game on these rows, before ε and λ are chosen.
        self.game = game = LinearGame(
            X, y, 0, intercept=False, sample_weight=weights, device="cpu", dtype="float64"
        )
        if len(game.classes) != 2:
            raise ValueError(f"the theorems are about two classes, and y has {len(game.classes)}")
        self.exact = weights is not None
        possible = game.clean.p.numpy() > 0
        self.p, self.y = game.clean.p.numpy()[possible], game.clean.y.numpy()[possible]
        self.z = inputs.features(X).to_dense().numpy(force=True)[possible] * self.y[:, None]
        #: μ and σ², (d,): the mean and variance of y·x.
        self.mean = self.p @ self.z
        self.variance = self.p @ (self.z - self.mean) ** 2

    @classmethod
    def product(cls, features: Sequence[Mapping[float, float]]) -> Distribution:
        """Two equal classes with independent features, each given as {value of y·x: its chance}."""
        rows = 2 * math.prod(map(len, features))
        if rows * len(features) > MAX_ENTRIES:
            raise ValueError(f"this product has {rows:,} rows: over {MAX_ENTRIES:,} entries in all")
        z, p, number = (
            np.empty((rows // 2, len(features))),
            np.ones(rows // 2),
            np.arange(rows // 2),
        )
        for j, feature in enumerate(features):
            if not math.isclose(sum(feature.values()), 1):
                raise ValueError(
                    f"the chances of feature {j} sum to {sum(feature.values())}, not 1"
                )
            number, choice = np.divmod(number, len(feature))
            z[:, j] = np.array(list(feature))[choice]
            p *= np.array(list(feature.values()))[choice]
        return cls(np.vstack([z, -z]), np.repeat([1, -1], len(z)), np.tile(p, 2))

    @cached_property
    def slar_faults(self) -> tuple[str, ...]:
        """Which of Assumptions 1 and 2 fail."""
        faults = []
        if (j := self._asymmetric_feature()) is not None:
            faults.append(f"the class means of feature {j} are not symmetric")
        independent = _factorises if self.exact else _uncorrelated
        if not all(independent(z, p) for z, p in self._classes()):
            faults.append("the features are not independent given the label")
        return tuple(faults)

    def family_faults(self, eps: float) -> tuple[str, ...]:
        """Why this is not a distribution of Definition 2, which has one strong feature."""
        weak, tilt = self.mean[1:], abs(self.p @ self.y)
        chance = ROUNDING if self.exact else stats.norm.isf(LEVEL / 2) / math.sqrt(len(self.y))
        needs = {
            "the classes are not equally likely": tilt <= chance,
            "feature 0 is not ±1": (np.abs(self.z[:, 0]) == 1).all(),
            "ε is not below 1": eps < 1,
            "the other features do not all have 0 < μ < ε": len(weak)
            and ((weak > 0) & (weak < eps)).all(),
        }
        return self.slar_faults + tuple(fault for fault, met in needs.items() if not met)

    def _classes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [
            (self.z[rows], self.p[rows] / self.p[rows].sum()) for rows in (self.y < 0, self.y > 0)
        ]

    def _asymmetric_feature(self) -> int | None:
        classes = self._classes()
        low, high = (p @ z for z, p in classes)
        allowed = ROUNDING * np.abs(self.z).max(0)
        if not self.exact:
            error = np.sqrt(sum(z.var(0) / len(z) for z, _ in classes))
            allowed += stats.norm.isf(LEVEL / 2 / len(low)) * error
        beyond = np.abs(high - low) > allowed
        return int(beyond.argmax()) if beyond.any() else None


def _factorises(z: np.ndarray, p: np.ndarray) -> bool:
    """Whether the chance of every row is the product of the chances of its entries."""

    def chances(values: np.ndarray) -> np.ndarray:
        groups = np.unique(values, axis=0, return_inverse=True)[1].ravel()
        return np.bincount(groups, p)[groups]

    varying = z[:, np.ptp(z, axis=0) > 0]
    if varying.shape[1] < 2:
        return True
    return np.allclose(math.prod(map(chances, varying.T)), chances(varying), rtol=ROUNDING, atol=0)


def _uncorrelated(z: np.ndarray, p: np.ndarray) -> bool:
    """Whether the rank correlations could be chance, both the largest and all taken together."""
    ranks = stats.rankdata(z[:, np.ptp(z, axis=0) > 0], axis=0)
    if ranks.shape[1] < 2:
        return True
    squares = (len(z) - 1) * np.corrcoef(ranks.T)[np.triu_indices(ranks.shape[1], 1)] ** 2
    pairs = len(squares)
    return squares.max() < stats.chi2.isf(LEVEL / pairs, 1) and squares.sum() < stats.chi2.isf(
        LEVEL, pairs
    )
