"""The global state on which running a module depends: autograd's mode and the random generators."""

from __future__ import annotations

import random
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import numpy as np
import torch

#: All the threads of a process share the global generators, so they take turns with them.
_TURN = threading.RLock()
_SEEDED = ContextVar("seeded", default=False)


def differentiable() -> torch.inference_mode:
    """Lets autograd work, also for a caller inside `no_grad` or `inference_mode`."""
    return torch.inference_mode(False)  # It turns gradients on as well.


@contextmanager
def restored(device: torch.device) -> Iterator[list[torch.Generator]]:
    """Put the global generators of torch, NumPy and Python back afterwards. It yields torch's."""
    cards = [torch.cuda.default_generators[device.index]] if device.type == "cuda" else []
    generators = [torch.default_generator, *cards]
    with _TURN:
        torchs = [generator.get_state() for generator in generators]
        numpys, pythons = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
        try:
            yield generators
        finally:
            for generator, state in zip(generators, torchs, strict=True):
                generator.set_state(state)
            np.random.set_state(numpys)  # noqa: NPY002
            random.setstate(pythons)


def reseed(seed: int) -> None:
    """Seed the global generators of the CPU, for a caller who is inside `seeded`."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    random.seed(seed)


@contextmanager
def seeded(rng: np.random.Generator | int, device: torch.device) -> Iterator[None]:
    """Seed the global generators from `rng`, and then restore them."""
    seed = rng if isinstance(rng, int) else int(rng.integers(2**63))
    with restored(device) as generators:
        for card in generators[1:]:
            card.manual_seed(seed)
        reseed(seed)
        token = _SEEDED.set(True)
        try:
            yield
        finally:
            _SEEDED.reset(token)


def ensure_seeded(
    seed: int | np.random.Generator, device: torch.device
) -> AbstractContextManager[None]:
    """`seeded`, unless the caller is inside it already."""
    return nullcontext() if _SEEDED.get() else seeded(seed, device)
