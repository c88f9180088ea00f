"""A round robin in the repeated prisoner's dilemma, with tit-for-tat and Q-learning as plug-ins."""

import numpy as np
from attrs import frozen

from gamekit import NoRegret, Player, check_player, play, round_robin
from games import prisoners_dilemma
from players import Fixed


class TitForTat(Player):
    """Opens with the first action, and then does what the opponent did last."""

    needs = ("actions",)

    def start(self, view):
        return 0

    def move(self, view):
        return view.opponent


@frozen
class QLearning(Player):
    """Learns the value of each action after each pair of last actions (Watkins).

    rate: how far a value moves towards what was just seen.
    discount: how much the next round counts beside this one.
    patience: the round by which the chance of a random action has fallen to a half.
    optimism: the value with which each action starts. A high one has every action tried.
    """

    rate: float = 0.2
    discount: float = 0.9
    patience: float = 20.0
    optimism: float = 50.0

    needs = ("actions",)

    def start(self, view):
        own, other = len(view.last), len(view.opponent)
        view.state.update(values=np.full((own, other, own), self.optimism), before=None)
        return view.rng.integers(own)

    def move(self, view):
        values, before = view.state["values"], view.state["before"]
        own, other = int(view.last.argmax()), int(view.opponent.argmax())
        if before is not None:
            target = -view.loss(view.last) + self.discount * values[own, other].max()
            values[*before, own] += self.rate * (target - values[*before, own])
        view.state["before"] = own, other
        if view.rng.random() < self.patience / (self.patience + view.round):
            return view.rng.integers(len(view.last))
        return values[own, other].argmax()


if __name__ == "__main__":
    game = prisoners_dilemma().named("firm 1", "firm 2")
    check_player(TitForTat(), game)
    check_player(QLearning(), game)

    match = play(game, QLearning(), TitForTat(), NoRegret(), rounds=2000)
    print(match, "How often each pair of actions was played:", match.joint.round(2), sep="\n")

    players = {
        "tit-for-tat": TitForTat(),
        "Q-learning": QLearning(),
        "always cooperate": Fixed("cooperate"),
        "always defect": Fixed("defect"),
    }
    print(round_robin(game, players, rounds=1000, seeds=range(2)))
