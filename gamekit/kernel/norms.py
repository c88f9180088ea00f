"""Unit balls. A budget is one of them, stretched by ε along each feature."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

#: The least divisor. It is a normal number in float32 too.
TINY = 1e-30


class Norm(ABC):
    """A unit ball. Methods work along the last axis, except where a shape is given."""

    name: ClassVar[str]
    order: ClassVar[float]
    dual_order: ClassVar[float]
    #: Whether the ball is a product of intervals, so that features do not compete for budget.
    separable: ClassVar[bool] = False

    def size(self, v: Tensor) -> Tensor:
        """‖v‖."""
        return torch.linalg.vector_norm(v, self.order, dim=-1)

    def dual_size(self, x: Tensor) -> Tensor:
        """The largest v·x over the ball."""
        return self.maximiser(x).mul_(x).sum(-1)

    @abstractmethod
    def maximiser(self, x: Tensor) -> Tensor:
        """A v in the ball with the largest v·x, which is zero where x is."""

    @abstractmethod
    def project(self, x: Tensor) -> Tensor:
        """Π(x), the nearest point of the ball."""

    @abstractmethod
    def jacobian(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """j and k, both (d,), such that Π has the Jacobian diag(j) - kkᵀ at x. None is k = 0."""

    @abstractmethod
    def fill(self, v: Tensor, rng: np.random.Generator) -> Tensor:
        """Overwrite the rows of v with points drawn uniformly from the ball."""


@frozen
class LInf(Norm):
    name = "inf"
    order, dual_order = np.inf, 1
    separable = True

    def dual_size(self, x: Tensor) -> Tensor:
        return x.abs().sum(-1)

    def maximiser(self, x: Tensor) -> Tensor:
        return x.sign()

    def project(self, x: Tensor) -> Tensor:
        return x.clamp(-1, 1)

    def jacobian(self, x: Tensor) -> tuple[Tensor, None]:
        return (x.abs() < 1).to(x.dtype), None

    def fill(self, v: Tensor, rng: np.random.Generator) -> Tensor:
        if v.is_cuda:
            return v.uniform_(-1, 1, generator=_generator(v, rng))
        # Sixteen bits a number, straight from the generator, cost a tenth of torch's uniform_.
        bits = rng.bit_generator.random_raw(v.numel() // 4 + 1).view(np.int16)[: v.numel()]
        return v.copy_(torch.from_numpy(bits).view(v.shape)).mul_(2**-15)


@frozen
class L2(Norm):
    name = "2"
    order, dual_order = 2, 2

    def maximiser(self, x: Tensor) -> Tensor:
        x = x / x.abs().amax(-1, keepdim=True).clamp(min=TINY)  # The squares could underflow.
        return x.div_(self.size(x)[..., None].clamp(min=TINY))

    def project(self, x: Tensor) -> Tensor:
        return x / self.size(x)[..., None].clamp(min=1)

    def jacobian(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        size = float(self.size(x))
        if size <= 1:
            return torch.ones_like(x), None
        return torch.full_like(x, 1 / size), x / size**1.5

    def fill(self, v: Tensor, rng: np.random.Generator) -> Tensor:
        # A point on the sphere of two more dimensions casts a uniform shadow.
        points = v.new_empty(len(v), v.shape[1] + 2).normal_(generator=_generator(v, rng))
        return torch.div(points[:, 2:], self.size(points)[:, None], out=v)


@frozen
class L1(Norm):
    name = "1"
    order, dual_order = 1, np.inf

    def maximiser(self, x: Tensor) -> Tensor:
        largest = x.abs().argmax(-1, keepdim=True)
        return torch.zeros_like(x).scatter_(-1, largest, x.gather(-1, largest).sign())

    def project(self, x: Tensor) -> Tensor:
        # Measured from the largest entry, so that a distant x loses no digits of the answer.
        top = x.abs().amax(-1, keepdim=True)
        below = x.abs() - top
        ranks = torch.arange(1, x.shape[-1] + 1, device=x.device)
        cuts = (below.sort(-1, descending=True).values.cumsum(-1) - 1) / ranks
        cut = cuts.amax(-1, keepdim=True)
        return torch.where(cut <= -top, x, x.sign() * (below - cut).clamp(min=0))

    def jacobian(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        if self.size(x) <= 1:
            return torch.ones_like(x), None
        signs = self.project(x).sign()
        return signs.abs(), signs / signs.norm()

    def fill(self, v: Tensor, rng: np.random.Generator) -> Tensor:
        # The difference of two exponentials is Laplace, which is to this ball as normal is to L2.
        draws = v.new_empty(2, len(v), v.shape[1] + 1).exponential_(generator=_generator(v, rng))
        points = draws[0] - draws[1]
        return torch.div(points[:, 1:], self.size(points)[:, None], out=v)


def _generator(like: Tensor, rng: np.random.Generator) -> torch.Generator:
    return torch.Generator(like.device).manual_seed(int(rng.integers(2**63)))


NORMS: dict[str, Norm] = {norm.name: norm for norm in (LInf(), L2(), L1())}
