import numpy as np
import pytest

from gamekit.equilibria.lemke_howson import lemke_howson
from games import shapley


def test_the_only_equilibrium_of_shapleys_game_is_uniform():
    game = shapley()
    np.testing.assert_allclose(lemke_howson(game.A, game.B), 1 / 3)


@pytest.mark.parametrize("levels", [1, 2, 4, 10**9])
def test_no_action_gains_however_many_payoffs_tie(levels):
    rng = np.random.default_rng(levels)
    for shape in [*rng.integers(1, 9, (100, 2)), (24, 24)]:
        A, B = rng.integers(levels, size=(2, *shape)) / levels - 0.5
        x, y = lemke_howson(A, B)
        assert min(*x, *y) >= 0 and (x.sum(), y.sum()) == pytest.approx((1, 1))
        assert (A @ y).max() - x @ A @ y + (x @ B).max() - x @ B @ y < 1e-10
