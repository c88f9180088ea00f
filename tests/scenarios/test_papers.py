"""A small version of each of the papers' experiments."""

import pytest
import torch

from gamekit.plots import png
from scenarios import compare
from scenarios.papers.experiment import Experiment
from tests.explained import assert_explained

ROBUST = "estimated_robust_accuracy"


def run(name, **options):
    randomness = torch.get_rng_state()
    experiment = Experiment.read(name, options)
    findings = compare(experiment.scenario(), analysis=experiment.findings).findings
    assert torch.equal(torch.get_rng_state(), randomness)
    assert_explained(findings)
    assert all(png(f.content, dpi=20).startswith(b"\x89PNG") for f in findings.figures.values())
    return findings.tables


def test_the_boundary_flips_every_round():
    tables = run("balcan-geometry")
    assert (tables["rounds"][["w1", "w2"]] > 0).sum(axis=1).tolist() == [2, 0, 2, 0]
    rows = tables["rows"].assign(depth=lambda rows: rows.y * (rows.x1 + rows.x2))
    assert rows.depth[rows.safe].min() > rows.depth[~rows.safe].quantile(0.9)


def test_at_swings_and_oat_settles_on_synthetic_data():
    at, oat = run("balcan-synthetic", rounds=8, seeds=1)["summary"].itertuples()
    assert at.weight_change > 5 * oat.weight_change
    assert at.robust_accuracy < 0.1 and oat.robust_accuracy == pytest.approx(0.7, abs=0.03)


def test_mnist_at_round_ten_and_as_the_budget_grows(shared_data):
    tables = run("balcan-mnist", data=shared_data / "mnist", levels=[8, 128], rounds=10, seeds=1)
    tenth = tables["rounds"].query("level == 64 and round == 10").robust_accuracy
    assert tenth.tolist() == pytest.approx([0.2, 0.8], abs=0.03)
    sweep = tables["sweep"].pivot(index="level", columns="method", values="robust_accuracy")
    assert sweep.equilibrium[64] == pytest.approx(0.891, abs=1e-3)
    assert sweep.OAT.is_monotonic_decreasing and sweep.AT[128] == 0


def test_more_steps_hurt_at_and_help_oat(shared_data):
    table = run("balcan-steps", data=shared_data / "mnist", steps=[1, 20], seeds=1)["summary"]
    # AT at 1 and 20 steps, then OAT, as a plain torch script gives them over the last ten rounds.
    assert table.robust_accuracy.tolist() == pytest.approx([0.80, 0.30, 0.80, 0.87], abs=0.02)


def test_only_the_misprint_is_violated():
    checks = run("balcan-theorems", rows=1500, d=100)["checks"]
    assert set(checks.name[checks.status == "violated"]) == {"Theorem 9, weights as printed"}
    assert checks.name[checks.status == "holds"].nunique() == checks.name.nunique() - 1


def test_correlation_undoes_the_mean_shift_alone():
    gaps = run("balcan-correlation", correlations=[0, 0.5])["gaps"].gap.tolist()
    assert max(gaps[0], gaps[1], gaps[3]) < 1e-6 and gaps[2] > 0.4


def test_a_trade_off_needs_the_usual_risk_and_no_margin():
    table = run("suggala-theorems", weights=[0.25, 4], side=9)["summary"]
    costly = table[table.excess > 0]
    assert costly.domain.tolist() == ["row, no margin", "disc, no margin"]
    assert (costly.risk == "G_adv").all() and not costly.margin.any()


def test_training_on_the_usual_risk_costs_accuracy_without_a_margin():
    table = run("suggala-training", weights=[1], rows=200, steps=100, seeds=1)["summary"]
    ours, usual, *with_margin = table.R
    assert ours + 0.02 < usual and with_margin == [0, 0]


def test_zero_standard_risk_hides_adversarial_risk():
    table = run("suggala-subspace", rounds=8, seeds=1)["summary"]
    assert table.R.tolist() == [0, 0] and table.estimated_R_adv.tolist() == [1, 0]


def test_wider_networks_are_more_robust_and_more_accurate():
    table = run("suggala-width", widths=[4, 64], steps=200, seeds=1)["summary"]
    for (_, training), part in table.groupby(["problem", "training"]):
        narrow, wide = part[ROBUST if training == "standard" else "accuracy"]
        assert wide > narrow + 0.05


def test_better_responses_destabilise_a_network(shared_data):
    options = {"rows": 400, "width": 32, "steps": [100], "rounds": 3, "seeds": 1}
    at, oat = run("neural-stability", data=shared_data / "mnist", **options)["summary"].itertuples()
    assert at.weight_change > 1.5 * oat.weight_change
    assert getattr(at, ROBUST) < getattr(oat, ROBUST) - 0.2
