"""Exact solvers beside their peers, with a check that ours is as good."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks import peers
from benchmarks.data import Data
from benchmarks.harness import Comparison, timed
from games import LinearGame


def excess(ours: float, theirs: float) -> str:
    """Fails unless our loss is as low as the peer's, to 1e-6. Notes a peer that fell short."""
    if ours > theirs * (1 + 1e-6):
        raise AssertionError(f"our objective is {ours!r} and the peer's {theirs!r}")
    behind = theirs / ours - 1
    return f"peer's objective {behind:.0e} higher" if behind > 2e-6 else ""


def against_cvxpy(work: str, data: Data, **game: Any) -> Comparison:
    game = {"lam": 0.01, "intercept": False, **game}
    peer = partial(peers.convex_program, *data, **game)
    return _against(work, "CVXPY + Clarabel", peer, data, **game)


def against_svc(work: str, data: Data, lam: float = 0.01, intercept: bool = False) -> Comparison:
    peer = partial(peers.linear_svc, *data, lam, intercept)
    return _against(work, "LinearSVC", peer, data, eps=0, lam=lam, intercept=intercept)


def _against(
    work: str, name: str, peer: Callable[[], peers.Answer], data: Data, **options: Any
) -> Comparison:
    game = partial(LinearGame, *data, **options, device="cpu")
    ours, found = timed(lambda: game().solve())
    theirs, (theta, converged) = timed(peer)
    behind = excess(found.value, game().worst_case_loss(theta))
    # A peer that has reached our objective has finished, whatever its own test says.
    return Comparison(work, name, ours, theirs, behind, finished=converged or not behind)
