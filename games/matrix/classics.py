"""Textbook games."""

import numpy as np

from gamekit.base import validate
from games.matrix.game import MatrixGame

HANDS = "rock", "paper", "scissors"


def rock_paper_scissors() -> MatrixGame:
    """Zero-sum, with value 0. The only equilibrium is uniform."""
    payoffs = [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]
    return MatrixGame(payoffs, rows=HANDS, columns=HANDS, title="Rock-paper-scissors")


def matching_pennies() -> MatrixGame:
    """Zero-sum: the adversary wins if the coins match. The only equilibrium is uniform."""
    sides = "heads", "tails"
    return MatrixGame([[1, -1], [-1, 1]], rows=sides, columns=sides, title="Matching pennies")


def shapley() -> MatrixGame:
    """Shapley's general-sum game, in which fictitious play circles for ever.

    It is rock-paper-scissors in which a win pays 1, and a loss costs no more than a draw.
    """
    wins = np.maximum(rock_paper_scissors().A, 0)
    return MatrixGame(wins, wins.T, rows=HANDS, columns=HANDS, title="Shapley's game")


def prisoners_dilemma() -> MatrixGame:
    """General-sum. To defect is dominant, though both do better if both cooperate."""
    payoffs, choices = np.array([[3, 0], [5, 1]]), ("cooperate", "defect")
    return MatrixGame(payoffs, payoffs.T, rows=choices, columns=choices, title="Prisoner's dilemma")


def random_zero_sum(rows: int = 10, columns: int = 10, seed: int = 0) -> MatrixGame:
    """Zero-sum, with payoffs drawn uniformly from [-1, 1]."""
    validate.count("rows", rows)
    validate.count("columns", columns)
    return MatrixGame(np.random.default_rng(seed).uniform(-1, 1, (rows, columns)))
