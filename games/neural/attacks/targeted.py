"""Ascents that aim a row at one rival class, with most steps for those that come nearest."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
import torch
from attrs import evolve
from torch import Tensor

from games.neural.attacks import scores
from games.neural.attacks.adaptive import restart
from games.neural.attacks.worst_cases import WorstCases
from games.neural.network.rows import Function, NotedRows, Rows

#: A row is aimed at so many of its nearest classes.
RIVALS = 9
#: Successive halving (Jamieson and Talwalkar). Each round has so many pairs of a row and a rival
#: for each row, and gives each pair this share of the steps. The products sum to about 1.
ROUNDS = (RIVALS, 0.04), (2, 0.08), (1, 0.16), (0.5, 0.3), (0.25, 0.5)
#: A round takes at least this many pairs, since a few rows cost next to nothing.
FEWEST = 32
#: A pair is settled once two restarts end at the same lead, to within this share of it.
SETTLED = 1e-4


def attack_rivals(
    worst: WorstCases, network: Function, rng: np.random.Generator, steps: int, goal: float
) -> None:
    """Spend about so many steps for each standing row. A restart may stop at a lead of `goal`."""
    if not len(standing := worst.standing()):
        return
    ascent = evolve(worst.ascent, score=partial(_lead, network))
    rivals = torch.cat([_rivals(network, ascent.rows[batch]) for batch in worst.batches()])
    index, rivals = standing.repeat(rivals.shape[1]), rivals.T.flatten()
    leads = torch.full_like(index, -math.inf, dtype=worst.v.dtype)
    settled = torch.zeros_like(index, dtype=torch.bool)
    settles = ascent.budget.norm.order != 1  # In L1, many restarts may miss the same feature.
    for pairs, share in ROUNDS:
        live = (~settled & (worst.scores[index] < worst.goal)).nonzero()[:, 0]
        live = live[leads[live].argsort(descending=True, stable=True)]
        for part in live[: max(math.ceil(pairs * len(standing)), FEWEST)].split(ascent.batch_size):
            if not len(part := part[worst.scores[index[part]] < worst.goal]):
                continue
            batch = evolve(ascent, rows=NotedRows.beside(ascent.rows[index[part]], rivals[part]))
            v, reached = restart(batch, rng, math.ceil(share * steps), goal)
            worst.try_moves(index[part], v)
            settled[part] = reached.isclose(leads[part], SETTLED, 0) & settles
            leads[part] = reached.maximum(leads[part])


def _rivals(network: Function, rows: Rows) -> Tensor:
    """(n, rivals): the wrong classes with the highest logits."""
    logits = scores.two_or_more(network(rows.shaped(rows.x)))
    count = min(RIVALS, logits.shape[1] - 1)
    return logits.scatter(1, rows.target[:, None], -math.inf).topk(count).indices


def _lead(network: Function, rows: NotedRows, x: Tensor) -> Tensor:
    """How far each row's noted rival leads its own class."""
    logits = scores.two_or_more(network(rows.shaped(x)))
    rival, own = (logits.gather(1, k[:, None]) for k in (rows.note, rows.target))
    return (rival - own)[:, 0]
