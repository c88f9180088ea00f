"""Coordinate ascent by itself: what it carries along must stay true to α."""

import numpy as np
import pytest
import scipy.sparse
from attrs import evolve

from gamekit.solver import selection
from gamekit.solver.certificate import dual_point
from gamekit.solver.inner.batch import Ascent
from gamekit.solver.working_set import Layout, WorkingSet
from games import Budget, LinearGame
from tests import threats


def ascent_on(game, **changes):
    layout = Layout.of(game.robust)
    working = WorkingSet.of(layout, *selection.everything(layout)[:2])
    return Ascent(evolve(working.small, **changes), working.shrink(layout.zero())), working, layout


@pytest.mark.parametrize("eps", [0, 0.05, Budget(up=0.1, classes=[1])], ids=["0", "even", "up"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("form", "changes", "rounding"),
    [
        (np.array, {}, 1e-10),
        (np.array, {"little": False}, 1e-3),
        (np.array, {"little": False, "room": 10_000}, 1e-3),
        (scipy.sparse.csr_array, {}, 1e-10),
    ],
    ids=["float64", "float32", "small cache", "sparse"],
)
def test_the_weights_follow_alpha_through_momentum(form, changes, rounding, classes, eps):
    X, y = threats.blobs(150, 20, classes, apart=0.5)
    game = LinearGame(form(X + 2), y, eps, 1e-3, intercept=False, device="cpu")
    ascent, working, layout = ascent_on(game, **changes)
    for batch in range(3):
        ascent.run(0.0, 15 * ascent.epoch, batch)
        offer = ascent.offer()
    assert ascent.duals.velocity.any() and ascent.duals.alpha.min() >= 0
    carried = ascent.duals.theta.copy()
    ascent.refresh()
    assert np.abs(carried - ascent.duals.theta).max() <= rounding * np.abs(carried).max()
    proved = dual_point(game.robust, *layout.duals(working.widen(offer.iterate, layout.zero())))
    assert proved.value >= offer.value - offer.gap - rounding


def test_nearly_as_many_rows_on_the_margin_as_features():
    X, y = threats.blobs(500, 200, 2, apart=0.05)
    ascent, _, _ = ascent_on(LinearGame(X, y, 0, 0.005, intercept=False, device="cpu"))
    for batch in range(4):
        ascent.run(1e-7, 100 * ascent.epoch, batch)
        offer = ascent.offer()
    assert offer.gap <= 1e-6 * offer.value


def test_an_offset_costs_the_ascent_nothing():
    X, y = threats.blobs(300, 10, 2)
    ascent, _, _ = ascent_on(LinearGame(X + 1000, y, 0, device="cpu"))
    ascent.run(1e-7, 200 * ascent.epoch, 0)
    assert ascent.offer().value == pytest.approx(threats.minimum(X, y, eps=0, lam=0.01), rel=1e-6)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_rows_beyond_the_range_of_float32(scale):
    X, y = threats.blobs(400, 200, 2, apart=0.1)
    found = LinearGame(X * scale, y, 0, 0.1 * scale**2).solve()
    assert found.converged
    assert found.value == pytest.approx(LinearGame(X, y, 0, 0.1).solve().value, rel=2e-6)
