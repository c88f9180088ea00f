"""`audit` against standard AutoAttack, in three norms: time, and the robust accuracy left.

AutoAttack is slow, so the networks are small and MNIST is scaled to 20 × 20 pixels. It gets a
module whose parameters need no gradient, and all the rows in one batch. The audit's time includes
its set-up. Each budget leaves a share of the rows standing, so that a weak attack would show.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from pyautoattack import AutoAttack
from torch import Tensor, nn

from benchmarks import data
from benchmarks.harness import Comparison, timed
from gamekit import ADVERSARY, respond
from games import NeuralGame, audit, datasets
from players import OAT, SGD

SIDE, ROWS, TEST_ROWS = 20, 10_000, 500
BUDGETS = {"plain": {"inf": 0.04, 2: 0.6, 1: 3.0}, "robust": {"inf": 0.12, 2: 1.1, 1: 4.0}}


def cases() -> Iterator[Comparison]:
    mnist = datasets.mnist(data.mnist_folder, None, ROWS)
    X, y = _images(mnist.X), mnist.y
    rows, labels = _images(mnist.test[0][-TEST_ROWS:]), torch.tensor(mnist.test[1][-TEST_ROWS:])
    torch.manual_seed(0)
    networks = {
        "MLP": nn.Sequential(nn.Flatten(), nn.Linear(SIDE**2, 96), nn.ReLU(), nn.Linear(96, 10)),
        "CNN": nn.Sequential(
            *(nn.Conv2d(1, 8, 4, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(256, 48), nn.ReLU(), nn.Linear(48, 10)),
        ),
    }
    trainer = SGD(lr=0.004, epochs=5, batch_size=64)
    for name, network in networks.items():
        game = NeuralGame(network, X, y, BUDGETS["robust"]["inf"], bounds=(0, 1), attack_steps=3)
        for past, defender in ("plain", trainer), ("robust", OAT(trainer)):
            trained = game.module(respond(game, defender, game.opening(ADVERSARY)))
            test = rows.to(game.device), labels.long().to(game.device)
            for norm, eps in BUDGETS[past].items():
                work = f"`audit` in L{str(norm).replace('inf', '∞')}, {past} {name}"
                yield _compare(work, trained.requires_grad_(False), *test, norm, eps)


def _images(X: np.ndarray) -> Tensor:
    images = torch.tensor(X, dtype=torch.float32).view(-1, 1, 28, 28)
    return nn.functional.adaptive_avg_pool2d(images, SIDE)


def _compare(
    work: str, module: nn.Module, X: Tensor, y: Tensor, norm: str | int, eps: float
) -> Comparison:
    peer = AutoAttack(module, norm=f"L{norm}", eps=eps, seed=0, device=X.device)
    ours, found = timed(lambda: audit(module, X, y, eps, norm=norm, bounds=(0, 1)), budget=1)
    theirs, (moved, _) = timed(lambda: peer.run_standard_evaluation(X, y, batch_size=len(X)), 0)
    left = float((module(moved).argmax(1) == y).double().mean())
    note = f"robust accuracy {found['estimated_robust_accuracy'][0]:.3f} v {left:.3f}"
    return Comparison(work, "AutoAttack", ours, theirs, note)
