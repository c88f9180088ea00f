"""Training is compared with loops written in plain torch."""

import copy
import subprocess
import sys
from functools import partial

import pytest
import torch
from torch import nn, optim
from torch.nn.functional import cross_entropy, kl_div
from torch.optim import lr_scheduler

from gamekit import (
    ADVERSARY,
    DEFENDER,
    AlternatingBestResponse,
    Extragradient,
    Unsupported,
    load,
    play,
    respond,
    resume,
)
from games import LinearGame, NeuralGame, RiskGame
from players import OAT, PGD, SGD, TRADES, FastAT, Fixed, NoAttack
from scenarios import Scenario, compare

X = (torch.arange(96.0).view(24, 4) ** 2 % 17 / 16).double()
Y = torch.arange(24) % 3


def network(normed=True, logits=3):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        middle = nn.BatchNorm1d(5) if normed else nn.Identity()
        layers = nn.Linear(4, 5, bias=not normed), middle, nn.Tanh(), nn.Linear(5, logits)
        return nn.Sequential(*layers).double()


def game_of(module, y=Y, eps=0.1, **options):
    return NeuralGame(module, X, y, eps, **{"device": "cpu"} | options)


def match(game, defender, rounds=2):
    return play(
        game, NoAttack(), defender, AlternatingBestResponse(), rounds=rounds, measure_every=rounds
    )


def trained(game, defender):
    return game.module(respond(game, defender, game.opening(ADVERSARY))).cpu()


def by_hand(module, make, steps, loss=lambda f, step: cross_entropy(f(X), Y), schedule=None):
    module = copy.deepcopy(module).train()
    optimizer = make(list(module.parameters()))
    scheduler = schedule and schedule(optimizer)

    def closure():
        optimizer.zero_grad()
        (value := loss(module, step)).backward()
        return value

    for step in range(1, steps + 1):  # noqa: B007
        value = optimizer.step(closure)
        if scheduler:
            plateau = isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
            scheduler.step(*[value.item()] * plateau)
    return module


def assert_same(first, second, tolerance=1e-9):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=tolerance)


def grouped(parameters):
    weights, rest = ([p for p in parameters if (p.ndim > 1) == side] for side in (True, False))
    return optim.SGD([{"params": weights, "weight_decay": 0.5}, {"params": rest, "lr": 0.3}], 0.1)


PLAIN = partial(optim.SGD, lr=0.1)


@pytest.mark.parametrize(
    ("given", "make"),
    [
        ("adam", partial(optim.Adam, lr=0.01)),
        ("rmsprop", partial(optim.RMSprop, lr=0.01)),
        ({"name": "AdamW", "weight_decay": 2}, partial(optim.AdamW, lr=0.01, weight_decay=2)),
        (optim.Adafactor, partial(optim.Adafactor, lr=0.01)),
        *[(make, make) for make in (partial(PLAIN, momentum=0.9, weight_decay=0.1), grouped)],
        *[(make, make) for make in [partial(optim.LBFGS, lr=0.5, max_iter=2)]],
        *[(make, make) for make in [lambda p: optim.Muon([x for x in p if x.ndim == 2])]],
    ],
)
def test_an_optimiser_steps_as_in_a_torch_loop(given, make):
    game = game_of(network(), fit_steps=0)
    found = game.module(match(game, SGD(given, steps=2)).last.defender)
    assert_same(found, by_hand(network(), make, 4))


WARM_UP = [{"name": "LinearLR", "total_iters": 2}, partial(lr_scheduler.ExponentialLR, gamma=0.5)]


@pytest.mark.parametrize(
    ("given", "schedule"),
    [
        *[
            (schedule, schedule)
            for schedule in (
                partial(lr_scheduler.OneCycleLR, max_lr=0.5, total_steps=6),
                partial(lr_scheduler.MultiStepLR, milestones=[1, 4]),
            )
        ],
        (
            {"name": "SequentialLR", "schedulers": WARM_UP, "milestones": [3]},
            lambda o: lr_scheduler.SequentialLR(
                o, [lr_scheduler.LinearLR(o, total_iters=2), WARM_UP[1](o)], [3]
            ),
        ),
    ],
)
def test_a_scheduler_goes_on_after_saving_with_no_code_given(given, schedule, device, tmp_path):
    game, make = game_of(network(), fit_steps=0, device=device), partial(PLAIN, momentum=0.9)
    match(game, SGD(make, steps=2, scheduler=given), 1).save(tmp_path / "run.zip")
    found = game.module(resume(load(tmp_path / "run.zip", game), rounds=2).last.defender)
    assert_same(found.cpu(), by_hand(network(), make, 6, schedule=schedule))


@pytest.mark.parametrize(("every", "steps", "rounds"), [("step", 6, 1), (None, 1, 6)])
def test_a_plateau_is_judged_by_the_training_loss(every, steps, rounds):
    plateau = partial(lr_scheduler.ReduceLROnPlateau, patience=1, threshold=0.5)
    game = game_of(network(), fit_steps=0)
    result = match(game, SGD(PLAIN, steps=steps, scheduler=plateau, scheduler_every=every), rounds)
    assert_same(game.module(result.last.defender), by_hand(network(), PLAIN, 6, schedule=plateau))


def test_by_default_no_plateau_is_seen_within_a_round():
    plateau = partial(lr_scheduler.ReduceLROnPlateau, patience=1, threshold=0.5)
    found = trained(game_of(network()), SGD(PLAIN, scheduler=plateau))
    assert_same(found, by_hand(network(), PLAIN, 5))


def test_an_optimiser_with_state_of_two_precisions_resumes_exactly(tmp_path):
    game, defender = game_of(network(), fit_steps=0), SGD("nadam")
    match(game, defender, 1).save(tmp_path / "run.zip")
    resumed = resume(load(tmp_path / "run.zip", game), rounds=1)
    assert resumed.last.defender.vector.equal(match(game, defender).last.defender.vector)


def test_a_scheduler_may_count_rounds_and_a_round_epochs():
    game, halving = game_of(network(), fit_steps=0), {"name": "ExponentialLR", "gamma": 0.5}
    scheduled = SGD("sgd", 0.1, batch_size=10, epochs=1, scheduler=halving, scheduler_every="round")
    same = [SGD(name, lambda t: 0.1 / 2 ** ((t - 1) // 3), 3, 10) for name in ("sgd", "SGD")]
    first, *others = (match(game, one).last.defender.vector for one in (scheduled, *same))
    torch.testing.assert_close(others, [first] * 2)


@pytest.mark.parametrize("scale", [1, 1e4])
def test_torchs_adam_and_the_plain_one_agree_on_the_linear_game(scale):
    game = LinearGame(X * scale + scale, Y == 0, 0.1, device="cpu")
    plain, own = (match(game, OAT(SGD(one))).last.defender.vector for one in ("adam", optim.Adam))
    torch.testing.assert_close(plain, own)


def test_the_default_optimiser_spares_the_import_of_dynamo():
    script = (
        "import sys, games, gamekit, players\n"
        "game = games.LinearGame([[0.0], [1.0]], [0, 1], 0.1, device='cpu')\n"
        "gamekit.respond(game, players.SGD(), [0.0])\n"
        "assert 'torch._dynamo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_under_extragradient_the_gradient_is_that_of_the_look_ahead():
    game = LinearGame(X, Y == 0, 0.1, loss="logistic", device="cpu")
    still, start = game.opening(ADVERSARY), game.opening(DEFENDER).vector
    result = play(
        game, Fixed(still), SGD("sgd", 0.5, 1, standardize=False), Extragradient(), rounds=2
    )
    slope = game.objective(still).gradient
    first = start - 0.5 * slope(start)
    wanted = first - 0.5 * slope(first - 0.5 * slope(first))
    torch.testing.assert_close(result.last.defender.vector, wanted)


@pytest.mark.parametrize("kept", [0.7, 1])
def test_averaged_weights_are_a_mean_of_the_steps(kept, tmp_path):
    game = game_of(network(), fit_steps=0)
    steps = [game.admit(DEFENDER, by_hand(network(), PLAIN, n)).vector for n in range(1, 5)]
    shares = kept ** torch.arange(3.0, -1, -1).double()
    match(game, SGD(PLAIN, steps=2, average=kept), 1).save(tmp_path / "run.zip")
    found = resume(load(tmp_path / "run.zip", game), rounds=1).last.defender.vector
    torch.testing.assert_close(found, shares @ torch.stack(steps) / shares.sum())


def sign_step(loss, start, length, eps):
    x = start.clone().requires_grad_()
    return (start + length * torch.autograd.grad(loss(x), x)[0].sign()).clamp(X - eps, X + eps)


def test_a_ramp_grows_the_attack_of_each_step():
    def loss(f, step):
        eps = 0.1 * min(step / 3, 1)
        return cross_entropy(f(sign_step(lambda x: cross_entropy(f(x), Y), X, eps, eps)), Y)

    defender = OAT(SGD(PLAIN, ramp=3), PGD(1, random_start=False, step=0.1))
    assert_same(trained(game_of(network(False)), defender), by_hand(network(False), PLAIN, 5, loss))


def test_by_default_a_collapsed_network_starts_again_with_a_ramp(tmp_path):
    # The sign of x is the label, and ε is larger than any |x|: the best weight is zero.
    x, layer = torch.tensor([[-0.5], [0.5], [0.6]]).double(), nn.Linear(1, 1).double()
    nn.init.ones_(layer.weight), nn.init.zeros_(layer.bias)
    game = NeuralGame(layer, x, [0, 1, 1], 2.0, fit_steps=0, device="cpu")

    def defender(steps, **options):
        return OAT(SGD(PLAIN, steps=steps, average=0.5, **options), PGD(1, random_start=False))

    match(game, defender(30), 1).save(tmp_path / "run.zip")
    with pytest.warns(UserWarning, match="by step 50 the network had collapsed"):
        found = resume(load(tmp_path / "run.zip", game), rounds=2).last.defender
    assert_same(game.module(found), trained(game, defender(90 - 49, ramp=200)))
    assert trained(game, defender(90, ramp=0)).weight.abs() < 0.2


def test_by_default_a_network_that_learns_meets_the_full_eps():
    game = game_of(network(False), X[:, 0] > 0.5, 0.01)
    assert_same(*(trained(game, FastAT(SGD(steps=51, ramp=ramp))) for ramp in (None, 0)), 0)


def test_a_ramp_also_shortens_an_attack_that_is_shown():
    game, delta = game_of(network()), 0.1 * (X - 0.5).sign()
    found = game.module(respond(game, SGD(PLAIN, steps=2, ramp=4), delta))
    wanted = by_hand(network(), PLAIN, 2, lambda f, t: cross_entropy(f(X + delta * t / 4), Y))
    assert_same(found, wanted)


class FromCorner:
    """One step from a known start, so that a loop can repeat it."""

    def maximise(self, ascent, rng):
        v = ascent.empty().fill_(0.5)
        return ascent.project(v + ascent.direction(v))


def test_trades_is_the_papers_loss(device):
    def divergence(f, x):
        return kl_div(f(x).log_softmax(1), f(X).softmax(1), reduction="batchmean")

    def loss(f, step):
        moved = sign_step(partial(divergence, f.eval()), X + 0.05, 0.1, 0.1)
        clean = f.train()(X)
        drift = kl_div(f(moved).log_softmax(1), clean.softmax(1), reduction="batchmean")
        return cross_entropy(clean, Y) + 4 * drift

    found = trained(game_of(network(), device=device), TRADES(SGD(PLAIN), 4, FromCorner()))
    assert_same(found, by_hand(network(), PLAIN, 5, loss))


def test_fast_training_takes_one_long_step_from_a_random_start():
    seen = []

    def record(layer, inputs):
        seen.append((layer.training, inputs[0].detach().clone()))

    module = network(False)
    module[0].register_forward_pre_hook(record)
    trained(game_of(module), FastAT(SGD(steps=1)))
    (attacked, start), (learning, end) = seen[-2:]
    assert (attacked, learning) == (False, True) and 0.09 < (start - X).abs().max() <= 0.1
    wanted = sign_step(lambda x: cross_entropy(network(False)(x), Y), start, 0.125, 0.1)
    torch.testing.assert_close(end, wanted)


SMOOTH = partial(cross_entropy, label_smoothing=0.2)
WEIGHTS = torch.arange(24.0).double() % 5


@pytest.mark.parametrize(
    "own", [nn.CrossEntropyLoss(label_smoothing=0.2), SMOOTH, lambda z, y: SMOOTH(z, y)]
)
def test_a_games_own_loss_and_weights_are_attacked_trained_on_and_reported(own, device):
    def loss(f, x):
        return SMOOTH(f(x), Y, reduction="none") @ WEIGHTS / WEIGHTS.sum()

    def robust(f, step):
        return loss(f, sign_step(lambda x: SMOOTH(f(x), Y), X + 0.05, 0.1, 0.1))

    module = network(False)
    game = game_of(module, loss=own, sample_weight=WEIGHTS, batch_size=10, device=device)
    assert game.utility(0 * X, module) == pytest.approx(loss(module, X).item())
    assert_same(trained(game, OAT(SGD(PLAIN), FromCorner())), by_hand(module, PLAIN, 5, robust))


def test_torchs_binary_loss_is_the_built_in_one_also_in_a_risk_game():
    f, g = network(False, 1), lambda x: x[:, 0] - 0.5
    games = [
        RiskGame(f, X, Y == 0, 0.1, base=g, loss=loss, sample_weight=WEIGHTS, device="cpu")
        for loss in ("cross_entropy", nn.BCEWithLogitsLoss())
    ]
    first, second = (trained(game, OAT(SGD(PLAIN, 0.01, 2, ramp=2), PGD(1))) for game in games)
    assert_same(first, second, 1e-4)


def test_a_defender_may_train_on_its_own_loss():
    def pairing(model, x, moved, y):
        return cross_entropy(model(moved), y) + (model(x) - model(moved)).square().mean()

    def loss(f, step):
        moved = sign_step(lambda x: cross_entropy(f(x), Y), X + 0.05, 0.1, 0.1)
        return pairing(f, X, moved, Y)

    found = trained(game_of(network(False)), OAT(SGD(PLAIN), FromCorner(), pairing))
    assert_same(found, by_hand(network(False), PLAIN, 5, loss))


def test_a_scenario_names_optimisers_and_schedulers(tmp_path):
    (tmp_path / "own.py").write_text(
        "import torch\n"
        "def heavy(parameters, lr, momentum):\n"
        "    return torch.optim.SGD(parameters, lr, momentum)\n"
    )
    (tmp_path / "s.toml").write_text("""
        rounds = 2
        data = { name = "synthetic", rows = 20, d = 3 }
        game = { eps = 0.1 }
        adversary = "WorstCase"
        defender = { name = "SGD", scheduler = { name = "StepLR", step_size = 2 } }
        [grid]
        "defender.optimizer" = [
            { name = "SGD", momentum = 0.9 }, { name = "own.py:heavy", momentum = 0.9 }, "sgd"
        ]
    """)
    named, own, plain = compare(Scenario.read(tmp_path / "s.toml")).runs.utility
    assert named == own != plain


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SGD("adamm"), "did you mean 'Adam"),
        (lambda: SGD({"name": "sgd", "momentun": 1}), "momentun"),
        (lambda: SGD(optim.Adam(network().parameters())), "each match makes its own"),
        (lambda: SGD(PLAIN, lr=0.5), "lr is given twice"),
        (lambda: SGD(scheduler="LinearLR", decay=0.5), "a scheduler sets the step size"),
        (lambda: SGD(steps=2, epochs=1), "steps or epochs"),
        (
            lambda: match(game_of(network()), SGD(lambda _: PLAIN(network().parameters()))),
            "must use the parameters that it is given",
        ),
        (lambda: match(game_of(network()), SGD(scheduler=lambda _: None)), "must return"),
        (
            lambda: game_of(network(), loss=lambda z, y: cross_entropy(z, y, WEIGHTS[1:4])),
            "not the plain mean",
        ),
        (lambda: game_of(network(), loss=lambda z, y: z[y > 0].mean()), "row by row"),
        (lambda: SGD(average=2), "from 0 to 1"),
        (lambda: TRADES(attack=PGD), "such as PGD"),
        (lambda: TRADES(attack=PGD(random_start=False)), "needs a random start"),
        (lambda: game_of(network(), sample_weight=-WEIGHTS), "non-negative"),
        (lambda: game_of(network(), loss=lambda z, y: z), "a number for each row"),
        (lambda: game_of(network(), loss=nn.CrossEntropyLoss), r"write CrossEntropyLoss\(\)"),
        (lambda: match(LinearGame(X, Y == 0, 0.1), SGD(ramp=5)), "SGD with a ramp"),
        (lambda: match(LinearGame(X, Y == 0, 0.1), OAT(SGD(), PGD())), "OAT with an attack"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises((ValueError, TypeError, Unsupported), match=message):
        make()
