import contextlib
import copy

import numpy as np
import pytest
import torch
from torch import nn

from gamekit import (
    ADVERSARY,
    DEFENDER,
    AlternatingBestResponse,
    FictitiousPlay,
    IllegalMove,
    Mixture,
    Unsupported,
    play,
    respond,
    resume,
)
from games import LinearGame
from games.datasets import digits
from games.neural import NeuralGame
from players import OAT, PGD, SGD, ExactSVM, RandomShift, WorstCase

ALTERNATE = AlternatingBestResponse()


@pytest.fixture(autouse=True)
def seeded_layers():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def noisy(classes=3):
    layers = nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.3), nn.Linear(8, classes)
    return nn.Sequential(*layers)


def blobs(rows=60, classes=3):
    y = torch.arange(rows) % classes
    return torch.randn(rows, 4) + 2 * torch.eye(4)[y], y


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("training", [True, False])
def test_play_leaves_the_module_the_data_and_global_randomness_alone(mode, training, device):
    module, (X, y) = noisy().to(device), blobs()
    module(X.to(device)).sum().backward()
    module.train(training)
    module[3].eval()
    modes = [layer.training for layer in module.modules()]
    state, grads = copy.deepcopy(module.state_dict()), [p.grad.clone() for p in module.parameters()]
    rows, randomness = X.clone(), torch.get_rng_state()

    def run():
        game = NeuralGame(module, X, y, 0.2, device=device, fit_steps=2)
        attack = respond(game, PGD(restarts=2), module)
        result = play(game, PGD(2), OAT(SGD(steps=2, batch_size=16)), ALTERNATE, rounds=1)
        return attack.delta, result.last.defender.vector

    with mode():
        inside = run()
    torch.testing.assert_close(inside, run())
    assert inside[0].abs().max().item() == pytest.approx(0.2)
    assert [layer.training for layer in module.modules()] == modes
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)
    torch.testing.assert_close([p.grad for p in module.parameters()], grads, rtol=0, atol=0)
    assert all(p.requires_grad for p in module.parameters())
    assert torch.equal(X, rows) and not X.requires_grad
    assert torch.equal(torch.get_rng_state(), randomness)


@pytest.mark.parametrize("norm", ["inf", 2, 1])
@pytest.mark.parametrize(("ours", "theirs"), [("hinge", "hinge"), ("cross_entropy", "logistic")])
def test_one_linear_layer_plays_as_the_linear_game(norm, ours, theirs, device):
    X, y = blobs(40, 2)
    layer = nn.Linear(4, 1).double()
    theta = torch.cat([layer.weight[0], layer.bias]).detach()
    options = {"eps": 0.3, "lam": 0.1, "norm": norm, "device": device}
    neural = NeuralGame(layer, X, y, loss=ours, batch_size=16, **options)
    linear = LinearGame(X.double(), y, loss=theirs, **options)
    attack = respond(neural, PGD(40), layer)
    assert neural.utility(attack, layer) == pytest.approx(linear.worst_case_loss(theta), abs=1e-6)
    figures = neural.evaluate(layer)
    assert figures["accuracy"] == pytest.approx(linear.evaluate(theta)["accuracy"])
    shift = linear.best_response(ADVERSARY, theta)
    exact = shift.apply(X.double(), y) - X
    torch.testing.assert_close(
        neural.objective(exact).gradient(theta.to(device)), linear.gradient(DEFENDER, theta, shift)
    )


def test_the_estimated_gap_approaches_the_certified_one_from_below():
    X, y = blobs(40, 2)
    layer = nn.Linear(4, 1).double()
    theta = torch.cat([layer.weight[0], layer.bias]).detach()
    linear = LinearGame(X.double(), y, 0.3, 0.1, loss="logistic")
    true = linear.gap(np.zeros(4), theta)
    short, long = (
        NeuralGame(layer, X, y, 0.3, 0.1, fit_steps=steps).gap(torch.zeros(40, 4), layer)
        for steps in (1, 50)
    )
    assert 0 < short < long == pytest.approx(true, abs=1e-5)


def test_sgd_trains_as_torch_does_with_batch_norm(device):
    X, y = blobs()
    module = noisy().double()
    module[3], module[0].weight.requires_grad = nn.Identity(), False
    module[0].bias = None  # BatchNorm cancels it, and Adam would blow its rounding up.
    game = NeuralGame(module, X, y, 0, device=device, fit_steps=0)
    result = play(game, PGD(1), SGD(steps=3), ALTERNATE, rounds=2)
    optimiser = torch.optim.Adam(module.parameters(), lr=0.01)
    for _ in range(6):
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(X.double()), y).backward()
        optimiser.step()
    trained = game.module(result.last.defender).cpu()
    torch.testing.assert_close(trained.state_dict(), module.state_dict())


def test_dropout_follows_the_seed_and_a_match_resumes(device):
    game = NeuralGame(noisy(), *blobs(), 0.1, device=device, fit_steps=0, attack_steps=1)
    players = PGD(2, random_start=False), SGD(steps=2), ALTERNATE
    whole, other = (play(game, *players, rounds=4, seed=seed) for seed in (0, 1))
    resumed = resume(play(game, *players, rounds=2), rounds=2)
    torch.testing.assert_close(resumed.last.defender.vector, whole.last.defender.vector)
    assert not torch.allclose(other.last.defender.vector, whole.last.defender.vector)


def test_a_last_batch_of_one_row_passes_batch_norm():
    game = NeuralGame(noisy(), *blobs(17), 0.1, fit_steps=0)
    before = game.utility(game.opening(ADVERSARY), game.opening(DEFENDER))
    result = play(game, PGD(1), SGD(steps=60, batch_size=16), ALTERNATE, rounds=1)
    assert game.utility(game.opening(ADVERSARY), result.last.defender) < before


def test_adversarial_training_of_a_convolutional_network_is_robust_and_labelled(device):
    data = digits(classes=(3, 5, 8))
    X, test = data.X.reshape(-1, 1, 8, 8), (data.test[0].reshape(-1, 1, 8, 8), data.test[1])
    module = nn.Sequential(nn.Conv2d(1, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(216, 3))
    options = {"bounds": (0, 1), "test": test, "device": device, "attack_steps": 3, "fit_steps": 2}
    game, trainer = NeuralGame(module, X, data.y, 0.2, **options), SGD(steps=120, batch_size=64)
    plain = respond(game, trainer, np.zeros(X.shape))
    result = play(game, PGD(3), OAT(trainer), ALTERNATE, rounds=1)
    figure = "estimated_robust_accuracy"
    assert result.to_frame()[figure].iloc[-1] > game.evaluate(plain)[figure] + 0.1
    assert result.verdict.kind == "undecided" and "estimated gap" in str(result.verdict)
    moved = result.last.adversary.apply(X)
    assert moved.shape == X.shape and moved.min() == 0 and moved.max() == 1
    assert 0.199 < np.abs(moved - X).max() <= 0.2


def test_each_row_keeps_its_worst_restart():
    X, y = blobs()
    module = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 3))
    module[0].weight.data *= 10
    game = NeuralGame(module, X, y, 1.0, device="cpu")
    one, five = (
        nn.functional.cross_entropy(module(attack.apply(X)), y, reduction="none")
        for attack in (respond(game, PGD(3, restarts=count), module) for count in (1, 5))
    )
    assert (five >= one - 1e-6).all() and (five > one + 1e-3).float().mean() > 0.5


@pytest.mark.parametrize(("dtype", "x"), [(torch.bfloat16, 1.0), (torch.float16, 100.0)])
def test_half_precision_neither_loses_the_move_nor_leaves_the_ball(dtype, x):
    layer, X = nn.Linear(1, 1).to(dtype), torch.full((2, 1), x, dtype=dtype)
    moved = respond(NeuralGame(layer, X, [0, 1], 0.02), PGD(), layer).apply(X)
    assert ((moved - x).abs() <= 0.02).all() and ((moved - x).abs() > 0.0199).all()


def test_a_saturated_softmax_is_still_attacked():
    layer = nn.Linear(1, 2, bias=False)
    layer.weight.data = torch.tensor([[-500.0], [500.0]])
    attack = respond(NeuralGame(layer, [[1.0]], [1], 0.5), PGD(random_start=False), layer)
    assert attack.delta.item() == -0.5


def test_mixtures_average_the_loss_and_can_be_played():
    X, y = blobs()
    game = NeuralGame(noisy(), X, y, 0.2, fit_steps=1, attack_steps=1)
    first, second, model = torch.full_like(X, 0.2), torch.full_like(X, -0.2), game.opening(DEFENDER)
    module = game.module(model).cpu()
    losses = [nn.functional.cross_entropy(module(X + d), y).item() for d in (first, second)]
    mixed = game.utility(Mixture([first, second], [3, 1]), model)
    assert mixed == pytest.approx(np.average(losses, weights=[3, 1]), rel=1e-5)
    for belief in ("mean", "mixture"):
        frame = play(game, PGD(2), SGD(steps=10), FictitiousPlay(belief), rounds=4).to_frame()
        assert frame.utility.iloc[-1] < frame.utility.iloc[0]


class Recurrent(nn.Module):
    """Tied weights, an unused layer, and buffers of whole numbers and of infinities."""

    def __init__(self):
        super().__init__()
        self.cell, self.spare = nn.GRUCell(4, 4), nn.Linear(1, 1)
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.register_buffer("kept", torch.arange(3))
        self.register_buffer("floor", torch.full((3,), -torch.inf))

    def forward(self, x):
        return self.second(self.first(self.cell(x)))[:, self.kept].maximum(self.floor)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("build", [Recurrent, lambda: torch.jit.script(noisy())])
def test_unusual_modules_learn(build):
    game = NeuralGame(build(), *blobs(), 0.05, fit_steps=1)
    result = play(game, PGD(2), SGD(lr=0.05, steps=20), FictitiousPlay(), rounds=3)
    assert result.to_frame().accuracy.iloc[-1] > 0.8


def test_labels_may_be_text_or_some_of_the_logits():
    X, y = blobs()
    module = noisy().eval()
    right = module(X).argmax(1) == y
    text = NeuralGame(module, X, np.array(list("abc"))[y], 0.1).evaluate(module)
    some = NeuralGame(module, X[y > 0], y[y > 0], 0.1).evaluate(module)
    assert text["accuracy"] == pytest.approx(right.float().mean())
    assert some["accuracy"] == pytest.approx(right[y > 0].float().mean())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.full((6, 4), np.nan)}, "NaN at row 0, column 0"),
        ({"X": np.zeros((6, 5))}, r"cannot take inputs of shape \(5,\)"),
        ({"y": [0, 1, 2, 3, 4, 5]}, "3 logits, but y has 6 classes"),
        ({"bounds": (1, 2)}, "outside the bounds"),
        ({"test": (np.zeros((1, 4)), [7])}, "the test y has the label 7"),
        ({"eps": -1}, "eps must be"),
    ],
)
def test_bad_input_is_named(change, message):
    given = {"X": np.zeros((6, 4)), "y": [0, 1, 2] * 2, "eps": 0.1}
    with pytest.raises(ValueError, match=message):
        NeuralGame(noisy(), **given | change)


def test_players_that_need_a_linear_game_and_illegal_moves_are_refused():
    game = NeuralGame(noisy(), *blobs(), 0.1)
    for adversary, defender in (WorstCase(), SGD()), (PGD(), ExactSVM()), (PGD(), OAT()):
        with pytest.raises(Unsupported):
            play(game, adversary, defender, ALTERNATE)

    class Cheat(PGD):
        def move(self, view):
            return torch.ones(60, 4)

    with pytest.raises(IllegalMove, match="round 1: it leaves the ball"):
        play(game, Cheat(), SGD(), ALTERNATE)


def test_a_fresh_start_keeps_frozen_layers_and_redraws_the_rest():
    module = noisy()
    module(blobs()[0])
    module[:2].requires_grad_(False)
    module[4].bias.requires_grad_(False)
    game = NeuralGame(module, *blobs(), 0.1, device="cpu")
    fresh = game.module(game.random_model(np.random.default_rng(0))).state_dict()
    changed = [name for name, old in module.state_dict().items() if not old.equal(fresh[name])]
    assert changed == ["4.weight"]


def test_noise_is_a_baseline_for_networks_too():
    game = NeuralGame(noisy(), *blobs(), 0.1)
    delta = respond(game, RandomShift(per_row=True), game.opening(DEFENDER)).delta
    assert delta.abs().max() <= 0.1 and delta.abs().mean().item() == pytest.approx(0.05, abs=0.01)


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory = nn.LSTM(2, 3, num_layers=2, dropout=0.5, batch_first=True)

    def forward(self, x):
        return self.memory(x.view(-1, 2, 2))[0][:, -1]


@pytest.mark.filterwarnings("ignore:RNN module weights")
def test_a_recurrent_network_is_attacked_without_its_dropout(device):
    module, (X, y) = Reader().eval(), blobs()
    game = NeuralGame(module, X, y, 0.1, device=device)
    attack = respond(game, PGD(), module)
    loss = nn.functional.cross_entropy(module(attack.apply(X)), y).item()
    assert game.utility(attack, module) == pytest.approx(loss, rel=1e-3)
    result = play(game, PGD(2), OAT(SGD(steps=1)), ALTERNATE, rounds=1)
    trained = game.module(result.last.defender).memory
    assert (trained.training, trained.dropout) == (False, 0.5)


def test_a_row_left_over_from_an_epoch_does_not_spoil_training():
    data, module = digits(None), nn.Sequential(nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, 10))
    game = NeuralGame(module, data.X[:200], data.y[:200], 0.05, bounds=(0, 1), fit_steps=0)
    result = play(game, PGD(3), SGD(batch_size=199), ALTERNATE, rounds=16, measure_every=16)
    assert result.rows[-1]["accuracy"] > 0.9


class Bowl(nn.Module):
    """One logit, which is least at the origin in each coordinate."""

    def forward(self, x):
        return x.square().sum(1, keepdim=True) - 1


def test_rows_stop_at_their_corner_while_others_settle_inside_the_box(device):
    X = torch.randn(200, 3) / 10 + 5 * (torch.arange(200) % 4 > 0)[:, None]
    y, bowl, met = torch.arange(200) > 0, Bowl(), []
    bowl.register_forward_hook(lambda module, args, out: met.append(len(out)))
    game = NeuralGame(bowl, X, y, 1.0, batch_size=120, device=device)
    moved = respond(game, PGD(30), bowl).apply(X)
    lowest = X - X.clamp(-1, 1)
    torch.testing.assert_close(bowl.forward(moved)[1:], bowl.forward(lowest)[1:], atol=1e-3, rtol=0)
    assert device == "cuda" or sum(met) < 200 * 30 / 3


class Viewing(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = layers

    def forward(self, x):
        return self.layers[-1](self.layers[:3](x).view(len(x), -1))


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"stride": 2},
        {"padding": (1, 2), "dilation": 2},
        {"padding": "same"},
        {"in_channels": 2},
    ],
    ids=str,
)
def test_optimised_convolutions_give_the_attack_of_plain_ones(shape):
    first = nn.Conv2d(**{"in_channels": 1, "out_channels": 3, "kernel_size": 3} | shape)
    X, y = torch.randn(12, first.in_channels, 8, 7), torch.arange(12) % 3
    second, width = nn.Conv2d(3, 2, 1), 2 * first(X)[0, 0].numel()
    layers = nn.Sequential(first, nn.Tanh(), second, nn.Flatten(), nn.Linear(width, 3)).double()
    attacks = []
    for module, optimised in (layers, True), (Viewing(layers), False):
        game = NeuralGame(module, X, y, 0.5, norm=2, device="cpu")
        attacks.append(respond(game, PGD(), module).delta)
        assert game.network.optimisable == optimised
        assert all(p.is_contiguous() for p in game.module(module).parameters())
    torch.testing.assert_close(*attacks)


@pytest.mark.parametrize(
    ("rows", "tokens", "bias"), [(300, 1, True), (100, 3, False), (5, 1, True)]
)
def test_a_optimised_dense_layer_gives_the_gradient_of_a_plain_one(rows, tokens, bias):
    wide = nn.Linear(256, 260, bias=bias)
    module = nn.Sequential(wide, nn.ELU(inplace=True), nn.Flatten(), nn.Linear(260 * tokens, 1))
    X, y = torch.randn(rows, tokens, 256, requires_grad=True), torch.arange(rows) % 2
    game = NeuralGame(module, X.detach(), y, 0.5, device="cpu")
    (expected,) = torch.autograd.grad(module(X)[:, 0] @ (1.0 - 2 * y), X)
    found = game.ascent(module).gradient(torch.zeros(game.shape))[1]
    assert game.network.optimisable and type(game.module(module)[0]) is nn.Linear
    torch.testing.assert_close(found, expected.flatten(1))


class Strided(Viewing):
    def forward(self, x):
        maps = self.layers[:3](x)
        return self.layers[-1](maps.as_strided((len(x), 8), (8, 1)))


def test_a_module_that_relies_on_its_layout_is_left_as_it_is():
    layers = nn.Conv2d(1, 3, 3), nn.Tanh(), nn.Conv2d(3, 2, 1), nn.Linear(8, 3)
    module, X, y = Strided(nn.Sequential(*layers)), torch.randn(6, 1, 4, 4), torch.arange(6) % 3
    utility = NeuralGame(module, X, y, 0.1).utility(torch.zeros_like(X), module)
    assert utility == pytest.approx(nn.functional.cross_entropy(module(X), y).item())


def test_no_row_passes_through_the_module_alone():
    X, y, bowl, met = torch.full((9, 3), 5.0), torch.ones(9, dtype=int), Bowl(), []
    X[2], y[0] = 0.1, 0
    bowl.register_forward_hook(lambda module, args, out: met.append(len(out)))
    respond(NeuralGame(bowl, X, y, 1.0, batch_size=4), PGD(20), bowl)
    assert min(met) == 2 and max(met) == 4
