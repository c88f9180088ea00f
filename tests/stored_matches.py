"""The matches and scenarios behind the files in stored/. They use documented names alone.

To add a format's files, run this with the release that writes it: python stored_matches.py FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import scipy.sparse
import torch
from attrs import frozen
from torch import nn

import players as p
from gamekit import (
    AlternatingBestResponse,
    Box,
    DoubleOracle,
    Dynamics,
    FictitiousPlay,
    Game,
    NoRegret,
    Player,
    play,
    resume,
)
from games import LinearGame, MatrixGame, NeuralGame, RiskGame, shapley

# No random generator, so that the games are the same under any NumPy and torch.
X = (np.arange(48).reshape(12, 4) ** 2 % 17 - 8) / 8
Y = np.where(X[:, 0] + X[:, 1] / 2 > 0, "yes", "no")


class Saddle(Game):
    def __init__(self, bend):
        self.bend, self.box = bend, Box(-1, 1)

    def opening(self, role):
        return 0.5

    def admit(self, role, move):
        return np.asarray(move, dtype=float).item()

    def utility(self, adversary, defender):
        return adversary * defender + self.bend * (defender**2 - adversary**2) / 2

    def gradient(self, role, move, opponent):
        return self.bend * move + (opponent if role else -opponent)

    def best_response(self, role, opponent):
        return float(np.clip(-self.gradient(role, 0, opponent) / self.bend, -1, 1))

    def space(self, role):
        return self.box


@frozen
class Seen:
    move: object


@frozen
class Echo(Player):
    lag: int = 2

    def move(self, view):
        view.state.setdefault("seen", []).append(Seen(view.opponent))
        return view.state["seen"][-self.lag :][0].move


class Counting(Dynamics):
    def update(self, ledger):
        ledger.notes["rounds"] = ledger.notes.get("rounds", 0) + 1


@torch.no_grad()
def network(*layers):
    module = nn.Sequential(*layers)
    for parameter in module.parameters():
        parameter.copy_((torch.arange(parameter.numel()).view_as(parameter) % 5 - 1) / 4)
    return module


def matches(device="cpu"):
    """By name: a game, and the players and dynamics of its stored three rounds."""
    on, alternate, best = {"device": device}, AlternatingBestResponse(), p.BestResponse()
    linear, sparse = (LinearGame(rows, Y, 0.25, **on) for rows in (X, scipy.sparse.csr_array(X)))
    bounded = LinearGame(X.astype("f4"), Y, 0.25, bounds=(-1, 1), test=(X, Y), **on)
    weighted = LinearGame(X, Y, 0.25, norm=2, loss="logistic", sample_weight=X[:, 2] + 2, **on)
    uneven = LinearGame(X, Y, [0.5, 0, 0.25, 1], 0.1, norm=1, intercept=False, **on)
    images = network(nn.Conv2d(1, 2, 2), nn.ReLU(), nn.Flatten(), nn.Linear(2, 2))
    neural = NeuralGame(images, X.reshape(12, 1, 2, 2), Y, 0.25, **on)
    layers = nn.Linear(4, 3, bias=False), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 1)
    normed = NeuralGame(network(*layers), X, Y, 0.25, 0.1, norm=2, bounds=(-1, 1), **on)
    risk = RiskGame(network(nn.Linear(4, 1)), X, Y, 0.25, base=network(nn.Linear(4, 1)), **on)
    matrix, general, tilted = MatrixGame(X), shapley(), [0.5, 0.25, 0.25]
    descent, leader = p.OnlineGradientDescent(), p.FollowRegularisedLeader()
    return {
        "exact": (linear, p.AdaptiveShift(), p.ExactSVM(), alternate),
        "sparse": (sparse, p.WorstCase(), p.ExactSVM(), FictitiousPlay("mixture")),
        "bounded": (bounded, p.PGD(2), p.SGD(batch_size=5), NoRegret()),
        "oracle": (linear, best, best, DoubleOracle()),
        "weighted": (weighted, p.MeanShift(), p.SGD("sgd", init="uniform"), FictitiousPlay()),
        "uneven": (uneven, p.RandomShift(), p.OAT(), alternate),
        "linear-learners": (linear, descent, leader, NoRegret(second="adversary")),
        "linear-rates": (
            linear,
            p.FollowPerturbedLeader(),
            p.OptimisticGradientDescent(rate=0.5),
            NoRegret(),
        ),
        "linear-nash": (linear, p.Nash(), p.Fixed([1, 0.5, 0, 0]), alternate),
        "matrix": (matrix, p.Hedge(), best, NoRegret()),
        "matrix-oracle": (matrix, best, p.BestResponse("random"), DoubleOracle()),
        "matrix-mixture": (matrix, best, p.SmoothedBestResponse(), FictitiousPlay("mixture")),
        "matrix-regrets": (
            MatrixGame(X + 100),
            p.RegretMatching(),
            p.RegretMatchingPlus(),
            NoRegret(second="defender", recency=2),
        ),
        "matrix-steps": (matrix, p.OptimisticGradientDescent(), leader, NoRegret(outcome="last")),
        "general": (general, p.OptimisticHedge(opening=tilted), descent, NoRegret()),
        "general-noise": (general, p.FollowPerturbedLeader(), p.Fixed("rock"), FictitiousPlay()),
        "neural": (neural, p.PGD(2), p.SGD(), alternate),
        "neural-mixture": (normed, p.RandomShift(True), p.SGD(steps=2), FictitiousPlay("mixture")),
        "neural-plain": (normed, p.NoAttack(), p.SGD(batch_size=6), NoRegret()),
        "risk": (risk, p.PGD(2), p.OAT(p.SGD(steps=1)), alternate),
        "plug-ins": (Saddle(0.5), descent, Echo(), Counting()),
    }


def write(folder):
    """Three rounds of each match, and in later.json the rows of the two that followed."""
    later = {}
    for name, match in matches().items():
        result = play(*match, rounds=3)
        if not (folder / f"{name}.zip").exists():
            result.save(folder / f"{name}.zip")
        later[name] = resume(result, rounds=2).rows[3:]
    (folder / "later.json").write_text(json.dumps(later, indent=0))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
