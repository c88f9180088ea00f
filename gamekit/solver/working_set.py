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


def capacity(problem: LinearLoss) -> int:
    """How many entries a dense copy of part of the data may have."""
    z = problem.z
    size = z.data.numel() * z.data.element_size() // 8 if isinstance(z, Dense) else 0
    return max(SMALL, size // 6)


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
class WorkingSet:
    """The small problem, and the maps between its variables and the large problem's."""

    problem: LinearLoss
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
            if columns is None or threat.reach is None or not isinstance(large.z, Sparse):
                return cls(large)
            narrow = evolve(threat, reach=threat.reach[:, columns])
            return cls(evolve(large, z=large.z.columns(columns), threat=narrow), columns=columns)
        keep = slice(None) if columns is None else columns
        z, y, p = [gather(large, pairs, columns)], [large.y[pairs % n]], [mass.view(-1)[pairs]]
        reach = None if threat.reach is None else threat.rows(pairs).reach
        reaches = [] if reach is None else [reach[:, keep].double()]
        rest = mass * inside
        rest.view(-1)[pairs] = 0
        groups = [rest * (large.y == sign) for sign in (1, -1)] if large.intercept else [rest]
        merged = []
        for sign, group in zip((1, -1), groups, strict=False):
            if (total := group.sum()) > 0:
                merged.append(group)
                z.append(large.pull(group)[None, keep] / total)
                y.append(total.new_full((1,), sign))
                p.append(total[None])
                if threat.reach is not None and len(threat.reach) > 1:
                    reaches.append(threat.room(group[0])[None, keep] / total)
        small = evolve(
            large,
            z=Dense(torch.cat(z) if merged else z[0]),
            y=torch.cat(y),
            p=torch.cat(p),
            threat=Threat(reach=torch.cat(reaches) if reaches else None, norm=threat.norm),
        )
        stacked = torch.stack(merged) if merged else mass.new_zeros((0, *mass.shape))
        return cls(small, pairs, stacked, columns)

    def shrink(
        self, theta: Tensor, dual: Tensor, direction: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The large problem's variables, as the small problem's."""
        if self.pairs is not None and self.merged is not None:
            means = self.merged.flatten(1) @ dual.flatten() / self.problem.p[len(self.pairs) :]
            dual = torch.cat([dual.flatten()[self.pairs], means.clamp(max=1)])[None]
        if self.columns is None or direction is None:
            return theta, dual, direction
        return torch.cat([theta[self.columns], theta[-1:]]), dual, direction[self.columns]

    def expand(self, theta: Tensor, dual: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """The small problem's model and α, as the large problem's."""
        if self.pairs is not None and self.merged is not None:
            kept, means = dual[0].split([len(self.pairs), len(self.merged)])
            dual = torch.tensordot(means, self.merged.sign(), 1)
            dual.view(-1)[self.pairs] = kept
        if self.columns is None:
            return theta, dual
        model = theta.new_zeros(width + 1)
        model[self.columns], model[-1] = theta[:-1], theta[-1]
        return model, dual
