"""From a learner with no regret to one with no swap regret (Blum and Mansour)."""

from __future__ import annotations

import copy

from attrs import Factory, field, frozen

from gamekit.abilities import Ability, Finite, members
from gamekit.base import arrays
from gamekit.base.arrays import Array
from gamekit.base.errors import Unsupported
from gamekit.batch import stacking
from gamekit.dynamics.feedback import drawn
from gamekit.player import Player, admitted, started
from gamekit.strategies import Move, Role
from gamekit.view import GradientView, View
from players.learners.experts import Hedge

#: Added to every chance of a swap, so that there is just one stationary distribution.
LEAK = 1e-13


def _a_player(_: object, __: object, learner: object) -> None:
    if not isinstance(learner, Player):
        raise TypeError(
            f"SwapRegret needs a learner such as Hedge(), or in a scenario file "
            f'learner = {{ name = "Hedge" }}, not {learner!r}'
        )


@frozen
class SwapRegret(Player):
    """Keeps a copy of `learner` for each action, which says what to play in place of that action.

    It plays the probabilities p that this advice leaves unchanged, and copy i meets the share pᵢ of
    each loss. Its swap regret is at most the sum of the copies' regrets, so the joint play of two
    such players approaches the correlated equilibria.
    """

    learner: Player = field(default=Factory(Hedge), validator=_a_player)

    reacts, judged_by = False, ("swap_gap",)

    @property
    def roles(self) -> tuple[Role, ...]:  # type: ignore[override]
        return self.learner.roles

    @property
    def needs(self) -> tuple[Ability, ...]:  # type: ignore[override]
        return "actions", *self.learner.needs

    @property
    def batched(self) -> bool:  # type: ignore[override]
        """Under bandit feedback one copy learns in a round, and not the same one in each run."""
        informed = any("gradient" in members(ability) for ability in self.learner.needs)
        return informed and stacking.batched(self.learner)

    def start(self, view: View[Finite]) -> Move | None:
        size = len(view.game.actions(view.role))
        view.state.update(
            copies=[{} for _ in range(size)], advice=[view.last] * size, rounds=[1] * size
        )
        openings: list[Move] = [started(self.learner, _of_copy(view, i)) for i in range(size)]
        if openings[0] is None:
            return None
        view.state["advice"] = openings
        return _stationary(openings)

    def move(self, view: View[Finite]) -> Move:
        advice = view.state["advice"]
        informed = view.game.offers(view.role, "gradient")
        for i, own in (_shares(view) if informed else _one_payoff(view)).items():
            advice[i] = admitted(self.learner, own, self.learner.move(own))
        return _stationary(advice)


def _of_copy(view: View, i: int) -> View:
    own = copy.copy(view)
    own.last, own.state = view.state["advice"][i], view.state["copies"][i]
    return own


def _shares(view: View[Finite]) -> dict[int, View]:
    """Each copy's view, with its share of every action's loss."""
    losses = view.gradient(view.played)

    def share(i: int) -> View:
        own = GradientView(view, lambda _: view.played[..., i, None] * losses, "inside SwapRegret")
        own.last, own.state = view.state["advice"][i], view.state["copies"][i]
        own.action = own.payoff = own.ahead = None
        return own

    return {i: share(i) for i in range(losses.shape[-1])}


def _one_payoff(view: View) -> dict[int, View]:
    """The view of one copy, drawn by its chance of having advised the action played (Ito).

    To that copy, the action is then a draw from its own advice.
    """
    advice, rounds = view.state["advice"], view.state["rounds"]
    if view.action is None:
        return {i: _of_copy(view, i) for i in range(len(advice))}
    if view.ahead is not None:
        raise Unsupported("under bandit feedback, SwapRegret cannot learn from a look-ahead")
    chances = view.played * arrays.namespace(view.played).stack(advice)[:, view.action]
    i = int(drawn(chances, view.rng.random(1)))
    own = _of_copy(view, i)
    own.round = rounds[i] = rounds[i] + 1
    return {i: own}


def _stationary(rows: list[Array]) -> Array:
    """The p with pQ = p, for Q's rows (..., n), by the method of Grassmann, Taksar and Heyman.

    It never subtracts, so it stays accurate where the chain all but falls apart.
    """
    Q, size = arrays.namespace(rows[0]).stack(rows, -2) + LEAK, len(rows)
    for k in range(size - 1, 0, -1):
        Q[..., :k, k] /= arrays.total(Q[..., k, :k])
        Q[..., :k, :k] += Q[..., :k, k, None] * Q[..., k, None, :k]
    p = 0 * Q[..., 0] + 1
    for k in range(1, size):
        p[..., k, None] = arrays.dot(p[..., :k], Q[..., :k, k])
    return p / arrays.total(p)
