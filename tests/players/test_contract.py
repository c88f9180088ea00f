"""Every built-in player passes `check_player`, on each side of each game that admits it."""

import numpy as np
import pytest
import torch

import players
from gamekit import Player, Role, Unsupported, check_player
from games import LinearGame, NeuralGame, rock_paper_scissors

Y = np.resize([0, 1], 12)
X = np.random.default_rng(0).normal(size=(12, 3)) + Y[:, None]
GAMES = [
    rock_paper_scissors(),
    LinearGame(X, Y, eps=0.1),
    NeuralGame(torch.nn.Linear(3, 2), X.astype("float32"), Y, eps=0.1),
]
CLASSES = [getattr(players, name) for name in players.__all__]
BUILT_IN = [
    *(
        kind([1 / 30] * 3) if kind is players.Fixed else kind()
        for kind in CLASSES
        if isinstance(kind, type) and issubclass(kind, Player)
    ),
    *map(players.BestResponse, ["keep", "random", "uniform"]),
    players.RandomShift(per_row=True),
    players.SGD(batch_size=5, init="uniform"),
    players.OAT(players.SGD()),
]


@pytest.mark.parametrize("player", BUILT_IN, ids=repr)
def test_built_in_players(player):
    checked = 0
    for game in GAMES[1:2] if isinstance(player, players.Fixed) else GAMES:
        for role in Role:
            try:
                check_player(player, game, role=role, rounds=4)
                checked += 1
            except Unsupported:
                pass
    assert checked
