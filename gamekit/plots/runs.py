"""Reads results, or arrays of trajectories, as paths on a plane."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias, cast, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from gamekit.abilities import Finite
from gamekit.base import validate
from gamekit.base.sides import UNNAMED, SideNames
from gamekit.plots.planes import Plane, Square, Triangle
from gamekit.record import Record
from gamekit.strategies import ADVERSARY, DEFENDER, Role

if TYPE_CHECKING:
    import pandas as pd

#: Probabilities sum to 1 within this, which allows for files that round them to three places.
ROUNDING = 2e-3


@runtime_checkable
class Many(Protocol):
    """What figures read of the `Results` of `play_many`."""

    def __getitem__(self, index: int) -> Record: ...

    def column(self, name: str) -> np.ndarray: ...

    def to_frame(self) -> pd.DataFrame: ...

    def trajectory(self, side: Role | str, kind: str = "last") -> np.ndarray: ...


#: Results; one side's array (runs, rounds, size) or (rounds, size); or a tuple of both sides'.
Runs: TypeAlias = Record | Many | ArrayLike | tuple[ArrayLike, ArrayLike]
#: The names of one side's actions or, where both sides are given, a pair of such lists.
Names: TypeAlias = Sequence[str] | Sequence[Sequence[str]]


def sides_of(source: object, given: Sequence[str] | None) -> SideNames:
    """The names that are given or, if what is drawn knows its game, that game's."""
    if given is not None:
        return SideNames.of(given)
    if isinstance(source, Mapping):
        return sides_of(next(iter(source.values()), None), None)
    return _first(source).match.game.side_names if isinstance(source, Record | Many) else UNNAMED


def on_plane(
    runs: Runs,
    side: Role | str | None,
    kind: str,
    names: Names | None,
    side_names: Sequence[str] | None = None,
) -> tuple[Plane, np.ndarray]:
    """The plane that suits these runs, and their states on it: (runs, rounds, 2 or 3)."""
    if side is not None:
        validate.one_of("side", str(side), *map(str, Role))
    roles = [role for role in Role if side is None or str(role) == str(side)]
    if isinstance(runs, Record | Many):
        game = _first(runs).match.game
        paths = {role: _paths(runs.trajectory(role, kind)) for role in roles}
        own = [cast(Finite, game).actions(r) if game.offers(r, Finite) else () for r in Role]
    elif isinstance(runs, tuple) and len(runs) == 2:
        paths, own = {role: _paths(runs[role]) for role in roles}, [(), ()]
    else:
        paths, own = {DEFENDER: _paths(runs)}, [(), ()]
    if names is not None and len(names):
        own = [tuple(map(str, names if np.isscalar(names[0]) else names[r])) for r in Role]
    sizes = {role: path.shape[-1] for role, path in paths.items()}
    for role in (DEFENDER, ADVERSARY):
        if sizes.get(role) == 3:
            return Triangle(_actions(paths[role], own[role])), paths[role]
    if len(sizes) == 1 or max(sizes.values()) > 2:
        raise ValueError(
            "a simplex shows one side's 3 actions, and a square both sides' 2 actions or single "
            f"numbers, but these moves have {' and '.join(map(str, sizes.values()))} entries"
        )
    across, up = (paths[role][..., 0] for role in Role)
    if across.shape != up.shape:
        raise ValueError(f"the sides differ in (runs, rounds): {across.shape} and {up.shape}")
    actions = [_actions(paths[r], own[r]) if sizes[r] == 2 else () for r in Role]
    return Square(actions, sides_of(runs, side_names)), np.stack([across, up], -1)


def require_starts(runs: Runs, states: np.ndarray) -> None:
    """Raise unless each path begins at its opening, and goes on from there."""
    if isinstance(runs, Record | Many) and (first := _first(runs).measured[0]["round"]) > 1:
        raise ValueError(
            f"the openings were not recorded, only round {first:g} onwards: use measure_every=1"
        )
    if states.shape[1] < 2:
        raise ValueError("this figure needs at least 2 rounds of each run")
    if not np.isfinite(states[:, 0]).all():
        raise ValueError("every run must start at finite numbers")


def are_probabilities(paths: np.ndarray) -> bool:
    """Along the last axis. NaN, with which a short run is padded, does not count against it."""
    sums = paths @ np.ones(paths.shape[-1])
    return not ((paths < -ROUNDING).any() or (np.abs(sums - 1) > ROUNDING).any())


def _first(runs: Record | Many) -> Record:
    return runs if isinstance(runs, Record) else runs[0]


def _paths(given: object) -> np.ndarray:
    paths = np.asarray(given, dtype=float)
    if paths.ndim not in (2, 3) or not paths.size:
        raise ValueError(f"trajectories must have shape (runs, rounds, size), not {paths.shape}")
    return paths if paths.ndim == 3 else paths[None]


def _actions(paths: np.ndarray, names: Sequence[str]) -> Sequence[str]:
    """The names of the actions over which these moves are probabilities."""
    size = paths.shape[-1]
    if not are_probabilities(paths):
        raise ValueError(
            f"these moves of {size} entries are not probabilities: "
            "to draw one entry against another, pass (a[..., :1], b[..., :1])"
        )
    if names and len(names) != size:
        raise ValueError(f"there are {size} actions and {len(names)} names")
    numbers = [str(number) for number in range(size)]
    # A bare number would be read as a probability.
    return [f"action {number}" for number in numbers] if list(names) in ([], numbers) else names
