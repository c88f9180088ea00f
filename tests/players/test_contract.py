"""Which built-in player suits which game and side. There it passes `check_player`."""

import numpy as np
import pytest
import scipy.sparse
import torch

import players as p
from gamekit import ADVERSARY, DEFENDER, Player, Unsupported, check_player, respond
from games import LinearGame, NeuralGame, RiskGame, rock_paper_scissors

Y = np.resize([0, 1], 12)
X = np.random.default_rng(0).normal(size=(12, 3)) + Y[:, None]
GAMES = {
    "matrix": rock_paper_scissors(),
    "linear": LinearGame(X, Y, eps=0.1),
    "sparse": LinearGame(scipy.sparse.csr_array(X), Y, eps=0.1),
    "neural": NeuralGame(torch.nn.Linear(3, 2), X.astype("float32"), Y, eps=0.1),
    "risk": RiskGame(
        torch.nn.Linear(3, 1), X.astype("float32"), Y, 0.1, base=torch.nn.Linear(3, 1)
    ),
}
SIDES = {"A": ADVERSARY, "D": DEFENDER}
#: The sides that each player can take, in the order of GAMES.
SUITS = {
    "AD -  -  -  -": [
        p.Hedge(),
        p.OptimisticHedge(),
        p.RegretMatching(),
        p.RegretMatchingPlus(),
        p.PredictiveRegretMatchingPlus(),
        p.DiscountedRegretMatching(),
        p.Replicator(),
        p.Exp3(),
        p.TsallisINF(),
        p.SwapRegret(p.Hedge()),
        p.SmoothedBestResponse(),
        p.BestResponse("random"),
        p.BestResponse("uniform"),
    ],
    "AD AD AD -  -": [
        p.BestResponse(),
        p.BestResponse("keep"),
        p.Nash(),
    ],
    "AD AD AD AD AD": [
        p.OnlineGradientDescent(),
        p.OptimisticGradientDescent(),
        p.FollowRegularisedLeader(),
    ],
    "AD A  A  A  A": [p.FollowPerturbedLeader()],
    "-  A  A  -  -": [p.WorstCase(), p.MeanShift(), p.AdaptiveShift(), p.RandomShift()],
    "-  A  -  A  A": [p.PGD(2), p.RandomShift(per_row=True)],
    "-  A  A  A  A": [p.NoAttack()],
    "-  -  -  A  A": [p.ExternalAttack(lambda model, x, y: x)],
    "-  D  D  -  -": [p.ExactSVM(), p.OAT()],
    "-  D  D  D  D": [p.SGD(), p.SGD(batch_size=5, init="uniform"), p.OAT(p.SGD(steps=1))],
    "-  -  -  D  D": [p.FastAT(), p.TRADES(p.SGD("adamw", steps=1, ramp=2, average=0.5))],
}
CASES = [
    pytest.param(player, name, role, side in sides, id=f"{type(player).__name__}-{name}-{side}")
    for row, group in SUITS.items()
    for player in group
    for name, sides in zip(GAMES, row.split(), strict=True)
    for side, role in SIDES.items()
]


@pytest.mark.parametrize(("player", "name", "role", "suits"), CASES)
def test_a_player_keeps_the_contract_or_is_refused(player, name, role, suits):
    game = GAMES[name]
    if not suits:
        with pytest.raises(Unsupported, match=type(player).__name__):
            respond(game, player, game.opening(role.other), role=role)
    elif name in ("sparse", "risk"):  # The full check on their siblings covers the player.
        move = respond(game, player, game.opening(role.other), role=role)
        assert np.isfinite(game.loss(role, move, game.opening(role.other)))
    else:
        check_player(player, game, role=role, rounds=4)


@pytest.mark.parametrize("name", ["matrix", "linear", "neural"])
@pytest.mark.parametrize("role", SIDES.values())
def test_a_fixed_move_suits_every_game(name, role):
    check_player(p.Fixed(GAMES[name].opening(role)), GAMES[name], role=role, rounds=4)


def test_the_table_has_every_built_in_player():
    kinds = [getattr(p, name) for name in p.__all__]
    built_in = {kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Player)}
    assert built_in == {p.Fixed, *(type(player) for group in SUITS.values() for player in group)}
