"""Correlated equilibria: probabilities of joint play, (m, n), that no side gains by leaving."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from gamekit.base import memory
from gamekit.equilibria.lemke_howson import ACCURACY


@frozen(eq=False)
class CorrelatedEquilibrium:
    #: (m, n): the probability of each pair of actions.
    joint: np.ndarray
    #: Its `swap_gap` or, if it is coarse, its `correlated_gap`.
    gap: float
    #: The adversary's and the defender's expected payoffs.
    payoffs: tuple[float, float]


def deviations(joint: np.ndarray, payoffs: np.ndarray) -> np.ndarray:
    """(m, m): what the rows' side gains by playing k whenever it should play i, at [i, k]."""
    earned = joint @ (payoffs - payoffs[0]).T  # What only the opponent decides would cost digits.
    return earned - earned.diagonal()[:, None]


def best_joint(A: np.ndarray, B: np.ndarray, objective: np.ndarray, coarse: bool) -> np.ndarray:
    """The equilibrium with the largest mean of `objective`, by linear programming."""
    from scipy import sparse
    from scipy.optimize import linprog

    size = 250 * A.size * sum(A.shape)
    memory.require(size, "the linear programme of correlated play", "let SwapRegret play the game")
    cells, blocks = np.arange(A.size).reshape(A.shape), []
    for payoffs, places in (A, cells), (B.T, cells.T):
        gains = payoffs - payoffs[:, None]  # At [i, k, j]: of k over i, against j.
        i, k, j = np.indices(gains.shape)
        rule = k if coarse else i * len(payoffs) + k
        # The solver's tolerances are absolute, so each inequality gets its own unit.
        sizes = np.ma.masked_equal(np.abs(gains), 0)
        over = (0, 2) if coarse else 2
        unit = np.sqrt(sizes.max(over, keepdims=True)) * np.sqrt(sizes.min(over, keepdims=True))
        unit = np.maximum(unit, ACCURACY * sizes.max(over, keepdims=True)).filled(1)
        blocks.append(
            sparse.coo_array(((gains / unit).ravel(), (rule.ravel(), places[i, j].ravel())))
        )
    rules = sparse.vstack(blocks)
    found = linprog(
        (objective.max() - objective).ravel() / (np.ptp(objective) or 1),
        A_ub=rules,
        b_ub=np.zeros(rules.shape[0]),
        A_eq=np.ones((1, A.size)),
        b_eq=[1],
        options={f"{side}_feasibility_tolerance": ACCURACY for side in ("primal", "dual")},
    )
    if not found.success:
        raise ValueError(f"the linear programme of these payoffs failed: {found.message}")
    joint = found.x.clip(0).reshape(A.shape)
    return joint / joint.sum()
