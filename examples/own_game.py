"""A game and a dynamics of your own, played by the built-in learners."""

from attrs import frozen

from gamekit import ADVERSARY, DEFENDER, Box, Dynamics, Game, NoRegret, play
from players import OnlineGradientDescent, OptimisticGradientDescent


class Saddle(Game):
    """U = xy, with x and y in [-1, 1]. The equilibrium is (0, 0)."""

    def opening(self, role):
        return 0.5

    def admit(self, role, move):
        number = self.space(role).point(move).item()
        if not -1 <= number <= 1:
            raise ValueError(f"{number} is outside [-1, 1]")
        return number

    def utility(self, adversary, defender):
        return adversary * defender

    def gradient(self, role, move, opponent):
        return self.loss(role, 1.0, opponent)  # The loss is linear in one's own move.

    def best_response(self, role, opponent):
        return min(-1.0, 1.0, key=lambda move: self.loss(role, move, opponent))

    def space(self, role):
        return Box(-1, 1)


@frozen
class SlowAdversary(Dynamics):
    """The defender moves in every round, and the adversary only in some."""

    every: int = 5

    outcome = "average"

    def turns(self, round):
        return ((DEFENDER,),) if round % self.every else ((ADVERSARY,), (DEFENDER,))


if __name__ == "__main__":
    for learner in OnlineGradientDescent(), OptimisticGradientDescent():
        for dynamics in NoRegret(outcome="last"), SlowAdversary():
            result = play(Saddle(), learner, learner, dynamics, rounds=1000)
            print(f"{result.title}: {result.verdict}")
