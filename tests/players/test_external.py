"""Other libraries' attacks, and plain functions, as the adversary."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from gamekit import AlternatingBestResponse, IllegalMove, Mixture, Unsupported, play, respond
from games import LinearGame, NeuralGame
from players import OAT, PGD, SGD, ExternalAttack
from tests.networks import BUDGETS, X, Y, summing

IMAGES = X.view(8, 1, 4, 4)
WORST = (1 - 2 * Y).view(-1, 1, 1, 1)


def network():
    return nn.Sequential(nn.Flatten(), summing())


def game(eps=0.1, **options):
    return NeuralGame(network(), IMAGES, Y, eps, **{"device": "cpu"} | options)


def fgsm(model, x, y, eps=0.1):
    loss = nn.functional.cross_entropy(model(x.requires_grad_()), y)
    return x + eps * torch.autograd.grad(loss, x)[0].sign()


def attacked(attack, seed=0, **options):
    return respond(game(**options), ExternalAttack(attack), network(), seed=seed).apply(IMAGES)


@pytest.mark.parametrize("eps", [0.1, 1e-3])
def test_a_function_plays_and_its_rounding_is_forgiven(eps, device):
    with torch.no_grad():
        moved = attacked(partial(fgsm, eps=eps), eps=eps, batch_size=3, device=device)
    torch.testing.assert_close(moved, IMAGES + eps * WORST)


def test_a_mixture_is_one_model():
    moved = respond(game(), ExternalAttack(fgsm), Mixture([network(), network()], [1, 3]))
    torch.testing.assert_close(moved.apply(IMAGES), IMAGES + 0.1 * WORST)


@pytest.mark.parametrize("options", [{"eps": 0.0999}, {"eps": 0.39, "norm": 2}, {"eps": 0}])
def test_the_game_checks_the_budget(options):
    with pytest.raises(IllegalMove, match=r"ExternalAttack.*leaves the ball"):
        attacked(fgsm, **options)
    with pytest.raises(ValueError, match="leaves the ball"):
        respond(game(**options), OAT(SGD(steps=1), attack=ExternalAttack(fgsm)), 0 * IMAGES)


def test_it_trains_and_plays_as_the_same_attack_of_our_own_does():
    ours, theirs = (
        play(game(), attack, OAT(SGD(steps=3), attack=attack), AlternatingBestResponse(), rounds=2)
        for attack in (PGD(1), ExternalAttack(fgsm))
    )
    torch.testing.assert_close(ours.last.adversary.delta, theirs.last.adversary.delta)
    assert ours.rows[-1]["utility"] == pytest.approx(theirs.rows[-1]["utility"], rel=1e-4)


def test_a_ramp_shortens_an_attack_that_has_its_own_eps():
    ours, theirs = (
        respond(game(), OAT(SGD("sgd", steps=3, ramp=4), attack), 0 * IMAGES).vector
        for attack in (PGD(1), ExternalAttack(fgsm))
    )
    torch.testing.assert_close(ours, theirs)


def test_every_global_generator_follows_the_seed():
    def noise(model, x, y):
        return x + (torch.rand_like(x) + np.random.rand() + random.random()) / 30  # noqa: NPY002

    state = torch.get_rng_state()
    first, again, other = (attacked(noise, seed) for seed in (0, 0, 1))
    assert first.equal(again) and not first.equal(other)
    with torch.random.fork_rng([]):
        torch.set_rng_state(state)
        assert attacked(noise).equal(first) and torch.get_rng_state().equal(state)


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="a library's attack or a function"):
        ExternalAttack("pgd")
    with pytest.raises(ValueError, match=r"must return inputs of shape \(8, 1, 4, 4\)"):
        attacked(lambda model, x, y: (x, y))
    with pytest.raises(Unsupported, match="ExternalAttack"):
        respond(LinearGame(X, Y, 0.1), ExternalAttack(fgsm), np.zeros(16))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_foolbox(bounds):
    attacks = pytest.importorskip("foolbox.attacks")
    for norm, attack in (
        ("inf", attacks.LinfPGD(rel_stepsize=1, steps=2)),
        (2, attacks.L2FastGradientAttack),
    ):
        moved = attacked(attack, eps=BUDGETS[norm], norm=norm, bounds=bounds)
        torch.testing.assert_close(moved, IMAGES + 0.1 * WORST)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("norm", "bounds"), [("inf", None), (2, (0, 1))])
def test_art(norm, bounds):
    evasion = pytest.importorskip("art.attacks.evasion")
    attack = partial(evasion.ProjectedGradientDescent, eps_step=0.2, max_iter=3)
    moved = attacked(attack, eps=BUDGETS[norm], norm=norm, bounds=bounds)
    torch.testing.assert_close(moved, IMAGES + 0.1 * WORST)


def test_torchattacks():
    torchattacks = pytest.importorskip("torchattacks")
    torch.testing.assert_close(attacked(torchattacks.FGSM), IMAGES + 0.1 * WORST)
    attack = partial(torchattacks.PGD, eps=0.05, alpha=0.05, steps=2)
    torch.testing.assert_close(attacked(attack), IMAGES + 0.05 * WORST)
    with pytest.raises(TypeError, match="tied to one model"):
        ExternalAttack(torchattacks.PGD(network()))


def test_torchattacks_on_rows_that_are_no_images():
    attack = ExternalAttack(partial(pytest.importorskip("torchattacks").PGDL2, alpha=10, steps=4))
    moved = respond(NeuralGame(summing(), X, Y, 0.4, norm=2), attack, summing()).apply(X)
    torch.testing.assert_close(moved, X + 0.1 * WORST.view(-1, 1))
    with pytest.raises(ValueError, match="inputs from 0 to 1"):
        respond(NeuralGame(summing(), X - 1, Y, 0.4, norm=2), attack, summing())
