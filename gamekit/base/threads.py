"""Threads on the CPU. Their number is always torch's setting.

Torch shares even a short operation evenly among its threads, and waits for them all. Beside a busy
process that wait is a whole turn of the scheduler, a hundred times the work. So code that makes
many short calls runs them `serially`, and shares out its long passes with `in_parallel`.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import TypeVar

import torch

P = TypeVar("P")
T = TypeVar("T")

#: An operation on so many entries takes a millisecond or more, which is worth a wait for threads.
LONG = 2**21


class _Held(threading.local):
    #: Torch's setting while `serially` holds this thread's to one, and otherwise 0.
    threads = 0


_held = _Held()


def count() -> int:
    """How many threads the user allows."""
    return _held.threads or torch.get_num_threads()


@contextmanager
def serially(entries: int = 0) -> Iterator[None]:
    """Keep torch on this thread, unless it is to work on `LONG` `entries`. Also a decorator."""
    before, held, allowed, serial = torch.get_num_threads(), _held.threads, count(), entries < LONG
    if before == (wanted := 1 if serial else allowed):
        yield
        return
    try:
        _held.threads = allowed * serial
        torch.set_num_threads(wanted)
        yield
    finally:
        torch.set_num_threads(before)
        _held.threads = held


def in_parallel(task: Callable[[P], T], parts: Sequence[P]) -> list[T]:
    """The task's result for each part, in order, on `count` threads.

    Each thread takes the next part when it is free, and the caller is one of them. So on a busy
    machine nobody waits for a thread that has not begun. Numba's own `parallel=True` is no
    substitute: its OpenMP layer can crash beside torch's, and its other one is not thread-safe.
    """
    if len(parts) < 2 or (threads := count()) == 1:
        return [task(part) for part in parts]
    waiting, results = list(enumerate(parts))[::-1], {}

    def work() -> None:
        while True:
            try:
                number, part = waiting.pop()
            except IndexError:
                return
            results[number] = task(part)

    helpers = _pool().start(work, min(threads, len(parts)) - 1)
    try:
        work()
    finally:
        waiting.clear()  # After an error or Ctrl-C, the helpers end with the part in hand.
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[number] for number in range(len(parts))]


class _Pool:
    """It starts a thread only when it has no idle one, so its limit need only be high enough."""

    def __init__(self) -> None:
        self._ids: list[int] = []
        self._executor = ThreadPoolExecutor(
            4 * (os.cpu_count() or 1),
            "gamekit",
            initializer=lambda: self._ids.append(threading.get_native_id()),
        )

    def start(self, work: Callable[[], None], helpers: int) -> list[Future[None]]:
        if sys.platform == "linux":
            work = self._elsewhere(work)
        return [self._executor.submit(work) for _ in range(helpers)]

    def _elsewhere(self, work: Callable[[], None]) -> Callable[[], None]:
        """Keep the helpers off the caller's core until they have begun.

        Torch's idle threads spin for milliseconds after an operation. Linux then sees no free core,
        and may wake a helper on the caller's own, where the two only take turns.
        """
        cores = os.sched_getaffinity(0)
        others = cores - {_libc().sched_getcpu()}
        with suppress(OSError):  # There is no other core, or the choice is not ours.
            for helper in self._ids:
                os.sched_setaffinity(helper, others)

        def freely() -> None:
            with suppress(OSError):
                os.sched_setaffinity(0, cores)
            work()

        return freely


_pool = cache(_Pool)
_libc = cache(lambda: ctypes.PyDLL(None))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # Threads do not survive a fork.
