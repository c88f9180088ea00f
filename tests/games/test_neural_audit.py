"""The audit of a network, against figures that are known exactly."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from gamekit import ADVERSARY, IllegalMove, respond
from games import NeuralGame, audit
from games.neural import Judge
from players import PGD
from tests.networks import BUDGETS, HALF, Written, X, Y, both, figures, summing

ROBUST = "estimated_robust_accuracy"


def linear(classes=10, features=12, rows=60):
    """A layer, rows, its answers, and the (rows, rivals, features) leads of their weights."""
    rng, layer = np.random.default_rng(0), nn.Linear(features, classes, bias=False).double()
    x, w = rng.normal(size=(rows, features)), rng.normal(size=(classes, features))
    layer.weight.data, y = torch.tensor(w), (x @ w.T).argmax(1)
    return layer, x, y, np.stack([np.delete(w[k] - w, k, 0) for k in y])


def radii(x, leads, dual):
    return ((leads * x[:, None]).sum(2) / np.linalg.norm(leads, dual, axis=2)).min(1)


@pytest.mark.parametrize(("norm", "dual", "unit"), [("inf", 1, 0.1), (2, 2, 0.3), (1, np.inf, 0.5)])
def test_each_row_of_a_linear_model_breaks_at_the_first_eps_past_its_radius(norm, dual, unit):
    layer, x, y, leads = linear()
    eps, exact = unit * np.array([2, 0.5, 1]), radii(x, leads, dual)
    curve = audit(layer, x, y, eps, norm=norm, device="cpu")
    rows = curve.rows
    assert curve.to_dict("list") == {
        "eps": [*eps],
        "accuracy": [1] * 3,
        ROBUST: [(exact > e).mean() for e in eps],
    }
    first = [min(eps[eps >= radius], default=np.nan) for radius in exact]
    np.testing.assert_array_equal(rows["broken_at"], first)
    assert rows["attack"].isna().equals(rows["broken_at"].isna())


def test_rows_are_reported_by_their_labels(device):
    y = ["yes", "no", "no", "no", "yes", "yes", "yes", "yes"]
    curve = audit(summing(), X, y, [0, 0.06, 0.1], device=device)
    rows = curve.rows
    assert curve[ROBUST].tolist() == [7 / 8, 5 / 8, 3 / 8] and (curve["accuracy"] == 7 / 8).all()
    assert rows["label"].tolist() == y and rows["prediction"].tolist() == ["no"] * 4 + ["yes"] * 4
    np.testing.assert_array_equal(rows["broken_at"][:7], [0, np.nan, 0.1, 0.06, 0.06, 0.1, np.nan])
    assert rows["attack"].dropna().tolist() == ["none needed"] + ["PGD on the cross-entropy"] * 4


def test_a_far_rival_with_a_steep_logit_is_found_by_aiming_at_it():
    # Class 1 is near but out of reach. Class 2 is far, and rises by 40 along the second feature.
    layer = nn.Linear(2, 3)
    layer.weight.data = torch.tensor([[0.0, 0.0], [0.0, -0.5], [0.0, 40.0]])
    layer.bias.data = torch.tensor([0.0, -1.0, -39.5])
    rows = audit(layer, torch.zeros(8, 2), [0] * 8, 1.0, device="cpu").rows
    assert (rows["broken_at"] == 1).all() and "targeted PGD" in rows["attack"].tolist()


def test_a_feature_behind_a_dead_unit_is_found_in_l1():
    # Every feature lowers the score a little. The first, once past 0.2, lowers it a lot.
    def write(_, x):
        return 1 - 0.01 * x.sum(1) - 2 * (x[:, 0] - 0.2).relu()

    rows = torch.zeros(20, 50)
    assert figures(Written(write), rows, [1] * 20, 1.0, norm=1, bounds=(0, 1))[ROBUST] == 0


def test_a_random_network_is_scored_by_its_chance_of_being_right():
    # An attack leaves a score of 0.8 under noise of the same size.
    module, rows = Written(lambda score, x: score(x) + 0.8 * torch.randn(len(x), 1)), X[[6] * 100]
    curve = audit(module, rows, [1] * 100, [0.15, 0.3], device="cpu")
    lines = curve.rows
    assert curve[ROBUST].tolist() == pytest.approx([0.841, 0.023], abs=0.02)  # 3 standard errors
    assert (lines["broken_at"] == 0.3).all()
    again, other = (audit(module, rows, [1] * 100, 0.15, seed=s, device="cpu") for s in (0, 1))
    assert again[ROBUST][0] == curve[ROBUST][0] != other[ROBUST][0]


def test_a_bare_class_number_is_nearly_as_robust_as_the_scores_behind_it():
    layer, x, y, leads = linear(classes=5)
    weights = layer.weight.detach().numpy()
    module = Written(lambda _, x: torch.from_numpy((x.numpy() @ weights.T).argmax(1)), layer)
    curve = audit(module, x, y, 0.5, norm=2, judge=Judge(queries=1000), device="cpu")
    rows = curve.rows
    exact = (radii(x, leads, 2) > 0.5).mean()
    assert exact <= curve[ROBUST][0] <= exact + 1 / len(x) + 1e-9
    assert rows["attack"].str.contains("substitute").any()


@pytest.mark.parametrize("norm", BUDGETS)
def test_the_game_and_a_stream_give_the_same_figures(norm):
    options, data = {"eps": BUDGETS[norm], "norm": norm, "device": "cpu"}, TensorDataset(X, Y)
    curve = audit(summing(), X, Y, **options)
    rows = curve.rows
    assert curve.iloc[0, 1:].to_dict() == HALF == figures(summing(), **options)
    for stream in data, DataLoader(data, batch_size=3):
        pd.testing.assert_frame_equal(audit(summing(), stream, **options).rows, rows)


@pytest.mark.parametrize("eps", [None, [], -1, [0.1, np.nan], "0.1", [[0.1]]])
def test_eps_must_be_budgets(eps):
    with pytest.raises((ValueError, TypeError), match="eps"):
        audit(summing(), X, Y, eps)


class TenAndTwo(nn.Module):
    """Ten logits, of which two decide, and a two-wide output that says the opposite."""

    def __init__(self, labels, order):
        super().__init__()
        self.layer, self.extra, self.labels, self.order = summing(), summing(), labels, order

    def forward(self, x):
        logits = torch.full((len(x), 10), -50.0)
        logits[:, self.labels] = both(self.layer(x))
        return (logits, -both(self.extra(x)))[:: self.order]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("labels", [[0, 1], [3, 8]])
def test_ten_logits_are_told_from_a_two_wide_output_on_two_labels(labels, order):
    assert figures(TenAndTwo(labels, order), y=torch.tensor(labels)[Y]) == HALF


def test_a_two_wide_embedding_is_not_the_logits_of_an_untrained_network():
    layers = nn.Sequential(nn.Linear(16, 2), nn.Linear(2, 10))
    module = Written(lambda layers, x: (layers[0](x), layers(x)), layers)
    assert NeuralGame(module, X, Y, 0.1).logits == 10


def test_a_logit_may_be_positive_at_every_probe():
    # It is negative only within 0.1 of a point that lies 0.2 from the second row.
    module = Written(lambda _, x: (x - 0.35).norm(dim=1) - 0.1)
    curve = audit(module, X[:2], [1, 1], [0.05, 0.15], norm=2, device="cpu")
    assert curve[ROBUST].tolist() == [1, 0.5]


def test_budgets_may_be_tensors_but_not_differ_by_feature():
    assert audit(summing(), X, Y, [*torch.tensor([0, 0.1])])[ROBUST].tolist() == [1, 0.5]
    with pytest.raises(ValueError, match="differs by feature"):
        audit(summing(), X, Y, [torch.full((16,), 0.1)])


class Shuffling(IterableDataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __iter__(self):
        return ((X[row], Y[row]) for row in self.rng.permutation(len(X)))


def test_a_stream_that_shuffles_itself_keeps_each_label_with_its_row():
    rows = audit(summing(), Shuffling(), eps=0.1).rows
    assert rows["label"].equals(rows["prediction"]) and rows["broken_at"].count() == 4
    streamed, held = (
        NeuralGame(summing(), *data, eps=0.1, fit_steps=0) for data in ([Shuffling()], [X, Y])
    )
    gaps = [game.gap(game.opening(ADVERSARY), summing()) for game in (streamed, held)]
    assert gaps[0] == pytest.approx(gaps[1])
    with pytest.raises(ValueError, match="takes no sample_weight"):
        NeuralGame(summing(), Shuffling(), eps=0.1, sample_weight=np.arange(8))
    with pytest.raises(IllegalMove, match="no adversary but NoAttack"):
        respond(streamed, PGD(1), summing())
