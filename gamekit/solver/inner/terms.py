"""The arrays of a working set, and the compiled products with them.

A model θ is (K, d + 1), with each class's intercept last. A *term* is one summand of the risk. It
has a margin against each of some rivals, and an α ≥ 0 for each, which sum to at most 1. Margins of
one *kind* have the same two classes and the same threat. A margin is

    (sign x, level)·(θ[own] - θ[rival]) - drop[kind]

Two classes are the case K = 1, in which a term has one margin and its rival is `NOBODY`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gamekit.base.compiled import compiled

Array = np.ndarray
#: The rival in a game of two classes. Its weights are zero.
NOBODY = -1


class Rows(NamedTuple):
    """A matrix in one of three forms. The others are empty, so one compiled loop serves all."""

    doubles: Array  # (n, d), float64
    singles: Array  # (n, d), float32
    starts: Array  # (n + 1,), with `columns` and `values` in CSR form
    columns: Array
    values: Array


class Terms(NamedTuple):
    """R terms with M margins in all."""

    row: Array  # (R,)
    sign: Array  # (R,)
    level: Array  # (R,), 0 without an intercept
    mass: Array  # (R,)
    own: Array  # (R,)
    first: Array  # (R + 1,): where each term's margins begin
    rival: Array  # (M,)
    kind: Array  # (M,)


class Kinds(NamedTuple):
    """G kinds, over P pairs of classes. The adversary has one direction v for each pair."""

    ends: Array  # (P, 2): the own class and the rival
    pair: Array  # (G,)
    shifts: Array  # (G, d), or (G, 0) if there are none
    radius: Array  # (G, d), or (G, 0)


# These two are not `inner`: a copy of their vector loops at each call would be slow to compile.
@compiled(reorder=True)
def dot(x: Array, i: int, theta: Array, k: int) -> float:
    """x[i]·θ[k], over the columns of x."""
    total = 0.0
    if k != NOBODY:
        for j in range(x.shape[1]):
            total += x[i, j] * theta[k, j]
    return total


@compiled(reorder=True)
def add(x: Array, i: int, factor: float, out: Array, k: int) -> None:
    """out[k] += factor x[i]."""
    if k != NOBODY:
        for j in range(x.shape[1]):
            out[k, j] += factor * x[i, j]


@compiled(inner=True)
def sparse_dot(rows: Rows, i: int, theta: Array, k: int) -> float:
    total = 0.0
    for e in range(np.uint64(rows.starts[i]), np.uint64(rows.starts[i + 1])):
        total += rows.values[e] * theta[k, rows.columns[e]]
    return total


@compiled(inner=True)
def sparse_add(rows: Rows, i: int, factor: float, out: Array, k: int) -> None:
    for e in range(np.uint64(rows.starts[i]), np.uint64(rows.starts[i + 1])):
        out[k, rows.columns[e]] += factor * rows.values[e]


@compiled(inner=True)
def row_dot(rows: Rows, i: int, theta: Array, k: int) -> float:
    """Row i times θ[k]."""
    if len(rows.doubles):
        return dot(rows.doubles, i, theta, k)
    if len(rows.singles):
        return dot(rows.singles, i, theta, k)
    return sparse_dot(rows, i, theta, k)


@compiled(inner=True)
def row_add(rows: Rows, i: int, factor: float, out: Array, k: int) -> None:
    """out[k] += factor times row i."""
    if len(rows.doubles):
        add(rows.doubles, i, factor, out, k)
    elif len(rows.singles):
        add(rows.singles, i, factor, out, k)
    else:
        sparse_add(rows, i, factor, out, k)


@compiled
def moments(rows: Rows, terms: Terms, out: Array) -> None:
    """Adds Σ mass level x to out[0] and Σ mass x² to out[1], each (d,)."""
    for r in range(len(terms.row)):
        i, mass, signed = terms.row[r], terms.mass[r], terms.sign[r] * terms.level[r]
        if mass == 0:
            continue
        if len(rows.starts):
            for e in range(np.uint64(rows.starts[i]), np.uint64(rows.starts[i + 1])):
                out[0, rows.columns[e]] += mass * signed * rows.values[e]
                out[1, rows.columns[e]] += mass * rows.values[e] * rows.values[e]
        else:
            for j in range(out.shape[1]):
                x = rows.doubles[i, j] if len(rows.doubles) else rows.singles[i, j]
                out[0, j] += mass * signed * x
                out[1, j] += mass * x * x


@compiled
def multiply(
    rows: Rows,
    terms: Terms,
    start: int,
    stop: int,
    theta: Array,
    drop: Array,
    curvature: Array,
    origin: Array,
    values: Array,
    out: Array,
    weight: Array,
) -> None:
    """One pass over some terms, for a product with J, the Jacobian of their margins in θ.

    Given θ, it sets `values`, (M,), to the margins Jθ. Given `out`, it adds Jᵀ values to that, and
    the values' sum by kind to `weight`. Given both, it multiplies the values by the loss's Hessian
    in between, while the row is in cache. An argument that is not given is empty.
    """
    last, both = max(theta.shape[1], out.shape[1]) - 1, len(curvature) > 0
    for r in range(start, stop):
        i, sign, level, own = terms.row[r], terms.sign[r], terms.level[r], terms.own[r]
        score, mean, total = np.nan, 0.0, 0.0
        for a in range(terms.first[r], terms.first[r + 1] if len(theta) else 0):
            values[a], k = 0.0, terms.rival[a]
            if both and curvature[a] == 0:
                continue
            if score != score:
                score = sign * row_dot(rows, i, theta, own) + level * theta[own, last]
            values[a] = score - drop[terms.kind[a]]
            if k != NOBODY:
                values[a] -= sign * row_dot(rows, i, theta, k) + level * theta[k, last]
            if both:
                mean, total = mean + curvature[a] * values[a], total + curvature[a]
        mean, total = mean / (total + origin[r]) if total else 0.0, 0.0
        for a in range(terms.first[r], terms.first[r + 1] if len(out) else 0):
            value, k = curvature[a] * (values[a] - mean) if both else values[a], terms.rival[a]
            weight[terms.kind[a]] += value
            total += value
            if value != 0 and k != NOBODY:
                row_add(rows, i, -value * sign, out, k)
                out[k, last] -= value * level
        if total != 0:
            row_add(rows, i, total * sign, out, own)
            out[own, last] += total * level


@compiled
def drops(kinds: Kinds, moves: Array, theta: Array, out: Array) -> None:
    """What a move for each kind, (G, d), takes from its margins."""
    for g in range(len(moves)):
        p = kinds.pair[g]
        out[g] = dot(moves, g, theta, kinds.ends[p, 0]) - dot(moves, g, theta, kinds.ends[p, 1])


@compiled
def spread(kinds: Kinds, moves: Array, weight: Array, out: Array) -> None:
    """Takes the gradient in θ of Σ weight[g] drop[g] from `out`."""
    for g in range(len(moves)):
        if weight[g] != 0:
            add(moves, g, -weight[g], out, kinds.ends[kinds.pair[g], 0])
            add(moves, g, weight[g], out, kinds.ends[kinds.pair[g], 1])
