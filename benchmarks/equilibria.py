"""All the Nash equilibria of general-sum games, against Nashpy and QuantEcon."""

from __future__ import annotations

from collections.abc import Iterator

import nashpy
import numpy as np
from quantecon import game_theory

from benchmarks.harness import Case, Comparison, Measurement, in_turns, timed
from games import MatrixGame


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    yield all_equilibria(rng.random((100, 2, 8, 8)), "QuantEcon", 15)
    yield all_equilibria(rng.random((10, 2, 12, 12)), "QuantEcon", 5)
    yield all_equilibria(rng.random((3, 2, 8, 8)), "Nashpy", 1)
    seconds, found = timed(MatrixGame(*rng.integers(3, size=(2, 8, 8))).equilibria)
    yield Measurement("All equilibria of a degenerate 8 × 8 game", seconds, f"{len(found)} found")
    seconds, one = timed(MatrixGame(*rng.random((2, 300, 300))).solve)
    yield Measurement("One equilibrium of a random 300 × 300 game", seconds, f"gap {one.gap:.0e}")


def all_equilibria(games: np.ndarray, peer: str, turns: int) -> Comparison:
    """Each builds its game and uses its quickest method. Only gamekit measures the gaps."""

    def ours() -> int:
        return sum(len(MatrixGame(A, B).equilibria()) for A, B in games)

    def quantecon() -> int:
        built = (game_theory.NormalFormGame(np.stack(game, -1)) for game in games)
        return sum(len(game_theory.vertex_enumeration(game)) for game in built)

    def nash() -> int:
        return sum(len(list(nashpy.Game(A, B).vertex_enumeration())) for A, B in games)

    count, _, m, n = games.shape
    work = {"QuantEcon": quantecon, "Nashpy": nash}[peer]
    seconds, theirs = in_turns([ours, work], turns)
    title = f"All equilibria of {count} random {m} × {n} games"
    return Comparison(title, peer, seconds, theirs, f"{ours()} and {work()} found")
