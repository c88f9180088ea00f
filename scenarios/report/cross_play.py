"""What one match's adversary and another match's defender earn against each other."""

import numpy as np
from attrs import frozen

from gamekit import ADVERSARY, DEFENDER, Game, Player, Profile, Role, View, stream
from gamekit.strategies import Move, Strategy, support
from scenarios.spec.plan import Run

#: A run, and the strategies that it trained.
Entry = tuple[Run, Profile]


def payoffs(game: Game, pair: tuple[Entry, Entry], played: dict[Run, int]) -> np.ndarray:
    """Both sides' payoffs, for the adversary of the first entry and the defender of the second.

    Trained strategies meet as they are. A player that reacts, such as tit-for-tat, has no strategy
    apart from its opponent, so its match is played again and its mean payoff counts.

    played: how many rounds each run lasted.
    """
    (first, attacks), (second, defences) = pair
    strategies = attacks.adversary, defences.defender
    players = [first.fresh_sides()["adversary"], second.fresh_sides()["defender"]]
    reacting = [role for role in Role if _reacts(players[role], game)]
    if not reacting:
        return _payoffs(game, *strategies)
    for role in Role:
        if role not in reacting and first.number != second.number:
            players[role] = _Trained(strategies[role])
    run = (first, second)[reacting[0]]
    options = {"rounds": played[run], "seed": run.seed, "measure_every": played[run] + 1}
    rounds = stream(game, players[0], players[1], run.fresh_sides()["dynamics"], **options)
    total = sum((_payoffs(game, r.adversary, r.defender) for r in rounds), np.zeros(2))
    return total / played[run]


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
