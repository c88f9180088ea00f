"""Defenders that minimise their loss exactly."""

from __future__ import annotations

from typing import cast

from attrs import field, frozen, validators

from gamekit import Defender, Unsupported, View
from gamekit.abilities import Solvable
from gamekit.base.validate import count, positive, rule
from gamekit.solver import MAX_STEPS, TOLERANCE
from gamekit.strategies import Move
from games.abilities import Fittable, Objective, Trainable
from games.ascent import AdversariallyTrainable
from players.attacks.pgd import PGD
from players.trainers.sgd import SGD


@frozen
class ExactSVM(Defender):
    """The best response to what it is shown, to a certified relative gap of `tolerance`.

    It warns if `max_steps` Newton steps are too few.
    """

    tolerance: float = field(default=TOLERANCE, validator=rule(positive))
    max_steps: int = field(default=MAX_STEPS, validator=rule(count))

    needs = (Fittable,)

    def move(self, view: View[Fittable]) -> Move:
        return view.game.fit(
            view.opponent, memory=view.state, tolerance=self.tolerance, max_steps=self.max_steps
        )


@frozen
class OAT(Defender):
    """Optimal adversarial training: minimises the worst-case loss, whatever attack it is shown.

    trainer: an SGD that descends that loss, as in Balcan et al. By default it is solved exactly.
    """

    trainer: SGD | None = field(
        default=None, validator=validators.optional(validators.instance_of(SGD))
    )

    needs = (Trainable,)

    def start(self, view: View[Trainable]) -> Move | None:
        if self.trainer is not None:
            return self.trainer.start(view)
        if not view.game.offers(view.role, Solvable):
            raise Unsupported(
                f"OAT() needs an exact solver, which a {type(view.game).__name__} lacks: "
                "use OAT(SGD(...))"
            )
        return None

    def move(self, view: View[Trainable]) -> Move:
        if self.trainer is not None:
            return self.trainer.descend(_robust_objective(view), view)
        return cast(Solvable, view.game).solve().defender if view.round == 1 else view.last


def _robust_objective(view: View[Trainable]) -> Objective:
    """The exact worst case, or where there is none, PGD's answer to every batch."""
    if not view.game.offers(view.role, AdversariallyTrainable):
        return view.game.robust_objective()
    game = cast(AdversariallyTrainable, view.game)
    return game.robust_objective(PGD(game.attack_steps).maximise)
