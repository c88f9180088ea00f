"""Solves a working set: by coordinate ascent while that is the quicker, then by Newton's method."""

from __future__ import annotations

from collections.abc import Iterator

from gamekit.solver.inner import ascent, newton
from gamekit.solver.inner.blas import on_one_thread
from gamekit.solver.inner.subproblem import Iterate, Offer, Subproblem, inner
from gamekit.solver.inner.terms import Array

#: A point within this relative gap is a warm start.
ROUGH = 0.5
#: The first smoothing spans at most one part in this many of the working set's band of margins.
BAND_PARTS = 5
#: The first tau, from a warm and from a cold start, whose weights say less about the attack.
WARM_TAU, COLD_TAU = 3, 0.3


class Methods:
    """Once the ascent has proved too slow on one working set, later ones do without it."""

    def __init__(self, ascending: bool) -> None:
        self.ascending = ascending

    def offers(
        self,
        small: Subproblem,
        start: Iterate,
        gaps: tuple[float, float, float],
        band: float,
        budget: int,
    ) -> Iterator[Offer]:
        """Ever better offers, for a `budget` of steps.

        The relative `gaps` are that of the start, one to pause at, and the last one. `band` is how
        far from a kink the terms may be.
        """
        share, hope, aim = gaps
        if self.ascending:
            for offer, self.ascending in ascent.batches(small, start, hope, aim):
                yield offer
                if (budget := budget - offer.steps) <= 0:
                    return
            upper = small.primal(start.theta, small.margins(start.theta))[0]
            theta = start.theta if upper < offer.value else offer.iterate.theta
            start = offer.iterate._replace(theta=theta)
            upper = min(upper, offer.value)
            share = min(1.0, abs(1 - (offer.value - offer.gap) / upper)) if upper > 0 else 1.0
        # The nearer the solution, the sharper the kinks can be from the start.
        sharpness = (share + 1e-14) ** -0.5
        sigma = typical(small, start.alpha) * max(sharpness, BAND_PARTS / band)
        tau = sharpness * (WARM_TAU if share <= ROUGH else COLD_TAU)
        yield from on_one_thread(small, newton.stages(small, start, sigma, tau, hope, budget))


def typical(small: Subproblem, alpha: Array) -> float:
    """The size of the α that are not zero: far below 1 where the classes are well apart."""
    a = alpha * small.mass
    return (inner(a, alpha) + small.fixed_mass) / max(a.sum() + small.fixed_mass, 1e-300) or 1.0
