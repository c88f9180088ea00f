"""Losses of a margin m, each with its dual form ℓ(m) = max over α in [0, 1] of c(α) - αm."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from attrs import frozen
from torch import Tensor


class Loss(ABC):
    """A convex, decreasing loss of one margin. Most methods work element by element.

    With many classes, a row's margins against its rivals are pooled into one first. That makes
    the Crammer–Singer loss of the hinge, and the softmax loss of the logistic.
    """

    name: ClassVar[str]
    #: Whether α is exactly 0 or 1 away from m = 1, so that a solver can set those rows aside.
    kinked: ClassVar[bool]

    @abstractmethod
    def value(self, margins: Tensor) -> Tensor:
        """ℓ(m)."""

    @abstractmethod
    def dual(self, margins: Tensor) -> Tensor:
        """α = -ℓ'(m)."""

    @abstractmethod
    def dual_term(self, dual: Tensor) -> Tensor:
        """c(α): concave, with c(0) = 0."""

    @abstractmethod
    def pool(self, margins: Tensor) -> Tensor:
        """(..., K) -> (...)."""

    @abstractmethod
    def apportion(self, margins: Tensor, pooled: Tensor) -> Tensor:
        """The gradient of `pool`, which sums to 1: (..., K), (..., 1) -> (..., K)."""

    @abstractmethod
    def joint_dual_term(self, dual: Tensor) -> Tensor:
        """c(α) for the pooled loss, whose α ≥ 0 sums to at most 1: (..., K) -> (...)."""

    @abstractmethod
    def smooth(self, margins: Tensor, centre: Tensor, sigma: float) -> Tensor:
        """α for a smooth loss that agrees with this one where α equals `centre`."""

    @abstractmethod
    def curvature(self, dual: Tensor, sigma: float) -> Tensor:
        """The second derivative of that smooth loss, given its α."""


@frozen
class Hinge(Loss):
    """max(0, 1 - m). Smoothing subtracts the proximal term (α - centre)² / 2σ."""

    name = "hinge"
    kinked = True

    def value(self, margins: Tensor) -> Tensor:
        return (1 - margins).clamp_(min=0)

    def dual(self, margins: Tensor) -> Tensor:
        return (margins < 1).to(margins.dtype)

    def dual_term(self, dual: Tensor) -> Tensor:
        return dual

    def pool(self, margins: Tensor) -> Tensor:
        return margins.amin(-1)

    def apportion(self, margins: Tensor, pooled: Tensor) -> Tensor:
        nearest = (margins == pooled).to(margins.dtype)  # Ties share, so no class is favoured.
        return nearest.div_(nearest.sum(-1, keepdim=True))

    def joint_dual_term(self, dual: Tensor) -> Tensor:
        return dual.sum(-1)

    def smooth(self, margins: Tensor, centre: Tensor, sigma: float) -> Tensor:
        return torch.sub(centre, margins - 1, alpha=sigma).clamp_(0, 1)

    def curvature(self, dual: Tensor, sigma: float) -> Tensor:
        return dual.frac().sign_().mul_(sigma)


@frozen
class Logistic(Loss):
    """log(1 + exp(-m)), which is smooth as it stands."""

    name = "logistic"
    kinked = False

    def value(self, margins: Tensor) -> Tensor:
        return -torch.nn.functional.logsigmoid(margins)

    def dual(self, margins: Tensor) -> Tensor:
        return torch.sigmoid(-margins)

    def dual_term(self, dual: Tensor) -> Tensor:
        return torch.special.entr(dual) - torch.special.xlog1py(1 - dual, -dual)

    def pool(self, margins: Tensor) -> Tensor:
        return -torch.logsumexp(-margins, -1)

    def apportion(self, margins: Tensor, pooled: Tensor) -> Tensor:
        return (pooled - margins).exp_()

    def joint_dual_term(self, dual: Tensor) -> Tensor:
        total = dual.sum(-1).clamp_(max=1)
        return torch.special.entr(dual).sum(-1) - torch.special.xlog1py(1 - total, -total)

    def smooth(self, margins: Tensor, centre: Tensor, sigma: float) -> Tensor:
        return self.dual(margins)

    def curvature(self, dual: Tensor, sigma: float) -> Tensor:
        return dual * (1 - dual)


LOSSES: dict[str, Loss] = {loss.name: loss for loss in (Hinge(), Logistic())}
