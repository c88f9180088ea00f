"""The conclusions of the built-in comparison of training methods."""

import pytest

from gamekit import ADVERSARY, respond
from games import NeuralGame
from games.datasets import mnist
from games.neural import Judge, convolutional
from players import OAT, SGD
from scenarios import Scenario, compare

ROBUST = "estimated_robust_accuracy"


def test_attacks_in_training_buy_robustness_and_fresh_ones_buy_most():
    small = {
        "data": {"name": "digits", "classes": None, "rows": 600, "test_rows": 200},
        "game.module": {"name": "games.neural:convolutional", "shape": [1, 8, 8], "channels": [8]},
        "game.attack_steps": 2,
        "game.judge": Judge(5, 100),
        "grid.game.eps": [0.2],
        "rounds": 20,
        "seeds": 1,
    }
    runs = compare(Scenario.read("neural-training").override(small)).runs.set_index("method")
    robust = runs[ROBUST]
    assert robust[["fast", "PGD", "TRADES"]].min() > robust["standard"] + 0.1
    assert robust["PGD"] > robust["best response"] and runs.accuracy.min() > 0.75


def test_a_ramp_keeps_training_on_mnist_from_collapsing(shared_data):
    data = mnist(shared_data / "mnist", None, 2000, 200)
    module, options = convolutional(channels=(8, 16), hidden=64), {"attack_steps": 3}
    game = NeuralGame(module, data.X, data.y, 0.2, bounds=(0, 1), test=data.test, **options)
    abrupt, ramped = (
        game.evaluate(respond(game, OAT(trainer), game.opening(ADVERSARY)))
        for trainer in (SGD(lr=0.005, steps=150, batch_size=32, ramp=ramp) for ramp in (0, 75))
    )
    assert abrupt["accuracy"] < 0.2 and ramped["accuracy"] > 0.8 and ramped[ROBUST] > 0.25


def test_a_module_has_the_same_weights_each_time_and_an_attack_takes_options(tmp_path):
    (tmp_path / "own.py").write_text("def shift(model, x, y, by):\n    return x + by\n")
    (tmp_path / "s.toml").write_text("""
        rounds = 1
        data = { name = "synthetic", rows = 20, d = 3 }
        defender = "SGD"
        [game]
        name = "NeuralGame"
        eps = 0.1
        module = { name = "torch.nn:Linear", in_features = 4, out_features = 2 }
    """)
    shift = {"name": "ExternalAttack", "attack": {"name": "own.py:shift", "by": 0}}
    scenario = Scenario.read(tmp_path / "s.toml")
    first, second = (
        compare(scenario.override({"adversary": one})).runs.utility[0]
        for one in (shift, "NoAttack")
    )
    assert first == pytest.approx(second, rel=1e-6)
