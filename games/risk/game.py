"""The game whose value is the least R + λ·R_adv, or R + λ·G_adv."""

from __future__ import annotations

import copy
from typing import Any

import torch
from attrs import evolve
from torch import nn

from gamekit.base import validate
from gamekit.strategies import Strategy
from games.arguments import inputs
from games.neural.game import NeuralGame
from games.neural.network.architecture import casts
from games.neural.network.copies import frozen_copy
from games.neural.network.outputs import Classifier, Forward, far_and_near, read
from games.neural.network.state import differentiable
from games.risk.risks import RelativeRisk, UsualRisk, base_logits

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
        y: Any = None,
        eps: Any = None,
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
            base = frozen_copy(base, self.device, None if casts(base, sample) else self.dtype)
            trial = copy.deepcopy(base)
        self.base, g = base, Classifier(base, read(trial, sample, self.classes, "base"))
        if g.reading.width > 2:
            raise ValueError(f"base must tell two classes apart, not {g.reading.width}")
        logits = base_logits(g, self.train, self.batch_size)
        inputs.require_finite(logits, "the output of base")
        one_sided = g.reading.width == 1 and logits.min() >= 0 and not self.train.target.all()
        if one_sided and not (far_and_near(g, sample) < 0).any():
            raise ValueError("base is never negative, so it is neither a logit nor a probability")
        # Well above the rounding of a logit, and well below a logit.
        floor = float(logits.abs().mean()) * torch.finfo(self.dtype).eps ** (2 / 3)
        soft, own = self.criterion.soft, self.criterion.own
        self._relative = RelativeRisk(soft, weight, g, floor, self.batch_size, own=own)
        self.criterion = self._relative if risk == "R_adv" else UsualRisk(soft, weight, own=own)

    def definition(self) -> dict[str, object]:
        own = {"base": self.base, "risk": self.risk, "weight": float(self.weight)}
        return super().definition() | own

    def evaluate(self, defender: Strategy) -> dict[str, float]:
        """Adds the three risks under the 0-1 loss. An attack can only underestimate two of them."""
        figures = super().evaluate(defender)
        agrees, stays = self.accuracies(defender, evolve(self._relative, own=None))
        return figures | {
            "R": 1 - figures["accuracy"],
            "estimated_G_adv": 1 - figures["estimated_robust_accuracy"],
            "estimated_R_adv": agrees - stays,
        }
