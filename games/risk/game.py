"""The game whose value is the least R + λ·R_adv, or R + λ·G_adv."""

from __future__ import annotations

import copy
from typing import Any

import torch
from attrs import evolve
from torch import Tensor, nn

from gamekit import validate
from games.arguments import inputs
from games.neural.attacks.ascent import Networks, NeuralAscent
from games.neural.attacks.perturbation import Perturbation
from games.neural.game import NeuralGame
from games.neural.network.copies import frozen_copy, has_hooks
from games.neural.network.outputs import Classifier, Forward, far_and_near, read
from games.neural.network.rows import Function, Rows
from games.neural.network.state import differentiable
from games.risk.ascent import RespectingAscent

RISKS = ("R_adv", "G_adv")


class RiskGame(NeuralGame):
    """A binary NeuralGame whose worst case is R(f) + weight · risk(f), with (Suggala et al.)

        R     = E ℓ(f(x), y)
        G_adv = E max ℓ(f(x + δ), y)                      over the ball
        R_adv = E max ℓ(f(x + δ), g(x)) - ℓ(f(x), g(x))   over the ball, with g(x + δ) = g(x)

    Under R_adv an attack that changes g is illegal, and PGD keeps to that rule.

    base: g, a module or a function of a batch of inputs. It gives the logit or the
        probability of the later class, or one for each class.
    risk: "R_adv" or "G_adv".
    weight: the paper's λ.
    options: those of NeuralGame.
    """

    @differentiable()
    def __init__(
        self,
        module: nn.Module,
        X: Any,
        y: Any,
        eps: Any,
        *,
        base: Forward,
        risk: str = "R_adv",
        weight: float = 1.0,
        **options: Any,
    ) -> None:
        validate.one_of("risk", risk, *RISKS)
        validate.non_negative("weight", weight)
        super().__init__(module, X, y, eps, **options)
        self.risk, self.weight = risk, weight
        if self.logits > 2:
            raise ValueError(f"these risks are for two classes, and the module has {self.logits}")
        sample, trial = self.network.sample, base
        if isinstance(base, nn.Module):
            base = frozen_copy(base, self.device, self.dtype)
            trial = copy.deepcopy(base)
        self.base, self._base_reading = base, read(trial, sample, self.classes, "base")
        if self._base_reading.width > 2:
            raise ValueError(f"base must tell two classes apart, not {self._base_reading.width}")
        logits = self._base_logits(self.train)
        inputs.require_finite(logits, "the output of base")
        one_sided = (
            self._base_reading.width == 1 and logits.min() >= 0 and not self.train.target.all()
        )
        if one_sided and not (far_and_near(self._g, sample) < 0).any():
            raise ValueError("base is never negative, so it is neither a logit nor a probability")
        self._floor = float(logits.abs().mean()) * torch.finfo(self.dtype).eps ** (2 / 3)

    def definition(self) -> dict[str, object]:
        own = {"base": self.base, "risk": self.risk, "weight": float(self.weight)}
        return super().definition() | own

    def evaluate(self, defender: Any) -> dict[str, float]:
        """Adds the three risks under the 0-1 loss. An attack can only underestimate two of them."""
        figures = super().evaluate(defender)
        agrees, stays = self._withstand(defender, self._respecting)
        return figures | {
            "R": 1 - figures["accuracy"],
            "estimated_G_adv": 1 - figures["estimated_robust_accuracy"],
            "estimated_R_adv": agrees - stays,
        }

    def losses(self, network: Function, rows: Rows, x: Tensor) -> Tensor:
        loss = super().losses
        standard = loss(network, rows, rows.x)
        if self.risk == "G_adv":
            return standard + self.weight * loss(network, rows, x)
        judged = self._judged(rows)
        # δ = 0 is always open to the adversary, so no attack counts for less than nothing.
        excess = loss(network, judged, x) - loss(network, judged, rows.x)
        return standard + self.weight * excess.relu()

    def ascent_on(self, networks: Networks, rows: Rows) -> NeuralAscent:
        if self.risk == "G_adv":
            return super().ascent_on(networks, rows)
        return self._respecting(networks, rows)

    def _respecting(self, networks: Networks, rows: Rows) -> RespectingAscent:
        size = self.network.attack_batch(self.batch_size)
        linear = len(networks) == 1 and _linear(self._g) and _linear(networks[0][0])
        plain = networks, self._judged(rows), self.budget, False, size
        return RespectingAscent(*plain, self._g, self._floor, linear)

    @property
    def _g(self) -> Classifier:
        return Classifier(self.base, self._base_reading)

    def _admit_attack(self, move: Any) -> Perturbation:
        attack, rows = super()._admit_attack(move), self.train
        if self.risk == "R_adv":
            moved = evolve(rows, x=attack.displace(rows.x))
            if len(changed := (self._judged(moved).target != self._judged(rows).target).nonzero()):
                raise ValueError(
                    f"it changes the base classifier's answer at row {int(changed[0])}"
                )
        return attack

    def _judged(self, rows: Rows) -> Rows:
        """The rows with g's answers for labels."""
        return evolve(rows, target=(self._base_logits(rows) > 0).long())

    @torch.no_grad()
    def _base_logits(self, rows: Rows) -> Tensor:
        """(n,): how far g prefers the later class."""
        later = evolve(rows, target=torch.ones_like(rows.target))
        return torch.cat([later[b].margins(self._g) for b in rows.batches(self.batch_size)])


def _linear(function: Function) -> bool:
    layer = getattr(function, "forward", None)
    return type(layer) is nn.Linear and not has_hooks(layer)
