"""One Nash equilibrium of a general-sum table of payoffs, by the Lemke-Howson algorithm."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gamekit.equilibria.tableau import ROUNDING, Pair, normalised, origins

#: Up to this many actions on the smaller side, exact arithmetic takes milliseconds.
QUICK = 16
#: The most actions on a side that exact arithmetic takes on. Its cost grows as their fifth power.
MAX_EXACT = 64
#: The gap that floats may leave, as a share of the payoffs that are in play.
ACCURACY = 1e-9
#: In floats, ties are broken by moving each inequality by up to this much.
PERTURBATION = 1e-8
#: The pivots after which the search in floats is given up. They take a minute or two.
MAX_PIVOTS = 2_000_000
#: The first path gets one in this many of them.
LEAD = 4


def nash(A: np.ndarray, B: np.ndarray) -> Pair:
    """Probabilities over the rows, which maximise A, and over the columns, which maximise B.

    If a large game defeats the search, they are no equilibrium: `is_equilibrium` tells.
    """
    found = np.full(len(A), 1 / len(A)), np.full(len(A.T), 1 / len(A.T))
    for found in _ends(A, B) if min(A.shape) > QUICK else ():
        if is_equilibrium(A, B, *found):
            return found
    return lemke_howson(A, B) if min(A.shape) <= MAX_EXACT else found


def is_equilibrium(A: np.ndarray, B: np.ndarray, x: np.ndarray, y: np.ndarray) -> bool:
    """Whether each gain that rounding does not explain is small beside the payoffs in play."""
    for payoffs, own, other in (A, x, y), (B.T, y, x):
        blur, stakes = ROUNDING * np.abs(payoffs), np.abs(payoffs - own @ payoffs)
        gain = ((payoffs - blur) @ other).max() - own @ (payoffs + blur) @ other
        if not gain <= ACCURACY * (own @ stakes @ other):
            return False
    return True


def lemke_howson(A: np.ndarray, B: np.ndarray) -> Pair:
    """The end of the path that drops the first label, in exact arithmetic."""
    sides, turn, label = list(origins(A, B)), 0, 0
    while True:
        side = sides[turn]
        row = side.leaving(column := side.free.index(label))
        sides[turn], turn, label = side.pivot(row, column), 1 - turn, side.basis[row]
        if label == 0:
            return sides[0].strategy(), sides[1].strategy()


def _ends(A: np.ndarray, B: np.ndarray) -> Iterator[Pair]:
    """The ends of the paths in floats. Their lengths can differ hugely, so all advance in turn.

    In a game that is nearly zero-sum they are all about as long, so one is given a lead.
    """
    m, n = A.shape
    # The inequalities as (actions, labels): each side's z has z @ normals ≤ its limits.
    normals = np.c_[-np.eye(m), normalised(B.T).T], np.c_[normalised(A).T, -np.eye(n)]
    noise = PERTURBATION * np.random.default_rng(0).random(m + n)
    paths = [_path(normals, noise, label) for label in range(m + n)]
    for count in range(MAX_PIVOTS):
        turn = (count - count // LEAD) % len(paths) if count % LEAD else 0
        try:
            if end := next(paths[turn]):
                yield end
        except (StopIteration, np.linalg.LinAlgError):
            del paths[turn]
            if not paths:
                return


def _path(normals: Pair, noise: np.ndarray, dropped: int) -> Iterator[Pair | None]:
    """None for each pivot, and then the end. A pivot reads only the actions that are in play."""
    m = len(normals[0])
    sides = _Vertex(normals[0], 0, noise), _Vertex(normals[1], m, noise)
    turn, label = int(dropped >= m), dropped
    while (label := sides[turn].pivot(label)) != dropped:
        turn = 1 - turn
        yield None
    yield sides[0].strategy(), sides[1].strategy()


class _Vertex:
    """A vertex in floats: the actions in play, and as many best responses, as labels."""

    def __init__(self, normals: np.ndarray, first: int, noise: np.ndarray) -> None:
        self.normals, self.first, self.noise = normals, first, noise
        self.own = range(first, first + len(normals))
        self.played: list[int] = []
        self.answers: list[int] = []

    def pivot(self, entering: int) -> int:
        """Follow the edge that gives up this label, and return the label that ends it."""
        if entering in self.own:
            self.played.append(entering)
            tight = [*self.answers, entering]
        else:
            tight = self.answers.copy()
            self.answers.remove(entering)
        rows, limits = self.normals[np.subtract(self.played, self.first)], 1 + self.noise
        limits[self.first : self.own.stop] = 0
        wanted = np.array([limits[tight], np.equal(tight, entering)])
        # Each inequality's left side at the vertex, and how fast it falls along the edge.
        heights, falls = np.linalg.solve(rows[:, tight].T, wanted.T).T @ rows
        falls[tight] = 0
        if not len(rising := np.flatnonzero(falls < -ACCURACY)):
            raise np.linalg.LinAlgError("rounding has lost the end of this edge")
        leaving = int(rising[((heights - limits)[rising] / falls[rising]).argmin()])
        (self.played.remove if leaving in self.own else self.answers.append)(leaving)
        return leaving

    def strategy(self) -> np.ndarray:
        z, actions = np.zeros(len(self.own)), np.array(self.played, int) - self.first
        system = self.normals[np.ix_(actions, self.answers)].T
        z[actions] = np.linalg.solve(system, np.ones(len(actions))).clip(0)
        return z / z.sum()
