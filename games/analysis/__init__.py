"""What can be said of a classifier: certified radii, a model to keep, the ε path, an audit."""

from games.analysis.model import RobustModel
from games.analysis.path import EpsPath, eps_path

__all__ = ["EpsPath", "RobustModel", "eps_path"]
