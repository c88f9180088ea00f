import itertools

import numpy as np
import pytest

from games.datasets import synthetic
from games.theory import Distribution, bounds, check_theorems

STRONG = {1: 0.7, -1: 0.3}
PRINTED = "Theorem 9, weights as printed"
GENERAL = ["Lemma 4", "Theorem 1", "Corollary 1", *(f"Theorem {n}" for n in (4, 5, 6, 7))]


def statuses(checks):
    return {name: check.status for name, check in checks.items()}


def random_feature(rng, mean):
    values, chances = rng.normal(size=3) * rng.uniform(0.1, 1), rng.dirichlet([2, 2, 2])
    return dict(zip(values - chances @ values + mean, chances, strict=True))


@pytest.mark.parametrize("seed", range(8))
def test_the_general_theorems_hold_exactly_on_product_distributions(seed):
    rng = np.random.default_rng(seed)
    means = np.array([0.6, -0.5, 0.25, -0.2, 0.1]) * rng.uniform(0.8, 1.1, 5)
    population = Distribution.product([random_feature(rng, mean) for mean in means])
    np.testing.assert_allclose(population.mean, means)
    found = statuses(check_theorems(population, 0.3, rng.choice([0.1, 0.3, 1])))
    assert [found[name] for name in GENERAL] == ["holds"] * len(GENERAL)
    assert "violated" not in found.values()


def test_every_condition_can_be_met_and_one_printed_inequality_is_false():
    population = Distribution.product([STRONG] + [{0.49: 0.5, -0.11: 0.5}] * 4 + [{0.19: 1}] * 2400)
    checks = check_theorems(population, 0.39, 23)
    assert statuses(checks) == dict.fromkeys(checks, "holds") | {PRINTED: "violated"}
    assert checks[PRINTED].right < -1 and checks["Theorem 10"].left > 0


@pytest.mark.parametrize("noise", ["normal", "laplace", "rademacher"])
def test_large_samples(noise):
    data = synthetic(4000, 0, 400, mu=0.15, sigma=0.15, distribution=noise)
    found = statuses(check_theorems(Distribution(data.X, data.y), 0.35, 3))
    unmet = dict.fromkeys(["Theorem 2", "Theorem 3"], "not applicable")
    assert found == dict.fromkeys(found, "holds") | unmet | {PRINTED: "inconclusive"}


def test_the_sides_of_a_check_are_those_of_a_game_solved_by_hand():
    # z = 0.25 with ε = 0.5 and λ = 1 gives w = 0.25, -0.25, 0.75, -0.25, ...
    checks = check_theorems(Distribution.product([{0.25: 1}]), 0.5, 1)
    assert (checks["Lemma 4"].left, checks["Lemma 4"].right) == pytest.approx((0.75, 2**0.5))
    assert checks["Corollary 1"].right - checks["Corollary 1"].left == pytest.approx(0.25)
    assert checks["Lemma 6"].left == pytest.approx((1 - 1 / (4 * 0.75**2)) / 0.75)


@pytest.mark.parametrize("exact", [True, False])
def test_correlated_features_are_not_applicable_and_do_break_the_conclusion(exact):
    # The second feature has mean zero, but cancels the noise in the first.
    z = np.tile([[2.0, 1.5], [-1.0, -1.5]], (1 if exact else 200, 1))
    X, y = np.vstack([z, -z]), np.repeat([1, -1], len(z))
    checks = check_theorems(Distribution(X, y, np.ones(4) if exact else None), 0.1, 0.01)
    assert [name for name, check in checks.items() if check.status != "not applicable"] == [
        "Lemma 4"
    ]
    assert "not independent" in checks["Theorem 5"].reason and checks["Theorem 5"].left > 1


def test_dependence_without_correlation_is_found_in_a_population():
    z = np.array([[a, b, a * b] for a in (1, -1) for b in (1, -1)]) + 0.1
    population = Distribution(np.vstack([z, -z]), np.repeat([1, -1], 4), np.ones(8))
    assert population.slar_faults == ("the features are not independent given the label",)


def test_asymmetric_means_are_named():
    data = synthetic(2000, 0, 5, mu=0.1, sigma=0.3)
    data.X[:, 3] += 0.2
    assert Distribution(data.X, data.y).slar_faults == (
        "the class means of feature 3 are not symmetric",
    )


def test_a_claim_about_nothing_does_not_pass():
    robust = check_theorems(Distribution.product([STRONG, {0.5: 1}]), 0.1)
    assert robust["Theorem 7"].reason == "no feature is non-robust"
    unused = check_theorems(Distribution.product([STRONG, {0.0: 1}]), 0.1)
    assert unused["Theorem 1"].reason == "no non-robust weight is used"
    assert (
        "condition (6) needs"
        in check_theorems(Distribution.product([STRONG, {0.05: 1}]), 0.1)["Theorem 8"].reason
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_supremum_over_attacks_is_bounded_tightly(seed):
    rng = np.random.default_rng(seed)
    mean, sigma, eps, lam = (
        rng.uniform(0.1, 0.9, 6),
        rng.uniform(0, 1, 6),
        0.3,
        10 ** rng.uniform(-2, 1),
    )
    moved = mean + eps * np.array(list(itertools.product([-1, 0, 1], repeat=6)))
    size = np.linalg.norm(moved, axis=1)
    spread = np.linalg.norm(moved * sigma, axis=1) / size
    true = ((spread / size + lam / (2 * size**2)) / 2 + np.sqrt(2 / lam) * spread / 2).max()
    assert true <= bounds.worst_hurdle(mean, sigma**2, eps, lam) < 1.02 * true


def test_bad_products_are_refused():
    with pytest.raises(ValueError, match=r"feature 1 sum to 0\.9"):
        Distribution.product([STRONG, {0: 0.9}])
    with pytest.raises(ValueError, match="rows: over"):
        Distribution.product([STRONG] * 60)
