"""Adversarial training cycles, and converges with another adversary. Writes two_cycle.png."""

from gamekit import AlternatingBestResponse, play
from gamekit.graphs import draw, response_graph
from games import datasets
from players import AdaptiveShift, ExactSVM, Nash, NoAttack, RandomShift, WorstCase

game = datasets.synthetic(rows=1000, d=200, mu=0.05, sigma=0.05).game(eps=0.1, intercept=False)

for adversary in NoAttack(), RandomShift(), WorstCase(), AdaptiveShift(), Nash():
    result = play(game, adversary, ExactSVM(), AlternatingBestResponse(), rounds=20)
    robust = result.rows[-1]["robust_accuracy"]
    print(f"{type(adversary).__name__:<14} robust accuracy {robust:.2f}  {result.verdict}")
    if isinstance(adversary, WorstCase):
        draw(response_graph(result)).figure.savefig("two_cycle.png")
