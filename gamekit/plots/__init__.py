"""Figures. Each function draws on the Axes that it is given, and none touches pyplot's state."""

from gamekit.measure.trace import Trace
from gamekit.plots.attraction import basins
from gamekit.plots.convergence import rates
from gamekit.plots.curves import accuracy, curve, gap, overview, regret
from gamekit.plots.flows import field, portrait
from gamekit.plots.payoffs import heat_map
from gamekit.plots.planes import simplex_grid, square_grid
from gamekit.plots.strategies import animate, boundary, simplex, weight_images, weights
from gamekit.plots.style import panels, png, text

__all__ = [
    "Trace",
    "accuracy",
    "animate",
    "basins",
    "boundary",
    "curve",
    "field",
    "gap",
    "heat_map",
    "overview",
    "panels",
    "png",
    "portrait",
    "rates",
    "regret",
    "simplex",
    "simplex_grid",
    "square_grid",
    "text",
    "weight_images",
    "weights",
]
