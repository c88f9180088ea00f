"""What one match's adversary and another match's defender earn against each other."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from gamekit import ADVERSARY, DEFENDER, Game, Player, Result, Role, View, stream
from gamekit.strategies import Move, Strategy, support


def payoffs(game: Game, first: Result, second: Result, same: bool) -> np.ndarray:
    """Both sides' payoffs, for the adversary of `first` and the defender of `second`.

    Trained strategies meet as they are. A player that reacts, such as tit-for-tat, has no strategy
    apart from its opponent, so its match is played again and its mean payoff counts.

    same: whether the two are one match, whose own players then meet.
    """
    results, strategies = (first, second), (first.outcome.adversary, second.outcome.defender)
    players = [result.match.players[role] for role, result in zip(Role, results, strict=True)]
    reacting = [role for role in Role if _reacts(players[role], game)]
    if not reacting:
        return _payoffs(game, *strategies)
    for role in Role:
        if role not in reacting and not same:
            players[role] = _Trained(strategies[role])
    match = results[reacting[0]].match
    options = {"rounds": match.played, "seed": match.seed, "measure_every": match.played + 1}
    rounds = stream(game, players[ADVERSARY], players[DEFENDER], match.dynamics, **options)
    total = sum((_payoffs(game, r.adversary, r.defender) for r in rounds), np.zeros(2))
    return total / match.played


def _reacts(player: Player, game: Game) -> bool:
    return not game.offers(DEFENDER, "objective") if player.reacts is None else player.reacts


def _payoffs(game: Game, adversary: Strategy, defender: Strategy) -> np.ndarray:
    loss = game.loss(DEFENDER, defender, adversary)
    return np.array([loss if game.zero_sum else -game.loss(ADVERSARY, adversary, defender), -loss])


@frozen(eq=False)
class _Trained(Player):
    """Plays a strategy, drawing afresh in each round if it is a mixture."""

    strategy: Strategy

    def start(self, view: View) -> Move:
        return self.move(view)

    def move(self, view: View) -> Move:
        moves, chances = zip(*support(self.strategy), strict=True)
        return moves[view.rng.choice(len(moves), p=chances)]
