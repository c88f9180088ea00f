"""What the experiments share: a match without gaps, and curves over seeds."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from torch import nn
from tqdm import tqdm

from gamekit import AlternatingBestResponse, Player, Round, stream, validate
from gamekit.plots import curve
from games import LinearGame
from games.neural import NeuralGame
from games.neural.network.state import seeded

T = TypeVar("T")


def repeats(seeds: int) -> range:
    validate.count("seeds", seeds)
    return range(seeds)


def progress(parts: Iterable[T]) -> Iterable[T]:
    """An experiment's outermost loop, with a bar on a terminal."""
    return tqdm(list(parts), unit="part", leave=False, disable=None)


def network(*widths: int) -> nn.Module:
    """Linear layers with ReLUs between, made without touching the global random state."""
    linear = partial(nn.Linear, device="cpu", dtype=torch.float32)
    with seeded(np.random.default_rng(0), torch.device("cpu")):
        layers = [part for pair in pairwise(widths) for part in (linear(*pair), nn.ReLU())]
    return layers[0] if len(widths) == 2 else nn.Sequential(*layers[:-1])


def alternate(
    game: LinearGame | NeuralGame, adversary: Player, defender: Player, rounds: int, seed: int = 0
) -> list[Round]:
    """The rounds of alternating play. None is measured: a gap costs more than a round."""
    order = AlternatingBestResponse()
    return list(
        stream(game, adversary, defender, order, rounds=rounds, seed=seed, measure_every=rounds + 1)
    )


def history(game: LinearGame | NeuralGame, played: list[Round], **tags: Any) -> pd.DataFrame:
    """The tags, accuracies and ‖Δw‖ of each round."""
    models = [one.defender for one in played]
    steps = [float((b.vector - a.vector).norm()) for a, b in pairwise(models)]
    return pd.DataFrame(
        {**tags, "round": one.number, **game.evaluate(one.defender), "weight_change": step}
        for one, step in zip(played, [np.nan, *steps], strict=True)
    )


def late(frame: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """The mean of each run over the last fifth of its rounds, and at least two."""
    last = frame["round"].max()
    kept = frame[frame["round"] > last - max(2, last // 5)].drop(columns="round")
    return kept.groupby([*keys, "seed"], sort=False, as_index=False).mean()


def over_seeds(frame: pd.DataFrame, *keys: str) -> pd.DataFrame:
    return frame.drop(columns="seed").groupby(list(keys), sort=False, as_index=False).mean()


def bands(ax: Axes, frame: pd.DataFrame, x: str, y: str, by: str, **settings: Any) -> None:
    """A line for each value of `by`: the mean over seeds, in a band from the least to the most."""
    curve(ax, frame, y, x=x, by=by, extremes=True).set(**settings)
