"""The adversarial-training game on any torch module."""

from games.neural.attacks.judge import Judge
from games.neural.attacks.perturbation import NeuralModel, Perturbation
from games.neural.game import NeuralGame

__all__ = ["Judge", "NeuralGame", "NeuralModel", "Perturbation"]
