"""A round robin of rules for repeated play."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import product

import numpy as np
import pandas as pd
from attrs import frozen

from gamekit.base import validate
from gamekit.base.sides import SideNames
from gamekit.batch.many import play_many
from gamekit.dynamics.averaged import NoRegret
from gamekit.dynamics.base import Dynamics
from gamekit.game import Game
from gamekit.player import Player
from gamekit.replay import mean_payoffs


@frozen(eq=False, repr=False)
class RoundRobin:
    """Mean payoffs per round, with a row for each player as the adversary and a column for each
    as the defender.
    """

    adversary: pd.DataFrame
    defender: pd.DataFrame
    side_names: SideNames

    @property
    def table(self) -> pd.DataFrame:
        """Each player's mean payoff over all its matches, and on each side. The best is first."""
        first, second = self.adversary.mean(axis=1), self.defender.mean(axis=0)
        table = pd.DataFrame(
            {
                "mean_payoff": (first + second) / 2,
                "adversary_mean_payoff": first,
                "defender_mean_payoff": second,
            }
        )
        return table.rename_axis("player").sort_values(
            "mean_payoff", ascending=False, kind="stable"
        )

    def __repr__(self) -> str:
        return self._shown.to_string(float_format="{:.4g}".format)

    def _repr_html_(self) -> str:
        return self._shown.to_html(float_format="{:.4g}".format)

    @property
    def _shown(self) -> pd.DataFrame:
        return self.table.rename(columns=self.side_names.column).rename_axis(None)


def round_robin(
    game: Game,
    players: Mapping[str, Player] | Iterable[Player],
    dynamics: Dynamics | None = None,
    *,
    rounds: int = 50,
    seeds: int | Iterable[int] = 0,
    progress: bool | None = None,
) -> RoundRobin:
    """Play each player against each, itself included, once on either side and under each seed.

    players: by name, or a list, in which each is named after its class.
    dynamics: by default both sides move at once, and see each other's last move.
    seeds: a seed or a list of them, over which the payoffs are averaged.
    """
    entrants = dict(players) if isinstance(players, Mapping) else _by_class(list(players))
    seeds = list(seeds) if isinstance(seeds, Iterable) else [seeds]
    validate.count("the number of players", len(entrants))
    validate.count("the number of seeds", len(seeds))
    adversaries, defenders, each = zip(*product(*[entrants.values()] * 2, seeds), strict=True)
    results = play_many(
        *(game, adversaries, defenders, dynamics or NoRegret()),
        rounds=rounds,
        seeds=each,
        measure_every=rounds,
        progress=progress,
    )
    names, earned = list(entrants), [mean_payoffs(result.match) for result in results]
    means = np.reshape(earned, (len(names), len(names), len(seeds), 2)).mean(2)
    first, second = (pd.DataFrame(means[..., side], names, names) for side in range(2))
    return RoundRobin(first, second, game.side_names)


def _by_class(players: list[Player]) -> dict[str, Player]:
    """Players of one class are numbered."""
    kinds = [type(player).__name__ for player in players]
    return {
        f"{kind} {kinds[: place + 1].count(kind)}" if kinds.count(kind) > 1 else kind: player
        for place, (kind, player) in enumerate(zip(kinds, players, strict=True))
    }
