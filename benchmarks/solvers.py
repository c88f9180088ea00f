"""Exact solvers beside their peers, with a check that ours is as good."""

from __future__ import annotations

from typing import Any

import numpy as np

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


def against_cvxpy(work: str, data: Data, target: float | None, **game: Any) -> Comparison:
    game = {"lam": 0.01, "intercept": False, **game}
    ours, found = timed(lambda: LinearGame(*data, **game, device="cpu").solve())
    theirs, theta = timed(lambda: peers.convex_program(*data, **game))
    note = excess(found.value, LinearGame(*data, **game, device="cpu").worst_case_loss(theta))
    if theirs > peers.PATIENCE:
        note = f"the peer was stopped; {note}".removesuffix("; ")
    return Comparison(work, "CVXPY + Clarabel", ours, theirs, target, note)


def against_svc(
    work: str,
    data: Data,
    target: float | None = None,
    lam: float = 0.01,
    intercept: bool = False,
    device: str = "cpu",
) -> Comparison:
    def game() -> LinearGame:
        return LinearGame(*data, eps=0, lam=lam, intercept=intercept, device=device)

    ours, found = timed(lambda: game().solve())
    theirs, theta = timed(lambda: peers.linear_svc(*data, lam, intercept))
    note = excess(found.value, game().worst_case_loss(np.asarray(theta)))
    return Comparison(work, "LinearSVC", ours, theirs, target, note)
