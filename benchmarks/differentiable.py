"""Differentiable games, against hand-written torch loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness import Comparison, in_turns
from gamekit import Extragradient, NoRegret, play, play_many
from games import DifferentiableGame
from players import OnlineGradientDescent

STARTS, ROUNDS, RATE = 1000, 300, 0.05
#: The loop is timed on every so-manyth start, and its time is multiplied up.
SAMPLED = 40

Function = Callable[[Tensor, Tensor], Tensor]
_TABLE = torch.tensor(np.random.default_rng(0).normal(size=(10, 10)) / 3)


def _forsaken(x: Tensor, y: Tensor) -> Tensor:
    """Hsieh, Mertikopoulos and Cevher's game, whose limit cycle hides its stationary point."""

    def well(z: Tensor) -> Tensor:
        return z**2 / 4 - z**4 / 2 + z**6 / 6

    return (y * (x - 0.45) + well(y) - well(x)).sum()


def _saddle(x: Tensor, y: Tensor) -> Tensor:
    return x @ _TABLE @ y - x.cosh().log().sum() + y.cosh().log().sum()


def cases() -> Iterator[Comparison]:
    yield starts("xy", torch.dot, 1, extra=False)
    yield starts("a game with a limit cycle", _forsaken, 1, extra=False)
    yield starts("a saddle in 10 + 10 variables", _saddle, 10, extra=True)
    yield single()


def _loop(f: Function, start: np.ndarray, extra: bool) -> np.ndarray:
    """It measures nothing, and takes both gradients from one pass."""

    def step(x: Tensor, y: Tensor, at: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        leaves = [z.detach().requires_grad_() for z in at]
        up, down = torch.autograd.grad(f(*leaves), leaves)
        return x + RATE * up, y - RATE * down

    x, y = torch.tensor(start)
    for _ in range(ROUNDS - 1):
        x, y = step(x, y, step(x, y, (x, y)) if extra else (x, y))
    return x.numpy()


def starts(name: str, f: Function, size: int, extra: bool) -> Comparison:
    """gamekit's time includes making the games, and the gradient norm of every round."""
    points = np.random.default_rng(1).uniform(-1, 1, (STARTS, 2, size))
    learner = OnlineGradientDescent(RATE)
    match = learner, learner, Extragradient() if extra else NoRegret(outcome="last")

    def ours() -> np.ndarray:
        games = [DifferentiableGame(f, x, y) for x, y in points]
        return play_many(games, *match, rounds=ROUNDS)[0].last.adversary

    def theirs() -> np.ndarray:
        return [_loop(f, start, extra) for start in points[::SAMPLED]][0]  # noqa: RUF015

    np.testing.assert_allclose(ours(), _loop(f, points[0], extra), atol=1e-9)
    times = in_turns([ours, theirs], 3)
    method = "Extragradient" if extra else "Descent-ascent"
    work = f"{method} on {name}, {STARTS:,} starts, {ROUNDS} rounds"
    return Comparison(work, "torch loop", times[0], SAMPLED * times[1], "the loop is sampled")


def single() -> Comparison:
    start, learner = np.ones((2, 10)), OnlineGradientDescent(RATE)
    match = DifferentiableGame(_saddle, *start), learner, learner, NoRegret(outcome="last")
    works = [lambda: play(*match, rounds=ROUNDS), lambda: _loop(_saddle, start, False)]
    work = f"Descent-ascent on the saddle, one start, {ROUNDS} rounds"
    return Comparison(work, "torch loop", *in_turns(works, 5), "the loop measures nothing")
