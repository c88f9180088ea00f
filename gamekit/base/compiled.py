"""All compiled code goes through `compiled`, and is shared among threads by `in_parallel`.

Numba is imported at the first call of a compiled function, so other work never waits for it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, update_wrapper
from typing import Any, TypeVar, cast, overload

import torch

F = TypeVar("F", bound=Callable[..., object])
P = TypeVar("P")
T = TypeVar("T")


class Compiled:
    """Stands for a Numba function until the first call, from Python or from compiled code."""

    def __init__(self, function: Callable[..., object], reorder: bool, inner: bool) -> None:
        self.function, self.reorder, self.inner = function, reorder, inner
        update_wrapper(self, function)

    def __call__(self, *arguments: object) -> object:
        if self.inner:
            raise TypeError(f"only compiled code may call {self.function.__name__}")
        return self.dispatcher(*arguments)

    @cached_property
    def dispatcher(self) -> Any:
        import numba

        from gamekit.base.machine_code import DiskCache

        dispatcher = numba.njit(
            self.function,
            nogil=True,
            # Counting references to arrays costs more than a short loop, and a fifth of compiling.
            _nrt=False,
            forceinline=self.inner,
            error_model="numpy",
            # Never "nnan" or "ninf": checks of the data rely on NaN and infinity.
            fastmath={"reassoc", "contract", "nsz"} if self.reorder else False,
            no_cpython_wrapper=self.inner,
            no_cfunc_wrapper=True,
        )
        dispatcher._cache = DiskCache(self.function)
        return dispatcher

    @property
    def _numba_type_(self) -> object:
        return self.dispatcher._numba_type_


@overload
def compiled(function: F, /) -> F: ...
@overload
def compiled(*, reorder: bool = False, inner: bool = False) -> Callable[[F], F]: ...
def compiled(
    function: F | None = None, /, *, reorder: bool = False, inner: bool = False
) -> F | Callable[[F], F]:
    """Compile a function of arrays and numbers. It releases the GIL, and is cached on disk.

    reorder: sums may be added in any order, which lets a dot product use vector instructions.
        The order is fixed when the code is compiled, so a result still repeats exactly.
    inner: only compiled code calls it, which about halves the time to compile it. It is inlined.

    It cannot allocate an array, so the caller passes in any that it needs.
    As in NumPy, a division by zero gives infinity or NaN. Ctrl-C is answered when a call returns,
    so a call should be short.
    """

    def wrap(function: F) -> F:
        return cast(F, Compiled(function, reorder, inner))

    return wrap if function is None else wrap(function)


def in_parallel(task: Callable[[P], T], parts: Sequence[P]) -> list[T]:
    """The task's result for each part, in order, on as many threads as torch uses.

    Each thread takes the next part when it is free, and the caller is one of them. So on a busy
    machine nobody waits for a thread that has not begun. Numba's own `parallel=True` is no
    substitute: its OpenMP layer can crash beside torch's, and its other one is not thread-safe.
    """
    if len(parts) < 2 or (threads := torch.get_num_threads()) == 1:
        return [task(part) for part in parts]
    waiting, results = list(enumerate(parts))[::-1], {}

    def work() -> None:
        while True:
            try:
                number, part = waiting.pop()
            except IndexError:
                return
            results[number] = task(part)

    helpers = [_pool().submit(work) for _ in range(min(threads, len(parts)) - 1)]
    try:
        work()
    finally:
        waiting.clear()  # After an error or Ctrl-C, the helpers end with the part in hand.
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[number] for number in range(len(parts))]


@cache
def _pool() -> ThreadPoolExecutor:
    """It starts a thread only when it has no idle one."""
    return ThreadPoolExecutor(os.cpu_count(), "gamekit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # Threads do not survive a fork.
