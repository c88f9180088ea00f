"""The minimax strategies of a table of payoffs, by linear programming."""

from __future__ import annotations

from typing import Any

import numpy as np


def spread(payoffs: np.ndarray) -> float:
    """The typical distance of a payoff from the median, which a few huge ones do not inflate."""
    distances = np.abs(payoffs - np.median(payoffs))
    distances = distances[distances > 1e-14 * np.abs(payoffs)]
    return float(np.quantile(distances, 0.5, method="lower")) if distances.size else 0.0


def minimax(payoffs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Optimal probabilities over the rows, which maximise, and over the columns: (m,), (n,)."""
    # The solver's tolerances are absolute, so it is given payoffs near one. Where most payoffs
    # all but tie, their spread is a unit too fine for it, and their range has to do.
    centred, extent = payoffs - np.median(payoffs), float(np.ptp(payoffs)) or 1.0
    for unit in max(spread(payoffs), 1e-9 * extent), 1e-4 * extent, extent:
        if (solution := _programme(centred / unit)).success:
            rows, columns = (-solution.ineqlin.marginals).clip(0), solution.x[:-1].clip(0)
            return rows / rows.sum(), columns / columns.sum()
    raise ValueError(f"the linear programme of these payoffs failed: {solution.message}")


def _programme(table: np.ndarray) -> Any:
    """Minimise v over (y, v), subject to table @ y ≤ v. The multipliers are the rows' strategy."""
    from scipy.optimize import linprog

    m, n = table.shape
    v = np.eye(1, n + 1, n)
    return linprog(
        v[0],
        A_ub=np.column_stack([table, -np.ones(m)]),
        b_ub=np.zeros(m),
        A_eq=1 - v,
        b_eq=[1],
        bounds=[(0, None)] * n + [(None, None)],
        method="highs-ipm" if min(m, n) > 100 else "highs-ds",
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9},
    )
