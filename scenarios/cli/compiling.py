"""On a fresh machine, a second process compiles the loops while a command imports and reads."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gamekit.base.compiled import cache_folder


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """The command never waits for that process. It finds a loop in the cache, or compiles it."""
    if not _fresh() or _cores() < 2:
        yield
        return
    # -P: no module of the user's folder may stand in for one of ours.
    line = [sys.executable, "-P", "-c", f"from {__name__} import use_the_loops; use_the_loops()"]
    nothing = subprocess.DEVNULL
    with subprocess.Popen(line, stdin=nothing, stdout=nothing, stderr=nothing) as process:
        try:
            yield
        finally:
            process.kill()


def _fresh() -> bool:
    """Whether there was no cache, and now is one. Of several commands, only the first sees that."""
    try:
        cache_folder().mkdir(parents=True)
    except OSError:
        return False
    return True


def _cores() -> int:
    import loky

    return loky.cpu_count()


def use_the_loops() -> None:
    """A small game of the commonest kind: dense rows in float64.

    The command itself begins with the loops of coordinate ascent, so this begins with the others.
    """
    import torch

    from gamekit import ADVERSARY
    from games.datasets import synthetic

    torch.set_num_threads(1)
    data = synthetic(rows=1000, test_rows=0, d=200)
    smooth = data.game(eps=0.02, loss="logistic", device="cpu")
    model = smooth.fit(smooth.opening(ADVERSARY))
    smooth.robust_objective().gradient(model.vector)
    smooth.solve(start=model)
