"""The adversary's side of a working set: its directions, and what they take from the margins."""

from __future__ import annotations

import math

import numpy as np

from gamekit.base.compiled import compiled
from gamekit.solver.inner.terms import NOBODY, Array, Kinds, add, dot

#: A point this near the surface of its ball is on it.
SURFACE = 1e-12


@compiled(inner=True)
def project(order: float, x: Array, out: Array, p: int) -> None:
    """out[p] = the nearest point to x[p] in the unit ball of this order."""
    width = x.shape[1]
    if order > 2:
        for j in range(width):
            out[p, j] = min(max(x[p, j], -1.0), 1.0)
        return
    size = top = 0.0
    for j in range(width):
        size += x[p, j] * x[p, j] if order == 2 else abs(x[p, j])
    if order == 2 or size <= 1:
        scale = 1 / math.sqrt(max(size, 1.0))
        for j in range(width):
            out[p, j] = x[p, j] * scale
        return
    for j in range(width):
        top = max(top, abs(x[p, j]))
    # Michelot's method, measured from the top entry so that a distant x loses no digits.
    cut, before = -1.0, x.shape[1] + 1
    while True:
        total, count = 0.0, 0
        for j in range(x.shape[1]):
            if abs(x[p, j]) - top > cut:
                total, count = total + (abs(x[p, j]) - top), count + 1
        if count >= before:
            break
        cut, before = (total - 1) / count, count
    for j in range(x.shape[1]):
        out[p, j] = math.copysign(max(abs(x[p, j]) - top - cut, 0.0), x[p, j])


@compiled(inner=True)
def difference(ends: Array, theta: Array, p: int, j: int) -> float:
    """The weight of feature j in the margins of pair p."""
    rival = ends[p, 1]
    return theta[ends[p, 0], j] - (0.0 if rival == NOBODY else theta[rival, j])


@compiled
def radius_sums(kinds: Kinds, weight: Array, out: Array) -> None:
    """Adds Σ weight[g] radius[g], over the kinds of each pair, to `out`: (P, d)."""
    for g in range(len(weight)):
        if weight[g] != 0:
            add(kinds.radius, g, weight[g], out, kinds.pair[g])


@compiled
def smooth_attack(
    kinds: Kinds,
    order: float,
    theta: Array,
    anchor: Array,
    step_sizes: Array,
    target: Array,
    direction: Array,
    gain: Array,
    drop: Array,
) -> None:
    """The v that maximises the drop less (v - anchor)² / 2 step_sizes, and that maximum by kind."""
    for p in range(len(anchor)):
        for j in range(anchor.shape[1]):
            gain[p, j] = difference(kinds.ends, theta, p, j)
            target[p, j] = anchor[p, j] + step_sizes[j] * gain[p, j]
        project(order, target, direction, p)
        for j in range(anchor.shape[1]):
            moved = direction[p, j] - anchor[p, j]
            gain[p, j] = direction[p, j] * gain[p, j] - moved * moved / (2 * step_sizes[j])
    for g in range(len(drop)):
        drop[g] = dot(kinds.radius, g, gain, kinds.pair[g])


@compiled
def fuse(ends: Array, inside: Array, theta: Array, label: Array) -> None:
    """Gives classes their mean weight on a feature where the pair's v is `inside` its ball."""
    for j in range(inside.shape[1]):
        for k in range(len(label)):
            label[k] = k
        for p in range(len(inside)):
            keep, lose = label[ends[p, 0]], label[ends[p, 1]]
            for k in range(len(label) if inside[p, j] and keep != lose else 0):
                label[k] = keep if label[k] == lose else label[k]
        for leader in range(len(label)):
            total, count = 0.0, 0
            for k in range(len(label)):
                if label[k] == leader:
                    total, count = total + theta[k, j], count + 1
            for k in range(len(label)):
                if label[k] == leader:  # The best weights sum to zero over the classes.
                    theta[k, j] = total / count if count < len(label) else 0.0


def interior(order: float, v: Array) -> Array:
    """Where v, (P, d), is free to move both ways."""
    size = np.abs(v) if order > 2 else np.linalg.norm(v, order, axis=1, keepdims=True)
    return size < 1 - SURFACE


def jacobian(order: float, x: Array, projected: Array) -> tuple[Array, Array | None]:
    """j and k, both (P, d), such that Π has the Jacobian diag(j) - kkᵀ at each x. None is k = 0."""
    if order > 2:
        return np.abs(x) < 1, None
    size = np.linalg.norm(x, order, axis=1, keepdims=True).clip(min=1)
    if order == 2:
        return 1 / size, projected * ((size > 1) / np.sqrt(size))
    signs = np.sign(projected) * (size > 1)
    count = np.abs(signs).sum(1, keepdims=True)
    return (signs != 0) | (size == 1), signs / np.sqrt(count.clip(min=1))


@compiled(reorder=True, inner=True)
def worst_drop(ends: Array, order: float, radius: Array, g: int, p: int, theta: Array) -> float:
    """The most that radius[g] can take from the margins of pair p: a dual norm."""
    total = 0.0
    if order == 1:
        for j in range(radius.shape[1]):
            total = max(total, abs(radius[g, j] * difference(ends, theta, p, j)))
        return total
    for j in range(radius.shape[1]):
        size = abs(radius[g, j] * difference(ends, theta, p, j))
        total += size if order > 2 else size * size
    return total if order > 2 else math.sqrt(total)


@compiled
def worst_drops(
    ends: Array, order: float, radius: Array, pair: Array, theta: Array, out: Array
) -> None:
    """The same for each radius."""
    for g in range(len(radius)):
        out[g] = worst_drop(ends, order, radius, g, pair[g], theta)
