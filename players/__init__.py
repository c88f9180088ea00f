"""Adversaries, defenders and general learners."""

from players.exact import OAT, ExactSVM
from players.pgd import PGD
from players.sgd import SGD
from players.shifts import MeanShift, WorstCase

__all__ = ["OAT", "PGD", "SGD", "ExactSVM", "MeanShift", "WorstCase"]
