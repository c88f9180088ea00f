"""The conclusions of the built-in scenarios on differentiable games, and a user's own."""

import numpy as np
import pytest
import torch

from gamekit import DEFENDER, Extragradient
from games import DifferentiableGame
from players import OnlineGradientDescent
from scenarios import Scenario, compare
from scenarios.spec.plan import Plan


def ends(sweep):
    return np.hstack([sweep.trajectory(side)[:, -1] for side in ("adversary", "defender")])


def test_descent_ascent_diverges_alternation_circles_and_extragradient_converges(tmp_path):
    sweep = compare(Scenario.read("bilinear"), out=tmp_path / "out")
    assert list(sweep.runs.verdict) == ["diverged", "oscillating", "stationary"]
    # A round multiplies the squared distance by 1 + η², or by 1 - η² + η⁴, or keeps x² + ηxy + y².
    apart, (x, y), extra = ends(sweep)
    assert apart @ apart == pytest.approx(2 * 1.09**299)
    assert x**2 + 0.3 * x * y + y**2 == pytest.approx(2.3)
    assert extra @ extra == pytest.approx(2 * 0.9181**299, abs=0, rel=1e-6)
    assert "“extragradient” stopped at a local equilibrium." in sweep.summary()
    assert {"path.png", "gradient-norm.png"} <= {file.name for file in (tmp_path / "out").iterdir()}


def test_firms_reach_cournots_equilibrium_unless_they_overshoot():
    sweep = compare(Scenario.read("cournot"))
    assert list(sweep.runs.verdict) == ["converged", "converged", "cycle of 2"]
    np.testing.assert_allclose(ends(sweep)[:2], [[10 / 3, 7 / 3]] * 2, atol=1e-5)


def test_the_gan_learns_both_modes_with_less_momentum():
    sweep = compare(Scenario.read("gan").override({"seeds": 1}))
    less, usual = sweep.runs.late_distance
    assert less < 0.6 and usual > 1
    result = sweep.result(0)
    generator = result.match.game.unflatten(DEFENDER, result.last.defender)
    samples = generator(torch.randn(2000, 1, generator=torch.Generator().manual_seed(0)))
    assert all(((samples - mean).abs() < 1).float().mean() > 0.25 for mean in (-2, 2))


def test_a_file_names_functions_and_sets_and_its_starts_are_stacked(tmp_path):
    (tmp_path / "own.py").write_text(
        "def first(x, y):\n    return (x**2 - 1) * (2 - x**2) / 2\n"
        "def second(x, y):\n    return -((y - x) ** 2)\n"
    )
    starts = [0.0, *np.linspace(-2, 2, 110).tolist()]
    (tmp_path / "own.toml").write_text(
        f"""
        rounds = 80
        player = {{ name = "OnlineGradientDescent", rate = 0.1 }}
        dynamics = {{ name = "NoRegret", outcome = "last" }}
        record = true
        grid."adversary.opening" = {starts}
        [game]
        f = ["own.py:first", "own.py:second"]
        x0 = 0
        y0 = 0
        y_space = {{ name = "Box", low = -1, high = inf }}
        """
    )
    sweep = compare(Scenario.read(tmp_path / "own.toml"))
    assert list(sweep.runs.local_equilibrium) == [0] + [1] * 110
    peak = 1.5**0.5
    np.testing.assert_allclose(ends(sweep)[[1, -1]], [[-peak, -1], [peak, peak]], atol=1e-4)
    assert "no local equilibrium in 1" in sweep.summary()[0]


def test_games_that_differ_only_in_their_functions_are_other_work():
    match = {"player": OnlineGradientDescent(), "dynamics": Extragradient(), "rounds": 1}
    first, second = (
        Plan(Scenario(game=DifferentiableGame(f, 1, 1), **match))
        for f in (lambda x, y: x * y, lambda x, y: x - y)
    )
    assert first.work != second.work
