"""Columns whose offsets or scales are too large for float64, and problems without them."""

from __future__ import annotations

import math
from itertools import chain, product
from typing import Generic

import numpy as np
import torch
from attrs import evolve, frozen
from torch import Tensor

from gamekit.kernel import JointLoss, LinearLoss, Threat
from gamekit.kernel.joint_threat import add_by
from gamekit.solver.problems import SMALL, P, Problem, by_class, data, host, levels, with_data

# These four are squared sizes over λ, which is all that a problem's conditioning depends on.
#: A row beyond this may be an offset whose rounding, 1e-16 ‖z‖ ‖w‖, shows in the scores.
EXTREME = 1e15
#: With many classes, an offset beyond this already holds up Newton's method.
JOINT_OFFSET = 1e11
#: A row beyond this leaves so much rounding in a sum of rows that the dual needs repair.
NEEDS_REPAIR = 1e19
#: In a column beyond this, the penalty on a useful weight is too small to matter.
HEAVY = 1e13
#: The rows that a column's median is taken from. Any value among the bulk would do.
SAMPLE = 1001
#: A mean shift is worth removing if it has this share of the shifts' mean square. That of a
#: symmetric attack has little, and that of a one-sided attack about half.
COMMON_SHARE = 0.2


def extreme(problem: Problem) -> bool:
    """Whether some row is so long that an offset would cost the scores their digits."""
    return data(problem).longest ** 2 > EXTREME * problem.lam


def needs_repair(problem: Problem) -> bool:
    """Whether some row is too long for the plain search and its certificate."""
    return data(problem).longest ** 2 > NEEDS_REPAIR * problem.lam


def heavy_columns(problem: LinearLoss, a: Tensor) -> Tensor:
    """The columns that the penalty all but ignores, when the rows count for a: (n,) -> (k,)."""
    return (problem.z.column_squares(a) > HEAVY * problem.lam).nonzero()[:, 0]


@frozen(eq=False)
class Centred(Generic[P]):
    """The same problem on the rows x - centre. Its intercept is b + centre·w."""

    problem: P
    centre: Tensor | None = None  # (d,)

    @classmethod
    def of(cls, problem: P, limit: float = EXTREME) -> Centred[P]:
        """Rows beyond the limit are copied and centred, if an intercept can take up the change."""
        if not (problem.intercept and data(problem).longest ** 2 > limit * problem.lam):
            return cls(problem)
        z, y = data(problem), levels(problem)
        n, d = z.shape
        count = min(n, SAMPLE, max(3, SMALL // d))
        rows = torch.linspace(0, n - 1, count, dtype=y.dtype, device=y.device).long()
        # Unlike the mean, the median ignores outliers and leaves a sparse column sparse.
        centre = (z.block(rows, None) * y[rows, None]).median(0).values
        if not centre.any():
            return cls(problem)
        return cls(with_data(problem, z.less_outer(y, centre)), centre)

    def to_centred(self, theta: Tensor) -> Tensor:
        """A model of the given rows, as one of the centred rows."""
        return theta if self.centre is None else self._moved(theta, self.centre)

    def from_centred(self, theta: Tensor) -> Tensor:
        """The reverse. Rounding its large intercept makes it a slightly different model."""
        return theta if self.centre is None else self._moved(theta, -self.centre)

    def _moved(self, theta: Tensor, centre: Tensor) -> Tensor:
        return torch.cat([_moved(model, centre) for model in by_class(self.problem, theta)])


def without_common_shift(problem: Problem) -> tuple[Problem, Tensor | None]:
    """The same game less the shift that all classes share, which only moves the intercept.

    A one-sided budget has such a shift. It is dense, and would hide the sparsity of the weights.
    It is returned too, (d,): the new game's intercept is b - shift·w.
    """
    if not problem.intercept or problem.threat.shifts is None or extreme(problem):
        return problem, None
    return _of_two(problem) if isinstance(problem, LinearLoss) else _of_many(problem)


def _of_many(problem: JointLoss) -> tuple[Problem, Tensor | None]:
    threat, shifts, picks = problem.threat, problem.threat.shifts, problem.threat.picks
    assert shifts is not None and picks is not None
    if len(shifts) >= len(problem.y):  # A shift for each row is too large to copy.
        return problem, None
    if threat.radius is not None:
        if not (shifts == shifts[0]).all():
            return problem, None
        return problem.under(evolve(threat, shifts=None, picks=None)), shifts[0]
    masses = add_by(picks.flatten(), problem.mass.view(-1, 1), len(shifts))[:, 0]
    shifts = shifts.double()
    common = masses @ shifts
    if common @ common <= COMMON_SHARE * masses @ shifts.norm(dim=1).square():
        return problem, None
    return problem.under(evolve(threat, shifts=shifts - common)), common


def _of_two(problem: LinearLoss) -> tuple[Problem, Tensor | None]:
    threat, shifts, radius = problem.threat, problem.threat.shifts, problem.threat.radius
    if threat.groups is None or shifts is None or shifts.shape[:2] != (1, 2):
        return problem, None
    if radius is not None and not radius[0].equal(radius[-1]):
        return problem, None
    # These move the signed rows, so the shift that the rows share has opposite signs in them.
    negative, positive = shifts[0].double() / 2
    apart = (positive + negative)[None, None]
    if radius is None:
        return problem.under(Threat(apart)), positive - negative
    even = Threat(apart if apart.any() else None, None, radius[:1], threat.norm)
    return problem.under(even), positive - negative


@frozen(eq=False)
class Rescaled:
    """A stand-in problem in which heavy columns are scaled down, and so penalised a little."""

    problem: Problem
    factors: Tensor  # The stand-in's θ times these is the same model of the given rows

    @classmethod
    def of(cls, problem: Problem, limit: float) -> Rescaled:
        """No column's mean square, over λ, is left above `limit`."""
        z, threat = data(problem), problem.threat
        factors = (limit * problem.lam / z.column_squares(problem.p)).sqrt_().clamp_(max=1)
        shifts, radius = (x if x is None else x * factors for x in (threat.shifts, threat.radius))
        threat = evolve(threat, shifts=shifts, radius=radius)
        small = with_data(problem, z.scaled(factors)).under(threat)  # type: ignore[arg-type]
        classes = 1 if isinstance(problem, LinearLoss) else problem.classes
        return cls(small, torch.nn.functional.pad(factors, (0, 1), value=1).repeat(classes))


def _moved(theta: Tensor, centre: Tensor) -> Tensor:
    """θ with centre·w added to its intercept. The terms cancel, so they are summed exactly."""
    halves = (_halves(host(x)) for x in (centre, theta[:-1]))
    products = [(c * w).tolist() for c, w in product(*halves)]
    total = math.fsum(chain([float(theta[-1])], *products))
    return torch.nn.functional.pad(theta[:-1], (0, 1), value=total)


def _halves(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Veltkamp's split into two parts of 26 bits, whose products are exact."""
    scaled = x * (2**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high
