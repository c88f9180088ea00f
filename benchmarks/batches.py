"""Many matches at once, against hand-written JAX and against loops."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from quantecon import game_theory

from benchmarks import data
from benchmarks.harness import Comparison, in_turns, timed
from gamekit import AlternatingBestResponse, FictitiousPlay, NoRegret, play, play_many
from games import LinearGame, MatrixGame
from players import SGD, BestResponse, Hedge, WorstCase

ROUNDS = 500
RATE = 0.1
#: A loop is timed on every so-manyth run, and its time is multiplied up.
SAMPLED = 4


def cases() -> Iterator[Comparison]:
    jax.config.update("jax_enable_x64", True)
    for count, size in (10_000, 3), (1000, 10), (200, 100):
        yield hedge(count, size)
    yield fictitious_play(1000, 3)
    yield fictitious_play(1000, 20)
    yield training(32)


def _tables(count: int, size: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, (count, size, size))


def hedge(count: int, size: int) -> Comparison:
    """`play_many` measures all its columns in every round. JAX measures the gap, and compiles."""
    tables, learner = _tables(count, size), Hedge(RATE)
    games = list(map(MatrixGame, tables))
    ours = partial(play_many, games, learner, learner, NoRegret(), rounds=ROUNDS)
    np.testing.assert_allclose(ours().column("gap")[:, :50], _jax(tables)[:, :50], atol=1e-9)
    work = f"Hedge, {count:,} games of {size} × {size}, {ROUNDS} rounds"
    return Comparison(work, "JAX `vmap` and `scan`", *in_turns([ours, partial(_jax, tables)], 5))


def _jax(tables: np.ndarray) -> np.ndarray:
    def match(A: jax.Array) -> jax.Array:
        def step(sums: tuple[jax.Array, jax.Array], t: jax.Array) -> tuple:
            x, y = jax.nn.softmax(RATE * sums[0]), jax.nn.softmax(-RATE * sums[1])
            rows, columns = sums[0] + A @ y, sums[1] + x @ A
            return (rows, columns), (rows.max() - columns.min()) / t

        zeros = jnp.zeros(len(A))
        return jax.lax.scan(step, (zeros, zeros), jnp.arange(1.0, ROUNDS + 1))[1]

    return np.asarray(jax.jit(jax.vmap(match))(tables))


def fictitious_play(count: int, size: int) -> Comparison:
    games, best = list(map(MatrixGame, _tables(count, size))), BestResponse()
    peers = [
        game_theory.FictitiousPlay(game_theory.NormalFormGame(np.stack([g.A, g.B], -1)))
        for g in games[::SAMPLED]
    ]
    ours, theirs = in_turns(
        [
            partial(play_many, games, best, best, FictitiousPlay(), rounds=ROUNDS),
            lambda: [peer.play(num_reps=ROUNDS, random_state=0) for peer in peers],
        ],
        3,
    )
    work = f"Fictitious play, {count:,} games of {size} × {size}, {ROUNDS} rounds"
    return Comparison(work, "QuantEcon loop", ours, SAMPLED * theirs, "the loop is sampled")


def training(count: int) -> Comparison:
    game = LinearGame(*data.mnist(), eps=0, intercept=False)
    budgets = np.linspace(128 / count, 128, count) / 255
    match = WorstCase(), SGD(init="uniform"), AlternatingBestResponse()
    ours, _ = timed(lambda: play_many([game.replace(eps=eps) for eps in budgets], *match))
    theirs, _ = timed(lambda: [play(game.replace(eps=eps), *match) for eps in budgets])
    work = f"50 rounds of AT by Adam on MNIST, ε from 4/255 to 128/255 in {count} steps"
    return Comparison(work, f"{count} calls of `play`", ours, theirs)
