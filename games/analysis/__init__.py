"""What an equilibrium of the linear game tells: certified radii, a model to keep, the ε path."""

from games.analysis.model import RobustModel
from games.analysis.path import EpsPath, eps_path

__all__ = ["EpsPath", "RobustModel", "eps_path"]
