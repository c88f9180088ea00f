"""Recorded strategies as arrays, and as .npz files."""

import itertools
from collections.abc import Sequence

import numpy as np

from gamekit.storage import atomic
from scenarios.run.store import Store
from scenarios.spec.plan import Run


def padded(paths: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays of (measured rounds, ...) as one. NaN follows the end of any that is short."""
    longest = max(paths, key=len)
    if all(len(path) == len(longest) for path in paths):
        return np.array(paths)
    found = np.full((len(paths), *longest.shape), np.nan)
    for row, path in zip(found, paths, strict=True):
        row[: len(path)] = path
    return found


def write(store: Store, runs: Sequence[Run]) -> None:
    """A file for each setting, since sizes and lengths may differ between settings."""
    for setting, group in itertools.groupby(runs, lambda run: run.setting):
        found = dict(store.paths(some := list(group)))
        arrays = {"run": np.array([run.number for run in some])}
        for name in found[some[0]]:
            paths = [found[run][name] for run in some]
            # Moves that are no vectors of one size, such as a large network's, are left out.
            if paths[0].size and len({path.shape[1:] for path in paths}) == 1:
                arrays[name.replace(" ", "_")] = padded(paths)
        with atomic(store.folder / "trajectories" / f"{setting:05}.npz") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
