"""Data to play on: the paper's synthetic family, and three sets of images."""

from games.datasets.dataset import Dataset
from games.datasets.images import digits, fashion_mnist, mnist
from games.datasets.synthetic_family import synthetic

__all__ = ["Dataset", "digits", "fashion_mnist", "mnist", "synthetic"]
