"""A deliberately broken player fails each check."""

import itertools
import random

import numpy as np
import pytest
import torch

from gamekit import DEFENDER, BrokenPlayer, Player, Unsupported, check_player
from games import LinearGame, rock_paper_scissors
from players import Hedge

COUNTER = itertools.count(1)


def matrix():
    return rock_paper_scissors()


def linear():
    return LinearGame([[1.0, 0.5], [-1, 0.2]], [1, -1], eps=0.1)


class Doing(Player):
    """Runs `act`, and plays what it returns or else its last move."""

    def __init__(self, act):
        self.act, self.notes = act, []

    def move(self, view):
        move = self.act(self, view)
        return move if isinstance(move, list) else view.last


def odds(x):
    return [x, 1 - x, 0]


@pytest.mark.parametrize(
    ("game", "act", "message"),
    [
        (matrix, lambda p, v: [1, 1, 1], "illegal move in round 1: .*sum to 3.*admit"),
        (linear, lambda p, v: [np.nan, 0], "illegal move in round 1: .*NaN"),
        (matrix, lambda p, v: odds(np.random.default_rng().random()), "same seed.*view.rng"),
        (matrix, lambda p, v: odds(1 / next(COUNTER)), "same seed.*module variables"),
        (matrix, lambda p, v: random.random(), "Python's global random state.*view.rng"),
        (matrix, lambda p, v: np.random.rand(), "NumPy's global random state"),  # noqa: NPY002
        (matrix, lambda p, v: torch.rand(1), "torch's global random state"),
        (matrix, lambda p, v: p.notes.append(1), r"changed self.notes\[0\].*view.state"),
        (matrix, lambda p, v: setattr(p, "t", v.round), "changed self.t in round 1"),
        (matrix, lambda p, v: v.opponent.sort(), "read-only input.*copy"),
        (linear, lambda p, v: v.opponent.weights.add_(1), "changed view.opponent.weights.*copy"),
        (linear, lambda p, v: v.last.u.add_(0.01), "changed view.last.u"),
        (linear, lambda p, v: v.game.clean.z.data.mul_(2), "changed view.game.clean.z.data"),
        (matrix, lambda p, v: v.state.update(f=[len]), r"in view.state\['f'\]\[0\].*saved"),
    ],
)
def test_each_fault_is_named_with_its_cure(game, act, message):
    with pytest.raises(BrokenPlayer, match=f"Doing, as the adversary under .*{message}"):
        check_player(Doing(act), game())


def test_shared_memory_is_found_even_if_start_clears_it():
    memory = []

    class Forgetful(Player):
        def start(self, view):
            memory.clear()

        def move(self, view):
            memory.append(view.round)
            return odds(1 / len(memory))

    with pytest.raises(BrokenPlayer, match="module variables"):
        check_player(Forgetful(), matrix())


def test_both_sides_are_tested_unless_one_is_named():
    player = Doing(lambda p, view: [2, 0, 0] if view.role is DEFENDER else None)
    check_player(player, matrix(), role=DEFENDER.other)
    with pytest.raises(BrokenPlayer, match="as the defender"):
        check_player(player, matrix())


def test_a_sound_player_passes_with_a_random_memory():
    def act(player, view):
        view.state.setdefault("draws", []).append(view.rng.random())
        return odds(np.mean(view.state["draws"]))

    assert check_player(Doing(act), matrix()) is None


def test_a_players_own_error_and_a_wrong_game_come_through_as_they_are():
    with pytest.raises(ValueError, match="invalid literal"):
        check_player(Doing(lambda p, v: int("x")), matrix())
    with pytest.raises(Unsupported, match="Hedge needs"):
        check_player(Hedge(), linear())
