"""The linear game written out plainly, in NumPy and CVXPY. Labels are ±1."""

import cvxpy as cp
import numpy as np

DUAL_NORM = {"inf": 1, 2: 2, 1: np.inf}
LOSS = {"hinge": lambda m: cp.pos(1 - m), "logistic": lambda m: cp.logistic(-m)}


def objective(
    X, y, w, b, *, eps=0.0, lam, norm="inf", loss="hinge", bounds=None, sample_weight=None, **_
):
    """The worst-case loss, as a CVXPY expression of variables or of numbers."""
    margins = cp.multiply(y, X @ w + b)
    if bounds is not None:
        ends = [y[:, None] * np.clip(X + sign * np.asarray(eps), *bounds) for sign in (-1, 1)]
        lowest, highest = np.minimum(*ends), np.maximum(*ends)
        margins = (lowest + highest) / 2 @ w - (highest - lowest) / 2 @ cp.abs(w) + y * b
    elif np.any(eps):
        margins = margins - cp.norm(cp.multiply(eps, w), DUAL_NORM[norm])
    p = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
    return p / p.sum() @ LOSS[loss](margins) + lam / 2 * cp.sum_squares(w)


def minimum(X, y, *, intercept=True, **game):
    w, b = cp.Variable(X.shape[1]), cp.Variable() if intercept else 0.0
    problem = cp.Problem(cp.Minimize(objective(X, y, w, b, **game)))
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-9, tol_feas=1e-9)


def worst_case(X, y, model, **game):
    return float(objective(X, y, model.weights.cpu().numpy(), model.intercept, **game).value)


def best_response(X, y, attack, **game):
    """The least loss of any model on the rows as this attack leaves them."""
    return minimum(attack.apply(X, y), y, **{**game, "eps": 0.0, "bounds": None})


def true_gap(X, y, profile, **game):
    upper = worst_case(X, y, profile.defender, **game)
    return upper - best_response(X, y, profile.adversary, **game)


def blobs(n, d, apart=1.5, seed=0):
    """Two Gaussian classes whose means are about 2 × `apart` from each other."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.resize([1.0, -1.0], n))
    return rng.normal(size=(n, d)) + np.outer(y, rng.normal(size=d)) * apart / d**0.5, y


def random_game(seed):
    """Data and options, drawn over every kind of threat and loss."""
    rng = np.random.default_rng(seed)
    n, d = rng.choice([4, 25, 80]), rng.choice([1, 4, 30])
    X, y = blobs(n, d, rng.choice([0.5, 3]), seed)
    game = {
        "eps": rng.choice([0, 0.03, 0.3, 1])
        * (1 if rng.random() < 0.6 else rng.integers(3, size=d)),
        "lam": 10 ** rng.uniform(-3, 0.5),
        "norm": ["inf", "inf", 2, 1][rng.integers(4)],
        "loss": ["hinge", "hinge", "logistic"][rng.integers(3)],
        "intercept": bool(rng.integers(2)),
    }
    if game["norm"] == "inf" and rng.random() < 0.4:
        X, game["bounds"] = X.clip(-1, 1.5), (-1, 1.5)
    if rng.random() < 0.3:
        game["sample_weight"] = rng.exponential(size=n) * (np.arange(n) != 1)
    return X, y, game
