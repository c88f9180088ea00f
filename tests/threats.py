"""The linear game with any number of classes and any budget, written out in NumPy and CVXPY.

Labels are 0 to K - 1. Two classes are the joint game too, with W = (-w/2, w/2).
"""

import cvxpy as cp
import numpy as np

from gamekit import Mixture
from games import Budget
from tests.reference import DUAL_NORM


def blobs(n, d, count, seed=0, apart=1.2):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % count)
    return rng.normal(size=(n, d)) + apart * rng.normal(size=(count, d))[y], y


def random_game(seed, count):
    """Data and options, drawn over every kind of budget."""
    rng = np.random.default_rng(seed)
    n, d = rng.choice([12, 40]), rng.choice([1, 3, 8])
    X, y = blobs(n, d, count, seed)
    norm, size = ["inf", "inf", 2, 1][seed % 4], rng.choice([0.05, 0.3])
    down, up = size * rng.integers(3, size=(2, d)) if rng.random() < 0.6 else (size, size)
    classes = [None, [1], [0, count - 1]][rng.integers(3)]
    game = {
        "eps": Budget(down=down, up=up if norm == "inf" else down, classes=classes),
        "lam": 10 ** rng.uniform(-2.5, 0),
        "norm": norm,
        "intercept": bool(rng.integers(3)),
    }
    if seed % 4 == 1:
        X, game["bounds"] = X.clip(-1, 1.5), (-1, 1.5)
    if rng.random() < 0.4:
        game["sample_weight"] = rng.exponential(size=n) * (np.arange(n) != 1)
    if rng.random() < 0.3:
        game["class_weight"] = {1: 3.0}
    return X, y, game


def ranges(X, y, eps, bounds=None, **_):
    """How far each entry may fall and rise."""
    budget = eps if isinstance(eps, Budget) else Budget(down=eps, up=eps)
    moves = np.isin(y, y if budget.classes is None else budget.classes)[:, None] * np.ones_like(X)
    low, high = bounds or (-np.inf, np.inf)
    return np.minimum(moves * budget.down, X - low), np.minimum(moves * budget.up, high - X)


def shares(y, sample_weight=None, class_weight=None, **_):
    p = np.ones(len(y)) if sample_weight is None else np.array(sample_weight)
    p = p * [(class_weight or {}).get(label, 1) for label in y]
    return p / p.sum()


def objective(X, y, p, W, b, down, up, *, lam, norm="inf", loss="hinge", **_):
    count, total = W.shape[0], 0
    for c in np.unique(y):
        own, leads = y == c, []
        for k in set(range(count)) - {c}:
            w = W[c] - W[k]
            if norm == "inf":
                drop = down[own] @ cp.pos(w) + up[own] @ cp.neg(w)
            else:
                drop = cp.norm(cp.multiply(down[own][0], w), DUAL_NORM[norm])
            leads.append(drop - X[own] @ w - b[c] + b[k])
        if loss == "hinge":
            total += p[own] @ cp.pos(1 + cp.max(cp.vstack(leads), axis=0))
        else:
            total += p[own] @ cp.log_sum_exp(cp.vstack([np.zeros(own.sum()), *leads]), axis=0)
    return total + lam * cp.sum_squares(W)


def _least(X, y, p, down, up, *, intercept=True, **game):
    count = y.max() + 1
    W, b = cp.Variable((count, X.shape[1])), cp.Variable(count) if intercept else np.zeros(count)
    problem = cp.Problem(cp.Minimize(objective(X, y, p, W, b, down, up, **game)))
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-9, tol_feas=1e-9)


def minimum(X, y, **game):
    """The game's value."""
    return _least(X, y, shares(y, **game), *ranges(X, y, **game), **game)


def _rows_of(model):
    W, b = model.classifier.weights, model.classifier.intercepts
    return (np.vstack([-W, W]) / 2, np.append(-b, b) / 2) if len(W) == 1 else (W, b)


def worst_case(X, y, model, **game):
    p = shares(y, **game)
    return float(objective(X, y, p, *_rows_of(model), *ranges(X, y, **game), **game).value)


def attacked(X, y, attack, **game):
    """Every row that the attack may make, with its label and its weight. All must be legal."""
    if isinstance(attack, Mixture):
        Xs, ys, ps = zip(*(attacked(X, y, move, **game) for move in attack.moves), strict=True)
        return np.vstack(Xs), np.hstack(ys), np.hstack([*map(np.multiply, ps, attack.weights)])
    p, (down, up) = shares(y, **game), ranges(X, y, **game)
    if attack.chances is None:
        rows, moved = np.arange(len(y)), attack.apply(X, y)
    else:
        chances = attack.chances.cpu().numpy()
        assert np.allclose(chances.sum(1), 1)
        rows, rivals = chances.nonzero()
        moved = X[rows] - attack.shifts.cpu().numpy()[y[rows], rivals]
        moved, p = moved.clip(*game.get("bounds", (None, None))), p[rows] * chances[rows, rivals]
    delta = moved - X[rows]
    assert (-down[rows] - 1e-12 <= delta).all() and (delta <= up[rows] + 1e-12).all()
    units = delta / np.maximum(down, up)[rows].clip(min=1e-300)
    if game.get("norm", "inf") != "inf":
        assert np.linalg.norm(units, game["norm"], axis=1).max() <= 1 + 1e-9
    return moved, y[rows], p


def utility(X, y, attack, model, **game):
    X, y, p = attacked(X, y, attack, **game)
    return float(objective(X, y, p, *_rows_of(model), 0 * X, 0 * X, **game).value)


def best_response(X, y, attack, **game):
    """The least loss of any model against this attack."""
    X, y, p = attacked(X, y, attack, **game)
    return _least(X, y, p, 0 * X, 0 * X, **game)


def true_gap(X, y, profile, **game):
    upper = worst_case(X, y, profile.defender, **game)
    return upper - best_response(X, y, profile.adversary, **game)
