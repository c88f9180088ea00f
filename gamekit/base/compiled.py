"""All compiled code goes through `compiled`.

Numba is imported at the first call of a compiled function, so other work never waits for it.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, update_wrapper
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import platformdirs

F = TypeVar("F", bound=Callable[..., object])


def cache_folder() -> Path:
    """Where compiled code is kept, if that can be written."""
    chosen = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("gamekit")
    return Path(chosen, "compiled")


@contextmanager
def _uncollected() -> Iterator[None]:
    """Numba makes so many objects that collecting garbage would take a fifth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Compiled:
    """Stands for a Numba function until the first call, from Python or from compiled code."""

    def __init__(self, function: Callable[..., object], reorder: bool, inner: bool) -> None:
        self.function, self.reorder, self.inner = function, reorder, inner
        update_wrapper(self, function)

    def __call__(self, *arguments: object) -> object:
        if self.inner and self.dispatcher is not self.function:  # It is, if Numba is switched off.
            raise TypeError(f"only compiled code may call {self.function.__name__}")
        return self.dispatcher(*arguments)

    @cached_property
    @_uncollected()
    def dispatcher(self) -> Any:
        import numba

        from gamekit.base.machine_code import DiskCache

        dispatcher = numba.njit(  # type: ignore[call-overload]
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
        if dispatcher is not self.function:
            dispatcher._cache = DiskCache(self.function, cache_folder())
            dispatcher.compile = _uncollected()(dispatcher.compile)
        return vars(self).setdefault("dispatcher", dispatcher)  # Two threads may come at once.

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
