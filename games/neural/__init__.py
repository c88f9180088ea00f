"""The adversarial-training game on any torch module."""

from games.neural.attacks.judge import Judge
from games.neural.attacks.perturbation import Perturbation
from games.neural.game import NeuralGame
from games.neural.network.architecture import NeuralModel
from games.neural.network.convolutional import convolutional

__all__ = ["Judge", "NeuralGame", "NeuralModel", "Perturbation", "convolutional"]
