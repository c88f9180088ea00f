"""Figures. Each function draws on the Axes that it is given, and none touches pyplot's state."""

from gamekit.measure.trace import Trace
from gamekit.plots.curves import accuracy, curve, gap, overview, regret
from gamekit.plots.payoffs import heat_map
from gamekit.plots.strategies import animate, boundary, simplex, weight_images, weights
from gamekit.plots.style import panels, png, text

__all__ = [
    "Trace",
    "accuracy",
    "animate",
    "boundary",
    "curve",
    "gap",
    "heat_map",
    "overview",
    "panels",
    "png",
    "regret",
    "simplex",
    "text",
    "weight_images",
    "weights",
]
