"""Modules, labels and budgets as people write them."""

import copy
import random
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gamekit import ADVERSARY, DEFENDER, AlternatingBestResponse, Defender, play, respond
from games import NeuralGame, RiskGame
from players import OAT, PGD, SGD
from tests.networks import HALF, C, Written, X, Y, both, figures, summing

ALTERNATE = AlternatingBestResponse()
STILL = torch.zeros_like(X)


@pytest.fixture(autouse=True)
def seeded_layers():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


PROBABILITIES = {
    "sigmoid": lambda s: s.sigmoid(),
    "indexed": lambda s: s.sigmoid()[:, 0],
    "clamped": lambda s: s.sigmoid().clamp(1e-7, 1 - 1e-7),
    "cast": lambda s: s.sigmoid().double(),
    "ensemble": lambda s: torch.stack([s.sigmoid(), s.sigmoid()]).mean(0),
    "by hand": lambda s: 1 / (1 + torch.exp(-s)),
    "detached": lambda s: s.sigmoid().detach(),
    "softmax": lambda s: both(s).softmax(1),
    "one column of softmax": lambda s: both(s).softmax(1)[:, 1:],
    "cat": lambda s: torch.cat([1 - s.sigmoid(), s.sigmoid()], 1),
    "exp of log_softmax": lambda s: both(s).log_softmax(1).exp(),
    "log_softmax": lambda s: both(s).log_softmax(1),
    "logsigmoid": F.logsigmoid,
    "one column of log_softmax": lambda s: both(s).log_softmax(1)[:, 1],
}
DECISIONS = {
    "bool": lambda s: s > 0,
    "float": lambda s: (s > 0).float(),
    "argmax": lambda s: both(s).argmax(1),
    "one-hot": lambda s: F.one_hot(both(s).argmax(1), 2),
    "saturated": lambda s: (1000 * s).sigmoid(),
    "half": lambda s: s.sigmoid().half(),
    "hardsigmoid": F.hardsigmoid,
    "a sigmoid for each class": lambda s: (both(s) + 1).sigmoid(),
}


@pytest.mark.parametrize("name", PROBABILITIES)
def test_probabilities_give_the_figures_and_the_loss_of_their_logits(name, device):
    module = Written(lambda score, x: PROBABILITIES[name](score(x)))
    game = NeuralGame(module, X, Y, 0.1, device=device)
    assert game.evaluate(module) == HALF
    loss = F.binary_cross_entropy_with_logits(16 * C - 8, Y.float()).item()
    assert game.utility(STILL, module) == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize("name", DECISIONS)
def test_hard_and_coarse_outputs_are_read(name):
    assert figures(Written(lambda score, x: DECISIONS[name](score(x)))) == HALF


def test_the_number_of_one_class_among_three_is_read():
    module = Written(lambda score, x: ((s := score(x)) > 0).long() + (s > 6).long())
    assert figures(module, y=Y + (C > 0.8)) == {"accuracy": 1, "estimated_robust_accuracy": 3 / 8}


@pytest.mark.parametrize("dtype", [torch.long, torch.float])
@pytest.mark.parametrize("numbers", [(0, 1, 7), (3, 8, 0), (8, 3, 5), (1, 2, 2)])
def test_class_numbers_are_read_on_rows_of_two_of_the_classes(numbers, dtype):
    # The third class begins past the last row, which an attack can push into it.
    numbers = torch.tensor(numbers)
    module = Written(lambda score, x: numbers[((s := score(x)) > 0).long() + (s > 7)].to(dtype))
    robust = 4 / 8 if numbers[1] == numbers[2] else 3 / 8
    assert figures(module, y=numbers[Y]) == {"accuracy": 1, "estimated_robust_accuracy": robust}


@pytest.mark.parametrize("shift", [30, -60])
def test_saturated_sigmoids_are_as_accurate_as_their_argmax(shift):
    module = Written(lambda score, x: (both(score(x)) + shift).sigmoid())
    assert figures(module)["accuracy"] == (module(X).argmax(1) == Y).float().mean() > 0


@pytest.mark.parametrize("bias", [0.3, 0.6, -0.5])
@pytest.mark.parametrize("hidden", [nn.Tanh, nn.Sigmoid, nn.ReLU, nn.Identity])
def test_logits_that_look_like_probabilities_stay_logits(hidden, bias):
    module = nn.Sequential(nn.Linear(16, 4), hidden(), nn.Linear(4, 1))
    module[2].weight.data /= 50
    module[2].bias.data.fill_(bias)
    loss = F.binary_cross_entropy_with_logits(module(X)[:, 0], Y.float()).item()
    assert NeuralGame(module, X, Y, 0.1).utility(STILL, module) == pytest.approx(loss)


Named = namedtuple("Named", ["features", "logits"])


@pytest.mark.parametrize(
    "write",
    [
        lambda score, x: (score(x), x),
        lambda score, x: [x, score(x)],
        lambda score, x: (x[:, :2], both(score(x))),
        lambda score, x: (score(x), score(x).sigmoid(), None),
        lambda score, x: (both(score(x)).argmax(1), both(score(x))),
        lambda score, x: {"hidden": -score(x), "logits": score(x)},
        lambda score, x: {"loss": x.mean(), "out": score(x)},
        lambda score, x: Named(-score(x), score(x)),
        lambda score, x: SimpleNamespace(logits=score(x)),
        lambda score, x: score(x)[:, :, None, None],
        lambda score, x: score(x).squeeze(),
        lambda score, x: score(x.mul_(2)) - 8,
        lambda score, x: score(F.relu(x, inplace=True)),
    ],
)
def test_logits_are_found_in_any_output_and_inputs_may_be_overwritten(write):
    module = Written(write)
    game = NeuralGame(module, X, Y, 0.1, device="cpu")
    assert game.evaluate(module) == HALF
    play(game, PGD(1), OAT(SGD(steps=1)), ALTERNATE, rounds=1)
    assert game.evaluate(module) == HALF


class Keeping(Written):
    def forward(self, x):
        self.score = self.layer(x)
        self.kept = {"all": [self.score * 2]}
        return self.score


def hooked():
    layer = summing()
    layer.bias.data.zero_()
    layer.register_forward_hook(lambda module, args, out: out - 8)
    return layer


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "build",
    [
        lambda: Keeping(None),
        hooked,
        lambda: nn.utils.weight_norm(summing()),
        lambda: nn.utils.parametrizations.weight_norm(summing()),
        lambda: nn.Sequential(summing(), nn.utils.spectral_norm(positive())),
        lambda: nn.Sequential(summing(), nn.utils.parametrizations.spectral_norm(positive())),
        lambda: nn.DataParallel(summing()),
        lambda: torch.compile(summing(), backend="eager"),
        lambda: nn.Sequential(torch.compile(summing(), backend="eager")),
        lambda: torch.jit.script(nn.Sequential(summing(), nn.Sigmoid())),
        lambda: torch.jit.trace(summing(), X),
    ],
)
def test_wrapped_modules_that_have_been_run_are_scored_and_trained(build):
    module = build()
    module(X)
    game = NeuralGame(module, X, Y, 0.1, device="cpu")
    assert game.evaluate(module) == HALF
    trained = play(game, PGD(2), SGD(lr=1e-3, steps=2), ALTERNATE, rounds=1).last.defender
    again = game.admit(DEFENDER, game.module(trained))
    assert type(again) is type(trained) and again.vector.equal(trained.vector)
    assert not trained.vector.equal(game.opening(DEFENDER).vector)


def positive():
    layer = nn.Linear(1, 1, bias=False)
    layer.weight.data.fill_(3)
    return layer


def test_a_lazy_module_is_initialised_in_the_copy_only():
    module, state = (
        nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d(), nn.LazyLinear(2)),
        torch.get_rng_state(),
    )
    game = NeuralGame(module, X, Y, 0.01, device="cpu")
    assert game.evaluate(module) == game.evaluate(game.opening(DEFENDER))
    result = play(game, PGD(1), SGD(lr=0.05, steps=60), ALTERNATE, rounds=1)
    assert result.rows[-1]["accuracy"] == 1
    assert module[0].has_uninitialized_params() and torch.get_rng_state().equal(state)


@pytest.mark.parametrize("module", [summing(), Written(lambda score, x: both(score(x)))])
@pytest.mark.parametrize(
    "y",
    [Y[:, None], F.one_hot(Y), F.one_hot(Y).tolist(), pd.get_dummies(Y), 2 * Y - 1, Y > 0, Y / 1],
)
def test_labels_in_any_form(module, y):
    assert figures(module, y=y) == HALF


@pytest.mark.parametrize("module", [summing(), Written(lambda score, x: score(x).sigmoid())])
@pytest.mark.parametrize("label", [0, -1, False, 0.0, 1, True, 1.0])
def test_rows_of_one_class(module, label):
    assert figures(module, X[4:] if label > 0 else X[:4], [label] * 4) == HALF


def test_test_rows_may_name_the_missing_class():
    assert figures(summing(), X[4:], ["yes"] * 4, test=(X[:4], ["no"] * 4)) == HALF
    with pytest.raises(ValueError, match="1 logit, but y has 1 class, and its labels are not"):
        figures(summing(), X[4:], ["yes"] * 4)


@pytest.mark.parametrize("shape", [(4, 1, 1), (1, 4, 1, 1)])
def test_eps_and_bounds_broadcast_to_an_input(shape, device):
    module, images = nn.Sequential(nn.Flatten(), summing()), X.view(8, 4, 2, 2)
    eps, low = np.reshape([0.4, 0, 0.2, 0.1], shape), torch.tensor([-np.inf, 0, 0, 0.1]).view(shape)
    game = NeuralGame(module, images, Y, eps, bounds=(low, np.inf), device=device)
    moved = respond(game, PGD(), module).apply(images)
    expected = images + (1 - 2 * Y).view(-1, 1, 1, 1) * torch.tensor(eps).float()
    torch.testing.assert_close(moved, expected.maximum(low))
    with pytest.raises(ValueError, match=r"eps has shape \(4,\), which does not broadcast"):
        NeuralGame(module, images, Y, [0.1] * 4)


def test_a_frame_goes_by_name():
    frame, layer = pd.DataFrame({"a": 16 * C - 8, "b": np.ones(8)}), nn.Linear(2, 1, bias=False)
    layer.weight.data = torch.tensor([[1.0, 0.0]])
    named = {"bounds": {"b": (1, 1), "a": (-9, 9)}, "test": (frame[["b", "a"]], Y)}
    assert figures(layer, frame, eps=pd.Series({"b": 0, "a": 1.6}), **named) == HALF


def test_bounds_allow_for_the_rounding_of_the_data():
    pixels = (torch.linspace(0, 1, 128).view(8, 16) - 0.1307) / 0.3081
    low, high = (0 - 0.1307) / 0.3081, (1 - 0.1307) / 0.3081
    for data in pixels, pixels.double():
        game = NeuralGame(summing(), data, Y, 0.1, bounds=(low, high), test=(data, Y))
        assert (respond(game, PGD(), summing()).apply(data) - data).abs().max() <= 0.1
    with pytest.raises(ValueError, match="outside the bounds"):
        NeuralGame(summing(), pixels, Y, 0.1, bounds=(low, high - 1e-4))


class Centring(nn.Module):
    def __init__(self, mean):
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float64))

    def forward(self, x):
        return (x - self.mean).float()


@pytest.mark.parametrize(("eps", "robust"), [(0.1, 0.5), (0, 1)])
@pytest.mark.parametrize("offset", [1.7e9 + 0.25, -1e7])
def test_float64_rows_reach_a_module_that_centres_them_itself(offset, eps, robust, device):
    module, rows = nn.Sequential(Centring(offset), summing()), X.double() + offset
    # Without the first row the bias has a gradient, and does not follow rounding errors.
    game = NeuralGame(module, rows[1:].numpy(), Y[1:], eps, test=(rows, Y), device=device)
    assert game.evaluate(module) == {"accuracy": 1, "estimated_robust_accuracy": robust}
    centred = NeuralGame(summing(), X[1:], Y[1:], eps, device=device)
    ours, theirs = (play(g, PGD(), SGD(steps=3), ALTERNATE, rounds=1) for g in (game, centred))
    assert ours.rows[-1]["utility"] == pytest.approx(theirs.rows[-1]["utility"], rel=1e-4)
    torch.testing.assert_close(
        game.module(ours.last.defender).cpu()(rows), centred.module(theirs.last.defender).cpu()(X)
    )


def flipped_by_a_hook(module):
    module.register_forward_hook(lambda module, args, out: -out)
    return module


@pytest.mark.parametrize(
    "change",
    [
        lambda m: nn.Sequential(m[0], nn.Sigmoid(), m[2]),
        lambda m: nn.Sequential(m[0], nn.LeakyReLU(0.9), m[2]),
        lambda m: nn.Sequential(*m, nn.Softmax(1)),
        lambda m: nn.Sequential(nn.Linear(16, 3), nn.Tanh(), nn.Linear(3, 2)),
        lambda m: summing(),
        flipped_by_a_hook,
    ],
)
def test_the_module_that_is_given_is_the_one_scored(change):
    own = nn.Sequential(nn.Linear(16, 8), nn.LeakyReLU(0.1), nn.Linear(8, 2))
    other = change(copy.deepcopy(own))
    found = []
    for module in own, other:
        game = NeuralGame(module, X, Y, 0.1, lam=0.1, device="cpu")
        attack = respond(game, PGD(), other)
        scores = game.evaluate(other), game.utility(attack, other), game.gap(attack, other)
        found.append((attack.delta, scores, game.module(other)(X)))
    torch.testing.assert_close(*found)


def test_weights_that_only_the_games_module_ties_are_not_tied_in_another():
    tied, other = (nn.Sequential(nn.Linear(16, 16), nn.Linear(16, 16), summing()) for _ in range(2))
    tied[1].weight = tied[0].weight
    torch.testing.assert_close(NeuralGame(tied, X, Y, 0.1, device="cpu").module(other)(X), other(X))


def test_a_defender_may_play_another_module():
    class Summing(Defender):
        def move(self, view):
            return summing()

    game = NeuralGame(nn.Sequential(nn.Linear(16, 3), nn.Linear(3, 2)), X, Y, 0.1)
    assert play(game, PGD(), Summing(), ALTERNATE, rounds=2).rows[-1].items() >= HALF.items()


def test_a_hook_meets_its_layer_as_it_was_written():
    met = set()
    module = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(8, 2))
    module[0].register_forward_hook(lambda m, args, out: met.add((type(m), out.is_contiguous())))
    figures(module, X.view(8, 1, 4, 4))
    assert met == {(nn.Conv2d, True)}


def randomness():
    numpys = np.random.get_state()  # noqa: NPY002
    return torch.get_rng_state().tolist(), numpys[1].tolist(), numpys[2:], random.getstate()


def noisy(score, x):
    return score(x) + torch.randn(len(x), 1) + np.random.normal() + random.random()  # noqa: NPY002


@pytest.mark.parametrize("kind", [NeuralGame, RiskGame])
def test_noise_follows_the_seed_on_any_thread_and_global_state_is_left_alone(kind):
    module = nn.Sequential(nn.Dropout(0.1), Written(noisy))
    options = {"base": Written(lambda s, x: s(x) + noisy(s, x) / 1e9)} if kind is RiskGame else {}

    def run(seed):
        game = kind(module, X, Y, 0.1, attack_steps=1, fit_steps=1, device="cpu", **options)
        result = play(game, PGD(2), OAT(SGD(steps=3)), ALTERNATE, rounds=1, seed=seed)
        gradient = game.objective(STILL).gradient(game.opening(DEFENDER).vector.clone())
        return (
            result.rows,
            gradient.tolist(),
            game.ascent(module).objective(STILL).tolist(),
        )

    before, first = randomness(), run(0)
    with ThreadPoolExecutor(2) as threads:
        again, other, third = threads.map(run, [0, 1, 0])
    assert first == again == third != other
    assert randomness() == before


def test_a_subclass_has_its_methods_called():
    class Taxed(NeuralGame):
        def evaluate(self, defender):
            return super().evaluate(defender) | {"extra": 1.0}

        def utility(self, adversary, defender):
            return 3 * super().utility(adversary, defender)

    class Impatient(NeuralGame):
        def loss(self, role, move, opponent):
            return 2 * super().loss(role, move, opponent)

    plain, taxed, impatient = (
        play(kind(summing(), X, Y, 0.1), PGD(), SGD(), ALTERNATE, rounds=1).rows[-1]
        for kind in (NeuralGame, Taxed, Impatient)
    )
    assert taxed["extra"] == 1 and taxed["utility"] == pytest.approx(3 * plain["utility"])
    assert [taxed["gap"], impatient["gap"]] == pytest.approx([3 * plain["gap"], 2 * plain["gap"]])


def test_a_subclass_is_trained_on_its_own_penalty():
    class Sparse(NeuralGame):
        def penalty(self, theta):
            return theta.abs().sum()

    games = [kind(summing(), X, Y, 0.1, device="cpu") for kind in (Sparse, NeuralGame)]
    theta = games[0].opening(DEFENDER).vector
    own, plain = (game.objective(game.opening(ADVERSARY)).gradient(theta) for game in games)
    torch.testing.assert_close(own - plain, theta.sign())


@pytest.mark.parametrize("end", [*PROBABILITIES.values(), *DECISIONS.values(), both])
def test_a_base_may_end_in_any_way(end):
    # g turns at a score of 0 and f at 0.4, so of the rows that f gets right only g's two nearest
    # positive ones can be made to fall.
    f = Written(lambda score, x: score(x) - 0.4)
    game = RiskGame(f, X, Y, 0.1, base=Written(lambda score, x: end(score(x))), device="cpu")
    assert game.evaluate(f)["estimated_R_adv"] == 2 / 8


def test_a_base_may_be_written_in_numpy_or_be_positive_on_every_row():
    f = Written(lambda score, x: score(x) - 0.4)
    game = RiskGame(f, X, Y, 0.1, base=lambda x: x.numpy().sum(1) > 8, device="cpu")
    assert game.evaluate(f)["estimated_R_adv"] == 2 / 8
    assert RiskGame(f, X, Y, 0.1, base=lambda x: x[:, 0]).evaluate(f)["estimated_R_adv"] == 2 / 8


@pytest.mark.parametrize("ending", [lambda s: 100 * s.sigmoid(), torch.exp, torch.relu])
def test_one_score_that_is_never_negative_is_no_logit(ending):
    with pytest.raises(ValueError, match="never negative"):
        figures(Written(lambda score, x: ending(score(x))))
