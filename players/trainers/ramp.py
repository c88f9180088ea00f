"""The share of ε that each training step meets, and the rescue of a network that has collapsed."""

from __future__ import annotations

import warnings

from attrs import frozen
from torch import Tensor

from gamekit.view import State
from games.abilities import NetworkObjective

#: The steps at which training is checked for collapse. On MNIST it shows at the first.
CHECKS = range(50, 301, 50)
#: The ramp after a collapse. It is enough for a small convolutional network on MNIST at ε = 0.2.
RESCUE = 200


@frozen(eq=False)
class Ramp:
    """It serves for one round. With no `length`, there is no ramp unless the network collapses.

    The state has the `initial` θ while that may be needed, and the `lost` steps after a collapse.
    """

    length: int | None
    objective: NetworkObjective
    state: State

    def prepare(self, theta: Tensor, step: int) -> bool:
        """Set the share for this step, and tell whether θ has been put back to its start."""
        state = self.state
        if step == 1 and self.length is None and self.objective.attacks_afresh:
            state["initial"] = theta.clone()
        watched = step in CHECKS and "initial" in state
        if collapsed := watched and self.objective.collapsed(theta, state["initial"]):
            warnings.warn(
                f"by step {step} the network had collapsed to one answer, so it starts again "
                f"while eps grows over {RESCUE} steps. To choose for yourself, give SGD a `ramp`",
                stacklevel=2,
            )
            theta.copy_(state.pop("initial"))
            state["lost"] = step - 1
        if step == CHECKS[-1]:
            state.pop("initial", None)
        if length := RESCUE if "lost" in state else self.length:
            self.objective.ramp(min((step - state.get("lost", 0)) / length, 1.0))
        return collapsed
