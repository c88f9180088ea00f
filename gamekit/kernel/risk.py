"""What the losses of two classes and of many have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Generic, Self, TypeVar

import numpy as np
from attrs import evolve
from torch import Tensor

from gamekit.base.threads import serially

ThreatT = TypeVar("ThreatT")


class Risk(ABC, Generic[ThreatT]):
    """U(θ): a weighted sum of losses of margins, over n rows in each of T terms, and a penalty."""

    @property
    @abstractmethod
    def mass(self) -> Tensor:
        """(T, n): the weights, which sum to 1."""

    @abstractmethod
    def margins(self, theta: Tensor, scores: Tensor | None = None) -> Tensor:
        """The margins under the threat. Known `scores` save the pass over the data."""

    @abstractmethod
    def losses(self, margins: Tensor) -> Tensor:
        """(..., T, n)."""

    @abstractmethod
    def penalty(self, theta: Tensor) -> Tensor:
        """(...)."""

    @abstractmethod
    def _differentiate(
        self, theta: Tensor, batch: Tensor | None, valued: bool
    ) -> tuple[Tensor | float, Tensor]:
        """The risk, which may be left at 0 unless `valued`, and the gradient of U."""

    def under(self, threat: ThreatT) -> Self:
        """The same rows under another threat."""
        return evolve(self, threat=threat)  # type: ignore[misc]

    def seeded(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        """The context for a run of steps. They draw no random numbers, and make short calls."""
        return serially()

    def risk(self, margins: Tensor) -> Tensor:
        """U without its penalty."""
        return self.losses(margins).flatten(-2) @ self.mass.to(margins.dtype).flatten()

    def value(self, theta: Tensor, margins: Tensor | None = None) -> Tensor:
        """U, for each model in θ. Known `margins` save the pass over the data."""
        return self.risk(self.margins(theta) if margins is None else margins) + self.penalty(theta)

    def value_and_gradient(
        self, theta: Tensor, batch: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """U and its gradient. With a `batch` of row numbers, both are unbiased estimates."""
        risk, gradient = self._differentiate(theta, batch, valued=True)
        return risk + self.penalty(theta), gradient

    def gradient(self, theta: Tensor, batch: Tensor | None = None) -> Tensor:
        """The gradient alone."""
        return self._differentiate(theta, batch, valued=False)[1]
