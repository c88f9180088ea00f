"""The records that the compiled loops of coordinate ascent share."""

from __future__ import annotations

from typing import NamedTuple

from gamekit.solver.inner.terms import Array

#: Less of 1 than this is left only by rounding.
ROUNDING = 1e-14
#: A margin that sleeps is taken to be this far from any loss.
ASLEEP = 1e100


class Settings(NamedTuple):
    penalty: float
    order: float  # of the adversary's norm
    fixed_mass: float
    read_cost: float  # of a row, with all that goes with it
    #: How much a deferred move is taken to change its own drop, over its squared length.
    stiffness: float
    #: Terms are shuffled in runs of this many, since memory is far quicker to read in order.
    run: int
    tolerance: float
    #: Whether to look at every margin before it ends. The caller does so anyway, with threads.
    checks: bool


class Duals(NamedTuple):
    """α, and what follows from it."""

    alpha: Array  # (M,)
    theta: Array  # (K, d + 1): α's residual over the penalty, plus `multiplier` in the last column
    multiplier: Array  # (K,)
    velocity: Array  # (M,): α's change since the epoch before
    losses: Array  # (M,): 1 - margin, as last seen
    sizes: Array  # (M,): the squared length of each margin's moved row, as last seen
    queue: Array  # (2, R): the terms that are awake, and the order of their runs
    squares: Array  # (R,)


class Base(NamedTuple):
    """A recent model whose losses are known. Steps add up apart from it, so float32 will do."""

    theta: Array  # (K, d + 1)
    losses: Array  # (M,), under the known shifts
    change: Array  # (K, D): the weights of `Duals.theta` less these, and fresher than they are
    #: (K, D): the same for α less its velocity. See `momentum.flip` for what it holds at rest.
    previous: Array
    trend: Array  # (6,): see `momentum.STEPS`


class Attack(NamedTuple):
    """The adversary's side of the ascent."""

    direction: Array  # (P, d or 0)
    radius_sum: Array  # (P, d or 0)
    work: Array  # (3, d or 0)
    moves: Array  # (G, D or 0): each kind's shift, with the move in the adversary's direction
    squares: Array  # (G,)
    pending: Array  # (G,): the change in each kind's Σ mass α since the adversary's last turn
    velocity: Array  # (G,): each kind's Σ mass times α's velocity
    drop: Array  # (G,)
