"""The exact solver: minimises any `LinearLoss`, and proves how close it came."""

from gamekit.solver.certificate import Solution, Start, rounding
from gamekit.solver.driver import MAX_STEPS, TOLERANCE, solve

__all__ = ["MAX_STEPS", "TOLERANCE", "Solution", "Start", "rounding", "solve"]
