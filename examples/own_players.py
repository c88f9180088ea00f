"""Two players of your own: one stateless, one that learns."""

import numpy as np
from attrs import frozen

from gamekit import Adversary, AlternatingBestResponse, NoRegret, Player, check_player, play
from games import datasets, random_zero_sum
from players import ExactSVM, Hedge


class HalfHearted(Adversary):
    """The worst case, with half the budget."""

    needs = ("best_response",)

    def move(self, view):
        return view.best_response().u / 2


@frozen
class Forgetful(Player):
    """Mostly plays the action that has lost least lately."""

    memory: float = 0.9

    needs = ("actions", "gradient")

    def start(self, view):
        view.state["losses"] = np.zeros(len(view.last))

    def move(self, view):
        view.state["losses"] = self.memory * view.state["losses"] + view.gradient(view.last)
        if view.rng.random() < 0.1:
            return view.rng.integers(len(view.last))
        return view.state["losses"].argmin()


if __name__ == "__main__":
    linear = datasets.synthetic(rows=200, d=20, mu=0.05, sigma=0.05).game(eps=0.1)
    check_player(HalfHearted(), linear)
    print(play(linear, HalfHearted(), ExactSVM(), AlternatingBestResponse(), rounds=10))

    matrix = random_zero_sum(5, 5)
    check_player(Forgetful(), matrix)
    print(play(matrix, Forgetful(), Hedge(), NoRegret(), rounds=500))
