"""The exact solver: minimises any `LinearLoss` or `JointLoss`, and proves how close it came."""

from gamekit.solver.balance import circulation
from gamekit.solver.certificate import Solution, Start, upper_bound
from gamekit.solver.conditioning import Centred, extreme
from gamekit.solver.driver import MAX_STEPS, TOLERANCE, solve
from gamekit.solver.residue import without_residue

__all__ = [
    "MAX_STEPS",
    "TOLERANCE",
    "Centred",
    "Solution",
    "Start",
    "circulation",
    "extreme",
    "solve",
    "upper_bound",
    "without_residue",
]
