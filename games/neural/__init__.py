"""The adversarial-training game on any torch module."""

from games.neural.game import NeuralGame
from games.neural.judge import Judge
from games.neural.moves import NeuralModel, Perturbation

__all__ = ["Judge", "NeuralGame", "NeuralModel", "Perturbation"]
