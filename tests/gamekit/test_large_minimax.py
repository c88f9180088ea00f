"""Large zero-sum games, whether or not the actions in play can be guessed."""

import numpy as np
import pytest

from games import MatrixGame

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(160, 160))
TABLES = {
    "random": NOISE,
    "wide, far from zero": RNG.random((110, 400)) + 1e3,
    "ties": (NOISE > 0) * 1.0,
    "symmetric": NOISE - NOISE.T,
    "low rank": NOISE[:, :3] @ NOISE[:3],
    "saddle point": np.add.outer(NOISE[0], NOISE[1]),
    "heavy tails": RNG.standard_cauchy((120, 120)),
    "all in play": np.eye(130),
    "constant": np.ones((110, 110)),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_solution_is_exact(name):
    A = TABLES[name]
    found = MatrixGame(A).solve()
    x, y = found.adversary, found.defender
    assert found.converged
    assert min(x.min(), y.min()) >= 0
    # Each side's guarantee bounds the value, so these two prove that both are optimal.
    np.testing.assert_allclose([(A @ y).max(), (x @ A).min()], found.value, rtol=0, atol=1e-9)
