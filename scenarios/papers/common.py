"""What the experiments share: small networks, tables of rounds, and curves over seeds."""

from collections.abc import Iterable
from functools import partial
from itertools import pairwise, product
from typing import cast

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import nn

from gamekit.plots import curve
from games import LinearGame
from games.neural.network.state import seeded
from scenarios.report.layout import shared_legend
from scenarios.report.page import Captioned
from scenarios.report.results import Results

#: What a game's `evaluate` may give, in its order.
METRICS = ("accuracy", "robust_accuracy", "nonrobust_weight", "estimated_robust_accuracy")
RISKS = ("R", "estimated_G_adv", "estimated_R_adv")

#: How to read what `bands` draws.
BANDS = " A line is the mean over seeds, and its band runs from the least to the greatest."
#: What `late` and `over_seeds` make of a table.
LATE = "The table has means over the seeds, and over the last fifth of the rounds."
#: The columns that several experiments share.
MEANINGS = {
    "method": (
        "AT is adversarial training, which fits the latest attack. OAT is its optimal form, which "
        "trains against the worst attack on the model as it changes."
    ),
    "steps": "How many gradient steps the defender takes in each round.",
    "level": "The attack's budget in grey levels: ε is this number over 255.",
    "margin": "Whether the classes lie so far apart that no attack changes the base classifier.",
    "risk": (
        "The adversarial risk that is added to the standard risk R. G_adv is the usual one. R_adv "
        "counts only attacks that leave the base classifier's answer unchanged."
    ),
    "weight": "λ, the weight of the adversarial risk.",
    "training": "Whether the model is trained on the rows as they are (standard) or under attack.",
}


def network(*widths: int) -> nn.Module:
    """Linear layers with ReLUs between, made without touching the global random state."""
    linear = partial(nn.Linear, device="cpu", dtype=torch.float32)
    with seeded(np.random.default_rng(0), torch.device("cpu")):
        layers = [part for pair in pairwise(widths) for part in (linear(*pair), nn.ReLU())]
    return layers[0] if len(widths) == 2 else nn.Sequential(*layers[:-1])


def history(results: Results, **axes: Iterable[object]) -> pd.DataFrame:
    """The tags, accuracies and ‖Δw‖ of each round, indexed by run.

    axes: each tag's values, in the order of the runs: the game's grid, the methods, the seeds.
    """
    tags, rounds = pd.DataFrame(product(*axes.values()), columns=list(axes)), results.rounds()
    rounds.loc[rounds["round"] == 1, "weight_change"] = np.nan  # No round came before it.
    columns = ["round", *METRICS, *RISKS, "weight_change"]
    return tags.join(rounds.set_index("run").filter(columns))


def linear_game(results: Results, number: int) -> LinearGame:
    return cast(LinearGame, results.plan.game(results.plan.runs[number]))


def by_seed(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sort_values("seed", kind="stable")


def late(frame: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """The mean of each run over the last fifth of its rounds, and at least two."""
    last = frame["round"].max()
    kept = frame[frame["round"] > last - max(2, last // 5)].drop(columns="round")
    return kept.groupby([*keys, "seed"], sort=False, as_index=False).mean()


def over_seeds(frame: pd.DataFrame, *keys: str) -> pd.DataFrame:
    return frame.drop(columns="seed").groupby(list(keys), sort=False, as_index=False).mean()


def bands(ax: Axes, frame: pd.DataFrame, x: str, y: str, by: str, **settings: str) -> None:
    """A line for each value of `by`: the mean over seeds, in a band from the least to the most."""
    curve(ax, frame, y, x=x, by=by, extremes=True).set(**settings)


def captioned(figure: Figure, caption: str) -> Captioned[Figure]:
    """A figure with its caption, and with one legend under its panels."""
    return Captioned(shared_legend(figure), caption)
