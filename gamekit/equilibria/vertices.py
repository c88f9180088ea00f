"""The vertices of the polytope {x ≥ 0 : payoffs @ x ≤ 1}, in floats, for payoffs in [1, 2].

A vertex is known by the inequalities that bind there, which for (n, m) payoffs are m of the m + n.
"""

from __future__ import annotations

import numpy as np

#: An inequality that is within this of binding is not left to floats.
MARGIN = 1e-10
#: With up to this many inequalities, cutting is twice as quick as Qhull. Its cost is quadratic.
FEW = 20
#: A cut that passes this near a vertex loses digits, and leaves the polytope to Qhull.
CLEARANCE = 1e-6


def binding(payoffs: np.ndarray) -> np.ndarray | None:
    """(m + n, vertices): which inequalities bind. None if more than m of them may meet."""
    found = _by_cutting(payoffs) if sum(payoffs.shape) <= FEW else None
    return _by_qhull(payoffs) if found is None else found


def _by_cutting(payoffs: np.ndarray) -> np.ndarray | None:
    """The double description method: each inequality in turn cuts the edges of a simplex."""
    n, m = payoffs.shape
    # Its corners are the axes and zero. Each has a slack in every payoff's inequality, and a bit
    # for each that binds. The last bit is the simplex's far side, which the first cut removes.
    slacks = np.concatenate([-payoffs.T, np.ones((1, n))])
    flags = [1 << label for label in (*range(m), m + n)]
    bits = sum(flags) - np.array(flags, np.int32)
    for j in range(n):
        slack = slacks[:, j]
        if np.abs(slack).min() < CLEARANCE:
            return None
        (inside,), (outside,) = (slack > 0).nonzero(), (slack < 0).nonzero()
        shared = bits[inside, None] & bits[outside]
        (edges,) = (np.bitwise_count(shared) == m - 1).ravel().nonzero()
        near, far = np.divmod(edges, len(outside))
        a, b = slacks.take(inside[near], 0), slacks.take(outside[far], 0)
        cuts = a + (b - a) * (a[:, j] / (a[:, j] - b[:, j]))[:, None]
        slacks = np.concatenate([slacks.take(inside, 0), cuts])
        bits = np.concatenate([bits[inside], shared.take(edges) | 1 << m + j])
    return bits & 1 << np.arange(m + n, dtype=np.int32)[:, None] > 0


def _by_qhull(payoffs: np.ndarray) -> np.ndarray | None:
    """The vertices are the facets of the polar about a point inside."""
    from scipy.spatial import ConvexHull, QhullError

    n, m = payoffs.shape
    normals, centre = np.concatenate([-np.eye(m), payoffs]), np.full((m, 1), 1 / (2 * m + 2))
    limits = np.arange(m + n)[:, None] >= m
    try:
        planes = ConvexHull(normals / (limits - normals @ centre), qhull_options="Qt").equations.T
    except QhullError:
        return None
    tight = limits - normals @ (centre - planes[:-1] / planes[-1]) < MARGIN
    return tight if (tight.sum(0) == m).all() else None
