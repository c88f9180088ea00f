"""A streamed data set is compared with the same rows as arrays, and with torch's own loader."""

import random
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils import data

from gamekit import ADVERSARY, AlternatingBestResponse, load, play, respond, resume
from games import NeuralGame, RiskGame
from games.neural import Judge
from players import OAT, PGD, SGD, TRADES, NoAttack

X = (torch.arange(96.0).view(24, 2, 2) ** 2 % 17 / 16).double()
Y = (X[:, 0].sum(1) > 1).long()
ROWS = data.TensorDataset(X, Y)
QUICK = {"judge": Judge(3, 10), "fit_steps": 2, "attack_steps": 2, "device": "cpu"}


def network():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.Sequential(nn.Flatten(), nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 2)).double()


def game_of(*rows, **options):
    return NeuralGame(network(), *rows, eps=0.1, **QUICK | options)


def match(game, defender, adversary=None, rounds=2, **options):
    sides = adversary or NoAttack(), defender, AlternatingBestResponse()
    return play(game, *sides, rounds=rounds, measure_every=rounds, **options)


class Noisy(data.Dataset):
    """It draws from all three global generators, and notes what it gives."""

    def __init__(self):
        self.given = []

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        noise = torch.rand(2, 2) + np.random.rand() + random.random()  # noqa: NPY002
        self.given.append((row, float(noise.sum())))
        return X[row] + noise / 20, ("no", "yes")[Y[row]]


class InOrder(data.IterableDataset):
    def __iter__(self):
        return zip(X.numpy(), Y.tolist(), strict=True)


@pytest.mark.parametrize(
    ("adversary", "defender"),
    [(PGD(2), SGD(steps=2)), (NoAttack(), OAT(SGD(steps=1), PGD(2, random_start=False)))],
)
@pytest.mark.parametrize("rows", [ROWS, InOrder()])
def test_a_data_set_plays_as_its_arrays_do(rows, adversary, defender, device):
    streamed, held = (game_of(*given, device=device, batch_size=10) for given in ([rows], [X, Y]))
    with torch.inference_mode(device == "cpu"):
        found, wanted = (match(game, defender, adversary).rows[-1] for game in (streamed, held))
    assert found == pytest.approx(wanted, abs=1e-4)


def test_training_takes_the_loaders_batches_and_keeps_to_its_sampler():
    loader = data.DataLoader(ROWS, 4, sampler=[9, 3, 20, 1, 7, 8, 2, 12, 15], drop_last=True)
    game, module = game_of(loader), network()
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for x, y in [*loader, *loader]:
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(x), y).backward()
        optimizer.step()
    found = game.module(match(game, SGD("sgd", 0.1, epochs=1)).last.defender)
    torch.testing.assert_close(found.state_dict(), module.state_dict())
    used = loader.sampler
    assert game.evaluate(found) == game_of(X[used], Y[used]).evaluate(found)


def test_a_weighted_sampler_decides_what_is_trained_on_and_its_generator_is_left_alone():
    rows, own = Noisy(), torch.Generator().manual_seed(1)
    sampler = data.WeightedRandomSampler(Y, 16, generator=own)
    game, before = game_of(data.DataLoader(rows, 8, sampler=sampler)), own.get_state()
    rows.given.clear()
    respond(game, SGD(epochs=1), game.opening(ADVERSARY))
    assert [Y[row] for row, _ in rows.given] == [1] * 16 and own.get_state().equal(before)


def test_augmentation_is_fresh_in_training_and_fixed_in_measuring():
    rows = Noisy()
    game, still = game_of(rows), np.zeros(X.shape)
    rows.given.clear()
    respond(game, OAT(SGD(batch_size=8, epochs=2)), game.opening(ADVERSARY))
    assert len(set(rows.given)) == 48 and game.classes == ("no", "yes")
    values = [game_of(Noisy(), batch_size=size).utility(still, network()) for size in (5, 24)]
    assert values[0] == pytest.approx(values[1], abs=1e-12)


def test_augmentation_follows_the_seed_through_workers_and_saving(tmp_path):
    def loaded(workers):
        return game_of(data.DataLoader(Noisy(), 5, True, num_workers=workers), fit_steps=0)

    defender, before = TRADES(SGD("adamw", steps=3)), torch.get_rng_state()
    whole, other = (match(loaded(0), defender, seed=seed).last.defender for seed in (0, 1))
    match(loaded(0), defender, rounds=1).save(tmp_path / "run.zip")
    resumed = resume(load(tmp_path / "run.zip", loaded(1)), rounds=1).last.defender
    assert whole.vector.equal(resumed.vector) and not whole.vector.equal(other.vector)
    assert torch.get_rng_state().equal(before)


def test_a_saved_run_refuses_another_data_set(tmp_path):
    match(game_of(ROWS), SGD()).save(tmp_path / "run.zip")
    with pytest.raises(ValueError, match="`X` differs"):
        load(tmp_path / "run.zip", game_of(data.TensorDataset(X + 1e-9, Y)))


def test_no_batch_outlives_its_use_and_no_move_grows_with_the_rows(monkeypatch, tmp_path):
    monkeypatch.setattr("games.neural.data.stream.PART_ROWS", 8)
    alive, most = weakref.WeakSet(), []

    def collate(items):
        x, y = data.default_collate(items)
        alive.add(x)
        most.append(sum(map(len, alive)))
        return x, y

    sizes = []
    for copies in 3, 12:
        loader = data.DataLoader(data.ConcatDataset([ROWS] * copies), 8, collate_fn=collate)
        game = game_of(loader, batch_size=8, fit_steps=0, test=ROWS)
        match(game, OAT(SGD())).save(tmp_path / "run.zip")
        sizes.append((tmp_path / "run.zip").stat().st_size)
    assert max(most) <= 128 and sizes[1] - sizes[0] < 9 * X.nbytes / 2


def test_the_judge_weighs_the_parts_of_a_stream(monkeypatch):
    monkeypatch.setattr("games.neural.data.stream.PART_ROWS", 10)
    f, g = nn.Linear(4, 1).double(), lambda x: x[:, 1] - 0.4
    f.weight.data, f.bias.data = torch.tensor([[1.0, 1, 0, 0]]).double(), -torch.ones(1).double()
    flat = X.flatten(1)
    streamed, held = (
        RiskGame(f, *rows, eps=0.1, base=g, device="cpu").evaluate(f)
        for rows in ([data.TensorDataset(flat, Y)], [flat, Y])
    )
    assert streamed == pytest.approx(held) and 0 < held["estimated_robust_accuracy"] < 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: game_of(ROWS, Y), "brings its own labels"),
        (lambda: game_of(X), "y is missing"),
        (lambda: NeuralGame(network(), ROWS), "needs eps"),
        (lambda: game_of(data.TensorDataset(X)), r"pairs \(input, label\)"),
        (lambda: game_of(data.DataLoader(data.Subset(ROWS, []))), "has no rows"),
        (lambda: game_of(data.DataLoader(ROWS, None)), "must have a batch_size"),
        (lambda: game_of(Noisy(), bounds=(0, 1)), "outside the bounds"),
        (lambda: game_of(ROWS, test=data.TensorDataset(X, Y + 1)), "has the label 2"),
        (lambda: game_of(ROWS, test=data.TensorDataset(X[:, 0], Y)), r"has shape \(2,\)"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
