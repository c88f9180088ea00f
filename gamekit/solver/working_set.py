"""A small problem that stands in for a large one near a solution.

It keeps the margins nearest the hinge and the features that matter. Margins well clear of the
hinge cost nothing and are left out. Those well inside it cost a linear amount, so each class's are
merged into one row. Any dual point of the small problem is then one of the large problem too.
"""

from __future__ import annotations

import torch
from attrs import evolve, frozen
from torch import Tensor

from gamekit.kernel import Dense, LinearLoss, Sparse, Threat

#: A dense copy of this many entries is allowed whatever the size of the data.
SMALL = 2**22
#: Beyond that a copy takes one part in this many of the data's bytes, since a step holds a few.
COPY_PARTS = 6


def capacity(problem: LinearLoss) -> int:
    """How many entries a dense copy of part of the data may have."""
    z = problem.z
    size = z.data.numel() * z.data.element_size() // 8 if isinstance(z, Dense) else 0
    return max(SMALL, size // COPY_PARTS)


def fits(problem: LinearLoss, rows: int, columns: Tensor | None = None) -> bool:
    """Whether so many rows of these columns (None for all) may be copied."""
    return rows * (problem.z.shape[1] if columns is None else len(columns)) <= capacity(problem)


def gather(problem: LinearLoss, pairs: Tensor, columns: Tensor | None) -> Tensor:
    """The rows zᵢ - shifts[t, i] for indices t·n + i: (k,) -> (k, columns), in float64."""
    shifts, n = problem.threat.shifts, len(problem.y)
    if shifts is None:
        return problem.z.block(pairs, columns)
    which = pairs if shifts.shape[1] > 1 else pairs // n if len(shifts) > 1 else pairs[:1] * 0
    moved = Dense(shifts.flatten(0, 1)).block(which, columns)
    return problem.z.block(pairs % n, columns).sub_(moved)


@frozen(eq=False)
class Iterate:
    """Where a search stands: a model, α and the attack's direction, none of them checked."""

    theta: Tensor  # (d + 1,)
    alpha: Tensor  # (T, n)
    direction: Tensor | None  # (d,)


@frozen(eq=False)
class WorkingSet:
    """The small problem, and the maps between its variables and the large problem's."""

    problem: LinearLoss
    width: int  # of the large problem
    pairs: Tensor | None = None  # None where too many to copy: every margin is kept.
    merged: Tensor | None = None  # (G, T, n): the mass that each merged row gathers
    columns: Tensor | None = None

    @classmethod
    def of(
        cls, large: LinearLoss, pairs: Tensor, inside: Tensor, columns: Tensor | None
    ) -> WorkingSet:
        """Keep `pairs` and `columns`, and merge the other margins that are `inside` the hinge."""
        threat, mass, n = large.threat, large.mass, len(large.y)
        if not fits(large, len(pairs), columns):
            return cls.narrowed(large, columns)
        keep = slice(None) if columns is None else columns
        y, p = [large.y[pairs % n]], [mass.view(-1)[pairs]]
        radius = None if threat.radius is None else threat.rows(pairs).radius
        radii = [] if radius is None else [radius[:, keep].double()]
        rest = mass * inside
        rest.view(-1)[pairs] = 0
        groups = [rest * (large.y == sign) for sign in (1, -1)] if large.intercept else [rest]
        # Spare rows for the merged ones to overwrite: appending them would copy the whole set.
        z = gather(large, torch.cat([pairs, pairs.new_zeros(len(groups))]), columns)
        merged: list[Tensor] = []
        for sign, group in zip((1, -1), groups, strict=False):
            if (total := group.sum()) > 0:
                z[len(pairs) + len(merged)] = large.row_sum(group)[keep] / total
                merged.append(group)
                y.append(total.new_full((1,), sign))
                p.append(total[None])
                if threat.radius is not None and len(threat.radius) > 1:
                    radii.append(threat.radius_sum(group[0])[None, keep] / total)
        small = evolve(
            large,
            z=Dense(z[: len(pairs) + len(merged)]),
            y=torch.cat(y),
            p=torch.cat(p),
            threat=Threat(radius=torch.cat(radii) if radii else None, norm=threat.norm),
        )
        stacked = torch.stack(merged) if merged else mass.new_zeros((0, *mass.shape))
        return cls(small, large.z.shape[1], pairs, stacked, columns)

    @classmethod
    def narrowed(cls, large: LinearLoss, columns: Tensor | None) -> WorkingSet:
        """Every margin, and of sparse data only these columns. Dense data stays in place."""
        if columns is None or not isinstance(large.z, Sparse):
            return cls(large, large.z.shape[1])
        z, threat = large.z.columns(columns), large.threat.map(lambda x: x[..., columns])
        return cls(evolve(large, z=z, threat=threat), large.z.shape[1], columns=columns)

    def shrink(self, large: Iterate) -> Iterate:
        """The large problem's variables, as the small problem's."""
        alpha, (theta, direction) = large.alpha, self.keep(large.theta, large.direction)
        if self.pairs is not None and self.merged is not None:
            means = self.merged.flatten(1) @ alpha.flatten() / self.problem.p[len(self.pairs) :]
            alpha = torch.cat([alpha.flatten()[self.pairs], means.clamp(max=1)])[None]
        return Iterate(theta, alpha, direction)

    def keep(self, theta: Tensor, direction: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The large problem's model and attack, on the small problem's features."""
        if self.columns is None:
            return theta, direction
        direction = None if direction is None else direction[self.columns]
        return torch.cat([theta[self.columns], theta[-1:]]), direction

    def alpha(self, small: Tensor) -> Tensor:
        """The small problem's α, as the large problem's."""
        if self.pairs is None or self.merged is None:
            return small
        kept, means = small[0].split([len(self.pairs), len(self.merged)])
        large = torch.tensordot(means, self.merged.sign(), 1)
        large.view(-1)[self.pairs] = kept
        return large

    def model(self, theta: Tensor) -> Tensor:
        """The small problem's model, as the large problem's."""
        return theta if self.columns is None else torch.cat([self.scatter(theta[:-1]), theta[-1:]])

    def scatter(self, values: Tensor) -> Tensor:
        """A value for each of the small problem's features, with zeros for those left out."""
        if self.columns is None:
            return values
        return values.new_zeros(self.width).index_put_((self.columns,), values)
