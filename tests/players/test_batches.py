"""Spaces, learners and meters take a leading axis of matches, in NumPy and in torch."""

from functools import partial

import numpy as np
import pytest
import torch

import players
from gamekit import ADVERSARY, Box, History, NoRegret, Profile, Simplex, View, play, stream
from gamekit.measure.regret import Regret
from games import MatrixGame
from games.matrix.meters import GeneralSum, MatrixCertificate, Payoffs, Tally

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 5, 3, 4))
A[0] = 0  # Nothing is ever learnt in this match, which must not disturb the others.
LIBRARIES = pytest.mark.parametrize("library", [np.array, torch.tensor], ids=["numpy", "torch"])


@LIBRARIES
@pytest.mark.parametrize("space", [Simplex(), Box([-1, 0, 0], [1, 0.5, 2])], ids=["simplex", "box"])
@pytest.mark.parametrize("method", ["project", "lowest", "length"])
def test_spaces(space, method, library):
    x = RNG.normal(size=(2, 6, 3))
    each = [getattr(space, method)(row) for row in x.reshape(-1, 3)]
    found = np.asarray(getattr(space, method)(library(x)))
    np.testing.assert_allclose(found.reshape(np.shape(each)), each)


@LIBRARIES
@pytest.mark.parametrize(
    "learner",
    [
        *(getattr(players, name)() for name in players.__all__ if "Gradient" in name),
        players.Hedge(),
        players.Hedge(rate=0.5),
        players.OptimisticHedge(),
        players.RegretMatching(),
        players.RegretMatchingPlus(),
        players.FollowRegularisedLeader(),
        players.SmoothedBestResponse(temperature=0.3),
    ],
    ids=repr,
)
def test_learners(learner, library):
    class Counting(players.Fixed):
        def move(self, view):
            return (view.round - 1) % 4

    each = [list(stream(MatrixGame(a), learner, Counting(0), NoRegret(), rounds=9))[-1] for a in A]
    point = library(np.full((5, 3), 1 / 3))
    state = learner.init(point, View(MatrixGame(A[1]), ADVERSARY, None, point, 2, RNG, {}))
    for t in range(8):
        slope = Simplex().slope(library(-A[:, :, t % 4]))
        point = learner.update(state, point, slope, Simplex(), RNG)
    np.testing.assert_allclose(point, [last.adversary for last in each], atol=1e-12)


@LIBRARIES
def test_meters(library):
    rounds, hedge = [[] for _ in A], players.Hedge()
    for a, b, seen in zip(A, B, rounds, strict=True):
        play(MatrixGame(a, b), hedge, hedge, NoRegret(), rounds=6, callbacks=[seen.append])
    tables = library(-B), library(-A.mT)
    tallies = tuple(Tally(None, table=table) for table in tables)
    histories = tuple(History(partial(MatrixGame(A[0]).blend, role)) for role in range(2))
    payoffs = Payoffs(tallies, (0.0, 0.0))
    general = Regret(
        histories, (Simplex(), Simplex()), lambda role, _, y: (y[:, None] @ tables[1 - role])[:, 0]
    )
    for t in range(6):
        for role in range(2):
            moves = library(np.array([seen[t][1 + role] for seen in rounds]))
            for history in tallies[role], histories[role]:
                history.open(moves) if t == 0 else None
                history.record(moves, 1.0)
        payoffs.update(1.0), general.update(1.0)
    outcome = MatrixCertificate(tallies, None).average(True)
    row = payoffs.read(outcome, True) | GeneralSum(payoffs, True).read(outcome, True)
    assert row.keys() == rounds[0][-1].metrics.keys() - {"round"}
    for name, values in [*row.items(), *general.read(Profile(None, None, 0), True).items()]:
        np.testing.assert_allclose(values[:, 0], [s[-1].metrics[name] for s in rounds], atol=1e-12)
