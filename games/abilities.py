"""What a game on data may offer its players, beyond the abilities in `gamekit.abilities`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from gamekit.abilities import Responsive, Rules
from gamekit.strategies import Move, Role, Strategy
from gamekit.view import State
from games.budget import Region


class Objective(Protocol):
    """A loss of the flat vector θ that a model's `vector` holds."""

    def to(self, dtype: torch.dtype) -> Objective:
        """The same loss, ready for many calls with θ in this dtype."""

    def seeded(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        """A context in which any random numbers, such as dropout's, come from `rng`."""

    def gradient(self, theta: Tensor, batch: Tensor | None = None) -> Tensor:
        """The gradient on these rows, or on all. It may advance running statistics held in θ."""

    def value_and_gradient(
        self, theta: Tensor, batch: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The loss too."""


class NetworkObjective(Objective, Protocol):
    """The objective of a game that is `Streaming`."""

    def prefetch(self, batches: Iterator[Tensor | None]) -> Iterator[Tensor | None]:
        """The same batches. The rows of each are loaded, and augmented, by the time it is given."""

    def ramp(self, share: float) -> None:
        """From now on, attacks have this share of the budget."""

    @property
    def attacks_afresh(self) -> bool:
        """Whether each batch gets an attack of its own."""

    def collapsed(self, theta: Tensor, initial: Tensor) -> bool:
        """Whether training from `initial` has taught the network to ignore its input."""


class Trainable(Rules, Protocol):
    """The defender's move is a model, which gradient steps on the rows can train."""

    #: Rows by features.
    shape: tuple[int, int]
    dtype: torch.dtype
    device: torch.device

    def objective(self, attack: Strategy) -> Objective:
        """The defender's loss against an attack or a mixture of attacks."""

    def robust_objective(self) -> Objective:
        """The defender's loss against the worst case."""

    def random_model(self, rng: np.random.Generator) -> Move:
        """A model to start training from."""


class Layered(Rules, Protocol):
    def parameters(self, role: Role, theta: Tensor) -> list[Tensor]:
        """Views of θ's trainable tensors, in their own shapes. Running statistics are left out."""


class Streaming(Trainable, Protocol):
    """The rows may come from a data loader, which has its own batches."""

    @property
    def loader_batch(self) -> int | None:
        """The size of its batches, if there is a loader."""

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        """The numbers of the rows, in the order of one pass."""


class Standardisable(Trainable, Protocol):
    """θ is a weight for each feature and then an intercept, once or for each class."""

    def scaling(self) -> tuple[Tensor, Tensor] | None:
        """The centre and spread, each (d,), that give all features about unit size.

        None if they have it already.
        """


class Fittable(Rules, Protocol):
    def fit(self, attack: Strategy, *, memory: State, tolerance: float, max_steps: int) -> Move:
        """The exact best model against an attack or mixture. `memory` keeps warm starts."""


class Budgeted(Rules, Protocol):
    """The adversary moves rows within a budget, and its opening move leaves them as they are."""

    budget: Region


class Shiftable(Budgeted, Responsive, Protocol):
    """The adversary may play one `Shift` for all rows, and the best response to a model is one."""

    @property
    def feature_names(self) -> Sequence[str] | None: ...

    def class_mean(self) -> Tensor:
        """μ, (d,): half the difference of the class means."""


class Dualisable(Shiftable, Protocol):
    """The defender's problem has the penalty λ/2 ‖w‖², and a dual variable α for each row."""

    @property
    def lam(self) -> float: ...

    def alpha_bar(self, attack: Move, defender: Move) -> float:
        """ᾱ: the mean of the model's α under this attack."""
