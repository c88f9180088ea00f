"""PGD on networks against Foolbox at equal steps: time, and the strength of the attack.

Foolbox gets its best settings: a module whose parameters need no gradient, with channels last; the
fastest of three batch sizes; and for each measure of strength the best of five step sizes. Strength
is the mean over random starts.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import partial

import foolbox
import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.harness import Comparison, in_turns
from gamekit import respond
from games.datasets import digits
from games.neural import NeuralGame
from players import OAT, PGD, SGD

ATTACKS = {"inf": (foolbox.attacks.LinfPGD, 0.1), 2: (foolbox.attacks.L2PGD, 1.8)}
STEP_SIZES = (0.125, 0.25, 0.5, 1.0, 2.0)
STARTS = 3


def cases() -> Iterator[Comparison]:
    torch.manual_seed(0)
    data = digits(None)
    small = torch.tensor(data.X, dtype=torch.float32).view(-1, 1, 8, 8)
    X, y = nn.functional.interpolate(small, 28, mode="bilinear"), torch.tensor(data.y)
    networks = {
        "MLP": nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10)),
        "CNN": nn.Sequential(
            *(nn.Conv2d(1, 16, 4, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(1152, 10)),
        ),
    }
    for name, network in networks.items():
        game = NeuralGame(network, X, y, 0.05, bounds=(0, 1), attack_steps=1)
        trained = respond(game, OAT(SGD(lr=0.003, steps=150, batch_size=128)), torch.zeros_like(X))
        module = game.module(trained).requires_grad_(False)
        for norm, steps in ("inf", 5), ("inf", 10), ("inf", 20), (2, 10):
            yield _attack(name, module, X.to(game.device), y.to(game.device), norm, steps)


def _attack(
    name: str, module: nn.Module, X: Tensor, y: Tensor, norm: str | int, steps: int
) -> Comparison:
    attack, eps = ATTACKS[norm]
    quickest = copy.deepcopy(module).to(memory_format=torch.channels_last)
    model = foolbox.PyTorchModel(quickest, (0, 1), device=X.device)
    game = NeuralGame(module, X, y, eps, norm=norm, bounds=(0, 1))

    def ours(seed: int = 0) -> Tensor:
        return respond(game, PGD(steps), module, seed=seed).apply(X)

    def theirs(size: float, batch: int = 256) -> Tensor:
        # `run` skips the clipping and the forward pass that calling the attack would add.
        run = attack(rel_stepsize=size, steps=steps).run
        batches = zip(X.split(batch), y.split(batch), strict=True)
        return torch.cat([run(model, rows, labels, epsilon=eps) for rows, labels in batches])

    def accuracy(moved: Tensor) -> float:
        return float((module(moved).argmax(1) == y).double().mean())

    def loss(moved: Tensor) -> float:
        return float(nn.functional.cross_entropy(module(moved), y))

    peers = (partial(theirs, 0.25, batch) for batch in (256, 512, len(X)))
    seconds, *others = in_turns([ours, *peers], 100 // steps)
    attacks = [[ours(seed) for seed in range(STARTS)]]
    attacks += [[theirs(size) for _ in range(STARTS)] for size in STEP_SIZES]
    notes = []
    for label, measure, best in ("accuracy left", accuracy, min), ("loss reached", loss, max):
        own, *rivals = (np.mean(list(map(measure, starts))) for starts in attacks)
        notes.append(f"{label} {own:.3f} v {best(rivals):.3f}")
    work = f"{steps}-step L{str(norm).replace('inf', '∞')} PGD, {name}"
    return Comparison(work, "Foolbox", seconds, min(others), "; ".join(notes))
