"""Cuts the runs that are left to play into batches."""

import math
from collections.abc import Collection, Sequence

from gamekit.batch.many import FEWEST, pieces
from scenarios.run import playing, stacks
from scenarios.run.worker import Action
from scenarios.spec.grouping import Group
from scenarios.spec.plan import Run

#: A sweep of up to this many runs is played in no stacks, so that each run has its own file.
SMALL_SWEEP = 100

Batch = tuple[Action, Sequence[Run]]


def cut(runs: Sequence[Run], played: dict[Run, int], slots: int) -> list[Batch]:
    """played: of the plan's `runs`, those that are unfinished, with their rounds so far."""
    groups: dict[Group | None, list[Run]] = {}
    for run in runs:
        stacked = run.group and run.group.stacked
        alone = stacked and (len(runs) <= SMALL_SWEEP or played.get(run))
        groups.setdefault(None if alone else run.group, []).append(run)
    batches = _alone([run for run in groups.pop(None, []) if run in played])
    for group, some in groups.items():
        assert group is not None
        if group.stacked:  # Neither the engine nor an interruption moves the cuts.
            for piece in pieces(some, group.most):
                batches += _together(stacks.advance, [run for run in piece if run in played])
        elif left := [run for run in some if run in played]:
            for piece in pieces(left, min(group.most, math.ceil(len(left) / slots))):
                batches += _together(playing.advance_all, piece)
    return batches


def halves(action: Action, runs: Sequence[Run]) -> list[Batch]:
    """What takes the place of a batch that failed, until the runs at fault are alone."""
    middle = len(runs) // 2
    return _together(action, runs[:middle]) + _together(action, runs[middle:])


def _together(action: Action, runs: Sequence[Run]) -> list[Batch]:
    return [(action, runs)] if len(runs) >= FEWEST else _alone(runs)


def _alone(runs: Collection[Run]) -> list[Batch]:
    return [(playing.advance_all, [run]) for run in runs]
