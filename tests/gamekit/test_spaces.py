import cvxpy as cp
import numpy as np
import pytest

from gamekit import ADVERSARY, DEFENDER, Box, Simplex
from gamekit.spaces import Ball
from games import LinearGame

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(30, 4)), np.resize([1, 1, -1], 30)
EPS = np.array([0.1, 0.3, 0.2, 0.05])


def shifts(norm):
    return LinearGame(X, Y, EPS, norm=norm).space(ADVERSARY)


MODELS = LinearGame(X[:, :3], Y, 0.1, lam=1).space(DEFENDER)
SPACES = {
    "simplex": (Simplex(), lambda x: [x >= 0, cp.sum(x) == 1]),
    "box": (Box(-EPS, 2 * EPS), lambda x: [x >= -EPS, x <= 2 * EPS]),
    "ball": (Ball(2, EPS), lambda x: [cp.norm(x - EPS) <= 2]),
    "models": (MODELS, lambda x: [cp.norm(x[:3]) <= MODELS.radius, cp.abs(x[3]) <= MODELS.limit]),
    **{f"L{p}": (shifts(p), lambda x, p=p: [cp.norm(x, p) <= 1]) for p in ("inf", 2, 1)},
}


@pytest.mark.parametrize("name", SPACES)
@pytest.mark.parametrize("size", [0.1, 10])
def test_projection_and_linear_minimisation_agree_with_cvxpy(name, size):
    (space, inside), x = SPACES[name], cp.Variable(4)
    target = size * np.random.default_rng(1).normal(size=4)
    cp.Problem(cp.Minimize(cp.sum_squares(x - target)), inside(x)).solve(cp.CLARABEL)
    np.testing.assert_allclose(space.project(target), x.value, atol=1e-3)
    lowest = cp.Problem(cp.Minimize(target @ x), inside(x)).solve(cp.CLARABEL)
    assert target @ space.lowest(target) == pytest.approx(lowest, abs=1e-6)
    assert np.linalg.norm(space.lowest(target) - space.lowest(-target)) <= space.diameter + 1e-12


@pytest.mark.parametrize("role", [ADVERSARY, DEFENDER])
def test_linear_slopes_are_derivatives_in_the_spaces_coordinates(role):
    game = LinearGame(X, Y, EPS, loss="logistic")
    space, other = game.space(role), game.admit(role.other, EPS / 2)
    point = np.linspace(-0.5, 0.5, 4 + role)

    def loss(x):
        return game.loss(role, game.admit(role, space.move(x)), other)

    move = game.admit(role, space.move(point))
    np.testing.assert_allclose(space.point(move), point)
    numeric = [(loss(point + h) - loss(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(point))]
    np.testing.assert_allclose(space.slope(game.gradient(role, move, other)), numeric, atol=1e-8)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("offset", [0, 100])
def test_the_models_hold_every_best_response(loss, offset):
    game = LinearGame(X + offset + Y[:, None], Y, EPS, loss=loss)
    for u in -EPS, EPS:
        best = game.space(DEFENDER).point(game.best_response(DEFENDER, u))
        np.testing.assert_array_equal(game.space(DEFENDER).project(best), best)


@pytest.mark.parametrize("corners", [(1, 0), (0, np.nan), (np.inf, np.inf), ([0, 0], [1])])
def test_bad_boxes(corners):
    with pytest.raises(ValueError, match="a box needs"):
        Box(*corners)
