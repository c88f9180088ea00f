"""Two-player games in normal form."""

from games.matrix.classics import (
    matching_pennies,
    prisoners_dilemma,
    random_zero_sum,
    rock_paper_scissors,
    shapley,
)
from games.matrix.game import MatrixGame
from games.matrix.nfg import read_nfg, write_nfg

__all__ = [
    "MatrixGame",
    "matching_pennies",
    "prisoners_dilemma",
    "random_zero_sum",
    "read_nfg",
    "rock_paper_scissors",
    "shapley",
    "write_nfg",
]
