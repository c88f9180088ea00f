"""NumPy's BLAS has threads of its own, which know nothing of torch's setting."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from gamekit.solver.inner.subproblem import Subproblem

T = TypeVar("T")
#: BLAS keeps to one thread by itself on a working set with fewer entries than this.
SERIAL = 4096


def blas_threads(count: int) -> AbstractContextManager[object]:
    return _blas().limit(limits=count)


def on_one_thread(small: Subproblem, results: Iterator[T]) -> Iterator[T]:
    """The results, each computed with BLAS on one thread, since most of its calls are short."""
    tiny = len(small.terms.kind) * small.fixed_sum.size < SERIAL
    while True:
        with nullcontext() if tiny else blas_threads(1):
            result = next(results, None)
        if result is None:
            return
        yield result


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
