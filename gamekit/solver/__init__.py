"""The exact solver: minimises any `LinearLoss`, and proves how close it came."""

from gamekit.solver.certificate import Solution, Start, ceiling
from gamekit.solver.conditioning import Centred, extreme
from gamekit.solver.driver import MAX_STEPS, TOLERANCE, solve
from gamekit.solver.residue import without_residue

__all__ = [
    "MAX_STEPS",
    "TOLERANCE",
    "Centred",
    "Solution",
    "Start",
    "ceiling",
    "extreme",
    "solve",
    "without_residue",
]
