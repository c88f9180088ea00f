"""The game whose value is the least R + λ·R_adv, or R + λ·G_adv."""

from __future__ import annotations

from typing import Any

import torch
from attrs import evolve
from torch import Tensor, nn

from gamekit import validate
from games import inputs
from games.neural.ascent import Function, NeuralAscent
from games.neural.game import NeuralGame
from games.neural.moves import Perturbation
from games.neural.network import count_logits, differentiable, frozen_copy
from games.neural.rows import Rows
from games.risk.ascent import RespectingAscent

RISKS = ("R_adv", "G_adv")


class RiskGame(NeuralGame):
    """A binary NeuralGame whose worst case is R(f) + weight · risk(f), with (Suggala et al.)

        R     = E ℓ(f(x), y)
        G_adv = E max ℓ(f(x + δ), y)                      over the ball
        R_adv = E max ℓ(f(x + δ), g(x)) - ℓ(f(x), g(x))   over the ball, with g(x + δ) = g(x)

    Under R_adv an attack that changes g is illegal, and PGD keeps to that rule.

    base: g, a module or a function of a batch of inputs. It gives one logit, which is positive
        for the later class.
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
        base: Function,
        risk: str = "R_adv",
        weight: float = 1.0,
        **options: Any,
    ) -> None:
        validate.one_of("risk", risk, *RISKS)
        validate.non_negative("weight", weight)
        super().__init__(module, X, y, eps, **options)
        self.risk, self.weight = risk, weight
        if isinstance(base, nn.Module):
            base = frozen_copy(base, self.device, self.dtype)
        self.base = base
        if self.logits > 2:
            raise ValueError(f"these risks are for two classes, and the module has {self.logits}")
        if count_logits(base, self.train.x.view(-1, *self.train.shape), "base") != 1:
            raise ValueError("base must give one logit for each row")
        logits = self._base_logits(self.train)
        inputs.require_finite(logits, "the output of base")
        if logits.min() >= 0 and not self.train.target.all():
            raise ValueError(
                "base is never negative: it must give a logit, not a label or a chance"
            )
        self._floor = float(logits.abs().mean()) * torch.finfo(self.dtype).eps ** (2 / 3)
        linear = type(base) is type(module) is nn.Linear
        # Exact for a linear pair. A tangent plane is only a guide, so it needs few digits.
        self._halvings = (50 if self.dtype == torch.float64 else 22) if linear else 8

    def evaluate(self, defender: Any) -> dict[str, float]:
        """Adds the three risks under the 0-1 loss. An attack can only underestimate two of them."""
        figures = super().evaluate(defender)
        network = self._frozen(self._admit_model(defender))
        agrees, stays = self._withstand(network, self._respecting([(network, 1.0)], self.test))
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

    def _ascent(self, networks: list[tuple[Function, float]], rows: Rows) -> NeuralAscent:
        if self.risk == "G_adv":
            return super()._ascent(networks, rows)
        return self._respecting(networks, rows)

    def _respecting(self, networks: list[tuple[Function, float]], rows: Rows) -> RespectingAscent:
        plain = networks, self._judged(rows), self.budget, False, self._attack_batch
        return RespectingAscent(*plain, self.base, self._floor, self._halvings)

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
        x = rows.x.view(-1, *rows.shape)
        return torch.cat([self.base(x[b]).flatten() for b in rows.batches(self.batch_size)])
