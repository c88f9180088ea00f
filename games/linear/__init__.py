"""The adversarial-training game on linear classifiers."""

from games.linear.game import LinearGame
from games.linear.moves import LinearModel, Shift

__all__ = ["LinearGame", "LinearModel", "Shift"]
