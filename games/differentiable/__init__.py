"""Games whose payoffs are torch functions."""

from games.differentiable.classics import bilinear, cournot, mixture_gan
from games.differentiable.game import DifferentiableGame

__all__ = ["DifferentiableGame", "bilinear", "cournot", "mixture_gan"]
