"""Defenders that make their own attacks, and so ignore the adversary's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, cast, runtime_checkable

import numpy as np
from attrs import Factory, field, frozen, validators
from torch import Tensor

from gamekit import Defender, Unsupported, View
from gamekit.abilities import Solvable
from gamekit.base.validate import non_negative, positive, rule
from gamekit.strategies import Move
from games.abilities import Objective, Trainable
from games.ascent import AdversariallyTrainable, Ascent, Attacker
from games.neural.surrogates import OwnSurrogate, Surrogate, Trades
from players.attacks.pgd import PGD
from players.trainers.sgd import SGD


@runtime_checkable
class BatchAttack(Protocol):
    """An adversary, such as PGD, that can attack one batch."""

    def maximise(self, ascent: Ascent, rng: np.random.Generator) -> Tensor: ...


class Surrogated(AdversariallyTrainable, Protocol):
    """The defender may also choose the loss that it trains on."""

    def robust_objective(
        self, attacker: Attacker | None = None, surrogate: Surrogate | None = None
    ) -> Objective: ...


def _batch_attack(name: str, value: object) -> None:
    if isinstance(value, type) or not isinstance(value, BatchAttack):
        raise TypeError(
            f"{name} must be an attack on batches, such as PGD(steps=7) or "
            f"ExternalAttack(a function), not {value!r}"
        )


def _attacker(attack: BatchAttack | None, game: AdversariallyTrainable) -> Attacker:
    return (attack or PGD(game.attack_steps)).maximise


_trainer = validators.instance_of(SGD)


@frozen
class OAT(Defender):
    """Optimal adversarial training: minimises the worst-case loss, whatever attack it is shown.

    On a network the worst case is a fresh attack on each batch, as in Madry et al.

    trainer: an SGD that descends that loss, as in Balcan et al. By default it is solved exactly.
    attack: the attack on a network. By default it is PGD with the game's `attack_steps`.
    loss: a function (model, x, attacked x, y) to descend on a network, in place of the game's.
    """

    trainer: SGD | None = field(default=None, validator=validators.optional(_trainer))
    attack: BatchAttack | None = field(default=None, validator=rule(_batch_attack, optional=True))
    loss: Callable[..., Tensor] | None = field(
        default=None, validator=validators.optional(validators.is_callable())
    )

    needs = (Trainable,)

    def start(self, view: View[Trainable]) -> Move | None:
        if self.attack or self.loss:
            view.game.require(view.role, "OAT with an attack or a loss", Surrogated)
        if self.trainer is not None:
            return self.trainer.start(view)
        if not view.game.offers(view.role, Solvable):
            raise Unsupported(
                f"OAT() needs an exact solver, which a {type(view.game).__name__} lacks: "
                "use OAT(SGD(...))"
            )
        return None

    def move(self, view: View[Trainable]) -> Move:
        if self.trainer is None:
            return cast(Solvable, view.game).solve().defender if view.round == 1 else view.last
        if not view.game.offers(view.role, AdversariallyTrainable):
            return self.trainer.descend(view.game.robust_objective(), view)
        game, own = cast(Surrogated, view.game), [OwnSurrogate(self.loss)] if self.loss else []
        return self.trainer.descend(game.robust_objective(_attacker(self.attack, game), *own), view)


@frozen
class FastAT(Defender):
    """Fast adversarial training: each attack is one step from a random start (Wong et al.).

    step: its length, in units of ε.
    """

    trainer: SGD = field(default=Factory(SGD), validator=_trainer)
    step: float = field(default=1.25, validator=rule(positive))

    needs = (AdversariallyTrainable,)

    def start(self, view: View[AdversariallyTrainable]) -> Move | None:
        return self.trainer.start(view)

    def move(self, view: View[AdversariallyTrainable]) -> Move:
        return self.trainer.descend(view.game.robust_objective(self._attack), view)

    def _attack(self, ascent: Ascent, rng: np.random.Generator) -> Tensor:
        length = self.step * float(ascent.budget.eps.max())
        return PGD(1, step=length or None).maximise(ascent, rng)


@frozen
class TRADES(Defender):
    """Descends the clean loss plus β times the worst KL divergence from the clean prediction.

    beta: a larger one gives up more accuracy for robustness (Zhang et al.).
    attack: what raises the divergence. By default it is PGD with the game's `attack_steps`.
    """

    trainer: SGD = field(default=Factory(SGD), validator=_trainer)
    beta: float = field(default=6.0, validator=rule(non_negative))
    attack: BatchAttack | None = field(default=None, validator=rule(_batch_attack, optional=True))

    needs = (Surrogated,)

    def __attrs_post_init__(self) -> None:
        if isinstance(self.attack, PGD) and not self.attack.random_start:
            raise ValueError("TRADES needs a random start: at a clean row the divergence is flat")

    def start(self, view: View[Surrogated]) -> Move | None:
        return self.trainer.start(view)

    def move(self, view: View[Surrogated]) -> Move:
        objective = view.game.robust_objective(_attacker(self.attack, view.game), Trades(self.beta))
        return self.trainer.descend(objective, view)
