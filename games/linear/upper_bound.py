"""The answer of `solve()` where the worst-case loss is known only by an upper bound."""

from __future__ import annotations

from attrs import field, frozen

from gamekit import Equilibrium, solver
from gamekit.base.schema import stored
from gamekit.solver.problems import Problem

#: The true gap is found to within this share of itself.
SLACK = 0.03


@stored("upper bound", "bound_gap")
@frozen(eq=False)
class UpperBound(Equilibrium):
    """What `solve()` returns where the worst case has no closed form.

    `value` is an upper bound on the model's worst-case loss, and no model has a bound that is lower
    by more than `bound_gap`. `gap` and `converged` are those of the game itself.
    """

    bound_gap: float = field(kw_only=True)

    @classmethod
    def of(cls, bound: Equilibrium, attacked: Problem, tolerance: float) -> UpperBound:
        """From the least `bound`, down to the least loss on the rows that its attack leaves."""

        def enough(found: solver.Solution) -> bool:
            return found.gap <= SLACK * (bound.value - found.upper)

        found = solver.solve(attacked, solver.Start(bound.defender.vector), enough=enough)
        gap = max(bound.value - found.lower, bound.gap)
        converged = gap <= tolerance * bound.value
        return cls(
            bound.adversary, bound.defender, gap, bound.value, converged, bound_gap=bound.gap
        )
