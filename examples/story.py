"""Draws the README's figure, story.png: adversarial training cycles, and two cures."""

import pandas as pd

from gamekit import AlternatingBestResponse, FictitiousPlay, play, plots
from games.datasets import synthetic
from players import AdaptiveShift, ExactSVM, WorstCase

game = synthetic(rows=1000, d=200, mu=0.05, sigma=0.05).game(eps=0.1, lam=0.01, intercept=False)
methods = {
    "adversarial training": (WorstCase(), ExactSVM(), AlternatingBestResponse()),
    "fictitious play": (WorstCase(), ExactSVM(), FictitiousPlay()),
    "adaptive adversary": (AdaptiveShift(), ExactSVM(), AlternatingBestResponse()),
}
rounds = pd.concat(
    play(game, *method, rounds=200).to_frame().assign(method=name)
    for name, method in methods.items()
)

figure, ((gap, accuracy),) = plots.panels(1, 2)
plots.gap(gap, rounds, by="method").set_title("Distance from the equilibrium")
plots.curve(accuracy, rounds, "robust_accuracy", by="method").set_title("Certified robust accuracy")
for ax in gap, accuracy:
    ax.set_xscale("log")
figure.savefig("story.png", dpi=110)
