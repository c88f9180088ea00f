"""The differentiable games of the textbooks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from attrs import frozen
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from gamekit.base import validate
from gamekit.measure.meters import Row
from gamekit.spaces import Box
from gamekit.strategies import DEFENDER, Role, Strategy, support
from games.compute.devices import choose_device
from games.differentiable.game import DifferentiableGame
from games.differentiable.variables import numbers
from games.neural.network.state import seeded

#: How many quantiles of each Gaussian stand for it when a generator is measured.
QUANTILES = 500


def bilinear(x0: Any = 1.0, y0: Any = 1.0) -> DifferentiableGame:
    """f(x, y) = x·y without constraints. Its only equilibrium is the origin."""
    return DifferentiableGame(_product, x0, y0)


def _product(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum()


def cournot(demand: float = 10.0, costs: Sequence[float] = (1.0, 2.0)) -> DifferentiableGame:
    """Two firms choose quantities, and sell at the price `demand` - x - y.

    costs: what one unit costs each firm. Where both produce in equilibrium, firm i makes
        (demand - 2 costs[i] + costs[j]) / 3.
    """
    validate.positive("demand", demand)
    if np.shape(costs) != (2,):
        raise ValueError(f"costs must be one number for each of the two firms, not {costs!r}")
    for cost in costs:
        validate.non_negative("a cost", cost)
    profits, quantities = [_Profit(r, float(demand - costs[r])) for r in Role], Box(0, demand)
    return DifferentiableGame(
        profits, 0.0, 0.0, x_space=quantities, y_space=quantities, convex_concave=True
    )


@frozen
class _Profit:
    firm: Role
    #: The demand less the firm's cost.
    margin: float

    def __call__(self, *quantities: Tensor) -> Tensor:
        return quantities[self.firm] * (self.margin - quantities[0] - quantities[1])


def mixture_gan(
    means: Sequence[float] = (-2.0, 2.0),
    spread: float = 0.5,
    width: int = 16,
    batch_size: int = 128,
    seed: int = 0,
    device: str = "cpu",
) -> DifferentiableGame:
    """A GAN that learns an even mixture of Gaussians on the line (Goodfellow et al.).

    The adversary is the discriminator. The defender is the generator, with the non-saturating loss.
    The column `wasserstein` is the distance of its samples from the mixture.

    means, spread: of the Gaussians.
    width: of each network's two hidden layers.
    batch_size: how many real and how many generated samples each payoff draws.
    seed: of the networks' first weights.
    """
    centres = numbers(means, "means")
    if centres.ndim != 1 or not len(centres) or not np.isfinite(centres).all():
        raise ValueError(f"means must be a list of finite numbers, not {means!r}")
    validate.positive("spread", spread)
    validate.count("width", width)
    validate.count("batch_size", batch_size)
    validate.count("seed", seed, 0)
    with seeded(int(seed), torch.device("cpu")):
        networks = [_network(width).to(choose_device(device)) for _ in Role]
    return MixtureGan(tuple(centres.tolist()), spread, batch_size, *networks)


def _network(width: int) -> nn.Module:
    hidden = nn.Linear(1, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()
    return nn.Sequential(*hidden, nn.Linear(width, 1))


class MixtureGan(DifferentiableGame):
    def __init__(
        self, means: tuple[float, ...], spread: float, batch_size: int, *networks: nn.Module
    ) -> None:
        super().__init__((self._discerning, self._deceiving), *networks)
        self.means, self.spread, self.batch_size = means, spread, batch_size
        normal = torch.special.ndtri((torch.arange(QUANTILES) + 0.5) / QUANTILES).numpy()
        self._noise = torch.tensor(normal, device=self.device)[:, None]
        self._quantiles = np.add.outer(means, spread * normal).ravel()

    def definition(self) -> dict[str, object]:
        return super().definition() | {"data": [self.means, self.spread, self.batch_size]}

    def metrics(self, adversary: Strategy, defender: Strategy) -> Row:
        from scipy.stats import wasserstein_distance  # It is slow to import.

        generators, chances = zip(*support(defender), strict=True)
        modules = (cast(nn.Module, self.unflatten(DEFENDER, g)) for g in generators)
        made = [module(self._noise).numpy(force=True) for module in modules]
        weights = np.repeat(chances, QUANTILES)
        distance = wasserstein_distance(np.ravel(made), self._quantiles, weights)
        return {**super().metrics(adversary, defender), "wasserstein": distance}

    def _discerning(self, discriminator: nn.Module, generator: nn.Module) -> Tensor:
        picks = torch.randint(len(self.means), (self.batch_size, 1), device=self.device)
        real = self._noise.new_tensor(self.means)[picks] + self.spread * self._draws()
        fake = generator(self._draws())
        return (logsigmoid(discriminator(real)) + logsigmoid(-discriminator(fake))).mean()

    def _deceiving(self, discriminator: nn.Module, generator: nn.Module) -> Tensor:
        return logsigmoid(discriminator(generator(self._draws()))).mean()

    def _draws(self) -> Tensor:
        return torch.randn(self.batch_size, 1, device=self.device)
