"""The compiled loops of Newton's method: α of the smoothed loss, and its curvature."""

from __future__ import annotations

import math

import numpy as np

from gamekit.base.compiled import compiled
from gamekit.solver.inner.terms import NOBODY, Array, Rows, Terms, add, row_add

#: A term whose α sums to more than this has none left.
FULL = 1 - 1e-13


@compiled
def hinge_alpha(
    terms: Terms, margins: Array, centre: Array, sigma: float, hold: bool, alpha: Array
) -> None:
    """The α that maximises α·(1 - m) - ‖α - centre‖² / 2σ: a projection on each term's simplex.

    With `hold`, a term whose centre is on a kink stays on it, even if α must leave the simplex.
    """
    for r in range(len(terms.row)):
        start, stop = terms.first[r], terms.first[r + 1]
        top, total, held, before = -np.inf, 0.0, 0.0, stop - start + 1
        for a in range(start, stop):
            alpha[a] = centre[a] + sigma * (1 - margins[a])
            top, total, held = max(top, alpha[a]), total + max(alpha[a], 0.0), held + centre[a]
        kink = False
        for a in range(start, stop if hold else 0):
            kink |= 0 < centre[a] < FULL
        # Michelot's method, measured from the top entry so that a full term sums to exactly 1.
        full = held > FULL if kink else total > 1
        top, cut = (top, -1.0) if full else (0.0, 0.0)
        while full:
            total, count = 0.0, 0
            for a in range(start, stop):
                if centre[a] > 0 if kink else alpha[a] - top > cut:
                    total, count = total + (alpha[a] - top), count + 1
            full, cut, before = 1 < count < before, (total - 1) / count, count
        for a in range(start, stop):
            value = alpha[a] - top - cut
            alpha[a] = value * (centre[a] > 0) if kink else max(value, 0.0)


@compiled
def logistic_alpha(terms: Terms, margins: Array, alpha: Array) -> None:
    """The softmax of each term's negated margins, beside a margin of zero."""
    for r in range(len(terms.row)):
        top = 0.0
        for a in range(terms.first[r], terms.first[r + 1]):
            top = max(top, -margins[a])
        total = math.exp(-top) if top else 1.0
        for a in range(terms.first[r], terms.first[r + 1]):
            alpha[a] = math.exp(-margins[a] - top)
            total += alpha[a]
        for a in range(terms.first[r], terms.first[r + 1]):
            alpha[a] /= total


@compiled
def curvatures(
    terms: Terms, alpha: Array, kinked: bool, scale: float, curvature: Array, origin: Array
) -> int:
    """c, (M,), and c₀, (R,), such that a term has the Hessian diag(c) - ccᵀ / (c₀ + Σc) in its
    margins. Returns the rank of all these Hessians.

    `scale` is σ for the hinge. For the logistic loss it is the least α that counts.
    """
    rank = 0
    for r in range(len(terms.row)):
        mass, total, count = terms.mass[r], 0.0, 0
        for a in range(terms.first[r], terms.first[r + 1]):
            counts = mass > 0 and alpha[a] > (0.0 if kinked else scale)
            curvature[a] = mass * (scale if kinked else alpha[a]) * counts
            total, count = total + alpha[a], count + counts
        origin[r] = 0.0 if total > FULL else np.inf if kinked else mass * (1 - total)
        if count and origin[r] == 0:
            count -= 1
            for a in range(terms.first[r], terms.first[r + 1] if count == 0 else 0):
                curvature[a] = 0.0
        rank += count
    return rank


@compiled
def square_root(
    rows: Rows, terms: Terms, moves: Array, curvature: Array, origin: Array, r: int, out: Array
) -> tuple[int, int]:
    """Fills the zeros `out`, (rows, K, d + 1), with rows of an A whose AᵀA is the risk's Hessian.

    It begins at term r, and returns the next term and the rows that it filled. A term's Hessian is
    a covariance, so by Welford's rule each margin adds its distance from the mean of those before.
    """
    filled, last = 0, out.shape[2] - 1
    while r < len(terms.row) and filled + terms.first[r + 1] - terms.first[r] <= len(out):
        before = origin[r]
        for a in range(terms.first[r], terms.first[r + 1]):
            if curvature[a] > 0 and before > 0:
                root, row = math.sqrt(curvature[a] / (1 + curvature[a] / before)), out[filled]
                for b in range(terms.first[r], a + 1):
                    factor = root if b == a else -root * curvature[b] / before
                    for k in (terms.own[r], terms.rival[b]):
                        if k != NOBODY and factor != 0:
                            row_add(rows, terms.row[r], factor * terms.sign[r], row, k)
                            add(moves, terms.kind[b], -factor, row, k)
                            row[k, last] += factor * terms.level[r]
                            factor = -factor
                filled += 1
            before += curvature[a]
        r += 1
    return r, filled


@compiled(reorder=True)
def mix(blocks: Array, x: Array, out: Array) -> None:
    """out[r, c, j] += Σₖ blocks[c, k, j] x[r, k, j], skipping the classes that x[r] leaves out."""
    for r in range(len(x)):
        for k in range(len(blocks)):
            size = 0.0
            for j in range(blocks.shape[2]):
                size += abs(x[r, k, j])
            for c in range(len(blocks) if size else 0):
                for j in range(blocks.shape[2]):
                    out[r, c, j] += blocks[c, k, j] * x[r, k, j]
