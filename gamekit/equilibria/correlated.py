"""Correlated equilibria: probabilities of joint play, (m, n), that no side gains by leaving."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from gamekit.base import memory
from gamekit.base.arrays import ratio
from gamekit.equilibria.lemke_howson import ACCURACY
from gamekit.equilibria.minimax import spread
from gamekit.equilibria.tableau import as_meant, maximum

#: Where the range of a table is this many times its spread, HiGHS's tolerances hide payoffs.
STRETCHED = 1e6
#: Exact arithmetic then takes over, in a game of up to this many cells. For 64 it needs a minute.
MAX_EXACT = 25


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
    # What only the opponent decides would cost digits.
    earned = joint @ (payoffs - payoffs.max(0)).T
    return earned - earned.diagonal()[:, None]


def best_joint(A: np.ndarray, B: np.ndarray, objective: np.ndarray, coarse: bool) -> np.ndarray:
    """The equilibrium with the largest mean of `objective`, by linear programming."""
    if A.size <= MAX_EXACT and any(np.ptp(x) > STRETCHED * spread(x) for x in (A, B)):
        return _exactly(as_meant(A), as_meant(B, 1), objective, coarse)
    size = 250 * A.size * sum(A.shape)
    memory.require(size, "the linear programme of correlated play", "let SwapRegret play the game")
    costs = objective.max() - objective
    joint = _cheapest(A, B, costs, coarse)
    # Huge costs that this play avoids have hidden the differences between the others.
    if 0 < (paid := np.vdot(joint, costs)) * STRETCHED < costs.max():
        again = _cheapest(A, B, np.minimum(costs, STRETCHED * paid), coarse)
        return again if np.vdot(again, costs) < paid else joint
    return joint


def _cheapest(A: np.ndarray, B: np.ndarray, costs: np.ndarray, coarse: bool) -> np.ndarray:
    from scipy import sparse
    from scipy.optimize import linprog

    cells = np.arange(A.size).reshape(A.shape)
    # The solver's tolerances are absolute, so each inequality gets a unit between its smallest
    # and its largest entry. Where those are too far apart for it, the unit moves to the largest.
    for finest in ACCURACY, 1e-4, 1.0:
        sides = _rules(A, cells, coarse, finest), _rules(B.T, cells.T, coarse, finest)
        rules = sparse.vstack([sparse.coo_array(side) for side in sides])
        found = linprog(
            ratio(costs, float(costs.max())).ravel(),
            A_ub=rules,
            b_ub=np.zeros(rules.shape[0]),
            A_eq=np.ones((1, A.size)),
            b_eq=[1],
            options={f"{side}_feasibility_tolerance": ACCURACY for side in ("primal", "dual")},
        )
        if found.success:
            joint = found.x.clip(0).reshape(A.shape)
            return joint / joint.sum()
    raise ValueError(f"the linear programme of these payoffs failed: {found.message}")


def _exactly(A: np.ndarray, B: np.ndarray, objective: np.ndarray, coarse: bool) -> np.ndarray:
    rules = []
    for side, payoffs in enumerate((A, B.T)):
        # At [i, k]: a table of the gains of k over i, which is zero but for row i.
        gains = np.eye(len(payoffs), dtype=int)[:, None, :, None] * (payoffs[:, None] - payoffs)
        rules += [*(gains.sum(0) if coarse else gains).swapaxes(-1, -1 - side).reshape(-1, A.size)]
    return maximum(objective.ravel(), rules).reshape(A.shape)


def _rules(
    payoffs: np.ndarray, cells: np.ndarray, coarse: bool, finest: float
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """The entries and places of a matrix that takes joint play to the gain of each deviation."""
    gains = payoffs - payoffs[:, None]  # At [i, k, j]: of k over i, against j.
    i, k, j = np.indices(gains.shape)
    rule, over = (k, (0, 2)) if coarse else (i * len(payoffs) + k, (2,))
    sizes = np.abs(gains)
    largest = sizes.max(over, keepdims=True)
    smallest = np.where(sizes > 0, sizes, largest).min(over, keepdims=True)
    unit = np.maximum(np.sqrt(smallest) * np.sqrt(largest), finest * largest)
    return ratio(gains, unit).ravel(), (rule.ravel(), cells[i, j].ravel())
