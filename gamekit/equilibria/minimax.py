"""The minimax strategies of a table of payoffs."""

from __future__ import annotations

import multiprocessing
import signal
import threading

import numpy as np

from gamekit.equilibria.crash import guesses
from gamekit.equilibria.lemke_howson import ACCURACY, MAX_EXACT, lemke_howson
from gamekit.equilibria.tableau import ROUNDING, Pair

#: With more actions than this on both sides, the simplex method from a cold start is slow.
MANY = 100
#: A programme of this many payoffs takes seconds, during which HiGHS does not notice Ctrl-C.
LONG = 500_000


def spread(payoffs: np.ndarray) -> float:
    """The typical distance of a payoff from the median, which a few huge ones do not inflate."""
    distances = np.abs(payoffs - _median(payoffs))
    return typical(distances[distances > ROUNDING * np.abs(payoffs)])


def _median(values: np.ndarray) -> float:
    """NumPy's own selects three ranks, which takes several times as long as one."""
    ordered = np.partition(values, middle := values.size // 2, None)
    return (ordered[: values.size - middle].max() + ordered[middle]) / 2


def typical(sizes: np.ndarray) -> float:
    """The lower median, or zero if there are none."""
    middle = (sizes.size - 1) // 2
    return float(np.partition(sizes, middle, None)[middle]) if sizes.size else 0.0


def optimal(payoffs: np.ndarray, x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the gap that rounding does not explain is small beside the payoffs in play."""
    blur = ROUNDING * np.abs(payoffs)
    excess = ((payoffs - blur) @ y).max() - (x @ (payoffs + blur)).min()
    return bool(excess <= ACCURACY * (x @ np.abs(payoffs - x @ payoffs @ y) @ y))


def minimax(payoffs: np.ndarray) -> Pair:
    """Optimal probabilities over the rows, which maximise, and over the columns: (m,), (n,)."""
    for pair in guesses(payoffs) if min(payoffs.shape) > MANY else ():
        if optimal(payoffs, *pair):
            return pair
    # Only the main thread hears Ctrl-C, and a daemon may start no process.
    main = threading.current_thread() == threading.main_thread()
    apart = payoffs.size >= LONG and main and not multiprocessing.current_process().daemon
    return _refined(payoffs, *(_in_a_process if apart else _by_programme)(payoffs))


def _refined(payoffs: np.ndarray, x: np.ndarray, y: np.ndarray) -> Pair:
    """Where payoffs differ hugely in size, a programme's tolerances hide the small ones.

    The game among the actions in play is then solved exactly, and the best answers are added
    until none is better.
    """
    rows, columns = x > 0, y > 0
    while not optimal(payoffs, x, y):
        blur = ROUNDING * np.abs(payoffs)
        rows[((payoffs - blur) @ y).argmax()] = columns[(x @ (payoffs + blur)).argmin()] = True
        if max(rows.sum(), columns.sum()) > MAX_EXACT:
            break
        part, x, y = payoffs[np.ix_(rows, columns)], np.zeros_like(x), np.zeros_like(y)
        x[rows], y[columns] = lemke_howson(part, -part)
        if rows.all() and columns.all():
            break
    return x, y


def _in_a_process(payoffs: np.ndarray) -> Pair:
    import loky

    deaf = signal.SIGINT, signal.SIG_IGN
    pool = loky.ProcessPoolExecutor(1, initializer=signal.signal, initargs=deaf)
    try:
        return pool.submit(_by_programme, payoffs).result()
    finally:
        pool.shutdown(kill_workers=True)


def _by_programme(payoffs: np.ndarray) -> Pair:
    """Minimise v over (y, v), with payoffs @ y ≤ v. The multipliers are the rows' strategy."""
    from scipy.optimize import linprog

    m, n = payoffs.shape
    v = np.eye(1, n + 1, n)
    # The solver's tolerances are absolute, so it is given payoffs near one. Where most payoffs
    # all but tie, their spread is a unit too fine for it, and their range has to do.
    centred, extent = payoffs - np.median(payoffs), float(np.ptp(payoffs)) or 1.0
    for unit in max(spread(payoffs), 1e-9 * extent), 1e-4 * extent, extent:
        found = linprog(
            v[0],
            A_ub=np.column_stack([centred / unit, -np.ones(m)]),
            b_ub=np.zeros(m),
            A_eq=1 - v,
            b_eq=[1],
            bounds=[(0, None)] * n + [(None, None)],
            method="highs-ipm" if min(m, n) > MANY else "highs-ds",
            options={f"{side}_feasibility_tolerance": ACCURACY for side in ("primal", "dual")},
        )
        if found.success:
            rows, columns = (-found.ineqlin.marginals).clip(0), found.x[:-1].clip(0)
            return rows / rows.sum(), columns / columns.sum()
    raise ValueError(f"the linear programme of these payoffs failed: {found.message}")
