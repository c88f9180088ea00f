"""The game with ten classes, and a one-sided budget beside the symmetric one."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.datasets import load_digits

from benchmarks import data, peers
from benchmarks.harness import Comparison, in_turns, timed
from benchmarks.solvers import excess
from gamekit import AlternatingBestResponse, play
from games import Budget, LinearGame
from players import ExactSVM, WorstCase


def cases() -> Iterator[Comparison]:
    X, y = load_digits(return_X_y=True)
    work, lam = "Digits, ten classes, ε = 0.1", 0.005
    yield against(work, "CVXPY + Clarabel", peers.joint_program, (X / 16, y), 0.1, lam)
    for rows in 10_000, 60_000:
        work, peer = f"MNIST, {rows:,} rows, ε = 0", "LinearSVC, Crammer–Singer"
        yield against(work, peer, peers.crammer_singer, data.ten_digits(rows), 0, 0.001, False)
    work = "MNIST, 10,000 rows, ε = 0.1"
    yield against(work, "6,000 Adam steps", peers.joint_adam, data.ten_digits(10_000), 0.1, 0.001)
    yield from one_sided("MNIST 4 v 9", data.mnist(4, 9), 0.05)
    yield from one_sided("sparse", data.words(20_000, 200_000), 0.001)
    yield from one_sided("sparse, ε = 0.02", data.words(20_000, 200_000), 0.02, positives=False)
    yield from one_sided("ten digits", data.ten_digits(1000), 0.05, positives=False)


def against(
    work: str,
    name: str,
    peer: Callable[..., np.ndarray],
    rows: data.Data,
    eps: float,
    lam: float,
    intercept: bool = True,
) -> Comparison:
    game = partial(LinearGame, *rows, eps, lam, intercept=intercept, device="cpu")
    ours, found = timed(lambda: game().solve())
    theirs, theta = timed(partial(peer, *rows, eps, lam))
    return Comparison(work, name, ours, theirs, excess(found.value, game().worst_case_loss(theta)))


def one_sided(
    name: str, rows: data.Data, eps: float, positives: bool = True
) -> Iterator[Comparison]:
    """Rows move only upwards, through a range as wide as the symmetric one.

    All classes move in the match. In the solve, just the `positives` may.
    """

    def solve(budget: Budget | float) -> object:
        return LinearGame(*rows, budget, device="cpu").solve()

    def match(budget: Budget | float) -> object:
        game = LinearGame(*rows, budget, device="cpu")
        return play(game, WorstCase(), ExactSVM(), AlternatingBestResponse(), rounds=4)

    for work, classes in (solve, [1] if positives else None), (match, None):
        both = [partial(work, budget) for budget in (Budget(up=2 * eps, classes=classes), eps)]
        title, peer = f"A one-sided {work.__name__}, {name}", "the symmetric one"
        yield Comparison(title, peer, *in_turns(both, 5))
        yield Comparison(f"{title}: NumPy's peak memory", peer, *map(_peak, both), unit="MB")


def _peak(work: Callable[[], object]) -> float:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
