"""Budgets that differ by direction and by class, and the radii that they give."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import linprog

from games import LinearGame
from games.budget import Budget, Region
from games.linear.classifier import Classifier

CPU = torch.device("cpu")


def region(budget, norm="inf", bounds=None):
    return Region.of(budget, norm, bounds, 3, CPU, ("a", "b", "c"))


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_features_that_are_left_out_take_eps(kind):
    down, up = region(Budget(0.5, up=kind({"c": 2.0, "a": 0.0}))).sides
    assert (down.tolist(), up.tolist()) == ([0.5] * 3, [0, 0.5, 2])
    down, up = region(Budget(down=kind({"b": 1.0}))).sides
    assert (down.tolist(), up.tolist()) == ([0, 1, 0], [0] * 3)


@pytest.mark.parametrize(
    ("budget", "norm", "cause"),
    [
        (Budget(up={"d": 1}), "inf", "up has an unknown feature 'd'"),
        (Budget(down=-1), "inf", "down must be finite and non-negative"),
        (Budget(up=[1, 2]), "inf", "up must be one number or one per feature"),
        (Budget(up=1), 2, "can differ with norm='inf' only"),
        (Budget(1, classes="spam"), 2, "moves the class 'spam', but the classes are 0, 1"),
    ],
)
def test_a_bad_budget_is_refused(budget, norm, cause):
    with pytest.raises(ValueError, match=cause):
        region(budget, norm).limits((0, 1))


@pytest.mark.parametrize("bounds", [None, (-3, 3)])
def test_radii_are_those_of_a_linear_programme(bounds):
    rng = np.random.default_rng(0)
    X, W, b = rng.uniform(-3, 3, (12, 3)), rng.normal(size=(3, 3)), rng.normal(size=3)
    down, up = np.array([1, 0, 0.3]), np.array([0, 0.5, 1])
    budget = region(Budget(down=down, up=up, classes=[0, 2]), bounds=bounds)
    radii = Classifier(W, b, np.arange(3)).radii(X, budget)
    box = np.block([[-np.eye(3), -down[:, None]], [np.eye(3), -up[:, None]]])
    for x, radius in zip(X, radii, strict=True):
        scores, found = W @ x + b, [np.inf]
        own = scores.argmax()
        ranges = [(None, None) if bounds is None else (-3 - v, 3 - v) for v in x] + [(0, None)]
        for rival in {0, 1, 2} - {own} if own != 1 else ():
            A = np.vstack([box, np.append(W[own] - W[rival], 0)])
            limits = [0] * 6 + [scores[rival] - scores[own]]
            found.append(linprog([0, 0, 0, 1], A, limits, bounds=ranges).fun or np.inf)
        assert radius == pytest.approx(min(found))


@pytest.mark.parametrize("fixed", ["b", ["b"], [False, True, False]])
def test_a_fixed_feature_never_moves_and_needs_no_name(fixed):
    X = pd.DataFrame({"a": [0, 0.2, 0.8, 1], "b": [5, 0, 5, 5], "c": [1, 0, 0, 1]})
    ends = {"a": (0, 1), "c": (0, 1)}
    game = LinearGame(X, [0, 0, 1, 1], {"a": 0.1, "c": 0.2}, bounds=ends, fixed=fixed)
    assert game.budget.eps.tolist() == [0.1, 0, 0.2]
    assert game.replace(eps=0.3).budget.eps.tolist() == [0.3, 0, 0.3]
    assert game.replace(eps=0).budget.proportions()[1].eps.tolist() == [1, 0, 1]
    with pytest.raises(ValueError, match="no value for 'c'"):
        game.replace(eps={"a": 0.1})
